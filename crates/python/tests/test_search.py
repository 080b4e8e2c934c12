"""ArgMax, ArgMin and TopK against NumPy."""

import numpy as np
import pytest
import torch
from support import NUMERIC, SUB_BYTE, assert_same_bits, normal

import narrowcast as nc


def with_ties(shape, dtype):
    values = np.round(normal(shape) * 2)
    values.flat[::97] = np.nan
    return nc.cast(values, dtype)


@pytest.mark.parametrize("dtype", NUMERIC)
def test_extremes_on_every_axis(dtype, each_backend):
    x = with_ties((3, 70, 130), dtype)
    wide = x.astype("float64")
    for ours, theirs in ((nc.arg_max, np.argmax), (nc.arg_min, np.argmin)):
        for axis in range(-1, 2):
            assert_same_bits(ours(x, axis), theirs(wide, axis, keepdims=True))
            last = x.shape[axis] - 1 - theirs(np.flip(wide, axis), axis)
            assert_same_bits(ours(x, axis, keepdims=False, select_last_index=True, dtype="uint8"), last.astype("uint8"))


@pytest.mark.parametrize("dtype", NUMERIC)
def test_top_k_is_a_stable_sort(dtype, each_backend):
    x = with_ties((40, 300), dtype)
    ranks = np.nan_to_num(x.astype("float64"), nan=np.inf)
    for axis, k, largest in [(-1, 1, True), (-1, 50, True), (1, 300, False), (0, 7, False), (0, 0, True)]:
        expected = np.argsort(-ranks if largest else ranks, axis, stable=True).take(range(k), axis)
        values, indices = nc.top_k(x, k, axis, largest=largest)
        assert_same_bits(indices, expected)
        assert_same_bits(values, np.take_along_axis(x, expected, axis))


@pytest.mark.parametrize("dtype", SUB_BYTE)
def test_packed_inputs(dtype):
    x = with_ties((5, 7), dtype)
    packed = nc.pack(x)
    assert_same_bits(nc.arg_max(packed, 1), nc.arg_max(x, 1))
    assert_same_bits(nc.unpack(nc.top_k(packed, 3)[0]), nc.top_k(x, 3)[0])
    assert_same_bits(nc.unpack(nc.reduce_max(packed, 0)), nc.reduce_max(x, 0))


def test_torch_tensors_and_strided_outputs():
    x, out = torch.from_numpy(normal((6, 50))).bfloat16(), np.full((6, 4), -1, "int32")
    assert torch.equal(nc.arg_max(x, 1), x.argmax(1, keepdim=True))
    assert torch.equal(nc.top_k(x, 5)[0], x.topk(5).values)
    nc.arg_min(x, 1, keepdims=False, out=out[:, 2])
    assert out.T.tolist() == [[-1] * 6, [-1] * 6, x.argmin(1).tolist(), [-1] * 6]


def test_errors_name_the_values_and_write_nothing():
    x, values, indices = normal((2, 300)), np.zeros((2, 301), "float32"), np.zeros((2, 301), "int64")
    narrow = np.zeros((2, 1), "uint8")
    for call, words in [
        (lambda: nc.arg_max(x, 2), "axis 2"),
        (lambda: nc.arg_max(x[:0]), r"\[0, 300\]"),
        (lambda: nc.arg_max(x, 1, out=narrow), "uint8.*300|300.*uint8"),
        (lambda: nc.arg_max(x, dtype="float32"), "float32"),
        (lambda: nc.top_k(x, 301, out=(values, indices)), "301.*300"),
        (lambda: nc.top_k(x, -1), "-1"),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            call()
    assert not (values.any() or indices.any() or narrow.any())
