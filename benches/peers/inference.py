"""The race's rows for ArgMax, TopK, Concat, DynamicQuantizeLinear and stochastic rounding, and their contenders.

In cache, the searches have the shapes that models give them. From memory, their first axis is as long as it takes.
Peers order the ties of TopK in their own ways and draw their own random bits, so neither is compared.
"""

from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import cases
import numpy as np
import runners
import rust_peers
from cases import SHORT, SIZES, Case, Lacks, Run, empty, nbytes
from runners import compile_into, torch_view

import narrowcast as nc

SEARCHED = [(1, 151936), (64, 32000), (8400, 80), (1, 19, 512, 1024), (1, 150, 160, 160)]


@dataclass
class InferenceCase(Case):
    @property
    def outputs(self) -> list[tuple[tuple[int, ...], str]]:
        picked = (self.shape[0], self.args.get("k", 1), *self.shape[2:])
        return {
            "arg_max": [(picked, "int64")],
            "top_k": [(picked, self.src), (picked, "int64")],
            "dynamic": [(self.shape, "uint8"), ((), "float32"), ((), "uint8")],
        }.get(self.op, [(self.shape, self.dst)])

    @property
    def traffic(self) -> tuple[int, int]:
        # The range takes a read of its own.
        read = nbytes(self.src, prod(self.shape)) * (2 if self.op == "dynamic" else 1)
        return read, sum(nbytes(dtype, prod(shape)) for shape, dtype in self.outputs)

    def input(self) -> np.ndarray:
        """Normally distributed, also over the range of int8, so that the largest values are rare."""
        values = np.random.default_rng(7).standard_normal(self.shape, np.float32)
        x = empty(self.shape, self.src)
        x[...] = np.round(values * 21) if "int" in self.src else values
        return x

    def operands(self, x: np.ndarray) -> list[np.ndarray]:
        if self.op != "concat":
            return [x]
        parts = [empty(self.part_shape, self.src) for _ in range(self.args["parts"])]
        return nc.split(x, num_outputs=len(parts), axis=self.args["axis"], out=parts)

    def expected(self, x: np.ndarray) -> list[np.ndarray]:
        if self.op == "arg_max":
            return [x.astype(np.float32).argmax(1)]
        if self.op == "top_k":
            return [-np.sort(-x.astype(np.float32), 1)[:, : self.args["k"]].astype(self.src)]
        return [x] if self.op == "concat" else runners.by_reference(narrowcast, self, x)


