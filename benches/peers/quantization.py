"""The race's rows for quantization and statistics, and their contenders, in the forms of `runners`.

torchao rounds and clamps in its own ways, so its results are not compared, and it always counts as a peer.

The schemes are raced both ways. In the groups "quantize" and "dequantize" every contender may write into outputs
that exist, and in the groups that end in "new" every contender allocates them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np
import rust_peers
from cases import SHORT, SUB_BYTE, Case, Lacks, Run, aligned, empty, nbytes, packed
from runners import by_reference, compile_into, onnx_run, torch_view

import narrowcast as nc

SCHEMES = "mxfp8 mxfp6 mxfp4 nvfp4 fp8-tensor fp8-row fp8-block int8-row int4-group".split()


@dataclass
class ScaledCase(Case):
    allocates: bool = False

    @property
    def traffic(self) -> tuple[int, int]:
        read, written = super().traffic
        if self.op == "stats":
            return read, 0
        scales = nc.quantize(empty(self.shape, "bfloat16"), **self.args).scales if "scheme" in self.args else self.scale
        if self.op.startswith("de"):
            return read + scales.nbytes, written
        # A scale for the whole tensor takes a read of its own.
        return read * (
            2 if self.args in ({"scheme": "fp8-tensor"}, {"scheme": "nvfp4"}) else 1
        ), written + scales.nbytes

    @property
    def scale(self) -> np.ndarray:
        """For the linear operators."""
        rows, cols = self.shape
        shape = (rows, cols // self.args["block_size"]) if "block_size" in self.args else (rows,) if self.args else ()
        return np.asarray(np.random.default_rng(3).uniform(0.3, 0.4, shape), "float32")

    def expected(self, x: np.ndarray) -> list[np.ndarray]:
        return by_reference(narrowcast, self, x)

    def input(self) -> np.ndarray:
        """For the inverse of a scheme, the values that are first quantized."""
        if "scheme" in self.args:
            values = self.src if self.op == "quantize" else self.dst
            return Case(self.group, self.name, self.op, values, values, self.shape).input()
        return super().input()


def all_cases(count: int) -> list[Case]:
    shape = (count // 4096, 4096)
    cases: list[Case] = []
    for group, op, values, allocates in (
        ("quantize", "quantize", "bfloat16", False),
        ("quantize new", "quantize", "bfloat16", True),
        ("quantize f16", "quantize", "float16", False),
        ("quantize f32", "quantize", "float32", False),
        ("dequantize", "dequantize", "bfloat16", False),
        ("dequantize new", "dequantize", "bfloat16", True),
    ):
        for name in SCHEMES:
            src, dst = [values, nc.Scheme(name).element.name][:: 1 if op == "quantize" else -1]
            cases.append(ScaledCase(group, name, op, src, dst, shape, {"scheme": name}, allocates))
    given = {"scheme": "nvfp4", "tensor_amax": 6.0}
    cases.append(ScaledCase("given amax", "nvfp4", "quantize", "bfloat16", SHORT["e2m1"], shape, given))
    grids: dict[str, dict[str, int]] = {"": {}, " per row": {"axis": 0}, " in 32s": {"axis": 1, "block_size": 32}}
    for codes, grid in (("i8", ""), ("i8", " per row"), ("e4m3", ""), ("i4", " in 32s")):
        for op, src, dst in (("quantize_linear", "f32", codes), ("dequantize_linear", codes, "f32")):
            cases.append(ScaledCase("linear", f"{src} to {dst}{grid}", op, SHORT[src], SHORT[dst], shape, grids[grid]))
    for name in ("f32", "f16", "bf16", "e4m3", "e2m1"):
        cases.append(ScaledCase("stats", name, "stats", SHORT[name], SHORT[name], shape))
    return cases


def _aligned_like(dtype: str, shape: tuple[int, ...]) -> tuple[Any, np.ndarray]:
    """An output in ONNX's layout, and its memory."""
    data = aligned(nbytes(dtype, prod(shape)))
    return nc.Packed(data, dtype, shape) if dtype in SUB_BYTE else data.view(dtype).reshape(shape), data


def _arrays(q: nc.Quantized) -> list[np.ndarray]:
    return [q.codes.data if isinstance(q.codes, nc.Packed) else q.codes, q.scales]


def narrowcast(case: ScaledCase, x: np.ndarray, threads: int) -> Run:
    nc.set_num_threads(threads)
    out, data = _aligned_like(case.dst, case.shape)
    if "scheme" in case.args:
        q = nc.quantize(x, **case.args)
        if case.op == "dequantize":
            call = partial(nc.dequantize, q, case.dst, out=None if case.allocates else out)
            return call, lambda: [call()]
        place = None if case.allocates else nc.Quantized(q.scheme, out, q.scales)
        call = partial(nc.quantize, x, **case.args, out=place)
        return call, lambda: _arrays(call())
    src = nc.Packed(packed(x), case.src, case.shape) if case.src in SUB_BYTE else x
    if case.op == "stats":
        return partial(nc.stats, src), lambda: [np.float64([nc.stats(src).min, nc.stats(src).max])]
    return partial(getattr(nc, case.op), src, case.scale, **case.args, out=out), lambda: [data]


def onnxruntime(case: ScaledCase, x: np.ndarray, threads: int, plugin: bool = False) -> Run:
    from onnx import helper, numpy_helper

    if not case.op.endswith("linear"):
        raise Lacks(case.op)
    forwards = case.op == "quantize_linear"
    zero = np.zeros(case.scale.shape, case.dst if forwards else case.src)
    # Its float8 quantizer needs a zero point to name the type. Its dequantizers are faster without one.
    factors = {"scale": case.scale, "zero": zero} if forwards else {"scale": case.scale}
    node = helper.make_node("QuantizeLinear" if forwards else "DequantizeLinear", ["x", *factors], ["y0"], **case.args)
    constants = [numpy_helper.from_array(value, name) for name, value in factors.items()]
    return onnx_run(case, x, threads, node, constants, plugin)


