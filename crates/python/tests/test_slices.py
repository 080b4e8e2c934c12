"""Views of ranges of packed and quantized tensors."""

import copy
import dataclasses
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
    for other in (part, part[...], pickle.loads(pickle.dumps(part))):
        assert_same_bits(nc.unpack(other), expected[key])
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
    for out in (q[key], q[key][...], copy.copy(q[key]), dataclasses.replace(q[key])):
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


def values(q):
    return np.asarray(nc.dequantize(q, "float32"))


def put(cache, index, value, **options):
    return nc.quantize(np.full((8, 1, 64), value, "f4"), cache.scheme, out=cache[:, index : index + 1], **options)


def zeros_cache(**options):
    return nc.quantize(np.zeros((8, 100, 64), "f4"), "nvfp4", **options)


@pytest.mark.parametrize("rule", ["two-level", "search"])
@pytest.mark.parametrize("size", [1, 2.0**-60, 2.0**90])
def test_a_cache_of_zeros_takes_its_scale_from_the_first_values(size, rule):
    cache = zeros_cache(scale_rule=rule)
    older = [cache[:, 40:43], copy.copy(cache)[:, 40:43], nc.to_torch(cache)[:, 40:43]]
    put(cache, 0, 0)
    assert (values(put(cache, 41, 3 * size)) == 3 * size).all()
    for view in (*older, cache[:, 40:43]):
        assert values(view)[0, :, 0].tolist() == [0, 3 * size, 0]
    for later in (-300, 0.02, 0):
        put(cache, 42, later * size)
        np.testing.assert_allclose(values(cache)[0, 41:43, 0], [3 * size, later * size], rtol=0.07)


@pytest.mark.parametrize("value", [1e4, -1e4, 1e-6])
def test_values_that_a_views_scale_cannot_hold_are_refused(value):
    grown = zeros_cache()
    put(grown, 41, 3)
    full = nc.quantize(np.ones((8, 100, 64), "f4"), "nvfp4")
    for cache in (grown, full, pickle.loads(pickle.dumps(grown))):
        before = values(cache)
        with pytest.raises(ValueError, match="tensor_scale.*holds.*tensor_amax"):
            put(cache, 42, value)
        assert_same_bits(values(cache), before)


def test_a_scale_that_the_caller_chose_clamps():
    chosen = zeros_cache(tensor_amax=21)
    for cache in (
        chosen,
        zeros_cache(tensor_scale=1 / 128),
        pickle.loads(pickle.dumps(chosen)),
        copy.deepcopy(chosen[:]),
    ):
        assert (values(put(cache, 1, 1e4)) == 21).all()
    late = zeros_cache()
    put(late, 0, 1, tensor_amax=21)
    assert (values(put(late, 1, 1e4)) == 21).all()
    found = nc.quantize(np.full((8, 2, 64), 21, "f4"), "nvfp4")
    assert (values(put(found, 1, 1e4, tensor_scale=found.tensor_scale)) == 21).all()
    with pytest.raises(ValueError, match="holds"):
        put(found, 1, 1e4)


def test_a_whole_out_and_its_views_get_the_new_tensor_scale():
    ones = np.ones((4, 32), "f4")
    q = nc.quantize(ones, "nvfp4")
    views, copies = [q, q[1:], q[1:][:, 16:], copy.copy(q), nc.to_torch(q)], [copy.deepcopy(q), copy.deepcopy(q[1:])]
    assert nc.quantize(100 * ones, "nvfp4", out=q) is q
    assert [np.unique(values(one)).tolist() for one in views + copies] == [[100]] * 5 + [[1]] * 2


def test_widened_codes_do_not_keep_the_scales_of_their_source():
    q = nc.quantize(X, "int4-group")
    widened, before = nc.to_torch(q), values(q)
    nc.quantize(X[::-1] * 9, "int4-group", out=q)
    assert_same_bits(values(widened), before)


def test_a_pickle_of_plain_fields_opens():
    q = nc.quantize(X, "nvfp4")
    state = {"scheme": q.scheme, "codes": q.codes, "scales": q.scales, "tensor_scale": q.tensor_scale}

    class Plain:
        def __reduce__(self):
            return object.__new__, (nc.Quantized,), state

    assert_same_bits(values(pickle.loads(pickle.dumps(Plain()))[1:]), values(q)[1:])


@pytest.mark.parametrize(
    ("scheme", "shape", "other"),
    [
        ("mxfp4", (4, 64), {"block": 48}),
        ("fp8-block", (200, 200), {"block": (100, 128)}),
        ("nvfp4", (4, 32), {"block": 20}),
    ],
)
def test_an_out_with_other_blocks_is_refused(scheme, shape, other):
    x = X.reshape(-1)[: np.prod(shape)].reshape(shape)
    q = nc.quantize(x, scheme)
    before = values(q)
    for out in (q, q[...], nc.Quantized(scheme, q.codes, q.scales, q.tensor_scale)):
        with pytest.raises(ValueError, match="out has the blocks of"):
            nc.quantize(x / 2, scheme, out=out, **other)
    assert_same_bits(values(q), before)


def test_an_out_may_have_another_rule_or_another_name_for_its_blocks():
    q = nc.quantize(X, "mxfp4")
    nc.quantize(X * 3, "mxfp4", scale_rule="even", axis=2, out=q)
    assert_same_bits(values(q), nc.fake_quantize(X * 3, "mxfp4", scale_rule="even"))
