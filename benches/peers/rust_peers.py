"""The crates that a Rust program would use, as contenders in the forms of `runners`."""

import ctypes
import os
import subprocess
from functools import cache
from math import prod
from pathlib import Path

import numpy as np
from cases import Case, Lacks, Run, aligned, packed

OPERATORS = ["cast", "is_inf", "reduce_max", "split"]


@cache
def library(native: bool) -> ctypes.CDLL:
    """They are built for Rust's default target, or with `native` for this CPU. Either can be the faster."""
    root = Path(__file__).resolve().parents[2]
    target = root / "target" / "peers" / ("native" if native else "default")
    command = ["cargo", "build", "--quiet", "--release", "--package", "narrowcast-rust-peers", "--target-dir", target]
    settings = {"RUSTFLAGS": "-C target-cpu=native" if native else "", "CARGO_PROFILE_RELEASE_LTO": "true"}
    subprocess.run(command, cwd=root, env=os.environ | settings, check=True)
    built = ctypes.CDLL(str(next(path for path in (target / "release").glob("*_peers.*") if path.suffix != ".d")))
    built.find_peer.restype = ctypes.c_size_t
    return built


def rust(case: Case, x: np.ndarray, threads: int, native: bool = False) -> Run:
    from onnx import helper

    first, *others = case.args.get("axes", [case.args.get("axis", 0)])
    if others:
        raise Lacks("several axes")
    outer, along, inner = prod(case.shape[:first]), case.shape[first], prod(case.shape[first + 1 :])
    parts = case.args.get("parts", 1)
    lengths = (outer, parts, along // parts * inner) if case.op == "split" else (outer, along, inner)
    types = (helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in (case.src, case.dst))
    peer = library(native).find_peer(OPERATORS.index(case.op), *types, (ctypes.c_size_t * 3)(*lengths))
    if not peer:
        raise Lacks("no crate has it")
    src, dst = packed(x), aligned(case.traffic[1])
    call = (ctypes.c_size_t * 5)(peer, src.ctypes.data, src.size, dst.ctypes.data, dst.size)
    run = library(native).run_peer
    return lambda _keep=(src, dst): run(call), lambda: np.split(dst, parts)
