#!/usr/bin/env python3
"""Checks `quantize`'s choice of layers against every architecture that transformers can build by default.

Each is built without weights, and saved under its real names with tiny matrices. The layers that the written config
selects in the loaded model must be plain Linear ones, and the very ones whose weights were quantized. It takes some
minutes. It prints each type that belongs in one of the lists in src/layouts, after the name of that list.
"""

import json
import re
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import torch
import transformers
from compressed_tensors.utils import match_named_modules
from oracles import narrowcast, tensors
from safetensors.torch import save_file
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key, revert_weight_conversion
from transformers.models.auto import modeling_auto

TASKS = "CAUSAL_LM MASKED_LM SEQ_TO_SEQ_CAUSAL_LM IMAGE_TEXT_TO_TEXT SPEECH_SEQ_2_SEQ IMAGE_CLASSIFICATION".split()
EXPERT = re.compile(r"\.experts\.\d+\.\w+\.weight$")


def build(class_name):
    """The model, and the ranks of its tensors under the names of its checkpoint. Two experts stand for all."""
    kind = getattr(transformers, class_name)
    with torch.device("meta"):
        model = kind(kind.config_class())
    saved = {name: value for name, value in model.state_dict().items() if name not in model.all_tied_weights_keys}
    saved = {name: value[:2] if value.ndim == 3 and "experts" in name else value for name, value in saved.items()}
    return model, {name: value.ndim for name, value in revert_weight_conversion(model, saved).items()}


def quantize(model, ranks, scheme, options):
    """The quantization config and the names written, unless the model is refused or left plain."""
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "source"), Path(folder, "out")
        source.mkdir()
        save_file({name: torch.ones(1, 32) for name, rank in ranks.items() if rank == 2}, source / "model.safetensors")
        (source / "config.json").write_text(json.dumps({"model_type": model.config.model_type}))
        narrowcast("quantize", "--scheme", scheme, *options, source, out, status=None)
        config = json.loads((out / "config.json").read_text()).get("quantization_config") if out.exists() else None
        return config and (config, tensors(out).keys())


def loads(model, ranks, config, written):
    steps, state = get_model_conversion_mapping(model), model.state_dict()
    steps = [[step for step in steps if isinstance(step, kind)] for kind in (WeightRenaming, WeightConverter)]
    is_packed, quantized = "pack" in config["format"], set()
    for name in (name for name in ranks if name.endswith(".weight")):
        weight, converter = rename_source_key(name, *steps, model.base_model_prefix, state)
        if f"{name}_scale" not in written:
            if converter and is_packed:
                return False
        elif not (converter and EXPERT.search(name)):
            scale, _ = rename_source_key(f"{name}_scale", *steps, model.base_model_prefix, state)
            if converter or scale != f"{weight}_scale" or weight in model.all_tied_weights_keys.values():
                return False
            quantized.add(weight.removesuffix(".weight"))
    selected = dict(match_named_modules(model, config["config_groups"]["group_0"]["targets"], config["ignore"]))
    if selected.keys() != quantized or not all(isinstance(layer, torch.nn.Linear) for layer in selected.values()):
        return False
    return not is_packed or initializes_without_weights(model, selected.values())


def initializes_without_weights(model, layers):
    """Loading ends with this, and some models reach for their layers' weights in it."""
    weights = [layer._parameters.pop("weight") for layer in layers]
    try:
        model.initialize_weights()
        return True
    except AttributeError:
        return False
    finally:
        for layer, weight in zip(layers, weights, strict=True):
            layer.weight = weight


def verdict(model, ranks):
    outcome = "left alone"
    for scheme, list_name in (("fp8-row", "reworked"), ("mxfp4", "never_packed")):
        for options in ([], ["--ignore", "0"]):
            if output := quantize(model, ranks, scheme, options):
                if not loads(model, ranks, *output):
                    return list_name
                outcome = "right"
    return outcome


def main():
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    tables = (getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES") for task in TASKS)
    classes = {name if isinstance(name, str) else name[0] for table in tables for name in table.values()}
    counts = Counter()
    for class_name in sys.argv[1:] or sorted(classes):
        try:
            model, ranks = build(class_name)
        except Exception:  # some have no default config, or need another library
            counts["not built"] += 1
            continue
        counts[outcome := verdict(model, ranks)] += 1
        if outcome not in ("right", "left alone"):
            print(outcome, model.config.model_type, flush=True)
    print(dict(counts))
    return 1 if counts["reworked"] or counts["never_packed"] or not counts["right"] else 0


if __name__ == "__main__":
    sys.exit(main())
