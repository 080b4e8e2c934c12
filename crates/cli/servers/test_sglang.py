"""SGLang builds its own model from each config, chooses a scheme for each layer, and loads the weights.

Its package has no kernels for a CPU, so the layers are not run.
"""

import sys
from unittest.mock import Mock

import pytest
import server
import torch
from oracles import tensors
from sglang.srt.configs.load_config import LoadConfig
from sglang.srt.configs.model_config import ModelConfig
from sglang.srt.distributed import parallel_state
from sglang.srt.layers.quantization.compressed_tensors.compressed_tensors import CompressedTensorsConfig
from sglang.srt.model_loader import loader
from sglang.srt.models.glm4_moe import Glm4MoeForCausalLM
from sglang.srt.runtime_context import SpawnRanks, get_model, publish
from sglang.srt.server_args import ServerArgs

# What the name of the class that runs each scheme must contain.
CLASSES = {
    "fp8": "W8A8Fp8",
    "int8": "W8A8Int8",
    "mxfp8": "MXFp8|Mxfp8",
    "int4": "WNA16",
    "mxfp4": "Mxfp4",
    "nvfp4": "W4A16Fp4|W4A16Nvfp4",
}
# It has no code of its own for the first three, and cannot load even a plain model of the others.
UNSERVED = ["bloom", "falcon", "gpt_neox", "llama4_text", "persimmon", "phi"]
MISREAD = [
    *(
        ("llama4", scheme, "--ignore experts")
        for scheme in ("fp8-row", "int8-row", "mxfp8", "int4-group", "mxfp4", "nvfp4")
    ),
    ("deepseek_v3", "fp8-tensor", "--ignore kv_b_proj"),
    ("deepseek_v3", "fp8-row", ""),
    ("minicpm3", "nvfp4", "--ignore q_a_proj"),
    ("stablelm", "fp8-row", ""),
    ("llama", "fp8-row", "--ignore k_proj"),
    ("llama", "fp8-row", "--include embed_tokens"),
    ("mixtral", "fp8-row", "--include gate"),
]


@pytest.fixture(autouse=True)
def as_on_an_h100(monkeypatch, scheme):
    """Or for mxfp8, which an H100 cannot run here, as on a Blackwell."""
    own = 100 if scheme == "mxfp8" else 90
    monkeypatch.setattr(CompressedTensorsConfig, "_check_scheme_supported", lambda _, least, error=True: least <= own)
    # There GLM-4.5's shared expert is loaded as one more of the routed ones.
    monkeypatch.setattr(Glm4MoeForCausalLM, "shared_experts_fusion_disable_reason", lambda *_: None)
    monkeypatch.setattr(torch.cuda, "Stream", Mock)
    # Off a GPU, its rotary embedding imports a kernel from vLLM.
    monkeypatch.setitem(sys.modules, "vllm._custom_ops", Mock())


def load(folder):
    is_embedding = "BertModel" in (folder / "config.json").read_text()
    arguments = ServerArgs(
        model_path=str(folder),
        device="cpu",
        skip_tokenizer_init=True,
        is_embedding=is_embedding,
        disable_radix_cache=True,
    )
    publish(arguments, role="test", ranks=SpawnRanks(world_rank=0))
    if not parallel_state.model_parallel_is_initialized():
        parallel_state.init_distributed_environment(1, 0, f"file://{folder}/store", 0, backend="gloo")
        parallel_state.initialize_model_parallel()
    config = ModelConfig.from_server_args(arguments)
    shared_experts = loader.resolve_model_shared_experts(config, LoadConfig())
    with loader.set_default_torch_dtype(config.dtype), get_model().override(shared_experts=shared_experts):
        model = loader._initialize_model(config, LoadConfig(), loader.built_quant_config(config, LoadConfig()))
        model.load_weights(tensors(folder).items())
    return model


SERVER = server.Server("SGLang", load, CLASSES)


@pytest.mark.parametrize(("architecture", "scheme", "options"), server.cases(UNSERVED))
def test_it_holds_the_weights_that_were_written(source, scheme, options, tmp_path):
    SERVER.check_default(source, scheme, options.split(), tmp_path)


@pytest.mark.parametrize(("architecture", "scheme", "options"), MISREAD)
def test_it_fails_on_what_is_held_back(source, scheme, options, tmp_path):
    SERVER.check_misread(source, scheme, options.split(), tmp_path)
