"""What mypy makes of a user's program."""

import re
import subprocess
import sys
from typing import get_args

import pytest
from support import SUB_BYTE

import narrowcast as nc
from narrowcast._types import ScaleRule, SubByteName

# Under --strict an `ignore` that silences nothing is an error, so each of those lines must be refused.
PROGRAM = """
from typing import Any
from typing_extensions import assert_type

import numpy as np
import numpy.typing as npt
import torch

import narrowcast as nc

Array = npt.NDArray[Any]
x, t = np.ones((2, 32), np.float32), torch.ones(2, 32)

assert_type(nc.cast(x, "bf16"), Array)
assert_type(nc.cast([1.0], np.float16), Array)
assert_type(nc.cast(t, torch.bfloat16), torch.Tensor)
assert_type(nc.cast(t, "int4"), Array)
assert_type(nc.cast(t, "int4", packed=True), nc.Packed)
assert_type(nc.cast(x, x.dtype, out=t), torch.Tensor)
assert_type(nc.reduce_max(nc.pack(x), 1, keepdims=False), nc.Packed)
assert_type(nc.top_k(t, 1), tuple[torch.Tensor, torch.Tensor])
assert_type(nc.split(x, num_outputs=2), list[Array])
assert_type(nc.concat([t, t]), torch.Tensor)
assert_type(nc.gguf.quantize(t, "Q4_0"), torch.Tensor)
assert_type(nc.quantize(x, "nvfp4").scales, Array)
assert_type(nc.quantize(x, "nvfp4", packed=False).codes, Array)
assert_type(nc.dequantize(nc.quantize(x, "nvfp4")[:1], "f32"), Array)
assert_type(nc.dequantize(nc.quantize(t, "nvfp4"), "f32"), torch.Tensor)
assert_type(nc.fake_quantize(t, nc.Scheme("mxfp4"), scale_rule="even"), torch.Tensor)

def keep(q: nc.Quantized, scheme: nc.SchemeName) -> None:
    nc.save("q.safetensors", {"q": q, "again": nc.quantize(x, scheme), "x": x, "t": t})
    nc.dequantize(nc.load("q.safetensors", "q"), "f32")

nc.quantize(x, "nvpf4")  # type: ignore[call-overload]
nc.fake_quantize(t, "mxfp4", scale_rule="flor")  # type: ignore[call-overload]
nc.Scheme("fp8_row")  # type: ignore[arg-type]
nc.Scheme("fp8-row", block="rows")  # type: ignore[arg-type]
nc.reduce_max(x, keepdim=True)  # type: ignore[call-overload]
nc.cast(x, "bf16").numpy()  # type: ignore[attr-defined]
"""


def test_results_have_types_and_misspellings_are_refused(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    done = subprocess.run([sys.executable, "-m", "mypy", "--strict", "program.py"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


@pytest.mark.parametrize(("argument", "names"), [("base", nc.SchemeName), ("scale_rule", ScaleRule)])
def test_the_hints_have_the_names_that_the_library_lists(argument, names):
    with pytest.raises(ValueError, match="expected") as error:
        nc.Scheme(**{"base": "nvfp4", argument: "?"})
    listed = str(error.value).partition("expected")[2].partition("a GGUF format")[0]
    words = set(listed.replace(",", " ").replace(";", " ").split()) - {"or", "for", "MX"}
    assert words == {name for name in get_args(names) if not name.startswith("gguf:")}


def test_the_hints_have_the_formats_of_gguf():
    with pytest.raises(ValueError, match="expected") as error:
        nc.Scheme("gguf:?")
    listed = set(re.findall(r"\w*\d\w*", str(error.value).partition("expected")[2].lower()))
    assert {f"gguf:{name}" for name in listed} == {name for name in get_args(nc.SchemeName) if ":" in name}


def test_the_hints_have_the_sub_byte_types():
    assert set(get_args(SubByteName)) == set(SUB_BYTE)
