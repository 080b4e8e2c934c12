"""Views of ranges of packed and quantized tensors."""

import pickle

import numpy as np
import pytest
from numpy import s_
from support import assert_same_bits

import narrowcast as nc

X = np.random.default_rng(1).standard_normal((3, 130, 260), np.float32)
KEYS = [s_[1:], s_[:, 128:], s_[..., 128:256], s_[1:2, 3:9, :128], s_[..., 4:12], s_[:, 5:5], s_[...], s_[-1:, ..., :]]


@pytest.mark.parametrize("key", KEYS, ids=str)
@pytest.mark.parametrize("dtype", ["int4", "float6_e2m3fn", "uint2"])
def test_a_range_of_a_packed_tensor_is_a_view(dtype, key):
    whole = nc.cast(X, dtype, packed=True)
    expected, part = nc.unpack(whole), whole[key]
    assert part.data.size == 0 or np.shares_memory(part.data, whole.data)
    for copy in (part, part[...], pickle.loads(pickle.dumps(part))):
        assert_same_bits(nc.unpack(copy), expected[key])
    assert_same_bits(nc.unpack(part[:, 1:]), expected[key][:, 1:])

    nc.cast(np.ones(part.shape, "float32"), dtype, out=part)
    expected[key] = 1
    assert_same_bits(nc.unpack(whole), expected)


@pytest.mark.parametrize("key", KEYS, ids=str)
@pytest.mark.parametrize("scheme", ["fp8-tensor", "int8-row", "fp8-block", "int4-group", "mxfp6", "nvfp4"])
def test_a_range_of_a_quantized_tensor_has_a_range_of_its_values(scheme, key):
    q = nc.quantize(X, scheme)
    assert_same_bits(nc.dequantize(q[key], "bfloat16"), nc.dequantize(q, "bfloat16")[key])


def test_a_token_is_quantized_into_its_place_in_a_cache():
    cache = nc.quantize(np.zeros_like(X), "mxfp4")
    nc.quantize(X[:, 7:8], "mxfp4", out=cache[:, 7:8])
    expected = np.zeros_like(X)
    expected[:, 7] = nc.dequantize(nc.quantize(X, "mxfp4"), "float32")[:, 7]
    assert_same_bits(nc.dequantize(cache, "float32"), expected)


def test_a_range_of_nvfp4_is_filled_under_the_scale_of_the_whole_tensor():
    cache = nc.quantize(X, "nvfp4")
    nc.quantize(X[:, 7:8] / 8, "nvfp4", out=cache[:, 7:8])
    assert_same_bits(nc.dequantize(cache, "float32")[:, 7], nc.dequantize(nc.quantize(X, "nvfp4"), "float32")[:, 7] / 8)
    for other in ({"tensor_amax": 1.0}, {"tensor_scale": 1.0}):
        with pytest.raises(ValueError, match="give no other"):
            nc.quantize(X[:, 7:8], "nvfp4", out=cache[:, 7:8], **other)
    assert type(pickle.loads(pickle.dumps(cache[1:]))) is nc.Quantized


@pytest.mark.parametrize(
    ("scheme", "key"),
    [
        ("fp8-tensor", s_[1:]),
        ("fp8-block", s_[:, 7:8]),
        ("int8-row", s_[..., :32]),
        ("int8-row", s_[..., :0]),
        ("mxfp4", s_[..., :16]),
    ],
)
def test_part_of_a_block_is_no_place_for_a_result(scheme, key):
    q = nc.quantize(X, scheme)
    before = nc.dequantize(q, "float32")
    for out in (q[key], q[key][...]):
        with pytest.raises(ValueError, match="part of a block"):
            nc.quantize(X[key] * 9, scheme, out=out)
    assert_same_bits(nc.dequantize(q, "float32"), before)


def test_a_range_may_cut_neither_a_byte_nor_a_block():
    odd = nc.cast(np.arange(9).reshape(3, 3), "uint4", packed=True)
    assert nc.unpack(odd[2:]).tolist() == [[6, 7, 8]]
    for key in (s_[1:], s_[:1], s_[:, :2]):
        with pytest.raises(ValueError, match="cut a byte"):
            odd[key]
    for key in (0, s_[::2], s_[None]):
        with pytest.raises(TypeError, match="only slices"):
            odd[key]
    with pytest.raises(IndexError, match="too many"):
        odd[:, :, :]
    with pytest.raises(ValueError, match="block of 32"):
        nc.quantize(X, "mxfp4")[..., 16:48]
