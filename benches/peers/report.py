#!/usr/bin/env python3
"""Turn the JSON of race.py and cliffs.py into the tables and pictures of the manual."""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median

import matplotlib.pyplot as plt
from cases import TYPES
from matplotlib.colors import FuncNorm
from numpy import exp2, log2
from race import ratios, speeds

# For each run, each group's cases, and each case's ratios and speeds.
Runs = list[dict[str, dict[str, dict[str, float]]]]


def load(paths: list[Path]) -> Runs:
    runs: Runs = []
    for path in paths:
        runs.append(defaultdict(dict))
        for row in json.loads(path.read_text()):
            runs[-1][row["group"]][row["case"]] = ratios(row) | speeds(row)
    return runs


def group_figure(runs: Runs, group: str, figure: str) -> float:
    return median(geometric_mean(case[figure] for case in run[group].values()) for run in runs)


def case_figures(runs: Runs, group: str) -> dict[str, float]:
    return {case: median(run[group][case]["ours/peer"] for run in runs) for case in runs[0][group]}


def print_table(sizes: dict[str, Runs], quantization: Runs) -> None:
    """A row for each group of the race, and one for each case of quantization."""
    columns = {"ours": ".1f", "avx2": ".1f", "peer": ".1f", "ours/peer": ".2f"}

    def row(name: str, size: str, cases: list[list[dict[str, float]]]) -> None:
        cells = (
            format(median(geometric_mean(case[column] for case in run) for run in cases), spec)
            if column in cases[0][0]
            else ""
            for column, spec in columns.items()
        )
        print(f"| {name} | {size} | {' | '.join(cells)} |")

    print(f"| work | size | {' | '.join(columns)} |", "|---" * (len(columns) + 2) + "|", sep="\n")
    for size, runs in sizes.items():
        for group in runs[0]:
            row(group, size, [list(run[group].values()) for run in runs])
    for group, cases in quantization[0].items() if quantization else ():
        for case in cases:
            row(f"{group} {case}", "4096 x 4096", [[run[group][case]] for run in quantization])
    for group in quantization[0] if quantization else ():
        if all("ours/peer" in case for case in quantization[0][group].values()):
            print(f"{group}: {group_figure(quantization, group, 'ours/peer'):.2f} times the best peer")
    for size, runs in sizes.items():
        rows = [(value, f"{group} {case}") for group in runs[0] for case, value in case_figures(runs, group).items()]
        print(f"behind, {size}: " + "; ".join(f"{name} {value:.2f}" for value, name in sorted(rows) if value < 1))


def draw_race(sizes: dict[str, Runs], path: Path) -> None:
    figure, panels = plt.subplots(1, len(sizes), figsize=(9, 3), sharex=True, sharey=True, layout="constrained")
    for panel, (size, runs) in zip(panels, sizes.items(), strict=True):
        groups = list(runs[0])[::-1]
        means = [group_figure(runs, group, "ours/peer") for group in groups]
        bars = panel.barh(groups, [mean - 1 for mean in means], left=1, color="#9ecae1", height=0.7)
        for group, bar, mean in zip(groups, bars, means, strict=True):
            cases = list(case_figures(runs, group).values())
            panel.plot(cases, [group] * len(cases), ".", color="#08519c", markersize=4)
            panel.text(0.7, bar.get_center()[1], f"{mean:.1f}", ha="right", va="center", weight="bold")
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(xscale="log", xlim=(0.4, 80), title={"cache": "in cache", "memory": "from memory"}[size])
        panel.set_xticks([1, 2, 5, 10, 20, 50], [f"{tick}x" for tick in (1, 2, 5, 10, 20, 50)])
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("narrowcast's speed over the best peer's. Dots are cases, bars their geometric mean.", size=10)
    figure.savefig(path, dpi=100)


def draw_casts(speedups: dict[str, float], path: Path) -> None:
    grid = [[speedups[f"{source} to {target}"] for target in TYPES] for source in TYPES]
    figure, panel = plt.subplots(figsize=(11, 9.5), layout="constrained")
    panel.imshow(grid, cmap="RdBu", norm=FuncNorm((log2, exp2), vmin=1 / 128, vmax=128), aspect="auto")
    for row, values in enumerate(grid):
        for column, value in enumerate(values):
            text = f"{value:.{0 if value >= 9.95 else 1 if value >= 0.995 else 2}f}".removeprefix("0")
            panel.text(column, row, text, ha="center", va="center", size=8, color="white" if value > 14 else "black")
    panel.set_xticks(range(len(TYPES)), TYPES, rotation=60, ha="right", rotation_mode="anchor")
    panel.set_yticks(range(len(TYPES)), TYPES)
    panel.set(xlabel="to", ylabel="from", title="narrowcast's speed over that of NumPy with ml_dtypes, in cache")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, nargs="+", required=True, help="from race.py --size cache")
    parser.add_argument("--memory", type=Path, nargs="+", required=True, help="from race.py --size memory")
    parser.add_argument("--quantization", type=Path, nargs="+", default=[], help="from race.py --quantization")
    parser.add_argument("--casts", type=Path, nargs="+", required=True, help="from cliffs.py casts")
    parser.add_argument("--pictures", type=Path, default=Path(__file__).parents[2] / "docs")
    args = parser.parse_args()

    sizes = {"cache": load(args.cache), "memory": load(args.memory)}
    print_table(sizes, load(args.quantization))
    draw_race(sizes, args.pictures / "race.png")
    runs = [json.loads(path.read_text())["casts"] for path in args.casts]
    casts = {name: median(run[name] for run in runs) for name in runs[0]}
    losses = sorted((value, name) for name, value in casts.items() if value < 0.95)
    print(f"casts: geometric mean {geometric_mean(casts.values()):.1f}; {len(losses)} under 0.95")
    print("; ".join(f"{name} {value:.2f}" for value, name in losses))
    draw_casts(casts, args.pictures / "casts.png")


if __name__ == "__main__":
    main()
