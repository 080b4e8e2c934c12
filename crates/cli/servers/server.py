"""Has a server load a quantized model and the output of `dequantize`, and compares what it then holds."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import held
import models
import pytest
import torch
from oracles import SCHEMES, narrowcast, tensors

CODES_PER_ELEMENT = {torch.float8_e4m3fn: 1, torch.int8: 1, torch.uint8: 2, torch.int32: 8}
# Each architecture is quantized with no options, and these with one set more.
OPTIONS = {
    "--ignore 1": "llama qwen3 qwen3_moe mixtral llama4 qwen2_5_vl glm4_moe bert",
    "--ignore k_proj --ignore up_proj --include lm_head": "llama",
    "--servers-only": "qwen3_moe mixtral deepseek_v3",
    "--servers-only --ignore 1": "qwen3_moe mixtral",
}


def cases(unserved=()):
    ways = [(name, "") for name in models.ARCHITECTURES]
    ways += [(name, options) for options, names in OPTIONS.items() for name in names.split()]
    return [(name, scheme, options) for name, options in ways if name not in unserved for scheme in SCHEMES]


def block(name):
    found = re.search(r"(?:layers?|h)\.(\d+)\.", name)
    return found and found[1]


def quantized_in_each_block(folder):
    sizes = Counter()
    for name, codes in tensors(folder).items():
        if name.endswith((".weight", ".weight_packed")) and codes.dtype in CODES_PER_ELEMENT:
            sizes[block(name)] += codes.numel() * CODES_PER_ELEMENT[codes.dtype]
    return sizes


def errors(values, expected):
    """The relative error of each weight that is not the very same."""
    found = {}
    for name, right in expected.items():
        got, right = values[name].float(), right.float()
        if got.shape != right.shape or not torch.allclose(got, right, rtol=0, atol=0, equal_nan=True):
            found[name] = round(float((got - right).norm() / right.norm()), 4)
    return found


@dataclass
class Server:
    name: str
    # From a folder to the server's model, with its weights loaded.
    load: Callable
    # What the name of the class that runs each scheme must contain.
    classes: dict

    def check_default(self, source, scheme, options, folder):
        """What the command writes must load. What it refuses in this server's name must not."""

        def quantize(*more, status=None):
            return narrowcast("quantize", "--no-sync", "--scheme", scheme, *options, *more, source, out, status=status)

        out = folder / "quantized"
        printed = quantize()
        if not out.exists() and "--servers-only" in printed:
            options = [*options, "--servers-only"]
            printed = quantize()
        if not out.exists():
            if "no weight could be quantized" in printed:
                # Every layer is held back, which `check_misread` tests.
                assert "--transformers-only" in printed
                return None
            quantize("--allow", "unloadable", status=0)
            if self.name in printed.partition("error:")[2]:
                return self.check_failure(out, scheme)
        self.compare(out, scheme, self.plain_weights(out))

    def check_misread(self, source, scheme, options, folder):
        """What `--transformers-only` adds must not load, or the command would be holding it back for nothing."""
        out = folder / "quantized"
        arguments = "quantize", "--no-sync", "--scheme", scheme, *options, source, out
        assert "--transformers-only" in narrowcast(*arguments, "--dry-run", status=None)
        narrowcast(*arguments, "--transformers-only")
        self.check_failure(out, scheme)

    def check_failure(self, quantized, scheme):
        expected = self.plain_weights(quantized)
        with pytest.raises((AssertionError, AttributeError, KeyError, RuntimeError, ValueError)):
            self.compare(quantized, scheme, expected)

    def plain_weights(self, quantized):
        narrowcast("dequantize", "--no-sync", quantized, plain := quantized.with_name("plain"))
        return held.weights(self.load(plain))[0]

    def compare(self, quantized, scheme, expected):
        values, classes = held.weights(self.load(quantized), scheme)
        assert not (wrong := errors(values, expected)), f"misread: {wrong}"
        # Servers rename and fuse layers, so the choice of layers is compared by a count.
        sizes = Counter()
        for name, kind in classes.items():
            assert values[name].isfinite().all(), f"{name} was not loaded"
            assert re.search(self.classes[scheme.split("-")[0]], kind), f"{name} is run by {kind}"
            sizes[block(name)] += values[name].numel()
        assert sizes == quantized_in_each_block(quantized)
