#!/usr/bin/env python3
"""Races `linear` on one thread against ggml, ONNX Runtime and torch. `benches/jobs` has candle's QMatMul.

`GGML_SOURCE` names the folder `ggml` of llama.cpp's source, and `GGML_BUILD` the folder with the libraries that CMake
built from it for this CPU. One row is multiplied by as many copies of a matrix as exceed every cache. The contenders
take turns, and their medians are compared. A peer whose answer is wrong stops the run.
"""

import argparse
import ctypes
import json
import math
import os
import re
import statistics
import subprocess
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch

import narrowcast as nc

SHAPES = [(4096, 4096), (14336, 4096), (4096, 14336), (1536, 576)]
FROM_MEMORY = 192 << 20
# Each of our formats, and the `ggml_type` that ggml has for such weights.
FORMATS = {
    "fp8-tensor": 43,
    "fp8-row": 43,
    "fp8-block": 43,
    "mxfp8": 43,
    "mxfp4": 39,
    "nvfp4": 40,
    "int4-group": 2,
    "int8-row": 8,
    "gguf:q4_0": 2,
    "gguf:q8_0": 8,
    "gguf:q4_k": 12,
    "gguf:q5_k": 13,
    "gguf:q6_k": 14,
    "gguf:iq4_nl": 20,
    "gguf:iq4_xs": 23,
    "bfloat16": 30,
    "float16": 1,
}
# The bits and the block with which MatMulNBits stands for a format.
N_BITS = {"int4-group": (4, 128), "gguf:q4_0": (4, 32), "int8-row": (8, 128), "gguf:q8_0": (8, 32)}
GGUF_SCHEMES = {
    2: "q4_0",
    8: "q8_0",
    12: "q4_k",
    13: "q5_k",
    14: "q6_k",
    20: "iq4_nl",
    23: "iq4_xs",
    39: "mxfp4",
    40: "nvfp4",
}
# Every matrix repeats so many rows, since some formats take long to quantize.
DISTINCT_ROWS = 128

# It does all the products of a case, and returns the last.
Run = Callable[[], Any]


