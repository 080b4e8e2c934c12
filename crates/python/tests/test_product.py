"""`prepare` and `linear`, against the manual's formula in NumPy."""

import copy
import pickle
import threading
from typing import get_args

import ml_dtypes
import numpy as np
import pytest
import torch
from support import in_scheme

import narrowcast as nc

F32 = np.float32
SCHEMES = [*get_args(nc.SchemeName), nc.Scheme("int4-group", block=48), nc.Scheme("mxfp4", axis=0)]


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, F32)


def fma(a, b, c):
    """Rounding the sum to odd in float64 leaves the rounding to float32 as if it were the only one."""
    product, addend = np.broadcast_arrays(a.astype(np.float64) * b, c.astype(np.float64))
    total = product + addend
    taken = total - product
    lost = (product - (total - taken)) + (addend - taken)
    is_doubtful = (lost != 0) & (total.view(np.int64) % 2 == 0)
    return np.where(is_doubtful, np.nextafter(total, np.copysign(np.inf, lost)), total).astype(F32)


def by_float_formula(x, w, bias):
    total = np.zeros((len(x), len(w)), F32)
    for k in range(x.shape[1]):
        total = fma(x[:, k, None], w[:, k], total)
    return total + bias + F32(0)


def by_int8_formula(x, codes, scales, minima, group, bias):
    """The integers, the scales and the minima each have an entry for every weight."""
    total = np.zeros((len(x), len(codes)), F32)
    for start in range(0, x.shape[1], group):
        block, k = x[:, start // 32 * 32 :][:, :32], slice(start, start + group)
        d = np.maximum(np.abs(block).max(1, keepdims=True) / F32(127), F32(2.0**-126))
        q = np.rint(x[:, k] / d).astype(np.int64)
        scaled = (q @ codes[:, k].T.astype(np.int64)).astype(F32) * scales[:, start]
        total = fma(fma(minima[:, start], q.sum(1, keepdims=True).astype(F32), scaled), d, total)
    return total + bias + F32(0)


def on_every_backend(compute, expected):
    for backend in nc.backends():
        nc.set_backend(backend)
        np.testing.assert_array_equal(compute().view(np.uint32), expected.view(np.uint32), backend)


@pytest.mark.parametrize("scheme", SCHEMES, ids=str)
def test_float_activations_give_the_bits_of_the_formula(scheme):
    columns = 512 if "gguf" in str(scheme) else 300
    q, x, bias = in_scheme(random(37, columns), scheme), random(7, columns, seed=1), random(37)
    w, values = nc.prepare(q), nc.dequantize(q, F32)
    on_every_backend(lambda: nc.linear(x, w, bias), by_float_formula(x, values, bias))
    assert nc.gather(w, [[3, -1]], F32).tobytes() == values[[3, -1]].tobytes()
    assert (w.shape, w.scheme) == ((37, columns), nc.Scheme(scheme))


def parts_of_gguf(q):
    """The integers, scales and minima of Q4_1 or Q8_0, as GGUF lays them out."""
    blocks = q.codes.reshape(len(q), -1, 20 if "q4_1" in str(q.scheme) else 34)
    halves = blocks[..., :4].copy().view(np.float16).astype(F32).repeat(32, 1)
    if blocks.shape[-1] == 34:
        return blocks[..., 2:].view(np.int8).reshape(q.shape), halves[..., 0], np.zeros(q.shape, F32)
    codes = np.concatenate([blocks[..., 4:] & 15, blocks[..., 4:] >> 4], -1)
    return codes.reshape(q.shape), halves[..., 0], halves[..., 1]


@pytest.mark.parametrize(
    ("scheme", "group"),
    [("nvfp4", 16), ("mxfp4", 32), ("int8-row", 32), ("int4-group", 32), ("gguf:q4_1", 32), ("gguf:q8_0", 32)],
)
def test_int8_activations_give_the_bits_of_the_formula(scheme, group):
    columns = 320 if "gguf" in scheme else 300
    q, x, bias = nc.quantize(random(37, columns), scheme, packed=False), random(7, columns, seed=1), random(37)
    if "gguf" in scheme:
        codes, scales, minima = parts_of_gguf(q)
    else:
        block, unit = nc.Scheme(scheme).block, F32(0.5 if "fp4" in scheme else 1)
        scales = (q.scales.astype(F32) * F32(q.tensor_scale or 1) * unit).repeat(
            columns if block == "row" else block, 1
        )
        codes, minima = q.codes.astype(F32) / unit, np.zeros(q.shape, F32)
    expected = by_int8_formula(x, codes, scales, minima, group, bias)
    on_every_backend(lambda: nc.linear(x, nc.prepare(q), bias, activations="int8"), expected)


@pytest.mark.parametrize("dtype", [F32, np.float16, ml_dtypes.bfloat16])
def test_any_type_axes_and_strides(dtype):
    matrix, x = random(40, 9).astype(dtype).T, random(2, 3, 80).astype(dtype)[..., ::2]
    w, exact = nc.prepare(matrix), by_float_formula(x.reshape(6, 40).astype(F32), matrix.astype(F32), F32(0))
    assert (w.element, w.scheme, w.fastest_activations) == (dtype, None, "float")
    assert nc.linear(x, w).tobytes() == exact.astype(dtype).tobytes()
    out = np.empty((9, 3, 2), F32).T
    assert nc.linear(x, w, out=out) is out and out.tobytes() == exact.tobytes()
    assert nc.linear(x[0, 0], w).shape == (9,) and nc.linear(x[:0], w).shape == (0, 3, 9)
    tensor = nc.linear(nc.to_torch(x.copy()), w)
    assert (
        isinstance(tensor, torch.Tensor)
        and tensor.float().numpy().tobytes() == exact.astype(dtype).astype(F32).tobytes()
    )


def test_the_output_may_be_the_input():
    w, x = nc.prepare(random(300, 300)), random(200, 300, seed=1)
    expected = nc.linear(x, w)
    np.testing.assert_array_equal(nc.linear(x, w, out=x), expected)


def test_it_holds_its_own_copy_and_threads_may_share_it():
    matrix, x = random(512, 512), random(3, 512, seed=1)
    w = nc.prepare(matrix)
    expected, results = nc.linear(x, w), []
    matrix[:] = 0
    threads = [threading.Thread(target=lambda: results.append(nc.linear(x, w))) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    np.testing.assert_array_equal(results, [expected] * 4)
    assert copy.deepcopy(w) is w and repr(w) == "<narrowcast.Prepared (512, 512) of float32>"
    with pytest.raises(TypeError, match="pickle"):
        pickle.dumps(w)


def test_errors_name_the_values():
    q = nc.quantize(random(3, 64), "fp8-row")
    w, x = nc.prepare(q), random(2, 64)
    for call, error, words in [
        (lambda: nc.linear(x[:, :5], w), ValueError, r"\[2, 5\].*last axis of 64"),
        (lambda: nc.linear(x, w, [1.0, 2.0]), ValueError, r"\[2\].*the shape \[3\]"),
        (lambda: nc.linear(x, w, activations="int8"), ValueError, "fp8-row take only float"),
        (lambda: nc.linear(x, w, activations="int4"), ValueError, "int4.*float or int8"),
        (lambda: nc.linear(x.astype(np.float64), w), TypeError, "float64"),
        (lambda: nc.linear(x, w, out=np.empty((2, 3), np.int32)), TypeError, "int32"),
        (lambda: nc.linear(x, w, out=np.empty((3, 2), F32)), ValueError, r"\[3, 2\]"),
        (lambda: nc.linear(x, q), TypeError, "Quantized.*Prepared"),
        (lambda: nc.prepare(random(2, 3, 4)), ValueError, r"\[2, 3, 4\].*two axes"),
        (lambda: nc.gather(w, [3], F32), IndexError, "index 3"),
    ]:
        with pytest.raises(error, match=words):
            call()
