"""GGUF's formats against ggml itself. `.ci/gguf` builds that, and runs this file."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ggml
import numpy as np
import pytest
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file
from support import WRITABLE, assert_same_bits, normal

import narrowcast as nc

# ggml takes up to a minute over the model in one format, so by default it gets one tensor in so many.
EVERY = int(os.environ.get("GGUF_EVERY", "23"))
CLAMPS = {"NVFP4": 2688, "F8_E4M3": 448}


def hard_rows():
    rng, shape = np.random.default_rng(3), (48, 512)
    x = normal(shape)
    below_powers = np.exp2(rng.integers(-140, 16, (48, 16, 1))).astype("f4").view("i4") - rng.integers(
        0, 50, (48, 16, 1)
    )
    yield "normal", x
    yield "zeros", np.where(x > 0, 0.0, -0.0)
    yield "some zeros", x * (rng.random((48, 32)) < 0.5).repeat(16, 1)
    yield "sparse", x * (rng.random(shape) < 0.05)
    yield "one outlier", np.where(np.arange(512) % 256 == rng.integers(0, 256, (48, 1)), x * 3000, x / 100)
    yield "equal", x[:, :16].repeat(32, 1)
    yield "nearly equal", x[:, :16].repeat(32, 1) * (1 + x * np.exp2(-rng.integers(8, 25, (48, 1))))
    yield "one sign", np.abs(x) * np.sign(x[:, :1])
    yield "ties", rng.integers(-32, 33, shape) / 4
    yield "midpoints", np.where(np.arange(512) % 32, rng.integers(-254, 255, shape) / 2, -127)
    yield (
        "below powers of two",
        (below_powers.astype("i4").clip(1).view("f4") * np.linspace(-1, 0.9, 32)).reshape(shape),
    )
    yield "large", x * 1000
    yield (
        "each scale of E4M3, and the ties between",
        x.clip(-1, 1)
        * np.exp2(rng.integers(-12, 8, (48, 1)))
        * (6 * rng.integers(16, 32, (48, 32)).repeat(16, 1) / 16),
    )
    for exponent in range(-148, -8, 5):
        yield f"2^{exponent}", x * np.exp2(exponent + np.arange(48)[:, None] % 5)


def importances(columns):
    rng = np.random.default_rng(4)
    usual = rng.lognormal(0, 2, columns).astype("f4")
    return [None, usual, usual * (rng.random(columns) < 0.1)]


def without_blank_sub_blocks(importance, name):
    """ggml would turn their weights into zeros."""
    if importance is None:
        return None
    subs = importance.reshape(-1, 16 if name in ("Q2_K", "Q3_K", "Q6_K") else 32)
    return np.where(subs.any(1, keepdims=True), subs, 1).reshape(-1)


@pytest.mark.parametrize("name", WRITABLE)
def test_hard_blocks(name):
    wrong = []
    for (kind, x), (weighing, importance) in ((x, w) for x in hard_rows() for w in enumerate(importances(512))):
        # ggml would clamp what is larger.
        x = x.clip(-CLAMPS[name], CLAMPS[name]) if name in CLAMPS else x
        expected = ggml.quantize(x.astype("f4"), name, without_blank_sub_blocks(importance, name))
        # A search can fit a scale that overflows, which ggml writes and we refuse.
        is_finite = np.isfinite(ggml.dequantize(expected, name)).all()
        is_finite &= name != "Q8_1" or np.isfinite(expected.view("f2")[:, 1::18]).all()
        for backend in nc.backends():
            nc.set_backend(backend)
            if not is_finite:
                with pytest.raises(ValueError, match="too large"):
                    nc.gguf.quantize(x.astype("f4"), name, importance)
            elif not np.array_equal(nc.gguf.quantize(x.astype("f4"), name, importance), expected):
                wrong.append((kind, weighing, backend))
    assert not wrong


@pytest.mark.parametrize("name", nc.gguf.FORMATS)
def test_any_bytes(name, each_backend):
    data = np.random.default_rng(5).integers(0, 256, (500, 3 * nc.gguf.FORMATS[name].bytes), "uint8")
    expected = ggml.dequantize(data, name)
    is_finite = np.isfinite(expected).all(1)
    assert_same_bits(nc.gguf.dequantize(data[is_finite], name), expected[is_finite])
    np.testing.assert_array_equal(nc.gguf.dequantize(data, name), expected)


@pytest.fixture(scope="module")
def model():
    return Path(
        snapshot_download(
            "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.txt", "model.safetensors"]
        )
    )


@pytest.mark.parametrize("name", WRITABLE)
def test_a_models_weights(name, model):
    def check(weight):
        # Rows of 576 are not whole blocks of 256, so those weights are cut into other rows.
        x = weight if weight.shape[1] % nc.gguf.FORMATS[name].elements == 0 else weight.reshape(-1, 768)
        for importance in importances(x.shape[1])[:2]:
            data = nc.gguf.quantize(x, name, importance)
            assert_same_bits(data, ggml.quantize(x.astype("f4"), name, importance))
            assert_same_bits(nc.gguf.dequantize(data, name), ggml.dequantize(data, name))

    weights = sorted(
        (weight for weight in load_file(model / "model.safetensors").values() if weight.ndim == 2), key=np.size
    )
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        assert len(list(pool.map(check, weights[::EVERY]))) >= 9


@pytest.mark.parametrize("name", sorted(set(nc.gguf.FORMATS) - set(WRITABLE)))
def test_a_models_weights_in_a_codebook(name, model, each_backend):
    x = load_file(model / "model.safetensors")["model.layers.7.mlp.down_proj.weight"][:16].astype("f4")
    data = ggml.quantize(x, name, importances(x.shape[1])[1])
    assert_same_bits(nc.gguf.dequantize(data, name), ggml.dequantize(data, name))
    assert np.linalg.norm(nc.gguf.dequantize(data, name) - x) < 0.9 * np.linalg.norm(x)
