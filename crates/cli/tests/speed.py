#!/usr/bin/env python3
"""Times `quantize --scheme fp8-row` beside `cp` and compressed-tensors, and on ten times the size; and `diff`.

The page cache is warm, and no contender waits for the disk unless the output says so. Each time is the median
of interleaved runs.
"""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from oracles import convert_with_compressed_tensors, download
from synthetic import cost, write_many_tensors, write_model

RUNS = 5


def copy(source, target):
    start = time.perf_counter()
    subprocess.run(["cp", "--recursive", "--dereference", "--reflink=never", source, target], check=True)
    return time.perf_counter() - start


def quantize(source, target):
    return cost("quantize", "--no-sync", "--scheme", "fp8-row", source, target)[0]


def quantize_and_sync(source, target):
    return cost("quantize", "--scheme", "fp8-row", source, target)[0]


def medians(target, *contenders):
    def once(run, source):
        seconds = run(source, target)
        shutil.rmtree(target)
        return seconds

    rounds = [[once(*contender) for contender in contenders] for _ in range(RUNS + 1)]
    return map(median, zip(*rounds[1:], strict=True))


def report(label, ratio, limit):
    print(f"{label}: {ratio:.2f}, against a target of at most {limit}" + ("" if ratio <= limit else ": MISSED"))


with tempfile.TemporaryDirectory() as name:
    folder, model = Path(name), download()
    theirs = lambda source, target: convert_with_compressed_tensors(source, "fp8-row", target)  # noqa: E731
    ours, copying, converting = medians(folder / "out", (quantize, model), (copy, model), (theirs, model))
    print(f"narrowcast {ours:.3f} s, cp {copying:.3f} s, compressed-tensors {converting:.3f} s")
    print(f"narrowcast, waiting for the disk: {next(medians(folder / 'out', (quantize_and_sync, model))):.3f} s")
    report("time over cp's", ours / copying, 2)
    report("time over compressed-tensors'", ours / converting, 0.2)

    for scheme in ("fp8-row", "nvfp4"):
        cost("quantize", "--no-sync", "--force", "--scheme", scheme, model, other := folder / "quantized")
        commands = [("diff", model, other), ("scan", model), ("scan", other)]
        rounds = [[cost(*command) for command in commands] for _ in range(4 * RUNS)]
        diff, *scans = (median(seconds for seconds, _ in runs) for runs in zip(*rounds, strict=True))
        print(f"diff with {scheme} {diff:.3f} s in {rounds[0][0][1]:.0f} MiB, scan of both {sum(scans):.3f} s")
        report("time of diff over that of the scans", diff / sum(scans), 2)

    sizes = {shards: folder / str(shards) for shards in (1, 10)}
    for shards, source in sizes.items():
        write_model(source, shards)
        print(f"{shards} times the size: {cost('quantize', '--scheme', 'fp8-row', source, folder / 'out')[1]:.0f} MiB")
        shutil.rmtree(folder / "out")
    small, large = medians(folder / "out", *((quantize, source) for source in sizes.values()))
    report("time for ten times the size, over that for one", large / small, 12)

    for shards in (2000, 20000):
        write_many_tensors(folder / f"many{shards}", shards, tensors_per_shard=1)
    small, large = (quantize(folder / f"many{shards}", folder / f"out{shards}") for shards in (2000, 20000))
    print(f"2,000 tiny shards {small:.2f} s, and 20,000 {large:.2f} s, in one run")
