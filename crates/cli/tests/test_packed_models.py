"""`narrowcast.torch.from_pretrained`, against transformers on the dequantized copy."""

import subprocess
import sys
import warnings

import pytest
import torch
import transformers
from oracles import download, narrowcast
from test_small_models import ARCHITECTURES, CAUSAL, DECODER, logits

from narrowcast.torch import Embedding, Linear, from_pretrained

MODELS = ARCHITECTURES | {"gemma": (CAUSAL, DECODER | {"head_dim": 64})}


def quantize(source, folder, scheme, *options):
    narrowcast("quantize", "--transformers-only", "--scheme", scheme, *options, source, folder / "quantized")
    narrowcast("dequantize", "--to", "f32", folder / "quantized", folder / "plain")
    return folder / "quantized", folder / "plain"


@pytest.mark.parametrize("architecture", MODELS)
def test_each_architecture_gives_the_logits_of_its_values(architecture, tmp_path):
    auto, settings = MODELS[architecture]
    torch.manual_seed(0)
    auto.from_config(transformers.AutoConfig.for_model(architecture, **settings)).save_pretrained(tmp_path / "source")
    options = ["--include", "c_fc"] if architecture == "gpt2" else []
    quantized, plain = quantize(tmp_path / "source", tmp_path, "fp8-row", *options)
    if architecture == "llama4_text":
        # Its experts are stacked in a way of their own, and must not be made up.
        with pytest.raises(ValueError, match="experts"):
            from_pretrained(quantized)
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = from_pretrained(quantized)
    assert any("were dequantized" in str(one.message) for one in caught) == (architecture == "gpt2")
    torch.testing.assert_close(logits(model), logits(auto.from_pretrained(plain)), atol=1e-4, rtol=1e-4)
    assert all(not parameter.isnan().any() and parameter.ndim < 3 for parameter in model.parameters())
    model.save_pretrained(tmp_path / "saved")
    assert torch.equal(logits(auto.from_pretrained(tmp_path / "saved")), logits(auto.from_pretrained(plain)))


@pytest.fixture(scope="module")
def smol(tmp_path_factory):
    return quantize(download(), tmp_path_factory.mktemp("smol"), "nvfp4")


def test_a_published_model_generates_the_same_text(smol):
    model, plain = from_pretrained(smol[0], activations="float"), CAUSAL.from_pretrained(smol[1], dtype=torch.float32)
    assert isinstance(model.model.embed_tokens, Embedding) and model.lm_head.weight is model.model.embed_tokens.weight
    assert sum(isinstance(layer, Linear) for layer in model.modules()) == 211
    prompt = transformers.AutoTokenizer.from_pretrained(smol[0])("The capital of France is", return_tensors="pt")
    assert torch.equal(*(one.generate(**prompt, max_new_tokens=8, do_sample=False) for one in (model, plain)))
    rounded = from_pretrained(smol[0])
    assert rounded.model.layers[0].mlp.up_proj.activations == "int8"
    assert 0 < (logits(rounded) - logits(plain)).norm() < 0.05 * logits(plain).norm()


def test_a_whole_model_compiles(tmp_path):
    CAUSAL.from_config(transformers.AutoConfig.for_model("llama", **DECODER)).save_pretrained(tmp_path / "source")
    model = from_pretrained(quantize(tmp_path / "source", tmp_path, "nvfp4")[0])
    assert torch.equal(logits(torch.compile(model, fullgraph=True, backend="aot_eager")), logits(model))


def test_loading_never_holds_the_inflated_model(smol):
    """Its file has 116 MB, and as bf16 it would take 269."""
    script = """
import re, sys, transformers, narrowcast.torch
def kilobytes(field): return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
transformers.LlamaForCausalLM
before = kilobytes("VmRSS")
model = narrowcast.torch.from_pretrained(sys.argv[1])
print(kilobytes("VmHWM") - before)
"""
    assert (
        int(subprocess.run([sys.executable, "-c", script, smol[0]], capture_output=True, check=True).stdout) < 170_000
    )
