#!/usr/bin/env python3
"""Times Q4_K_M beside llama-quantize, which must be on the PATH: on made-up models, and on any files that are named."""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from made_up_gguf import write_model
from oracles import BINARY
from synthetic import cost

TURNS = 3


def race(model, out):
    def afresh(program, *arguments):
        out.unlink(missing_ok=True)
        return cost(*arguments, program=program)

    threads = os.cpu_count()
    commands = {
        "narrowcast": [BINARY, "quantize", "--no-sync", "--threads", threads, "--scheme", "Q4_K_M", model, out],
        "llama-quantize": ["llama-quantize", model, out, "Q4_K_M", threads],
    }
    turns = [[afresh(*command) for command in commands.values()] for _ in range(TURNS)]
    for name, costs in zip(commands, zip(*turns, strict=True), strict=True):
        seconds, memory = map(statistics.median, zip(*costs, strict=True))
        print(f"{model.name}, {model.stat().st_size / 1e6:.0f} MB, {name}: {seconds:.2f} s in {memory:.0f} MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        for layers in (2, 20):
            model = write_model(Path(work, "made-up.gguf"), layers=layers, width=2048, inner=6656, vocabulary=512)
            race(model, Path(work, "out.gguf"))
        for path in sys.argv[1:]:
            race(Path(path), Path(work, "out.gguf"))
