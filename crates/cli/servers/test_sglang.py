"""SGLang builds its own model from each config, and its own code chooses a scheme for each layer.

Its package has no kernels for a CPU, so the layers are built with plain weights and are not run.
"""

import sys
from unittest.mock import Mock

import pytest
import sizes
from sglang.srt.configs.load_config import LoadConfig
from sglang.srt.configs.model_config import ModelConfig
from sglang.srt.distributed import parallel_state
from sglang.srt.layers.linear import LinearBase
from sglang.srt.layers.moe.fused_moe_triton import FusedMoE
from sglang.srt.layers.quantization.compressed_tensors.compressed_tensors import CompressedTensorsConfig
from sglang.srt.layers.quantization.unquant import UnquantizedFusedMoEMethod, UnquantizedLinearMethod
from sglang.srt.model_loader import loader
from sglang.srt.runtime_context import SpawnRanks, publish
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


@pytest.fixture(autouse=True)
def as_on_an_h100(monkeypatch, scheme):
    """Or for mxfp8, which an H100 cannot run here, as on a Blackwell."""
    own = 100 if scheme == "mxfp8" else 90
    monkeypatch.setattr(CompressedTensorsConfig, "_check_scheme_supported", lambda _, least, error=True: least <= own)
    # Off a GPU, its rotary embedding imports a kernel from vLLM.
    monkeypatch.setitem(sys.modules, "vllm._custom_ops", Mock())


@pytest.fixture
def config(quantized, source, tmp_path):
    arguments = ServerArgs(
        model_path=str(quantized), device="cpu", skip_tokenizer_init=True, is_embedding=source.name == "bert"
    )
    publish(arguments, role="test", ranks=SpawnRanks(world_rank=0))
    parallel_state.init_distributed_environment(1, 0, f"file://{tmp_path}/store", 0, backend="gloo")
    parallel_state.initialize_model_parallel()
    yield ModelConfig.from_server_args(arguments)
    parallel_state.destroy_model_parallel()
    parallel_state.destroy_distributed_environment()


def plain_method(layer):
    if isinstance(layer, LinearBase):
        return UnquantizedLinearMethod()
    return UnquantizedFusedMoEMethod() if isinstance(layer, FusedMoE) else None


def test_it_gives_the_quantized_layers_their_scheme_and_no_others(config, quantized, scheme):
    def build():
        loader._initialize_model(config, LoadConfig(), loader.built_quant_config(config, LoadConfig()))

    if "SGLang cannot run experts" in (quantized.parent / "printed").read_text():
        with pytest.raises((NotImplementedError, RuntimeError), match="Fused ?Mo[Ee] scheme"):
            sizes.in_server(build, CompressedTensorsConfig, plain_method, CLASSES[scheme.split("-")[0]])
        return
    chosen = sizes.in_server(build, CompressedTensorsConfig, plain_method, CLASSES[scheme.split("-")[0]])
    assert chosen == sizes.in_checkpoint(quantized)
