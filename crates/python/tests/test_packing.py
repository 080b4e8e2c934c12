"""Pack, Unpack, BitCast and DequantizePacked against ONNX's reference, on more than its node tests cover."""

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from support import assert_same_bits, in_scheme, normal

import narrowcast as nc

FORMS = [{"bits": bits} for bits in range(1, 9)] + [
    {"radix": radix, "group_size": group} for radix, group in [(3, 5), (5, 3), (6, 3), (7, 11), (256, 7)]
]


def reference(operator, *inputs, **attributes):
    names = [f"x{index}" for index in range(len(inputs))]
    node = onnx.helper.make_node(operator, names, ["y"], **attributes)
    return ReferenceEvaluator(node, opsets={"": 29}).run(None, dict(zip(names, inputs, strict=True)))[0]


@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize(("words", "number"), [("uint8", onnx.TensorProto.UINT8), ("uint32", onnx.TensorProto.UINT32)])
def test_pack_and_unpack(form, words, number, each_backend):
    codes = np.random.default_rng(0).integers(0, form.get("radix") or 1 << form["bits"], (5, 37, 19), "uint8")
    for axis in (0, 1, -1):
        packed = nc.pack_codes(codes, **form, axis=axis, output_type=words)
        assert_same_bits(packed, reference("Pack", codes, **form, axis=axis, output_type=number))
        assert_same_bits(nc.unpack_codes(packed, codes.shape[axis], **form, axis=axis), codes)


@pytest.mark.parametrize("name", [f"gguf:{name.lower()}" for name in nc.gguf.FORMATS if name != "F8_E4M3"])
def test_dequantize_packed(name, each_backend):
    data = in_scheme(normal((3, 512)), name).codes.reshape(-1)
    expected = reference("DequantizePacked", data, format=name, shape=[3, 512])
    assert_same_bits(nc.dequantize_packed(data, name, (3, 512)), expected)
    assert_same_bits(nc.dequantize_packed(data, name, (3, 512), output_dtype="float64"), expected.astype("f8"))


def test_torch_strides_and_out():
    codes, out = torch.arange(64, dtype=torch.uint8).reshape(8, 8).T % 4, torch.zeros(8, 4, dtype=torch.uint8)
    nc.pack_codes(codes, 2, out=out[:, 1:3])
    assert torch.equal(nc.unpack_codes(out[:, 1:3], 8, 2), codes) and not out[:, ::3].any()
    x = torch.randn(3, 5).bfloat16().T
    assert torch.equal(nc.bit_cast(x, torch.int16), x.view(torch.int16))
    assert_same_bits(nc.bit_cast(np.array([-1, 3], "int4"), "uint4"), np.array([15, 3], "uint4"))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: nc.pack_codes([1, 8], 3), "code 1 is 8; expected less than 8"),
        (lambda: nc.pack_codes([1], radix=3), "both radix and group_size"),
        (lambda: nc.unpack_codes([1], 3, 4), "expected 2"),
        (lambda: nc.bit_cast(normal(2), "int8"), "float32 has 32 bits"),
        (lambda: nc.dequantize_packed(np.zeros(17, "u1"), "gguf:q4_0", [32]), "expected 18"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()
