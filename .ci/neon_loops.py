"""Estimates the cycles per element in the hot NEON loops with llvm-mca, and fails on calls or per-lane code in them.

The binary must be built with `-Csymbol-mangling-version=v0`, which keeps generic arguments in names.
"""

import re
import subprocess
import sys
from collections import deque
from collections.abc import Iterator

import disassembly

# A format's name holds its number in ONNX.
BF16, E4M3FN, E2M1 = "Numbered<16>", "Numbered<17>", "Numbered<23>"
# What is reported: a part of the function's name, and the bits in an element of its source.
KERNELS = {
    "f32 to f16": ("run<Neon, F32ToF16>", 32),
    "f16 to f32": ("run<Neon, F16ToF32>", 16),
    "f32 to bf16": ("run<Neon, F32ToBf16>", 32),
    "f32 to int8": ("run<Neon, FloatToInt<f32, i8>>", 32),
    "f32 to E4M3FN": (f"run<Neon, (F32ToOddBf16, Encode<{BF16}, {E4M3FN}>)>", 32),
    "bf16 to E4M3FN": (f"run<Neon, Encode<{BF16}, {E4M3FN}>>", 16),
    "E4M3FN to bf16": (f"run<Neon, Decode<{E4M3FN}, {BF16}, u16>>", 8),
    "bf16 to E2M1": (f"run<Neon, Encode<{BF16}, {E2M1}>>", 16),
    "IsInf of f32": ("run<Neon, Equal<u32>>", 32),
    "max of f32": ("max_all<Neon, FloatLanes<f32>>", 32),
    "max of bf16": ("max_all<Neon, SignMagnitude<i16>>", 16),
}
CORES, TRIPS = ["neoverse-v2", "apple-m1"], 500
LOADED_BYTES = {r"ldu?r\tq": 16, r"ldp\tq": 32, r"ldu?r\td": 8, r"ldp\td": 16, r"ld2\t": 32, r"ld4\t": 64}
BRANCH = re.compile(r"(?:b|b\.\w+|cbn?z|tbn?z)\t(?:.*, )?([0-9a-f]+) <")
CALL_OR_LANE = re.compile(r"^blr?\t|^(mov|umov|smov|ins|ld1|st1)\t.*\[\d+\]")


def functions(binary: str) -> Iterator[tuple[str, dict[int, str]]]:
    for name, body in disassembly.functions(binary, ["aarch64-linux-gnu-objdump"]):
        lines = re.findall(r"^ *([0-9a-f]+):\t(.*)$", body, flags=re.MULTILINE)
        yield re.sub(r"\w+(\[\w+\])?::|::", "", name.replace("::<", "<")), {int(at, 16): text for at, text in lines}


def loops(code: dict[int, str]) -> Iterator[list[str]]:
    """The shortest way round each loop. It passes by prefetching, streaming and the care for rare values."""

    def successors(at: int) -> Iterator[int]:
        if not code[at].startswith(("b\t", "ret")):
            yield at + 4
        if branch := BRANCH.match(code[at]):
            yield int(branch[1], 16)

    for start in {target for at in code for target in successors(at) if target <= at and target in code}:
        paths, seen = deque([[start]]), {start}
        while paths and start not in successors(paths[0][-1]):
            path = paths.popleft()
            for at in set(successors(path[-1])) & code.keys() - seen:
                seen.add(at)
                paths.append([*path, at])
        if paths:
            yield [code[at] for at in paths[0]]


def cycles(loop: list[str], core: str) -> float:
    """For one trip, with the data in the first-level cache and every branch predicted."""
    source = "\n".join(["top:", *(re.sub(r"[0-9a-f]+ <.*", "top", text) for text in loop)])
    command = ["llvm-mca", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={TRIPS}"]
    report = subprocess.run(command, input=source, check=True, stdout=subprocess.PIPE, text=True).stdout
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / TRIPS


def loaded(loop: list[str]) -> int:
    """Bytes of input that one trip reads. Spilled constants come from the stack."""
    loads = [text for text in loop if "[sp" not in text]
    return sum(size for pattern, size in LOADED_BYTES.items() for text in loads if re.match(pattern, text))


def main(binary: str) -> list[str]:
    found, faults = list(functions(binary)), []
    print(f"{'for an element':16}{'instructions':>14}" + "".join(f"{core:>14}" for core in CORES))
    for label, (part, bits) in KERNELS.items():
        candidates = [loop for name, code in found if part in name for loop in loops(code) if loaded(loop)]
        # A kernel has a loop for each way to store and prefetch. The cheapest is the one for data in cache.
        loop = min(candidates, key=lambda loop: len(loop) / loaded(loop), default=None)
        if loop is None:
            faults.append(f"{label}: no loop found")
            continue
        figures = [len(loop), *(cycles(loop, core) for core in CORES)]
        print(f"{label:16}" + "".join(f"{figure * bits / 8 / loaded(loop):14.2f}" for figure in figures))
        # Those that tie with it are checked too, and so is the wider loop that packed codes have.
        checked = [other for other in candidates if len(other) <= len(loop) or loaded(other) > loaded(loop)]
        faults += [f"{label}: {text}" for other in checked for text in other if CALL_OR_LANE.search(text)]
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(main(sys.argv[1])) or None)
