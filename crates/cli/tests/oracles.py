"""Runs the command, and asks transformers and compressed-tensors what they make of the same models."""

import json
import os
import subprocess
import time
from pathlib import Path

import torch
from compressed_tensors import ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, CompressedTensorsConfig

BINARY = os.environ.get("NARROWCAST", Path(__file__).parents[3] / "target/release/narrowcast")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

FP8 = {"num_bits": 8, "type": "float"}
FP4 = {"num_bits": 4, "type": "float"}
SCHEMES = {
    "fp8-tensor": FP8 | {"strategy": "tensor"},
    "fp8-row": FP8 | {"strategy": "channel"},
    "fp8-block": FP8 | {"strategy": "block", "block_structure": [128, 128]},
    "int8-row": {"num_bits": 8, "type": "int", "strategy": "channel"},
    "mxfp8": FP8 | {"strategy": "group", "group_size": 32, "scale_dtype": torch.uint8, "zp_dtype": torch.uint8},
    "int4-group": {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 64},
    "mxfp4": FP4 | {"strategy": "group", "group_size": 32, "scale_dtype": torch.uint8, "zp_dtype": torch.uint8},
    "nvfp4": FP4 | {"strategy": "tensor_group", "group_size": 16, "scale_dtype": torch.float8_e4m3fn},
}
FUSED = [("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj")]


def download():
    return Path(snapshot_download(MODEL, allow_patterns=["*.json", "merges.txt", "model.safetensors"]))


def narrowcast(*arguments, status=0):
    done = subprocess.run([BINARY, *map(str, arguments)], capture_output=True, text=True)
    assert status is None or done.returncode == status, done.stdout[-2000:] + done.stderr
    return done.stdout + done.stderr


def report(*arguments):
    return json.loads(
        subprocess.run([BINARY, *map(str, arguments), "--json"], stdout=subprocess.PIPE, check=True).stdout
    )


def dequantize(source, target, to=torch.bfloat16, *options):
    """The tensors that the command writes, once the Python package is seen to give the same bits."""
    import narrowcast as nc  # The servers' environment, which uses the rest of this module, does not have it.

    narrowcast("dequantize", "--to", str(to).removeprefix("torch."), *options, source, target)
    plain, weights = tensors(target), {name: q for name, q in nc.load(source).items() if isinstance(q, nc.Quantized)}
    values = nc.to_torch({name: nc.dequantize(q, to) for name, q in weights.items()})
    # Only the command stacks Llama 4's experts, each transposed and with its gate before its up.
    for stack in [name for name in plain if name.endswith(("experts.gate_up_proj", "experts.down_proj"))]:
        experts, _, leaf = stack.rpartition(".")
        for index, expert in enumerate(plain[stack]):
            names = [f"{experts}.{index}.{part}_proj.weight" for part in leaf.split("_")[:-1]]
            if names[0] in values:
                assert same_bits(torch.cat([values.pop(name) for name in names]).T.contiguous(), expert.contiguous())
    assert weights and all(same_bits(weight, plain[name]) for name, weight in values.items())
    return plain


def problems(path):
    return json.loads(narrowcast("scan", path, "--json", status=1))["problems"]


def tensors(folder):
    return {name: tensor for shard in folder.glob("*.safetensors") for name, tensor in load_file(shard).items()}


def load(folder, auto=AutoModelForCausalLM, **options):
    """Loading passes over missing and surplus tensors, so this does not."""
    model, info = auto.from_pretrained(folder, output_loading_info=True, **options)
    assert not any(info.values()), info
    return model


def dense(folder):
    return load(folder, quantization_config=CompressedTensorsConfig(dequantize=True)).state_dict()


def same_bits(a, b):
    return (a.dtype, a.shape) == (b.dtype, b.shape) and torch.equal(
        a.flatten().view(torch.uint8), b.flatten().view(torch.uint8)
    )


def block_maxima(weight, args):
    rows, cols = weight.shape
    shapes = {"tensor": (rows, cols), "channel": (1, cols), "block": args.block_structure}
    height, width = shapes.get(args.strategy, (1, args.group_size))
    padded = torch.nn.functional.pad(weight.abs(), (0, -cols % width, 0, -rows % height))
    maxima = padded.unflatten(1, (-1, width)).unflatten(0, (-1, height)).amax((1, 3))
    return maxima.reshape(1) if args.strategy == "tensor" else maxima


@torch.no_grad()
def convert_with_compressed_tensors(source, scheme, target):
    """Its own conversion, from the smallest and largest weights. Returns the seconds from loading to saved."""
    start = time.perf_counter()
    model = AutoModelForCausalLM.from_pretrained(source)
    group = {"targets": ["Linear"], "weights": SCHEMES[scheme]}
    if scheme == "int8-row":
        # Without quantized activations, it would pack the codes four to an int32.
        group["input_activations"] = {"num_bits": 8, "type": "int", "strategy": "token", "dynamic": True}
    apply_quantization_config(model, QuantizationConfig(config_groups={"group_0": group}, ignore=["lm_head"]))
    for name, layer in model.named_modules():
        if not hasattr(layer, "weight_scale"):
            continue
        args, whole = layer.quantization_scheme.weights, None
        if scheme == "nvfp4":
            parent, _, leaf = name.rpartition(".")
            family = next((family for family in FUSED if leaf in family), [leaf])
            amax = max(model.get_submodule(f"{parent}.{member}").weight.abs().max() for member in family)
            whole = layer.weight_global_scale.copy_(generate_gparam(-amax, amax))
        maxima = block_maxima(layer.weight, args)
        layer.weight_scale.copy_(calculate_qparams(-maxima, maxima, args, whole)[0])
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(target)
    compressor.update_config(target)
    return time.perf_counter() - start
