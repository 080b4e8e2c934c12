"""The search rule against its definition, written in NumPy."""

import pickle

import numpy as np
import pytest
from support import assert_same_bits, normal

import narrowcast as nc


def least_error(groups, candidates, applied, round_to_code):
    """The first of the `candidates`, whose values are `applied`, with the least sum of squares from left to right."""
    errors = groups - round_to_code(groups / applied[..., None]) * applied[..., None]
    best = np.cumsum(errors * errors, -1, "f4")[..., -1].argmin(0)
    return np.take_along_axis(candidates, best[None], 0)[0]


def test_nvfp4(each_backend):
    x = normal((64, 256)) * np.exp2(-np.arange(64, dtype="f4") / 3)[:, None]
    q, groups = nc.quantize(x, "nvfp4", scale_rule="search"), x.reshape(64, -1, 16)
    assert q.tensor_scale == np.abs(x).max() / np.float32(6 * 256)
    plain = nc.quantize(x, "nvfp4", tensor_scale=q.tensor_scale).scales.view("i1")
    steps = np.array([0, -2, -1, 1, 2, 3, 4, 5, 6])[:, None, None]
    candidates = (plain + steps).clip(1, 0x7E).astype("u1").view("float8_e4m3fn")
    applied = candidates.astype("f4") * np.float32(q.tensor_scale)
    expected = least_error(groups, candidates, applied, lambda x: x.clip(-6, 6).astype("float4_e2m1fn").astype("f4"))
    assert_same_bits(q.scales, expected)
    assert_same_bits(nc.dequantize(pickle.loads(pickle.dumps(q)), "float32"), nc.dequantize(q, "float32"))


@pytest.mark.parametrize("stored", ["float32", "bfloat16"])
def test_int4(stored, each_backend):
    x = normal((64, 256))
    q, groups = nc.quantize(x, "int4-group", block=64, scale_dtype=stored, scale_rule="search"), x.reshape(64, -1, 64)
    shares = np.float32([1, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7])[:, None, None]
    candidates = (np.abs(groups).max(-1) * shares / np.float32(7.5)).astype(stored)
    assert_same_bits(
        q.scales, least_error(groups, candidates, candidates.astype("f4"), lambda x: x.round().clip(-8, 7))
    )
