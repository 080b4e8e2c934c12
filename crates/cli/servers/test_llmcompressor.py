"""llm-compressor writes the same configs and tensors, apart from the differences that docs/serving.md lists."""

import json

import pytest
import transformers
from compressed_tensors.quantization import QuantizationConfig
from compressed_tensors.utils import match_named_modules
from llmcompressor import oneshot
from llmcompressor.modifiers.quantization import QuantizationModifier
from oracles import narrowcast, tensors

PRESETS = {
    "fp8-row": "FP8_DYNAMIC",
    "fp8-block": "FP8_BLOCK",
    "int8-row": "W8A8",
    "mxfp8": "MXFP8",
    "int4-group": "W4A16",
    "mxfp4": "MXFP4A16",
    "nvfp4": "NVFP4A16",
}
# These describe how the scales were found, and the type of zero points that no scheme here has.
UNUSED = {"observer", "observer_kwargs", "zp_dtype"}


def meaning(folder, model):
    """The config with defaults filled in, and with the layers that `ignore` leaves in place of its patterns."""
    written = json.loads((folder / "config.json").read_text())["quantization_config"]
    fields = {key: value for key, value in written.items() if key in QuantizationConfig.model_fields}
    config = QuantizationConfig.model_validate(fields).model_dump()
    (group,) = config["config_groups"].values()
    for side in filter(None, (group["weights"], group["input_activations"])):
        side.update(dict.fromkeys(UNUSED))
    config["ignore"] = [name for name, _ in match_named_modules(model, group["targets"], config["ignore"])]
    return config


@pytest.mark.parametrize("architecture", ["llama", "qwen3"])
@pytest.mark.parametrize("scheme", PRESETS)
def test_the_configs_and_the_tensors_match(source, scheme, tmp_path):
    narrowcast("quantize", "--scheme", scheme, source, tmp_path / "ours")
    model, plain = (transformers.AutoModelForCausalLM.from_pretrained(source) for _ in range(2))
    recipe = QuantizationModifier(targets="Linear", scheme=PRESETS[scheme], ignore=["lm_head"])
    oneshot(model=model, recipe=recipe)
    model.save_pretrained(tmp_path / "theirs")
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    assert meaning(ours, plain) == meaning(theirs, plain)
    layouts = [{name: (part.dtype, part.shape) for name, part in tensors(folder).items()} for folder in (ours, theirs)]
    assert layouts[0] == layouts[1]
