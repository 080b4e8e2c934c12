"""Checks the machine code of a release binary that links every kernel.

A helper that is not inlined into its kernel is compiled for the baseline CPU, and calls each intrinsic as a
function. The results stay right, so only the disassembly shows it.
"""

import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

# The function that each tier's kernels are inlined into, and a register that they must use.
TIERS = {"run_avx2": "ymm", "run_avx512": "zmm", "run_avx512vbmi": "zmm"}
TIERS |= {"run_avxvnni": "ymm", "run_avx512vnni": "zmm"}
# Fewer kernels than this in a tier means that the names above no longer match.
FEWEST_KERNELS = 20
# Anything of these kinds that exists as a function of its own was not inlined.
MUST_BE_INLINED = re.compile(
    r"core_arch::x86.*::_mm|^<?wide::|narrowcast_simd::(codecs|block|vector::Vector|vector::Mask)"
    r"|narrowcast_kernels_\w+::(order|steps|extremes|inspector::Inspector|codes::CodeTest|equal::locate)"
    r"|as narrowcast_simd::isa::(?!Isa>::vectorize)"
)
# VBMI, VBMI2, BF16 and FP16, which the first AVX-512 CPUs lack. The conversions of F16C are allowed.
LATER_THAN_AVX512 = re.compile(
    r"vperm[it]?2?b|vpmultishiftqb|vp(compress|expand)[bw]|vpsh[lr]dv?[wdq]|vcvtne2?ps2bf16|vdpbf16ps|gf2p8\w+"
    r"|(?!vcvtps2ph$|vcvtph2ps$)v\w+(ph|sh|phx|ph2\w+|sh2\w+)"
)
# An instruction on XMM registers that is encoded as SSE. Amid wide ones, it stalls many of Intel's CPUs.
LEGACY_SSE = re.compile(r":\t([^v]\w+) .*\bxmm\d")
# A constant read under a mask. See `splat_to_select` for why it must not be in a loop.
MASKED_CONSTANT = re.compile(r"\{k[1-7]\}.*\[rip")
# A cycle of more instructions than this is an outer loop.
LONGEST_INNER_LOOP = 300


def functions(binary: str, objdump: Sequence[str] = ("objdump", "-M", "intel")) -> Iterator[tuple[str, str]]:
    command = [*objdump, "--disassemble", "--demangle", "--no-show-raw-insn", binary]
    listing = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    pieces = re.split(r"^[0-9a-f]+ <(.*)>:$", listing, flags=re.MULTILINE)
    return zip(pieces[1::2], pieces[2::2], strict=True)


def is_in_loop(body: str, wanted: re.Pattern[str]) -> bool:
    """Whether an instruction that matches can lead back to itself."""
    code = re.findall(r"^ *([0-9a-f]+):\t(.*)$", body, flags=re.MULTILINE)
    places = {address: place for place, (address, _) in enumerate(code)}

    def successors(place: int) -> Iterator[int]:
        mnemonic, target, *_ = *code[place][1].split(), ""
        if mnemonic not in ("jmp", "ret") and place + 1 < len(code):
            yield place + 1
        if mnemonic.startswith("j") and target in places:
            yield places[target]

    for start in (place for place, (_, text) in enumerate(code) if wanted.search(text)):
        reached = {start}
        for _ in range(LONGEST_INNER_LOOP):
            reached = {following for place in reached for following in successors(place)}
            if start in reached:
                return True
    return False


def faults(binary: str) -> Iterator[str]:
    # A program that links a crate's kernels has symbols of that crate.
    symbols = subprocess.run(["nm", "--demangle", binary], check=True, capture_output=True, text=True).stdout
    for crate in Path(__file__).parents[1].glob("crates/kernels/*"):
        if f"narrowcast_kernels_{crate.name}::" not in symbols:
            yield f"it does not link the kernels of {crate.name}, so those were not checked"
    kernels = dict.fromkeys(TIERS, 0)
    for name, body in functions(binary):
        if MUST_BE_INLINED.search(name):
            yield f"not inlined: {name}"
        tier = next((tier for tier in TIERS if name.endswith(tier)), None)
        if tier is None:
            if "narrowcast" in name and re.search(r"\b[yz]mm\d", body):
                yield f"wide registers outside any tier: {name}"
            continue
        kernels[tier] += 1
        if TIERS[tier] not in body:
            yield f"a kernel of {tier} has no {TIERS[tier]} register"
        if TIERS[tier] == "ymm" and re.search(r"\bzmm\d|\bk[0-7]\b", body):
            yield f"a kernel of {tier} uses AVX-512"
        if MASKED_CONSTANT.search(body) and is_in_loop(body, MASKED_CONSTANT):
            yield f"a kernel of {tier} reads a constant under a mask, in a loop at {body.split(':')[0].strip()}"
        for mnemonic in set(re.findall(r":\t(\w+)", body)):
            if "vbmi" not in tier and LATER_THAN_AVX512.fullmatch(mnemonic):
                yield f"a kernel of {tier} uses {mnemonic}"
        for mnemonic in set(LEGACY_SSE.findall(body)):
            yield f"a kernel of {tier} uses {mnemonic}, which is SSE"
        for callee in set(re.findall(r"\tcall .*<(.*\{\{closure\}\}.*)>$", body, flags=re.MULTILINE)):
            yield f"a kernel of {tier} calls the closure {callee}"
    for tier, count in kernels.items():
        print(f"{tier}: {count} kernels")
        if count < FEWEST_KERNELS:
            yield f"too few kernels found for {tier}"


if __name__ == "__main__":
    found = sorted(set(faults(sys.argv[1])))
    sys.exit("\n".join(found) or None)