def torch(case: ScaledCase, x: np.ndarray, threads: int) -> Run:
    """The range alone, which is less than statistics find, but shows whether there is anything else to find."""
    import torch

    if case.op != "stats":
        raise Lacks(case.op)
    torch.set_num_threads(threads)
    call = partial(torch.aminmax, torch_view(x))
    return call, lambda: [np.float64([float(end) for end in call()])]


def compiled(case: ScaledCase, x: np.ndarray, threads: int) -> Run:
    """The formulas of the linear operators, and the range, under torch.compile."""
    import torch

    if "scheme" in case.args:
        raise Lacks("torchao has the schemes")
    torch.set_num_threads(threads)
    if case.op == "stats":
        ends = [torch_view(empty((), case.src)) for _ in range(2)]
        return compile_into(torch.aminmax, ends, torch_view(x)), lambda: [np.float64([float(end) for end in ends])]
    data, scale = empty(case.shape, case.dst), torch.from_numpy(case.scale).reshape(-1, 1)
    src, out = torch_view(x), torch_view(data)
    if case.op == "dequantize_linear":
        return compile_into(lambda a: [a.float() * scale], [out], src), lambda: [data]
    if case.dst == "int8":
        return compile_into(lambda a: [(a / scale).round().clamp(-128, 127)], [out], src), lambda: [data]
    return compile_into(lambda a: [(a / scale).clamp(-448, 448)], [out], src), lambda: [data]


def torchao_pair(
    name: str, shape: tuple[int, ...], tensor_amax: float | None
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """From values to a tuple of tensors, and back to bfloat16."""
    import torch
    from torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor
    from torchao.quantization import quant_primitives as affine

    block = {"tensor": shape, "row": (1, shape[1]), "block": (128, 128), "group": (1, 128)}.get(name.partition("-")[2])
    if name.startswith("mx"):
        element = {"mxfp8": torch.float8_e4m3fn, "mxfp6": "fp6_e2m3", "mxfp4": torch.float4_e2m1fn_x2}[name]
        return (
            lambda x: mx_tensor.to_mx(x, element, 32),
            lambda scales, codes: mx_tensor.to_dtype(codes, scales, element, 32, torch.bfloat16),
        )
    if name == "nvfp4":
        given = None if tensor_amax is None else torch.tensor(tensor_amax)

        def to_nvfp4(x: Any) -> Any:
            scale = nvfp4_tensor.per_tensor_amax_to_scale(x.abs().max() if given is None else given)
            return *nvfp4_tensor.nvfp4_quantize(x, 16, scale), scale

        def from_nvfp4(scales: Any, codes: Any, scale: Any) -> Any:
            return nvfp4_tensor.NVFP4Tensor(codes, scales, 16, torch.bfloat16, scale).dequantize(torch.bfloat16)

        return to_nvfp4, from_nvfp4
    if name.startswith("fp8"):

        def to_float8(x: Any) -> Any:
            scales = affine._choose_scale_float8(x, list(block))
            return affine._quantize_affine_float8(x, scales), scales

        return to_float8, lambda codes, scales: affine._dequantize_affine_float8(codes, scales, torch.bfloat16)
    limits = (-128, 127) if name == "int8-row" else (-8, 7)

    def to_integers(x: Any) -> Any:
        scales, zeros = affine.choose_qparams_affine(x, affine.MappingType.SYMMETRIC, block, torch.int8, *limits)
        return affine.quantize_affine(x, block, scales, zeros, torch.int8, *limits), scales, zeros

    return to_integers, lambda codes, scales, _: affine.dequantize_affine(
        codes, block, scales, None, torch.int8, *limits, output_dtype=torch.bfloat16
    )


def torchao(case: ScaledCase, x: np.ndarray, threads: int, form: str = "compiled") -> Run:
    """`form` is "uncompiled", "compiled", or "into", which is compiled to write into outputs that exist."""
    import torch

    if "scheme" not in case.args or (form == "into" and case.allocates):
        raise Lacks("it is not in this race")
    torch.set_num_threads(threads)
    forwards, backwards = torchao_pair(case.args["scheme"], case.shape, case.args.get("tensor_amax"))
    src = torch_view(x)
    function, arguments = (forwards, (src,)) if case.op == "quantize" else (lambda *a: [backwards(*a)], forwards(src))
    if form == "into":
        return compile_into(function, [result.clone() for result in function(*arguments)], *arguments), None
    torch.compiler.reset()
    return partial(torch.compile(function, dynamic=False) if form == "compiled" else function, *arguments), None


def anamnesis(case: ScaledCase, x: np.ndarray, threads: int, build: str) -> Run:
    """It always allocates its output."""
    if case.op != "dequantize":
        raise Lacks(case.op)
    q = nc.quantize(x, **case.args)
    return rust_peers.anamnesis(case, [*_arrays(q), aligned(0)], q.tensor_scale or 1.0, threads, build), None


PEERS = {
    "onnxruntime": onnxruntime,
    "torch": torch,
    "compiled": compiled,
    "torchao": torchao,
    "ao into": partial(torchao, form="into"),
    "ao eager": partial(torchao, form="uncompiled"),
}
PEERS |= {name: partial(anamnesis, build=build) for name, build in rust_peers.ANAMNESIS.items()}
