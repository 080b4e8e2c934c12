"""torch's pairs of FP4 codes, and the tensors that stand in for the other sub-byte types."""

import numpy as np
import pytest
import torch
from support import SUB_BYTE, all_codes, assert_same_bits, normal
from test_quantize import SCHEMES
from torchao.prototype.mx_formats import mx_tensor

import narrowcast as nc

PAIRS = torch.float4_e2m1fn_x2


def test_pairs_go_in_and_come_out():
    x = torch.from_numpy(normal((6, 64)) * 3)
    pairs, packed = nc.cast(x, PAIRS), nc.cast(x, "float4_e2m1fn", packed=True)
    assert (pairs.dtype, pairs.shape) == (PAIRS, (6, 32))
    out = torch.empty_like(pairs)
    assert nc.cast(x, "float4_e2m1fn", out=out) is out
    linear = nc.quantize_linear(x, 1.0, output_dtype=PAIRS)
    for other in (pairs, out, linear, nc.cast_like(x, pairs), nc.cast(x.numpy(), "float4_e2m1fn_x2")):
        assert other.view(torch.uint8).numpy().tobytes() == packed.data.tobytes()

    values = torch.from_numpy(nc.cast(packed, "f32"))
    assert torch.equal(nc.cast(pairs, "f32"), values)
    assert torch.equal(nc.cast(pairs[::2, 4:8], "f32"), values[::2, 8:16])
    assert torch.equal(nc.dequantize_linear(pairs, 2.0), 2 * values)
    assert torch.equal(nc.arg_max(pairs, 1), nc.arg_max(values, 1))
    assert_same_bits(nc.cast(nc.split(pairs, [10, 54], axis=1)[1], "f32"), values[:, 10:].numpy())
    assert_same_bits(nc.unpack(nc.Packed(pairs, PAIRS, (6, 64))), nc.unpack(packed))


def test_pairs_that_cannot_be():
    with pytest.raises(ValueError, match=r"odd in the shape \(2, 3\)"):
        nc.cast(torch.ones(2, 3), PAIRS)
    with pytest.raises(ValueError, match="pairs lie along it"):
        nc.cast(torch.empty(2, 4, dtype=PAIRS).T, "f32")
    with pytest.raises(ValueError, match="contiguous"):
        nc.cast(torch.ones(2, 4), PAIRS, out=torch.empty(2, 4, dtype=PAIRS)[:, :2])


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_quantized_tensor_in_torch(scheme, packed):
    q = nc.quantize(torch.from_numpy(normal((130, 256))), scheme, packed=packed)
    converted, expected = nc.to_torch(q), nc.to_torch(nc.dequantize(q, "bf16"))
    assert isinstance(converted.codes, torch.Tensor)
    assert torch.equal(nc.dequantize(converted, "bf16"), expected)
    assert torch.equal(nc.dequantize(converted[128:, 128:], "bf16"), expected[128:, 128:])


@pytest.mark.parametrize(("scheme", "element"), [("mxfp4", PAIRS), ("mxfp6", "fp6_e2m3")])
def test_torchao_reads_the_stand_ins(scheme, element):
    q = nc.to_torch(nc.quantize(normal((8, 64)), scheme))
    theirs = mx_tensor.to_dtype(q.codes.view(torch.uint8), q.scales, element, 32, torch.float32)
    assert torch.equal(theirs, nc.dequantize(q, "f32"))


@pytest.mark.parametrize("dtype", SUB_BYTE)
def test_every_code_has_a_stand_in(dtype):
    codes = all_codes(dtype)
    assert nc.to_torch(codes).tolist() == (codes.astype("i1") if "int" in dtype else codes.view("u1")).tolist()


def test_what_is_shared_and_what_is_refused():
    x = normal(4, "bfloat16")
    assert nc.to_torch({"x": x})["x"].data_ptr() == x.ctypes.data
    assert nc.to_torch(x[::-1]).tolist() == x.tolist()[::-1]
    with pytest.raises(TypeError, match="torch has no"):
        nc.to_torch(np.array(["text"]))
    for scheme, codes in [("int4-group", torch.int8), ("mxfp4", torch.uint8)]:
        scales = nc.quantize(np.ones(2, "f4"), scheme).scales
        with pytest.raises(ValueError, match="one to a byte"):
            nc.dequantize(nc.Quantized(scheme, torch.tensor([1, 16], dtype=codes), scales), "f32")


@pytest.mark.parametrize(("short", "name"), [("bf16", "bfloat16"), ("fp16", "float16"), ("f32", "float32")])
def test_short_names(short, name):
    assert nc.cast([1.0], short).dtype == nc.Scheme("fp8-row", scale_dtype=short).scale_dtype == name
