"""GGUF's formats against the `gguf` package, which reads them all and writes some. `against_ggml.py` has the rest."""

import gguf
import numpy as np
import pytest
import torch
from support import assert_same_bits, normal

import narrowcast as nc


@pytest.mark.parametrize("name", nc.gguf.FORMATS)
def test_the_gguf_package_reads_the_same_values(name, each_backend):
    kind, x = gguf.GGMLQuantizationType[name], normal((2, 3, 512))
    assert nc.gguf.FORMATS[name] == gguf.GGML_QUANT_SIZES[kind]
    data = nc.gguf.quantize(x, kind)
    assert data.shape == gguf.quant_shape_to_byte_shape(x.shape, kind)
    assert_same_bits(nc.gguf.dequantize(data, name.lower()), gguf.dequantize(data, kind))
    if name in ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "MXFP4"):
        assert_same_bits(data, gguf.quantize(x, kind))


def test_torch_strides_and_out():
    x, importance = torch.from_numpy(normal((256, 4))).bfloat16().T, torch.rand(256)
    data = nc.gguf.quantize(x, "Q6_K", importance)
    expected = nc.gguf.quantize(x.float().contiguous().numpy(), "Q6_K", importance.numpy())
    assert_same_bits(data.numpy(), expected)
    wide = np.zeros((4, 300), "float16")
    nc.gguf.dequantize(data, "Q6_K", out=wide[:, 20:276])
    assert_same_bits(wide[:, 20:276], nc.gguf.dequantize(expected, "Q6_K").astype("float16"))
    assert not wide[:, :20].any()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: nc.gguf.quantize(normal((2, 576)), "Q4_K"), "multiple of 256"),
        (lambda: nc.gguf.quantize(np.full(32, np.inf, "f4"), "Q4_0"), "element 0 is NaN or infinite"),
        (lambda: nc.gguf.quantize(np.full(32, -70000, "f4"), "Q4_1"), "too large for Q4_1"),
        (lambda: nc.gguf.quantize(normal(64), "Q4_0", np.ones(32, "f4")), "importance"),
        (lambda: nc.gguf.quantize(normal(256), "Q4_K_M"), "Q4_K_M"),
        (lambda: nc.gguf.quantize(normal(256), gguf.GGMLQuantizationType.IQ2_XXS), "GGUF format"),
        (lambda: nc.gguf.dequantize(np.zeros(143, "u1"), "Q4_K"), "multiple of 144"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call()
