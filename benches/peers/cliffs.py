#!/usr/bin/env python3
"""Look for cliffs: every cast, row length, layout and kind of value, on one thread.

Each figure is a ratio of the fastest of several interleaved rounds; above 1, narrowcast is the faster.
Buffers are as NumPy allocates them, and so not aligned to cache lines.
"""

import argparse
import json
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
import numpy.typing as npt
from cases import SIZES, TYPES

import narrowcast as nc

Array = npt.NDArray[Any]
Call = Callable[[], object]
# A name, our call, and its rivals, of which the fastest counts.
Contest = tuple[str, Call, list[Call]]

ROUNDS, SAMPLE_SECONDS = 5, 0.001


def speedup(ours: Call, rivals: list[Call]) -> float:
    calls = [ours, *rivals]
    best = [timeit.timeit(call, number=1) for call in calls]
    for _ in range(ROUNDS):
        for index, call in enumerate(calls):
            repeats = max(1, int(SAMPLE_SECONDS / best[index]))
            # The untimed call pays for the change of contender, such as starting a pool.
            best[index] = min(best[index], timeit.timeit(call, setup=call, number=repeats) / repeats)
    return min(best[1:]) / best[0]


def values(count: int, dtype: str) -> Array:
    normal = np.random.default_rng(7).standard_normal(min(count, 1_000_003), np.float32) * 3
    return np.resize(nc.cast(np.abs(normal) if dtype.startswith("u") else normal, dtype), count)


def copy_call(out: Array, x: Array) -> Call:
    """NumPy's cast. ml_dtypes lacks some pairs, for which users go through float32."""
    try:
        np.copyto(out, x, casting="unsafe")
    except TypeError:
        stage = np.empty(x.shape, "float32")
        first, second = copy_call(stage, x), copy_call(out, stage)
        return lambda: (first(), second())
    return partial(np.copyto, out, x, casting="unsafe")


def casts(count: int) -> Iterator[Contest]:
    """All 625 casts against NumPy with ml_dtypes, both with one sub-byte element a byte."""
    for source in TYPES:
        x = values(count, source)
        for target in TYPES:
            out = np.zeros(count, target)
            yield f"{source} to {target}", partial(nc.cast, x, out.dtype, out=out), [copy_call(out, x)]


