"""The crates that a Rust program would use, as contenders in the forms of `runners`.

They are called through ctypes, which checks no argument. So they are compared with narrowcast's Rust API behind the
same call, where the other peers are compared with its Python API.
"""

import ctypes
import os
import subprocess
from collections.abc import Callable
from functools import cache, lru_cache
from math import prod
from pathlib import Path

import numpy as np
from cases import Case, Lacks, Run, aligned, packed

OPERATORS = ["cast", "is_inf", "reduce_max", "split", "concat", "arg_max"]


# For each contender, its arguments to Cargo, and its environment. The crates are built for Rust's default target and
# for this CPU, since either can be the faster. narrowcast gets what a user's plain release build gives it.
BUILDS: dict[str, tuple[list[str], dict[str, str]]] = {
    "rust": ([], {"RUSTFLAGS": "", "CARGO_PROFILE_RELEASE_LTO": "true"}),
    "rust native": ([], {"RUSTFLAGS": "-C target-cpu=native", "CARGO_PROFILE_RELEASE_LTO": "true"}),
    "from Rust": (["--features", "ours"], {"RUSTFLAGS": ""}),
}
PEERS = ["rust", "rust native"]


@cache
def library(build: str) -> ctypes.CDLL:
    root = Path(__file__).resolve().parents[2]
    target, (arguments, settings) = root / "target" / "peers" / build.replace(" ", "-"), BUILDS[build]
    command = ["cargo", "build", "--quiet", "--release", "--package", "narrowcast-rust-peers", *arguments]
    subprocess.run([*command, "--target-dir", str(target)], cwd=root, env=os.environ | settings, check=True)
    built = ctypes.CDLL(str(next(path for path in (target / "release").glob("*_peers.*") if path.suffix != ".d")))
    built.find_peer.restype = ctypes.c_size_t
    return built


@lru_cache(maxsize=1)
def buffers(read: int, written: int) -> tuple[np.ndarray, np.ndarray]:
    """All builds share them. Where their pages lie decides how much of them a cache can hold, by up to a fifth."""
    return aligned(read), aligned(written)


def rust(case: Case, x: np.ndarray, threads: int, build: str) -> Run:
    from onnx import helper

    if threads > 1 or case.op not in OPERATORS:
        raise Lacks("threads, or the operator")
    first, *others = case.args.get("axes", [case.args.get("axis", 0)])
    if others:
        raise Lacks("several axes")
    outer, along, inner = prod(case.shape[:first]), case.shape[first], prod(case.shape[first + 1 :])
    parts = case.args.get("parts", 1)
    lengths = (outer, parts, along // parts * inner) if "parts" in case.args else (outer, along, inner)
    types = (helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in (case.src, case.dst))
    peer = library(build).find_peer(OPERATORS.index(case.op), *types, (ctypes.c_size_t * 3)(*lengths))
    if not peer:
        raise Lacks("no crate has it")
    src, dst = buffers(*case.traffic)
    dst.fill(0x55)
    np.concatenate(list(map(packed, case.operands(x))), out=src)
    call = (ctypes.c_size_t * 5)(peer, src.ctypes.data, src.size, dst.ctypes.data, dst.size)
    run = library(build).run_peer
    return lambda _keep=(src, dst): run(call), lambda: np.split(dst, len(case.outputs))


class _Dequantize(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("buffers_and_shape", ctypes.c_size_t * 8),
        ("tensor_scale", ctypes.c_float),
        ("to_f32", ctypes.c_bool),
    )


def anamnesis(
    case: Case, arrays: list[np.ndarray], tensor_scale: float, threads: int, build: str
) -> Callable[[], bool]:
    """Dequantizes the codes and the scales among `arrays`. GGUF's formats go into the third."""
    if threads > 1:
        raise Lacks("threads within a tensor")
    words = [word for array in arrays for word in (array.ctypes.data, array.nbytes)]
    call = _Dequantize(case.name.encode(), (*words, *case.shape), tensor_scale, case.dst == "float32")
    run = library(build).dequantize
    run.restype = ctypes.c_bool
    if not run(ctypes.byref(call)):
        raise Lacks(case.name)
    return lambda _keep=arrays: run(ctypes.byref(call))


# The names under which it races, for each build.
ANAMNESIS = {"anamnesis": "rust", "an. native": "rust native"}
