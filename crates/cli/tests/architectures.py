#!/usr/bin/env python3
"""Checks `quantize`'s choice of layers against every architecture that transformers can build by default.

Each is built without weights, and saved under its real names with tiny matrices. The layers that the written config
selects in the loaded model must be plain Linear ones, and the very ones whose weights were quantized. It takes some
minutes. It prints each type that belongs in one of the lists in crates/checkpoint/src/layouts, after the name
of that list. To make unlisted.txt afresh, empty it, build the command, and take the lines that this prints for it.
"""

import json
import re
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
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
        narrowcast(
            "quantize", "--no-sync", "--transformers-only", "--scheme", scheme, *options, source, out, status=None
        )
        config = json.loads((out / "config.json").read_text()).get("quantization_config") if out.exists() else None
        return config and (config, tensors(out).keys())


def loads(model, ranks, config, written, unlisted):
    """Adds to `unlisted` the end of the name of each plain layer that the config takes for a quantized one."""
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
    if not quantized <= selected.keys() or not all(isinstance(selected[name], torch.nn.Linear) for name in quantized):
        return False
    # The command takes a bare `lm_head` for the model's own head, which it names in full.
    taken = {end for name in quantized for end in ends(name)} | {"lm_head"}
    surplus = [next((end for end in ends(name) if end not in taken), None) for name in selected.keys() - quantized]
    if None not in surplus:
        unlisted.update(surplus)
    return None not in surplus


def ends(name):
    """Shortest first, with every index as 0."""
    parts = ["0" if part.isdigit() else part for part in name.split(".")]
    return [".".join(parts[start:]) for start in reversed(range(len(parts))) if parts[start] != "0"]


def verdict(model, ranks, unlisted):
    outcome = "left alone"
    for scheme, list_name in (("fp8-row", "reworked"), ("mxfp4", "never_packed")):
        for options in ([], ["--ignore", "0"]):
            if output := quantize(model, ranks, scheme, options):
                if not loads(model, ranks, *output, unlisted):
                    return list_name
                outcome = "right"
    return outcome


def main():
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    tables = (getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES") for task in TASKS)
    classes = {name if isinstance(name, str) else name[0] for table in tables for name in table.values()}
    counts, unlisted = Counter(), defaultdict(set)
    for class_name in sys.argv[1:] or sorted(classes):
        try:
            model, ranks = build(class_name)
        except Exception:  # some have no default config, or need another library
            counts["not built"] += 1
            continue
        counts[outcome := verdict(model, ranks, unlisted[model.config.model_type])] += 1
        if outcome not in ("right", "left alone"):
            print(outcome, model.config.model_type, flush=True)
    for model_type, layers in sorted(unlisted.items()):
        if layers:
            print(f"unlisted {model_type}:", *sorted(layers))
    print(dict(counts))
    return 1 if any(unlisted.values()) or counts["reworked"] or counts["never_packed"] or not counts["right"] else 0


if __name__ == "__main__":
    sys.exit(main())
