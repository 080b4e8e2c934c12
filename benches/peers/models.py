#!/usr/bin/env python3
"""Time whole models in ONNX Runtime, with narrowcast's provider and without, and profile the nodes that it takes."""

import argparse
import json
import tempfile
import timeit
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import onnx
import onnxruntime
import runners
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

from narrowcast.ort import session_options, taken_nodes

Inputs = dict[str, np.ndarray]
ROUNDS = 15


def class_map_model(side: int, classes: int) -> bytes:
    """ResNet-18 as a fully convolutional network: its classifier runs at each place, and an ArgMax at each pixel."""
    weights, nodes = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")), []

    def node(op_type: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(op_type, inputs, [name := f"{op_type}{len(nodes)}"], name, **attributes))
        return name

    def convolve(x: str, kernel: str, norm: str, stride: int = 1) -> str:
        pad = weights[f"{kernel}.weight"].shape[-1] // 2
        x = node("Conv", x, f"{kernel}.weight", pads=[pad] * 4, strides=[stride] * 2)
        return node(
            "BatchNormalization", x, *(f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var"))
        )

    x = node(
        "MaxPool", node("Relu", convolve("image", "conv1", "bn1", 2)), kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]
    )
    for block in (f"layer{layer}.{index}" for layer in range(1, 5) for index in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = convolve(
            node("Relu", convolve(x, f"{block}.conv1", f"{block}.bn1", stride)), f"{block}.conv2", f"{block}.bn2"
        )
        x = node(
            "Relu",
            node("Add", y, convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if stride > 1 else x),
        )
    weights |= {
        "head": weights["fc.weight"][:classes, :, None, None],
        "bias": weights["fc.bias"][:classes],
        "zoom": np.float32([1, 1, 32, 32]),
    }
    y = node("ArgMax", node("Resize", node("Conv", x, "head", "bias"), "", "zoom", mode="linear"), axis=1)

    used = {name for one in nodes for name in one.input} & weights.keys()
    graph = helper.make_graph(
        nodes,
        "class map",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, side, side])],
        [helper.make_tensor_value_info(y, onnx.TensorProto.INT64, [1, 1, side, side])],
        [numpy_helper.from_array(weights[name], name) for name in sorted(used)],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10).SerializeToString()


def models() -> Iterator[tuple[str, bytes | str, Inputs]]:
    tokens = np.arange(1000, 1128)[None]
    text = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
    for name, file in (("MiniLM", "model"), ("MiniLM, dynamically quantized", "model_quantized")):
        yield name, hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx"), text
    image = np.random.default_rng(7).standard_normal((1, 3, 512, 512), np.float32)
    yield "ResNet-18, a class for each pixel", class_map_model(512, 150), {"image": image}


def profile(model: bytes | str, inputs: Inputs, threads: int, plugin: bool) -> Counter[str]:
    """The milliseconds that a run spends in each node, by name."""
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = onnxruntime.InferenceSession(model, session_options(options) if plugin else options)
        for _ in range(ROUNDS):
            session.run(None, inputs)
        events = json.loads(Path(session.end_profiling()).read_text())
    times: dict[str, list[int]] = {}
    for event in (event for event in events if event["name"].endswith("_kernel_time")):
        times.setdefault(event["name"].removesuffix("_kernel_time"), []).append(event["dur"])
    return Counter({name: median(microseconds) / 1e3 for name, microseconds in times.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    threads = parser.parse_args().threads

    for name, model, inputs in models():
        sessions = [runners.onnx_session(model, threads, plugin) for plugin in (False, True)]
        calls = [partial(session.run, None, inputs) for session in sessions]
        if not np.array_equal(*(call()[0] for call in calls)):
            raise SystemExit(f"the plugin changes the output of {name}")
        rounds = [[timeit.timeit(call, number=3) / 3 * 1e3 for call in calls] for _ in range(ROUNDS)]
        stock, ours = map(median, zip(*rounds, strict=True))
        taken = taken_nodes(sessions[1])
        profiles = (profile(model, inputs, threads, plugin) for plugin in (False, True))
        before, after = (sum(times[node] for node, _ in taken) for times in profiles)
        print(f"{name}: {stock:.1f} ms alone, {ours:.1f} ms with the plugin, {stock / ours:.2f} times as fast")
        print(f"    it takes {dict(Counter(op_type for _, op_type in taken))}: {before:.2f} ms, then {after:.2f} ms")


if __name__ == "__main__":
    main()
