"""vLLM builds its own model from each config, and its own code chooses a scheme for each layer.

Its packages have no kernels for a CPU, so none is looked for. The layers are built with plain weights and are not run.
"""

import os
import re
from importlib import import_module
from pkgutil import walk_packages
from unittest.mock import Mock

os.environ["VLLM_TARGET_DEVICE"] = "cpu"

import pytest
import sizes
from vllm import distributed
from vllm.config import set_current_vllm_config
from vllm.engine.arg_utils import EngineArgs
from vllm.model_executor.layers.fused_moe import RoutedExperts, UnquantizedFusedMoEMethod
from vllm.model_executor.layers.linear import LinearBase, UnquantizedLinearMethod
from vllm.model_executor.layers.quantization import compressed_tensors, mxfp4
from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors import CompressedTensorsConfig
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.platforms import current_platform
from vllm.platforms.interface import DeviceCapability

# What the name of the class that runs each scheme must contain.
CLASSES = {
    "fp8": "W8A8Fp8",
    "int8": "W8A8Int8",
    "mxfp8": "Mxfp8",
    "int4": "WNA16",
    "mxfp4": "Mxfp4",
    "nvfp4": "W4A4Fp4|Nvfp4",
}


@pytest.fixture(autouse=True)
def as_on_an_h100(monkeypatch):
    monkeypatch.setattr(type(current_platform), "check_and_update_config", lambda *_: None)
    monkeypatch.setattr(type(current_platform), "get_device_capability", lambda *_, **__: DeviceCapability(9, 0))
    modules = walk_packages(compressed_tensors.__path__, f"{compressed_tensors.__name__}.")
    # One module needs a library that only AMD's GPUs have.
    for module in [mxfp4, *(import_module(module.name) for module in modules if "flydsl" not in module.name)]:
        for name in filter(re.compile(r"init_\w+_kernel|select_\w+_backend").fullmatch, dir(module)):
            monkeypatch.setattr(module, name, lambda *_, **__: (Mock(), Mock()))


@pytest.fixture
def config(quantized, tmp_path):
    config = EngineArgs(str(quantized), skip_tokenizer_init=True, enforce_eager=True).create_engine_config()
    with set_current_vllm_config(config):
        distributed.init_distributed_environment(1, 0, f"file://{tmp_path}/store", 0, backend="gloo")
        distributed.initialize_model_parallel()
    yield config
    distributed.destroy_model_parallel()
    distributed.destroy_distributed_environment()


def plain_method(layer):
    if isinstance(layer, LinearBase):
        return UnquantizedLinearMethod()
    return UnquantizedFusedMoEMethod(layer.moe_config) if isinstance(layer, RoutedExperts) else None


def test_it_gives_the_quantized_layers_their_scheme_and_no_others(config, quantized, scheme):
    def build():
        initialize_model(config)

    chosen = sizes.in_server(build, CompressedTensorsConfig, plain_method, CLASSES[scheme.split("-")[0]])
    assert chosen == sizes.in_checkpoint(quantized)
