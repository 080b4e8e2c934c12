"""Small random models of each architecture, quantized in every way that servers should load."""

import sys
from pathlib import Path

import pytest
import torch
import transformers

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from oracles import SCHEMES, narrowcast  # noqa: E402

SMALL = {"hidden_size": 256, "intermediate_size": 384, "num_hidden_layers": 2, "num_attention_heads": 2}
SMALL |= {"vocab_size": 512, "pad_token_id": 0}
DECODER = SMALL | {"num_key_value_heads": 1, "head_dim": 128, "bos_token_id": 1, "eos_token_id": 2}
ROPE = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [16, 24, 24]}
TOWER = {"depth": 2, "hidden_size": 128, "intermediate_size": 128, "num_heads": 2, "out_hidden_size": 256}
TASKS = {"bert": transformers.AutoModel, "qwen2_5_vl": transformers.AutoModelForImageTextToText}
ARCHITECTURES = {
    "llama": DECODER,
    "qwen3": DECODER | {"tie_word_embeddings": True},
    "qwen3_moe": DECODER | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128},
    "mixtral": DECODER | {"num_local_experts": 4},
    "llama4_text": DECODER | {"num_local_experts": 4, "intermediate_size_mlp": 640},
    "qwen2_5_vl": {"text_config": DECODER | {"rope_parameters": ROPE}, "vision_config": TOWER},
    "bert": SMALL | {"position_embedding_type": "absolute"},
}
MIXTURES = ("qwen3_moe", "mixtral")
OPTIONS = {"all": [], "some": ["--ignore", "1"], "servers-only": ["--servers-only", "--ignore", "1"]}


@pytest.fixture(scope="session", params=ARCHITECTURES)
def source(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("source") / request.param
    auto = TASKS.get(request.param, transformers.AutoModelForCausalLM)
    config = transformers.AutoConfig.for_model(request.param, **ARCHITECTURES[request.param])
    auto.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    return folder


@pytest.fixture(params=SCHEMES)
def scheme(request):
    return request.param


@pytest.fixture(params=OPTIONS)
def quantized(request, source, scheme, tmp_path):
    options = OPTIONS[request.param]
    if source.name in MIXTURES and (scheme in ("nvfp4", "int8-row") or (options and "4" in scheme)):
        # transformers cannot load these, so the command writes them only on request.
        options = ["--servers-only", *(option for option in options if option != "--servers-only")]
    printed = narrowcast("quantize", "--no-sync", "--scheme", scheme, *options, source, tmp_path / "model")
    assert "vLLM" not in printed
    (tmp_path / "printed").write_text(printed)
    return tmp_path / "model"
