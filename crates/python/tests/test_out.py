"""Results written into the caller's arrays."""

from contextlib import nullcontext
from itertools import combinations

import numpy as np
import pytest
from support import assert_same_bits, normal

import narrowcast as nc

X = normal((4, 6))
CALLS = {
    "cast": (lambda out: nc.cast(X, "float16", out=out), X.astype("float16")),
    "cast_like": (lambda out: nc.cast_like(X, np.float16(0), out=out), X.astype("float16")),
    "is_inf": (lambda out: nc.is_inf(X, out=out), np.isinf(X)),
    "reduce_max": (lambda out: nc.reduce_max(X, 0, out=out), X.max(0, keepdims=True)),
    "split": (lambda out: nc.split_to_sequence(X, 4, out=[out])[0], X),
}
each_call = pytest.mark.parametrize(("call", "expected"), CALLS.values(), ids=CALLS)


@each_call
def test_out_is_filled_and_returned_whatever_its_strides(call, expected):
    wide = np.ones((*expected.shape, 2), expected.dtype)
    for out in (np.ones_like(expected), np.ones_like(expected, order="F"), wide[::-1, :, 0]):
        assert call(out) is out
        assert_same_bits(out, expected)
    assert (wide[..., 1] == 1).all()


@each_call
def test_a_wrong_out_stays_untouched(call, expected):
    read_only = np.ones_like(expected)
    read_only.flags.writeable = False
    wrong = [
        read_only,
        np.ones(expected.shape, "int16"),
        np.ones(expected.shape[::-1], expected.dtype),
        np.ones(expected.size, expected.dtype),
        np.ones(expected.shape, ">f4"),
        np.ones_like(expected).tolist(),
    ]
    for out in wrong:
        with pytest.raises((TypeError, ValueError)):
            call(out)
        assert (np.asarray(out) == 1).all()


def test_one_wrong_part_leaves_all_untouched():
    outs = [np.ones((2, 6), "float32"), np.ones((2, 5), "float32")]
    for out in (outs, outs[:1], [outs[0]] * 2):
        with pytest.raises(ValueError):
            nc.split_to_sequence(X, 2, out=out)
        assert (outs[0] == 1).all()


def test_an_out_that_overlaps_the_input_gets_the_right_answer():
    buffer = np.zeros(3000, "float32")
    narrow = buffer.view("float16")[:3000]
    narrow[:] = expected = normal(3000, "float16")
    assert_same_bits(nc.cast(narrow, "float32", out=buffer), expected.astype("float32"))

    x = X.copy()
    assert_same_bits(nc.reduce_max(x, 0, out=x[1:2]), X.max(0, keepdims=True))
    x = X.copy()
    nc.split_to_sequence(x, 2, out=[x[2:], x[:2]])
    assert_same_bits(x, X[[2, 3, 0, 1]])


def test_packed_out():
    data = np.full(2, 0xFF, "uint8")
    nc.cast([1, -2, 3], "int4", out=nc.Packed(data, "int4", 3))
    assert data.tolist() == [0xE1, 0x03]
    with pytest.raises(ValueError, match="read-only"):
        nc.cast([1, -2, 3], "int4", out=nc.Packed(bytes(2), "int4", 3))
    with pytest.raises(TypeError, match="Packed"):
        nc.cast([1, -2, 3], "int4", packed=True, out=np.zeros(3, "int4"))


def test_a_bad_string_leaves_out_untouched():
    out = np.ones(2, "int8")
    with pytest.raises(ValueError, match="300"):
        nc.cast(["5", "300"], "int8", out=out)
    assert out.tolist() == [1, 1]


def test_outs_may_interleave_but_not_overlap():
    buffer = np.ones(4)
    with pytest.raises(ValueError, match="overlap"):
        nc.split_to_sequence(np.arange(4.0), 2, out=[buffer[::2], buffer[::2]])
    with pytest.raises(ValueError, match="overlap"):
        nc.cast(np.arange(4), "float64", out=np.lib.stride_tricks.as_strided(buffer, strides=[0]))
    assert (buffer == 1).all()
    nc.split_to_sequence(np.arange(4.0), 2, out=[buffer[::2], buffer[1::2]])
    assert buffer.tolist() == [0, 2, 1, 3]


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64", "complex128"])
@pytest.mark.parametrize(
    "view",
    [np.s_[::2], np.s_[:, ::-1], np.s_[..., 1:4], np.s_[::-2, 1:2, ::3], np.s_[:, :, None, 2:3], np.s_[1, :, 0]],
    ids=str,
)
def test_a_strided_out_keeps_its_gaps(dtype, view):
    actual = np.zeros((4, 5, 6), dtype)
    expected, x = actual.copy(), np.arange(1, 1 + actual[view].size).astype(dtype).reshape(actual[view].shape)
    expected[view] = x
    nc.split_to_sequence(x, len(x), out=[actual[view]])
    assert actual.tobytes() == expected.tobytes()


@pytest.mark.parametrize("axis", [1, 2])
def test_many_parts_of_one_array_are_not_compared_in_pairs(axis, monkeypatch):
    x = np.arange(3 * 300 * 300, dtype="f4").reshape(3, 300, 300)
    whole, calls, shares_memory = np.zeros_like(x), [], np.shares_memory
    monkeypatch.setattr(np, "shares_memory", lambda a, b: calls.append(1) or shares_memory(a, b))
    outs = np.split(whole[::-1], 300, axis)
    nc.split(x, num_outputs=300, axis=axis, out=outs)
    assert np.array_equal(whole[::-1], x)
    assert len(calls) < 300
    outs[200] = outs[7][::-1]
    with pytest.raises(ValueError, match="overlap"):
        nc.split(x, num_outputs=300, axis=axis, out=outs)


def test_overlap_among_many_views_is_what_numpy_finds():
    rng, buffer, outcomes = np.random.default_rng(0), np.zeros((4, 12, 40), "f4"), set()
    for _ in range(500):
        outs = []
        for _ in range(rng.integers(5, 12)):
            base = buffer if rng.random() < 0.9 else buffer.reshape(4, 16, 30)
            row, column, step = rng.integers(10), rng.integers(27), rng.integers(1, 3)
            outs.append(base[:: rng.choice([1, -1]), row : row + 2, column : column + 2 * step : step])
        overlaps = any(np.shares_memory(a, b) for a, b in combinations(outs, 2))
        outcomes.add(overlaps)
        with pytest.raises(ValueError, match="overlap") if overlaps else nullcontext():
            nc.split(np.ones((4 * len(outs), 2, 2), "f4"), num_outputs=len(outs), out=outs)
    assert outcomes == {False, True}
