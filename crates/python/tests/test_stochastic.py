"""Stochastic rounding, against the manual's definition of its random bits. The Rust tests see to their quality."""

import numpy as np
import pytest
from support import FLOAT8, SUB_BYTE_FLOATS, all_codes, assert_same_bits, normal

import narrowcast as nc


def random_bits(seed, offset, count):
    def mix(z):
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
        z = (z ^ z >> 27) * 0x94D049BB133111EB
        return z ^ z >> 31

    gamma, index = 0x9E3779B97F4A7C15, np.arange(count, dtype="uint64") + offset
    keys = mix(mix(np.uint64([seed]) + gamma) + (index >> 32) * gamma)
    x = (index.astype("uint32") >> 1) * 0x9E3779B9 + keys.astype("uint32")
    x = (x ^ x >> 16) * 0x21F0AAAD
    x = (x ^ x >> 15 ^ (keys >> 32).astype("uint32")) * 0x735A2D97
    return (x ^ x >> 15) >> (index % 2 * 16) & 0xFFFF


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", *FLOAT8, *SUB_BYTE_FLOATS])
@pytest.mark.parametrize(("seed", "offset"), [(7, 0), (2**64 - 1, 2**32 - 1001)])
def test_the_bits_are_those_of_the_manual(dtype, seed, offset, each_backend):
    x, grid = normal(5000), np.unique(np.abs(all_codes(dtype).astype("float32")))
    above = np.searchsorted(grid, np.abs(x), "right")
    low, high = grid[above - 1].astype("float64"), grid[above].astype("float64")
    away = np.floor((np.abs(x) - low) / (high - low) * 2**16) + random_bits(seed, offset, x.size) >= 2**16
    expected = np.copysign(np.where(away, high, low), x).astype(dtype)
    assert_same_bits(nc.cast(x, dtype, round_mode="stochastic", seed=seed, offset=offset), expected)


@pytest.mark.parametrize("scheme", ["mxfp8", "nvfp4", "int8-row"])
@pytest.mark.parametrize("axis", [0, -1])
def test_quantizing_keeps_the_scales_and_averages_out(scheme, axis):
    x = normal((64, 64))
    nearest = nc.quantize(x, scheme, axis=axis)
    draws = [nc.quantize(x, scheme, axis=axis, round_mode="stochastic", seed=seed) for seed in range(200)]
    assert_same_bits(draws[0].scales, nearest.scales)
    mean = np.mean([nc.dequantize(draw, "float32") for draw in draws], 0)
    assert np.median(np.abs(mean - x)) < np.median(np.abs(nc.dequantize(nearest, "float32") - x)) / 4


def test_a_seed_goes_with_the_mode():
    for call in (
        lambda: nc.cast([1.0], "bfloat16", round_mode="stochastic"),
        lambda: nc.cast([1.0], "bfloat16", seed=1),
        lambda: nc.quantize(normal(32), "mxfp8", seed=1),
    ):
        with pytest.raises(ValueError, match="seed"):
            call()
