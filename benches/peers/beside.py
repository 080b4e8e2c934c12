#!/usr/bin/env python3
"""Time the cases of the race on this narrowcast and on another build of it, by turns in one process.

Each figure is the speed of this build over that of the other, from the fastest of several rounds.
"""

import argparse
import importlib
import re
import sys
import timeit
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median
from types import ModuleType
from typing import Any

import numpy as np
import runners
from cases import SIZES, Case, all_cases

ROUNDS, SAMPLE_SECONDS = 9, 0.003


@dataclass
class Build:
    nc: ModuleType
    quantization: ModuleType

    @classmethod
    def load(cls, folder: Path | None) -> "Build":
        """Imports the package anew: from `folder` if one is given, and otherwise as it is installed."""
        for name in [name for name in sys.modules if name.partition(".")[0] in ("narrowcast", "quantization")]:
            del sys.modules[name]
        installed = sys.path
        sys.path = [str(folder), *installed] if folder else installed
        build = cls(importlib.import_module("narrowcast"), importlib.import_module("quantization"))
        sys.path = installed
        if folder and not Path(str(build.nc.__file__)).is_relative_to(folder):
            sys.exit(f"{folder} holds no narrowcast")
        build.nc.cast([1.0], "int8")  # so that the extension imports its Python half while that is its own
        return build

    def prepare(self, case: Case, x: np.ndarray) -> runners.Run:
        sys.modules["narrowcast"] = self.nc
        run: runners.Run = (self.quantization if hasattr(case, "scale") else runners).narrowcast(case, x, 1)
        return run


def speedup(builds: list[Build], case: Case, backend: str) -> float:
    x = case.input()
    calls: list[Callable[[], Any]] = []
    answers = []
    for build in builds:
        build.nc.set_backend(backend)
        call, result = build.prepare(case, x)
        call()
        assert result
        calls.append(call)
        answers.append([array.tobytes() for array in result()])
    if answers[0] != answers[1]:
        sys.exit(f"The builds differ on {case.group} {case.name}")
    best = [timeit.timeit(call, number=1) for call in calls]
    for _ in range(ROUNDS):
        for index, call in enumerate(calls):
            repeats = max(1, int(SAMPLE_SECONDS / best[index]))
            best[index] = min(best[index], timeit.timeit(call, setup=call, number=repeats) / repeats)
    return best[1] / best[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="a folder into which `pip install --target` has put the other build")
    parser.add_argument("pattern", nargs="?", default="", help="regular expression over 'size group case'")
    parser.add_argument("--runs", type=int, default=3, help="each case counts the median of so many")
    parser.add_argument("--cases", action="store_true", help="print each case, and not only each group")
    args = parser.parse_args()

    builds = [Build.load(None), Build.load(args.other.resolve())]
    backends = [name for name in dict.fromkeys(["avx2", builds[0].nc.backend()]) if name in builds[0].nc.backends()]
    suites = {size: all_cases(count) for size, count in SIZES.items()}
    suites["4096x4096"] = builds[0].quantization.all_cases(1 << 24)
    print(f"{'':44}" + "".join(f"{backend:>24}" for backend in backends))
    for size, cases in suites.items():
        groups: dict[str, list[list[float]]] = defaultdict(list)
        for case in (case for case in cases if re.search(args.pattern, f"{size} {case.group} {case.name}")):
            figures = [median(speedup(builds, case, backend) for _ in range(args.runs)) for backend in backends]
            groups[case.group].append(figures)
            if args.cases:
                print(f"  {case.group + ' ' + case.name:42}" + "".join(f"{figure:24.2f}" for figure in figures))
        for group, rows in groups.items():
            cells = (f"{geometric_mean(column):.2f} (lowest {min(column):.2f})" for column in zip(*rows, strict=True))
            print(f"{size + ' ' + group:44}" + "".join(f"{cell:>24}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
