#!/usr/bin/env python3
"""Measures what narrowcast costs a program that depends on it: its size, and the time and memory to build it.

Programs are built with Cargo's release profile and stripped, without link-time optimisation. The script exits with an
error if one is over its size budget. With `--beside`, it also times clean builds of a crate outside the checkout.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
# Each program, the most bytes that it may add to an empty one on x86-64, and the crates of kernels that it may link
# beside `copy`. One that is named after a family calls all of it, on types that it learns at run time.
PROGRAMS = {
    "one_cast": (150_000, "cast"),
    "one_reduction": (150_000, "reduce"),
    "one_arg_max": (550_000, "reduce select"),
    "cast": (1_500_000, "cast"),
    "predicates": (450_000, "predicates"),
    "reduce": (1_300_000, "reduce"),
    "select": (1_500_000, "cast reduce select"),
    "split": (600_000, "split"),
    "stats": (1_350_000, "cast stats"),
    "stochastic": (650_000, "cast stochastic"),
    "gguf": (1_400_000, "cast gguf stats"),
    "pack": (600_000, "pack"),
    "product": (1_050_000, "cast product"),
    "quantize": (2_250_000, "cast gguf reduce scaled stats"),
}
BUDGETS = {program: budget for program, (budget, _) in PROGRAMS.items()}
# The programs that the last release can build too.
PORTABLE = [program for program in PROGRAMS if program not in ("pack", "product", "quantize")]
MANIFEST = """
[package]
name = "footprint"
edition = "2024"

[dependencies]
narrowcast = {dependency}

[profile.release]
strip = true

[workspace]
"""


@dataclass
class Build:
    cpu_seconds: float
    largest_process_bytes: int
    sizes: dict[str, int]


def sizes_over_empty(folder: Path, programs: list[str]) -> dict[str, int]:
    """Runs each program, to show that it works, checks which families it links, and measures it."""
    for program in programs:
        subprocess.run([folder / program], check=True, stdout=subprocess.DEVNULL)
        # A program that links a kernel holds the path of its source, for the messages of panics.
        binary = (folder / program).read_bytes()
        linked = {name.decode() for name in re.findall(rb"kernels/([a-z]+)/src/", binary)} - {"copy"}
        if linked - set(PROGRAMS[program][1].split()) or (program == "select" and "select" not in linked):
            sys.exit(f"{program} links the kernels of {sorted(linked)}.")
        if program == "quantize" and b"kernels/gguf/src/search" in binary:
            sys.exit("quantize links the quantizers of GGUF, though its schemes are constants.")
    return {program: (folder / program).stat().st_size - (folder / "empty").stat().st_size for program in programs}


def sizes_in_workspace() -> dict[str, int]:
    """This reuses whatever the checkout has compiled already."""
    target = CHECKOUT / "target"
    command = ["cargo", "build", "--locked", "--quiet", "--release", "--package", "narrowcast-footprint"]
    subprocess.run([*command, "--target-dir", target], cwd=CHECKOUT, check=True)
    return sizes_over_empty(target / "release", list(BUDGETS))


def build(checkout: Path, programs: list[str], family: str | None = None) -> Build:
    """Builds `programs` against narrowcast, or against narrowcast-core with only `family`."""
    dependency = (
        f'{{ package = "narrowcast-core", path = "{checkout}/crates/core", features = ["{family}"] }}'
        if family
        else f'{{ path = "{checkout}/crates/narrowcast" }}'
    )
    with tempfile.TemporaryDirectory() as name:
        crate = Path(name)
        (crate / "src/bin").mkdir(parents=True)
        (crate / "Cargo.toml").write_text(MANIFEST.format(dependency=dependency))
        shutil.copy(checkout / "Cargo.lock", crate)
        for program in ["empty", *programs]:
            shutil.copy(Path(__file__).parent / "src/bin" / f"{program}.rs", crate / "src/bin")
        subprocess.run(["cargo", "fetch", "--quiet"], cwd=crate, check=True)
        cargo = subprocess.Popen(["cargo", "build", "--quiet", "--release", "--target-dir", "target"], cwd=crate)
        # This usage covers Cargo and every compiler that it ran. Linux counts the largest of them in KiB.
        _, status, usage = os.wait4(cargo.pid, 0)
        if status:
            sys.exit("The build failed.")
        sizes = sizes_over_empty(crate / "target/release", programs)
        return Build(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, sizes)


def build_revision(revision: str) -> Build:
    with tempfile.TemporaryDirectory() as checkout:
        archive = subprocess.run(["git", "archive", revision], cwd=CHECKOUT, check=True, stdout=subprocess.PIPE)
        subprocess.run(["tar", "-x", "-C", checkout], input=archive.stdout, check=True)
        return build(Path(checkout), PORTABLE)


def print_row(label: str, cells: Iterable[str]) -> None:
    print(f"{label:38}" + "".join(f"{cell:>14}" for cell in cells))


def print_sizes(columns: dict[str, dict[str, int]]) -> None:
    print_row("", columns)
    for program, budget in BUDGETS.items():
        cells = (f"{sizes[program] / 1e3:.0f}" if program in sizes else "" for sizes in columns.values())
        print_row(f"{program}, kB (at most {budget / 1e3:.0f})", cells)


def compare_builds(revision: str) -> dict[str, int]:
    """Prints three builds from nothing, and returns the sizes of the first, which is the checkout as a whole."""
    builds = {
        "narrowcast": build(CHECKOUT, list(BUDGETS)),
        "casts alone": build(CHECKOUT, ["one_cast", "cast"], "cast"),
        revision: build_revision(revision),
    }
    print_sizes({name: one.sizes for name, one in builds.items()})
    seconds = [one.cpu_seconds for one in builds.values()]
    print_row("CPU time to build, s", (f"{one:.0f}" for one in seconds))
    print_row(f"as a share of {revision}", (f"{one / seconds[-1]:.2f}" for one in seconds))
    print_row("largest rustc, MB", (f"{one.largest_process_bytes / 1e6:.0f}" for one in builds.values()))
    return builds["narrowcast"].sizes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", metavar="REVISION", help="also measure this git revision, and the casts alone")
    args = parser.parse_args()

    if args.beside:
        sizes = compare_builds(args.beside)
    else:
        sizes = sizes_in_workspace()
        print_sizes({"narrowcast": sizes})
    over = [program for program, size in sizes.items() if size > BUDGETS[program]]
    sys.exit(f"Over budget: {', '.join(over)}" if over else None)


if __name__ == "__main__":
    main()
