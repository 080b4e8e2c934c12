"""The race's rows for GGUF's block formats, and their contenders.

ggml takes and gives only f32, so quantizing bf16 has no peer. Its build for this CPU fuses multiplications with
additions, which changes its bytes, so its results are not compared.
"""

from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np
import rust_peers
from cases import Case, Lacks, Run, empty, nbytes

import narrowcast as nc

ROW = 4096
# The searches are limited by arithmetic, and ggml would take minutes over more elements than this.
SEARCHED_ELEMENTS = 1 << 19
READ_ONLY = [name for name in nc.gguf.FORMATS if name[:3] in ("IQ1", "IQ2", "IQ3")]


def blocks(rows: np.ndarray, name: str) -> np.ndarray:
    """A format that can only be read gets random blocks of finite values."""
    if name not in READ_ONLY:
        return nc.gguf.quantize(rows, name)
    data = np.random.default_rng(7).integers(0, 256, (rows.size // 256, nc.gguf.FORMATS[name].bytes), np.uint8)
    return data[np.isfinite(nc.gguf.dequantize(data, name)).all(1)]


@dataclass
class GgufCase(Case):
    @property
    def byte_shape(self) -> tuple[int, int]:
        block = nc.gguf.FORMATS[self.name]
        return self.shape[0], ROW // block.elements * block.bytes

    @property
    def outputs(self) -> list[tuple[tuple[int, ...], str]]:
        return [(self.byte_shape if self.op == "quantize" else self.shape, self.dst)]

    @property
    def traffic(self) -> tuple[int, int]:
        if self.op == "quantize":
            return nbytes(self.src, prod(self.shape)), prod(self.byte_shape)
        return prod(self.byte_shape), nbytes(self.dst, prod(self.shape))

    def input(self) -> np.ndarray:
        rows = np.random.default_rng(7).standard_normal((251, ROW), np.float32) / 50
        x = empty(self.shape if self.op == "quantize" else self.byte_shape, self.src)
        x[...] = np.resize(rows.astype(self.src) if self.op == "quantize" else blocks(rows, self.name), x.shape)
        return x

    def expected(self, x: np.ndarray) -> list[np.ndarray]:
        import ggml

        if self.op == "quantize":
            return [ggml.quantize(x.astype(np.float32), self.name, self.args.get("importance"))]
        return [ggml.dequantize(x, self.name).astype(self.dst)]


def all_cases(count: int) -> list[Case]:
    large, small = (count // ROW, ROW), (min(count, SEARCHED_ELEMENTS) // ROW, ROW)
    searched = [name for name in nc.gguf.FORMATS if name.endswith("_K") and name != "Q8_K" or name[:3] == "IQ4"]
    direct = [name for name in nc.gguf.FORMATS if name not in searched + READ_ONLY]
    weighed = {"importance": np.random.default_rng(8).lognormal(0, 1, ROW).astype(np.float32)}
    return [
        *(GgufCase("search", name, "quantize", "float32", "uint8", small) for name in searched),
        *(
            GgufCase("importance", name, "quantize", "float32", "uint8", small, weighed)
            for name in direct[:4] + searched
        ),
        *(GgufCase("formula", name, "quantize", "float32", "uint8", large) for name in direct),
        *(GgufCase("formula bf16", name, "quantize", "bfloat16", "uint8", large) for name in direct),
        *(GgufCase("values", name, "dequantize", "uint8", "float32", large) for name in nc.gguf.FORMATS),
        *(GgufCase("values bf16", name, "dequantize", "uint8", "bfloat16", large) for name in nc.gguf.FORMATS),
    ]


def narrowcast(case: Case, x: np.ndarray, threads: int) -> Run:
    nc.set_num_threads(threads)
    out = case.places()[0]
    return partial(getattr(nc.gguf, case.op), x, case.name, **case.args, out=out), lambda: [out]


def run_ggml(case: Case, x: np.ndarray, threads: int, native: bool) -> Run:
    import ggml

    if "bfloat16" in (case.src, case.dst):
        raise Lacks("bfloat16")
    if (case.op, case.name) == ("dequantize", "Q8_1"):
        raise Lacks(case.name)
    out = case.places()[0]
    return partial(
        getattr(ggml, case.op), x, case.name, **case.args, out=out, native=native
    ), None if native else lambda: [out]


def anamnesis(case: Case, x: np.ndarray, threads: int, build: str) -> Run:
    if case.op != "dequantize":
        raise Lacks(case.op)
    out = case.places()[0]
    return rust_peers.anamnesis(case, [x, x, out], 1.0, threads, build), lambda: [out]


PEERS = {"ggml": partial(run_ggml, native=False), "ggml native": partial(run_ggml, native=True)}
PEERS |= {name: partial(anamnesis, build=build) for name, build in rust_peers.ANAMNESIS.items()}
