"""Split and Concat against NumPy."""

import numpy as np
import pytest
import torch
from support import NUMERIC, SUB_BYTE, assert_same_bits, normal

import narrowcast as nc


@pytest.mark.parametrize("dtype", [*NUMERIC, "complex64"])
def test_concat_undoes_split(dtype, each_backend):
    x = normal((70, 4, 9)) * 3
    x = nc.cast(x, dtype) if dtype in NUMERIC else x.astype(dtype)
    for axis, lengths in [(0, [0, 69, 1]), (1, [1, 3]), (-1, [3, 3, 3]), (2, [1] * 9)]:
        parts = nc.split(x, lengths, axis=axis)
        for part, expected in zip(parts, np.split(x, np.cumsum(lengths)[:-1], axis), strict=True):
            assert_same_bits(part, expected)
        for sources in (parts, [part.copy() for part in parts]):
            assert_same_bits(nc.concat(sources, axis), x)
    assert_same_bits(nc.concat([x, x[::-1]], -1, new_axis=True), np.stack([x, x[::-1]], -1))


@pytest.mark.parametrize("dtype", SUB_BYTE)
def test_packed_parts_that_start_within_a_byte(dtype):
    x = nc.cast(normal((3, 7)) * 3, dtype)
    parts = nc.split(nc.pack(x), num_outputs=3, axis=1)
    assert [part.shape for part in parts] == [(3, 3), (3, 3), (3, 1)]
    assert_same_bits(nc.unpack(parts[1]), x[:, 3:6])
    assert_same_bits(nc.unpack(nc.concat(parts, 1)), x)


def test_strings_and_torch_tensors():
    assert nc.concat([np.array(["a"], object), np.array(["bc", ""], object)]).tolist() == ["a", "bc", ""]
    x = torch.arange(6).reshape(2, 3)
    assert torch.equal(nc.concat([x, x], 1), torch.cat([x, x], 1))


def test_errors_name_the_values_and_write_nothing():
    x, out = normal((2, 3)), np.zeros((4, 3), "float32")
    for call, words in [
        (lambda: nc.concat([]), "part"),
        (lambda: nc.concat([x, x.T], out=out), r"\[3, 2\]"),
        (lambda: nc.concat([x, x.astype("float16")], out=out), "part 1 has dtype float16"),
        (lambda: nc.concat([x, x], 2, out=out), "axis 2"),
        (lambda: nc.split(x, [1, 1], num_outputs=2), "num_outputs"),
        (lambda: nc.split(x, num_outputs=0), "no parts"),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            call()
    assert not out.any()