@dataclass
class Case:
    format: str
    x: np.ndarray
    # The rows that the matrix repeats.
    values: np.ndarray
    rows: int
    copies: int

    def whole(self, part: np.ndarray) -> np.ndarray:
        return np.concatenate([part] * (self.rows // DISTINCT_ROWS))


def ours(case: Case) -> Iterator[tuple[str, Run]]:
    if "float" in case.format:
        source: Any = case.whole(nc.cast(case.values, case.format))
    else:
        source = nc.concat([nc.quantize(case.values, case.format)] * (case.rows // DISTINCT_ROWS), 0)
    weights, out = [nc.prepare(source) for _ in range(case.copies)], np.empty((len(case.x), case.rows), np.float32)
    kind = weights[0].fastest_activations
    yield "narrowcast", lambda: [nc.linear(case.x, w, activations=kind, out=out) for w in weights][-1]


@cache
def ggml_library() -> ctypes.CDLL:
    build, include = os.environ["GGML_BUILD"], Path(os.environ["GGML_SOURCE"], "include")
    with tempfile.TemporaryDirectory() as folder:
        links = [f"-L{build}", f"-Wl,-rpath,{build}", "-lggml-cpu", "-lggml-base", "-o", f"{folder}/product.so"]
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", f"-I{include}", Path(__file__).with_name("ggml_product.c"), *links],
            check=True,
        )
        library = ctypes.CDLL(f"{folder}/product.so")
    library.product_new.restype, library.product_run.restype = ctypes.c_void_p, ctypes.POINTER(ctypes.c_float)
    return library


def ggml(case: Case) -> Iterator[tuple[str, Run]]:
    kind, library = FORMATS[case.format], ggml_library()
    if kind in GGUF_SCHEMES:
        part = nc.quantize(case.values, f"gguf:{GGUF_SCHEMES[kind]}").codes
    else:
        part = nc.cast(case.values, {43: "float8_e4m3fn", 30: "bfloat16", 1: "float16"}[kind])
    w, (count, columns) = case.whole(part), case.x.shape
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (w, case.x)]
    for name, repacks in [("ggml", 0), ("ggml, repacked", 1)]:
        product = ctypes.c_void_p(
            library.product_new(kind, repacks, pointers[0], case.rows, columns, case.copies, pointers[1], count)
        )

        def run(product: ctypes.c_void_p = product) -> Any:
            return np.ctypeslib.as_array(library.product_run(product), (count, case.rows))

        if product:
            weakref.finalize(run, library.product_free, product)
            yield name, run


def in_blocks(values: np.ndarray, bits: int, block: int) -> tuple[np.ndarray, np.ndarray]:
    """Unsigned codes, a byte each, and their scales. The last block is padded."""
    padded = np.pad(values, [(0, 0), (0, -values.shape[1] % block)])
    q = nc.quantize(padded, nc.Scheme(element=f"int{bits}", block=block), packed=False)
    return (q.codes.astype(np.int16) + (1 << bits - 1)).astype(np.uint8), q.scales


def onnx_runtime(case: Case) -> Iterator[tuple[str, Run]]:
    if case.format not in N_BITS:
        return
    (bits, block), make, columns = N_BITS[case.format], onnx.helper, case.x.shape[1]
    codes, scales = in_blocks(case.values, bits, block)
    codes = case.whole(codes if bits == 8 else codes[:, ::2] | codes[:, 1::2] << 4).reshape(
        case.rows, -1, block * bits // 8
    )
    # Level 4 rounds the activations to int8.
    settings = {"K": columns, "N": case.rows, "bits": bits, "block_size": block, "accuracy_level": 4}
    names = [[f"{part}{copy}" for part in "wsy"] for copy in range(case.copies)]
    graph = make.make_graph(
        [make.make_node("MatMulNBits", ["x", w, s], [y], domain="com.microsoft", **settings) for w, s, y in names],
        "products",
        [make.make_tensor_value_info("x", onnx.TensorProto.FLOAT, case.x.shape)],
        [make.make_tensor_value_info(y, onnx.TensorProto.FLOAT, None) for *_, y in names],
        # ONNX Runtime holds equal weights once, which would then come from the cache. The last copy is not rolled.
        [
            onnx.numpy_helper.from_array(np.roll(part, case.copies - 1 - copy), name)
            for copy, (w, s, _) in enumerate(names)
            for part, name in [(codes, w), (case.whole(scales), s)]
        ],
    )
    model = make.make_model(
        graph, opset_imports=[make.make_opsetid("", 21), make.make_opsetid("com.microsoft", 1)], ir_version=10
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    yield "ONNX Runtime", lambda: session.run(None, {"x": case.x})[-1]


def torch_itself(case: Case) -> Iterator[tuple[str, Run]]:
    def each(product: Callable[..., torch.Tensor], dtype: torch.dtype, *parts: Any) -> Run:
        x = torch.from_numpy(case.x).to(dtype)
        copies = [[part.clone() if torch.is_tensor(part) else part for part in parts] for _ in range(case.copies)]
        return lambda: [product(x, *copy) for copy in copies][-1].float().numpy()

    if "float" in case.format:
        dtype = getattr(torch, case.format)
        yield "torch", each(torch.nn.functional.linear, dtype, torch.from_numpy(case.whole(case.values)).to(dtype))
    elif case.format == "int8-row":
        q = nc.quantize(case.whole(case.values), "int8-row")
        parts = torch.from_numpy(q.codes), torch.from_numpy(q.scales[:, 0]).bfloat16()
        yield "torch", each(torch._weight_int8pack_mm, torch.bfloat16, *parts)
    elif case.format in N_BITS and N_BITS[case.format][0] == 4 and case.x.shape[1] % N_BITS[case.format][1] == 0:
        block = N_BITS[case.format][1]
        codes, scales = (torch.from_numpy(case.whole(part)) for part in in_blocks(case.values, 4, block))
        factors = torch.stack([scales.T, torch.zeros_like(scales.T)], -1).bfloat16().contiguous()
        packed = torch._convert_weight_to_int4pack_for_cpu(codes.int(), 1)
        yield "torch", each(torch._weight_int4pack_mm_for_cpu, torch.bfloat16, packed, block, factors)


def race(case: Case, turns: int) -> dict[str, float]:
    """Each contender's multiply-adds a nanosecond."""
    runs = dict(run for contender in (ours, ggml, onnx_runtime, torch_itself) for run in contender(case))
    expected, times = case.x @ case.values.T, {name: [] for name in runs}
    for _ in range(turns):
        for name, run in list(runs.items()):
            start = time.perf_counter_ns()
            y = run()
            times[name].append(time.perf_counter_ns() - start)
            error = np.linalg.norm(y[:, -DISTINCT_ROWS:] - expected) / np.linalg.norm(expected)
            assert error < 0.2, f"{name} is wrong by {error} on {case.format}"
        # Some peers take a minute over a long prompt. One that is far behind another peer cannot be the best.
        best = min(min(times[name]) for name in runs if name != "narrowcast")
        runs = {
            name: run for name, run in runs.items() if name == "narrowcast" or min(times[name]) < max(2 * best, 2e8)
        }
    return {name: case.copies * case.rows * case.x.size / statistics.median(taken) for name, taken in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="picks among names such as 'nvfp4 4096x4096'")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 64, 512], help="the rows of x")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    nc.set_num_threads(1)
    torch.set_num_threads(1)
    rng, results = np.random.default_rng(0), []
    for count in args.rows:
        leads = []
        for name, (rows, columns) in ((name, shape) for name in FORMATS for shape in SHAPES):
            # The K formats have only rows of whole blocks.
            if not re.search(args.pattern, f"{name} {rows}x{columns}") or (re.search("_k|_xs", name) and columns % 256):
                continue
            x, values = (rng.standard_normal((length, columns), np.float32) for length in (count, DISTINCT_ROWS))
            nbytes = (nc.cast if "float" in name else nc.quantize)(values, name).nbytes * rows // DISTINCT_ROWS
            speeds = race(Case(name, x, values, rows, math.ceil(FROM_MEMORY / nbytes) if count == 1 else 1), args.turns)
            results.append({"format": name, "shape": [rows, columns], "rows": count, "speeds": speeds})
            leads.append(speeds["narrowcast"] / max(speed for peer, speed in speeds.items() if peer != "narrowcast"))
            cells = "  ".join(f"{peer} {speed:.1f}" for peer, speed in speeds.items())
            print(f"{name:12}{count:4} x {rows:5} x {columns:5}  {leads[-1]:5.2f} times  {cells}", flush=True)
        print(
            f"{count} rows: {statistics.geometric_mean(leads):.2f} times the best peer, and at least {min(leads):.2f}\n"
        )
    if args.json:
        args.json.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
