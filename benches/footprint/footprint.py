#!/usr/bin/env python3
"""Measures what narrowcast costs a program that depends on it: its size, and the time and memory to build it.

Each build starts from nothing, in a crate outside the checkout, with Cargo's release profile and stripping, and
without link-time optimisation. It exits with an error if a program is over its size budget.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
# Each program, and the most bytes that it may add to an empty one on x86-64.
BUDGETS = {"one_cast": 150_000, "one_reduction": 150_000, "all_casts": 1_500_000, "all_operators": 3_000_000}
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
            shutil.copy(Path(__file__).parent / "programs" / f"{program}.rs", crate / "src/bin")
        subprocess.run(["cargo", "fetch", "--quiet"], cwd=crate, check=True)
        cargo = subprocess.Popen(["cargo", "build", "--quiet", "--release", "--target-dir", "target"], cwd=crate)
        # This usage covers Cargo and every compiler that it ran. Linux counts the largest of them in KiB.
        _, status, usage = os.wait4(cargo.pid, 0)
        if status:
            sys.exit("The build failed.")
        sizes = {}
        for program in programs:
            binary = crate / "target/release" / program
            subprocess.run([binary], check=True, stdout=subprocess.DEVNULL)
            sizes[program] = binary.stat().st_size - binary.with_name("empty").stat().st_size
        return Build(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, sizes)


def build_revision(revision: str) -> Build:
    with tempfile.TemporaryDirectory() as checkout:
        archive = subprocess.run(["git", "archive", revision], cwd=CHECKOUT, check=True, stdout=subprocess.PIPE)
        subprocess.run(["tar", "-x", "-C", checkout], input=archive.stdout, check=True)
        return build(Path(checkout), list(BUDGETS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", metavar="REVISION", help="also measure this git revision, and the casts alone")
    args = parser.parse_args()

    builds = {"narrowcast": build(CHECKOUT, list(BUDGETS))}
    if args.beside:
        builds["casts alone"] = build(CHECKOUT, ["one_cast", "all_casts"], "cast")
        builds[args.beside] = build_revision(args.beside)

    def row(label: str, cells: list[str]) -> None:
        print(f"{label:38}" + "".join(f"{cell:>14}" for cell in cells))

    row("", list(builds))
    for program, budget in BUDGETS.items():
        sizes = [f"{one.sizes[program] / 1e3:.0f}" if program in one.sizes else "" for one in builds.values()]
        row(f"{program}, kB (at most {budget / 1e3:.0f})", sizes)
    row("CPU time to build, s", [f"{one.cpu_seconds:.0f}" for one in builds.values()])
    if args.beside:
        whole = builds[args.beside].cpu_seconds
        row(f"as a share of {args.beside}", [f"{one.cpu_seconds / whole:.2f}" for one in builds.values()])
    row("largest rustc, MB", [f"{one.largest_process_bytes / 1e6:.0f}" for one in builds.values()])

    over = [program for program, size in builds["narrowcast"].sizes.items() if size > BUDGETS[program]]
    sys.exit(f"Over budget: {', '.join(over)}" if over else None)


if __name__ == "__main__":
    main()
