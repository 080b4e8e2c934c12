#!/usr/bin/env python3
"""Races `fake_quantize` against torchao's quantize and dequantize. Both are under `torch.compile(fullgraph=True)`.

Each allocates its result, and each is credited with its fastest of several interleaved rounds.
"""

import argparse
import os
import timeit
from collections.abc import Callable
from typing import Any

# NumPy, which allocates our results, asks for huge pages. With this, torch does too.
os.environ["THP_MEM_ALLOC_ENABLE"] = "1"

import torch
from quantization import SCHEMES, torchao_pair

import narrowcast as nc

ROUNDS = 15


def compiled(function: Callable[[Any], Any]) -> Any:
    return torch.compile(function, fullgraph=True, dynamic=False)


def race(name: str, x: torch.Tensor) -> list[str]:
    """Our milliseconds, torchao's over ours, and the share of the values that are the same."""
    forwards, backwards = torchao_pair(name, tuple(x.shape), None)
    torch.compiler.reset()
    ours, theirs = compiled(lambda x: nc.fake_quantize(x, name)), compiled(lambda x: backwards(*forwards(x)))
    same = float((ours(x) == theirs(x)).double().mean())
    calls = [lambda: ours(x), lambda: theirs(x)]
    rounds = [[timeit.timeit(call, number=3) / 3 for call in calls] for _ in range(ROUNDS)]
    our_time, their_time = map(min, zip(*rounds, strict=True))
    return [f"{1e3 * our_time:.2f}", f"{their_time / our_time:.1f}", "all" if same == 1 else f"{same:.3%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("schemes", nargs="*", default=SCHEMES)
    parser.add_argument("--rows", type=int, default=4096, help="of 4096 bf16 values each")
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    nc.set_num_threads(args.threads)
    x = torch.randn(args.rows, 4096, generator=torch.manual_seed(0)).bfloat16()
    print("| Scheme | narrowcast, ms | Times as fast as torchao | Values that are the same |\n" + "|---" * 4 + "|")
    for name in args.schemes:
        print("|", " | ".join([f"`{name}`", *race(name, x)]), "|", flush=True)


if __name__ == "__main__":
    main()