def rows(count: int) -> Iterator[Contest]:
    """ReduceMax of float32 over either axis, for every row length, against NumPy and torch."""
    import torch

    torch.set_num_threads(1)
    flat = values(count, "float32")
    for length in range(2, 4098):
        x = flat[: count // length * length].reshape(-1, length)
        for axis in (0, 1):
            out = x.max(axis, keepdims=True)
            by_numpy = partial(np.maximum.reduce, x, axis, out=out, keepdims=True)
            by_torch = partial(torch.amax, torch.from_numpy(x), axis, keepdim=True, out=torch.from_numpy(out))
            yield f"length {length}, axis {axis}", partial(nc.reduce_max, x, axis, out=out), [by_numpy, by_torch]


def layouts(count: int) -> Iterator[Contest]:
    """Transposed and sliced inputs against NumPy."""
    views: dict[str, Callable[[Array], Array]] = {
        "transposed": lambda x: x.T,
        "every other row": lambda x: x[::2],
        "every other column": lambda x: x[:, ::2],
        "every 13th column": lambda x: x[:, ::13],
        "inner block": lambda x: x[1:-1, 3:-3],
        "first 20 columns": lambda x: x[:, :20],
        "reversed": lambda x: x[:, ::-1],
    }
    for source, target in (
        ("float32", "float16"),
        ("float32", "float64"),
        ("bfloat16", "float32"),
        ("uint8", "float32"),
    ):
        whole = values(count // 500 * 500, source).reshape(-1, 500)
        for label, view in views.items():
            x = view(whole)
            out, flags, name = np.zeros(x.shape, target), np.zeros(x.shape, bool), f"{label}, {source}"
            yield f"{name} to {target}", partial(nc.cast, x, out.dtype, out=out), [copy_call(out, x)]
            if target == "float16":
                yield f"{name} is_inf", partial(nc.is_inf, x, out=flags), [partial(np.isinf, x, out=flags)]
            for axis in (0, 1) if target != "float64" else ():
                top = x.max(axis, keepdims=True)
                by_numpy = partial(np.maximum.reduce, x, axis, out=top, keepdims=True)
                yield f"{name} max over {axis}", partial(nc.reduce_max, x, axis, out=top), [by_numpy]


def specials(count: int) -> Iterator[Contest]:
    """Subnormals and NaNs against our own speed on ordinary values."""
    for source in ("float64", "float32", "float16", "bfloat16", "float8_e4m3fn"):
        ordinary, x = values(count, source), values(count, source)
        kinds = {"subnormal": np.full(count, 3, f"u{x.itemsize}").view(source), "NaN": nc.cast(x * np.nan, source)}
        for kind, special in kinds.items():
            for target in ("float64", "float32", "float16", "bfloat16", "float8_e5m2", "int8", "int64", "int4"):
                cast = partial(nc.cast, to=target, out=np.zeros(count, target))
                yield f"{kind} {source} to {target}", partial(cast, special), [partial(cast, ordinary)]
            yield f"{kind} {source} max", partial(nc.reduce_max, special), [partial(nc.reduce_max, ordinary)]


def allocating(count: int) -> Iterator[Contest]:
    """The allocating cast against `astype`, page faults included."""
    for source in ("float64", "float32", "bfloat16", "int64", "int8"):
        x = values(count, source)
        for target in map(np.dtype, ("float64", "float32", "float16", "int32", "int8", "int4")):
            yield f"{source} to {target}", partial(nc.cast, x, target), [partial(x.astype, target)]


def small(_: int) -> Iterator[Contest]:
    """Calls on 16 elements against a ufunc call."""
    x, halves, flags, top = np.ones(16, "float32"), np.ones(16, "float16"), np.ones(16, bool), np.ones(1, "float32")
    dtype = halves.dtype
    yield "cast", lambda: nc.cast(x, dtype, out=halves), [lambda: np.isinf(x, out=flags)]
    yield "is_inf", lambda: nc.is_inf(x, out=flags), [lambda: np.isinf(x, out=flags)]
    yield "reduce_max", lambda: nc.reduce_max(x, out=top), [lambda: np.isinf(x, out=flags)]


def threads(count: int) -> Iterator[Contest]:
    """Two threads against one."""

    def on(limit: int, call: Call) -> object:
        nc.set_num_threads(limit)
        return call()

    x = values(count // 3072 * 3072, "float32")
    wide, narrow = x.reshape(-1, 1024), x.reshape(-1, 3)
    calls: dict[str, Call] = {
        "to bfloat16": partial(nc.cast, x, "bfloat16", out=np.zeros(x.shape, "bfloat16")),
        "to float8": partial(nc.cast, x, "float8_e4m3fn", out=np.zeros(x.shape, "float8_e4m3fn")),
        "is_inf": partial(nc.is_inf, x, out=np.zeros(x.shape, bool)),
        "max": partial(nc.reduce_max, x),
        "row maxima": partial(nc.reduce_max, wide, 1),
        "column maxima": partial(nc.reduce_max, wide, 0),
        "split": partial(nc.split_to_sequence, narrow, axis=1, out=[narrow[:, :1].copy() for _ in range(3)]),
    }
    for name, call in calls.items():
        yield name, partial(on, 2, call), [partial(on, 1, call)]


SUITES = {suite.__name__: suite for suite in (casts, rows, layouts, specials, allocating, small, threads)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(SUITES), help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--size", choices=SIZES, default="cache")
    parser.add_argument("--worst", type=int, default=5, help="how many of each suite's lowest figures to print")
    parser.add_argument("--json", help="also write every figure to this file")
    args = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)  # NumPy warns of each cast that overflows

    results = {}
    for suite in args.suites:
        nc.set_num_threads(1)
        found = results[suite] = {name: speedup(ours, rivals) for name, ours, rivals in SUITES[suite](SIZES[args.size])}
        print(f"{suite}: {len(found)} cases, geometric mean {geometric_mean(found.values()):.2f}", flush=True)
        for name in sorted(found, key=found.__getitem__)[: args.worst]:
            print(f"  {found[name]:5.2f}  {name}")
    if args.json:
        with open(args.json, "w") as file:
            json.dump(results, file, indent=1)


if __name__ == "__main__":
    main()
