"""The race's rows for Pack, Unpack and BitCast, and their contenders.

No runtime takes Pack or Unpack yet, so their peers are what users write today: shifts in NumPy, and the same under
torch.compile. NumPy's own `packbits` and `unpackbits` take its place for single bits.
"""

from dataclasses import dataclass
from functools import partial, reduce
from math import lcm, prod
from operator import or_
from typing import Any

import numpy as np
from cases import Case, Lacks, Run, empty, nbytes
from runners import by_reference, compile_into

import narrowcast as nc

ROW = 4096


@dataclass
class PackingCase(Case):
    @property
    def byte_shape(self) -> tuple[int, ...]:
        return self.shape[0], ROW * self.args["bits"] // 8

    @property
    def outputs(self) -> list[tuple[tuple[int, ...], str]]:
        return [(self.byte_shape if self.op == "pack" else self.shape, self.dst)]

    @property
    def traffic(self) -> tuple[int, int]:
        read = self.byte_shape if self.op == "unpack" else self.shape
        return nbytes(self.src, prod(read)), nbytes(self.dst, prod(self.outputs[0][0]))

    def input(self) -> np.ndarray:
        x = empty(self.byte_shape if self.op == "unpack" else self.shape, self.src)
        x[...] = np.random.default_rng(7).integers(0, 1 << self.args["bits"] if self.op == "pack" else 256, x.shape)
        return x

    def expected(self, x: np.ndarray) -> list[np.ndarray]:
        return by_reference(narrowcast, self, x)


def all_cases(count: int) -> list[Case]:
    shape = count // ROW, ROW
    forms = [(op, bits) for op in ("pack", "unpack") for bits in range(1, 8)]
    return [
        *(PackingCase(op, f"{bits} bits", op, "uint8", "uint8", shape, {"bits": bits}) for op, bits in forms),
        PackingCase("bit_cast", "f32 to u32", "bit_cast", "float32", "uint32", shape),
    ]


def narrowcast(case: Case, x: np.ndarray, threads: int) -> Run:
    nc.set_num_threads(threads)
    out = case.places()[0]
    if case.op == "bit_cast":
        return lambda: nc.bit_cast(x, out.dtype, out=out), lambda: [out]
    call = nc.pack_codes if case.op == "pack" else partial(nc.unpack_codes, count=ROW)
    return partial(call, x, **case.args, out=out), lambda: [out]


def regrouped(x: Any, case: Case, stack: Any) -> Any:
    """Cuts the bits of each row into fields of the other width."""
    old, new = (case.args["bits"], 8) if case.op == "pack" else (8, case.args["bits"])
    period = lcm(old, new)
    fields = x.reshape(len(x), -1, period // old)

    def field(start: int) -> Any:
        parts = [(fields[..., at], at * old - start) for at in range(start // old, (start + new - 1) // old + 1)]
        joined = reduce(or_, (part << up if up > 0 else part >> -up if up else part for part, up in parts))
        return joined if new == 8 else joined & (1 << new) - 1

    return stack([field(start) for start in range(0, period, new)], -1).reshape(len(x), -1)


def numpy(case: Case, x: np.ndarray, threads: int) -> Run:
    if case.op == "bit_cast":
        out = case.places()[0]
        return partial(np.copyto, out, x.view(case.dst)), lambda: [out]
    call: Any = partial(regrouped, x, case, np.stack)
    if case.args["bits"] == 1:
        call = partial(np.packbits if case.op == "pack" else np.unpackbits, x, -1, bitorder="little")
    return call, lambda: [call()]


def compiled(case: Case, x: np.ndarray, threads: int) -> Run:
    import torch

    if case.op == "bit_cast":
        raise Lacks(case.op)
    torch.set_num_threads(threads)
    out = case.places()[0]
    call = compile_into(lambda a: [regrouped(a, case, torch.stack)], [torch.from_numpy(out)], torch.from_numpy(x))
    return call, lambda: [out]


PEERS = {"numpy": numpy, "compiled": compiled}