def all_cases(count: int) -> list[Case]:
    found: list[Case] = []
    for op, shapes, ks in (("arg_max", SEARCHED, [1]), ("top_k", SEARCHED[:2], [1, 10, 50])):
        for dtype, shape, k in ((t, shape, k) for t in ("f32", "f16", "bf16", "i8") for shape in shapes for k in ks):
            name = f"{dtype} {'x'.join(map(str, shape))}" + (f" k={k}" if op == "top_k" else "")
            grown = shape if count <= SIZES["cache"] else (max(1, count // prod(shape[1:])), *shape[1:])
            found.append(InferenceCase(op, name, op, SHORT[dtype], "int64", grown, {"axis": 1, "k": k}))
    for case in (case for case in cases.all_cases(count) if case.op == "split"):
        found.append(InferenceCase("concat", case.name, "concat", case.src, case.dst, case.shape, case.args))
    found.append(InferenceCase("dynamic", "f32", "dynamic", "float32", "uint8", (count,)))
    for to in ("bf16", "e4m3"):
        found.append(InferenceCase("stochastic", f"f32 to {to}", "stochastic", "float32", SHORT[to], (count,)))
    return found


def _prepare(case: Case, x: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray], int, int]:
    """The operands, the outputs, the axis and k."""
    return case.operands(x), case.places(), case.args.get("axis"), case.args.get("k")


def _pick(calls: dict[str, Any], case: Case) -> Any:
    if case.op not in calls:
        raise Lacks(case.op)
    return calls[case.op]


def _first_output(run: Run) -> Run:
    call, result = run
    return call, lambda: result()[:1]


def narrowcast(case: Case, x: np.ndarray, threads: int) -> Run:
    nc.set_num_threads(threads)
    parts, outs, axis, k = _prepare(case, x)
    calls = {
        "arg_max": partial(nc.arg_max, x, axis, out=outs[0]),
        "top_k": partial(nc.top_k, x, k, axis, out=tuple(outs)),
        "concat": partial(nc.concat, parts, axis, out=outs[0]),
        "dynamic": partial(nc.dynamic_quantize_linear, x, out=outs[0]),
        "stochastic": partial(nc.cast, x, outs[0].dtype, round_mode="stochastic", seed=7, out=outs[0]),
    }
    return calls[case.op], lambda: outs[:1]


def numpy(case: Case, x: np.ndarray, threads: int) -> Run:
    parts, outs, axis, k = _prepare(case, x)

    def top_k() -> None:
        best = np.argpartition(x, -k, axis)[:, -k:]
        outs[1][...] = np.take_along_axis(best, np.argsort(np.take_along_axis(x, best, axis))[:, ::-1], axis)
        outs[0][...] = np.take_along_axis(x, outs[1], axis)

    calls = {
        "arg_max": partial(x.argmax, axis, out=outs[0], keepdims=True),
        "top_k": top_k,
        "concat": partial(np.concatenate, parts, axis, out=outs[0]),
    }
    return _pick(calls, case), lambda: outs[:1]


def torch(case: Case, x: np.ndarray, threads: int) -> Run:
    import torch

    torch.set_num_threads(threads)
    parts, data, axis, k = _prepare(case, x)
    parts, outs = list(map(torch_view, parts)), list(map(torch_view, data))
    # Beside the indices, `max` writes the values. `argmax` races under torch.compile.
    maxima = torch.empty_like(outs[0], dtype=parts[0].dtype)
    calls = {
        "arg_max": partial(torch.max, parts[0], axis, keepdim=True, out=(maxima, outs[0])),
        "top_k": partial(torch.topk, parts[0], k, axis, out=tuple(outs)),
        "concat": partial(torch.cat, parts, axis, out=outs[0]),
    }
    return _pick(calls, case), lambda: data[:1]


def compiled(case: Case, x: np.ndarray, threads: int) -> Run:
    """torch.compile, which for stochastic rounding compiles that of torchao's optimizers."""
    import torch
    from torchao.optim.quant_utils import _fp32_to_bf16_sr

    def dynamic(a: Any) -> list[Any]:
        low, high = a.min().clamp(max=0), a.max().clamp(min=0)
        scale = (high - low) / 255
        zero = (-low / scale).round()
        return [((a / scale).round() + zero).clamp(0, 255), scale, zero]

    torch.set_num_threads(threads)
    parts, outs, axis, k = _prepare(case, x)
    functions = {
        "arg_max": lambda a: [a.argmax(axis, keepdim=True)],
        "top_k": lambda a: a.topk(k, axis),
        "concat": lambda *a: [torch.cat(a, axis)],
        "dynamic": dynamic,
    } | ({"stochastic": lambda a: [_fp32_to_bf16_sr(a)]} if case.dst == "bfloat16" else {})
    call = compile_into(_pick(functions, case), list(map(torch_view, outs)), *map(torch_view, parts))
    return call, None if case.op == "stochastic" else lambda: outs[:1]


def jax(case: Case, x: np.ndarray, threads: int) -> Run:
    import jax

    parts, _, axis, k = _prepare(case, x)
    functions = {
        "arg_max": lambda a: [a.argmax(axis)],
        "top_k": lambda a: jax.lax.top_k(a, k),
        "concat": lambda *a: [jax.numpy.concatenate(a, axis)],
    }
    return _first_output(runners.jax_run(_pick(functions, case), parts))


def numkong(case: Case, x: np.ndarray, threads: int) -> Run:
    import numkong as nk

    call = _pick({"arg_max": partial(nk.argmax, x, axis=1)}, case)
    return call, lambda: [np.frombuffer(bytes(memoryview(call())), np.uint8)]


def onnxruntime(case: Case, x: np.ndarray, threads: int, plugin: bool = False) -> Run:
    from onnx import helper, numpy_helper

    parts, outs, axis, k = _prepare(case, x)
    nodes = {"arg_max": "ArgMax", "top_k": "TopK", "concat": "Concat", "dynamic": "DynamicQuantizeLinear"}
    constants = [numpy_helper.from_array(np.array([k]), "k")] if case.op == "top_k" else []
    inputs = [f"x{index}" for index in range(len(parts))] + [constant.name for constant in constants]
    node = helper.make_node(_pick(nodes, case), inputs, [f"y{index}" for index in range(len(outs))], axis=axis)
    return _first_output(runners.onnx_run(case, x, threads, node, constants, plugin))


def openvino(case: Case, x: np.ndarray, threads: int) -> Run:
    import openvino.opset13 as ops

    axis, k = case.args.get("axis"), case.args.get("k")
    builders = {
        "arg_max": lambda a: ops.topk(a, 1, axis, "max", "value", "i64", stable=True).outputs()[1:],
        "top_k": lambda a: ops.topk(a, k, axis, "max", "value", "i64").outputs(),
        "concat": lambda *a: ops.concat(list(a), axis).outputs(),
    }
    return _first_output(runners.openvino_run(case, x, threads, _pick(builders, case)))


PEERS = {run.__name__: run for run in (numpy, onnxruntime, torch, jax, openvino, numkong, compiled)}
PEERS |= {name: partial(rust_peers.rust, build=name) for name in rust_peers.PEERS}
