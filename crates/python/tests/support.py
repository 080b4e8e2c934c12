"""What the tests share."""

import ml_dtypes  # noqa: F401  (registers the narrow dtype names)
import numpy as np

import narrowcast as nc

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
SUB_BYTE_FLOATS = {"float6_e2m3fn": 6, "float6_e3m2fn": 6, "float4_e2m1fn": 4}
SUB_BYTE = SUB_BYTE_FLOATS | {"int4": 4, "uint4": 4, "int2": 2, "uint2": 2}
WIDE_FLOATS = ["float64", "float32", "float16", "bfloat16"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMERIC = [*WIDE_FLOATS, *FLOAT8, "float8_e8m0fnu", *SUB_BYTE, *INTEGERS, "bool"]
WRITABLE = [name for name in nc.gguf.FORMATS if name[:3] not in ("IQ1", "IQ2", "IQ3")]


def bits(array):
    return array.view(f"u{array.itemsize}")


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(bits(actual), bits(expected))


def all_codes(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(1 << SUB_BYTE.get(dtype, 8 * size), dtype=f"u{size}").view(dtype)


def hard_floats():
    """Every bf16 and f16 value as an f32, with its neighbours: all ties of the narrower types. No NaN."""
    exact = np.concatenate([bits(all_codes("bfloat16")).astype("u4") << 16, bits(all_codes("float16").astype("f4"))])
    steps = np.array([0, 1, -1, 0x1000, 0x8000]).astype("u4")
    values = (exact[:, None] + steps).ravel().view("f4")
    return values[~np.isnan(values)]


def normal(shape, dtype="float32"):
    return np.random.default_rng(1).standard_normal(shape, np.float32).astype(dtype)


def in_scheme(x, scheme):
    """`x` quantized. A format that can only be read gets random blocks of modest values, in the same shape."""
    name = str(scheme).removeprefix("gguf:").upper()
    if name not in nc.gguf.FORMATS or name in WRITABLE:
        return nc.quantize(x, scheme)
    data = np.random.default_rng(2).integers(0, 256, (x.size // 32, nc.gguf.FORMATS[name].bytes), "uint8")
    data = data[np.abs(nc.gguf.dequantize(data, name)).max(1) < 100]
    return nc.Quantized(nc.Scheme(scheme), data[: x.size // 256].reshape(*x.shape[:-1], -1))
