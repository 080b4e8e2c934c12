"""vLLM builds its own model from each config, chooses a scheme for each layer, and loads the weights.

Its packages have no kernels for a CPU, so none is looked for, and the layers are not run.
"""

import os
import re
from importlib import import_module
from pkgutil import walk_packages
from unittest.mock import MagicMock

os.environ["VLLM_TARGET_DEVICE"] = "cpu"

import pytest
import server
from oracles import tensors
from vllm import distributed
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.engine.arg_utils import EngineArgs
from vllm.model_executor.layers.quantization import compressed_tensors, mxfp4
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.model_executor.models import registry
from vllm.platforms import current_platform
from vllm.platforms.interface import DeviceCapability
from vllm.utils.torch_utils import set_default_torch_dtype

# What the name of the class that runs each scheme must contain.
CLASSES = {
    "fp8": "W8A8Fp8",
    "int8": "W8A8Int8",
    "mxfp8": "Mxfp8",
    "int4": "WNA16",
    "mxfp4": "Mxfp4",
    "nvfp4": "W4A4Fp4|Nvfp4",
}
MISREAD = [
    *(("bloom", scheme, "") for scheme in ("fp8-tensor", "fp8-block", "int4-group", "nvfp4")),
    ("falcon", "fp8-block", ""),
    ("smollm2", "fp8-block", ""),
    ("llama4", "fp8-block", ""),
    ("llama", "fp8-row", "--ignore k_proj"),
    ("llama", "fp8-row", "--include embed_tokens"),
    ("mixtral", "fp8-row", "--include gate"),
]


@pytest.fixture(scope="module", autouse=True)
def as_on_an_h100(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(current_platform), "check_and_update_config", lambda *_: None)
        patch.setattr(type(current_platform), "get_device_capability", lambda *_, **__: DeviceCapability(9, 0))
        # It would start an interpreter to look at each architecture.
        patch.setattr(registry, "_run_in_subprocess", lambda function: function())
        modules = walk_packages(compressed_tensors.__path__, f"{compressed_tensors.__name__}.")
        # One module needs a library that only AMD's GPUs have.
        for module in [mxfp4, *(import_module(module.name) for module in modules if "flydsl" not in module.name)]:
            for name in dir(module):
                if re.fullmatch(r"select_\w+_backend", name):
                    patch.setattr(module, name, lambda *_, **__: (MagicMock(), MagicMock()))
                elif re.fullmatch(r"(init|choose)_\w+_kernel", name):
                    patch.setattr(module, name, lambda *_, **__: MagicMock(__name__="kernel"))
        with set_current_vllm_config(VllmConfig()):
            store = f"file://{tmp_path_factory.mktemp('group')}/store"
            distributed.init_distributed_environment(1, 0, store, 0, backend="gloo")
            distributed.initialize_model_parallel()
        yield


def load(folder):
    config = EngineArgs(str(folder), skip_tokenizer_init=True, enforce_eager=True).create_engine_config()
    with set_default_torch_dtype(config.model_config.dtype), set_current_vllm_config(config):
        model = initialize_model(config)
        model.load_weights(tensors(folder).items())
    return model


SERVER = server.Server("vLLM", load, CLASSES)


@pytest.mark.parametrize(("architecture", "scheme", "options"), server.cases())
def test_it_holds_the_weights_that_were_written(source, scheme, options, tmp_path):
    SERVER.check_default(source, scheme, options.split(), tmp_path)


@pytest.mark.parametrize(("architecture", "scheme", "options"), MISREAD)
def test_it_fails_on_what_is_held_back(source, scheme, options, tmp_path):
    SERVER.check_misread(source, scheme, options.split(), tmp_path)
