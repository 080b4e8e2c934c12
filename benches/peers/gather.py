#!/usr/bin/env python3
"""Time an embedding lookup in a quantized table against NumPy's in the f32 table, on one thread.

Each figure is NumPy's median time over narrowcast's. Every call takes other rows, as in a real model.
"""

import timeit
from collections.abc import Callable
from functools import partial
from itertools import cycle
from statistics import median

import numpy as np

import narrowcast as nc

TABLE, COUNTS, ROUNDS = (49152, 1024), (1, 32, 512, 8192), 9
SCHEMES = ["fp8-row", "int8-row", "int4-group", "mxfp4", "nvfp4", "gguf:q8_0", "gguf:q4_k", "gguf:q6_k"]


def speedup(ours: Callable[[np.ndarray], object], theirs: Callable[[np.ndarray], object], count: int) -> float:
    batches = list(np.random.default_rng(7).integers(0, TABLE[0], (TABLE[0] // count, count)))
    ids, repeats = cycle(batches), min(len(batches), 4096 // count + 1)
    rounds = [
        [timeit.timeit(lambda call=call: call(next(ids)), number=repeats) for call in (ours, theirs)]
        for _ in range(ROUNDS)
    ]
    return median(theirs for _, theirs in rounds) / median(ours for ours, _ in rounds)


def main() -> None:
    nc.set_num_threads(1)
    values = np.random.default_rng(7).standard_normal(TABLE, np.float32)
    print(f"{'rows':12}" + "".join(f"{count:8}" for count in COUNTS))
    for scheme in SCHEMES:
        q = nc.quantize(values, scheme)
        table, ours = nc.dequantize(q, "float32"), partial(nc.gather, q, to="float32")
        if not np.array_equal(ours(np.array([7, 3])), table[[7, 3]]):
            raise SystemExit(f"gather is wrong in {scheme}")
        figures = (speedup(ours, partial(table.take, axis=0), count) for count in COUNTS)
        print(f"{scheme:12}" + "".join(f"{figure:8.2f}" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
