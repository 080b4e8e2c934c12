"""GGUF's formats against the `gguf` package, which reads most and writes some. `against_ggml.py` has the rest."""

import gguf
import numpy as np
import pytest
import torch
from support import assert_same_bits, in_scheme, normal

import narrowcast as nc


@pytest.mark.parametrize("name", [kind.name for kind in gguf.quants._type_traits if kind.name != "BF16"])
def test_the_gguf_package_reads_the_same_values(name, each_backend):
    kind, x = gguf.GGMLQuantizationType[name], normal((2, 3, 512))
    assert nc.gguf.FORMATS[name] == gguf.GGML_QUANT_SIZES[kind]
    data = in_scheme(x, f"gguf:{name}").codes
    assert data.shape == gguf.quant_shape_to_byte_shape(x.shape, kind)
    assert_same_bits(nc.gguf.dequantize(data, name.lower()), gguf.dequantize(data, kind))
    if name in ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "MXFP4", "TQ1_0", "TQ2_0"):
        assert_same_bits(nc.gguf.quantize(x, kind), gguf.quantize(x, kind))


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
        (lambda: nc.gguf.quantize(normal(256), gguf.GGMLQuantizationType.IQ2_XXS), "cannot quantize to the IQ1"),
        (lambda: nc.gguf.quantize(normal(256), gguf.GGMLQuantizationType.F16), "GGUF format"),
        (lambda: nc.gguf.dequantize(np.zeros(143, "u1"), "Q4_K"), "multiple of 144"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_load_opens_a_file(tmp_path):
    path, x = tmp_path / "model.gguf", normal((4, 256))
    writer, q = gguf.GGUFWriter(path, "llama"), in_scheme(x, "gguf:iq3_s")
    writer.add_array("words", ["a", "é"])
    writer.add_tensor("plain", x)
    writer.add_tensor("packed", q.codes, raw_dtype=gguf.GGMLQuantizationType.IQ3_S)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file(), writer.close()
    loaded = nc.load(path)
    assert nc.load_metadata(path) == {"general.architecture": "llama", "words": ["a", "é"]}
    assert_same_bits(loaded["plain"], x)
    assert (loaded["packed"].scheme, loaded["packed"].shape) == (q.scheme, x.shape)
    assert_same_bits(loaded["packed"].codes, q.codes)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="truncated: `packed`"):
        nc.load(path)
