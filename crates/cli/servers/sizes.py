"""Compares what a server would quantize with what a checkpoint has quantized.

Servers rename and fuse layers, so the two are compared by the number of quantized weights in each block of the model.
"""

import re
from collections import Counter
from unittest.mock import patch

import torch
from oracles import tensors

CODES_PER_ELEMENT = {torch.float8_e4m3fn: 1, torch.int8: 1, torch.uint8: 2, torch.int32: 8}


def block(name):
    found = re.search(r"layers?\.(\d+)\.", name)
    return found and found[1]


def in_checkpoint(folder):
    sizes = Counter()
    for name, codes in tensors(folder).items():
        if name.endswith((".weight", ".weight_packed")) and codes.dtype in CODES_PER_ELEMENT:
            sizes[block(name)] += codes.numel() * CODES_PER_ELEMENT[codes.dtype]
    return sizes


def in_server(build, config_class, plain_method, expected_class):
    """Calls `build`, and counts the weights of the layers for which the server's `config_class` chooses a scheme.

    `plain_method` gives a layer's unquantized method, with which it is then built, or None if it has no weights to
    quantize. The name of each chosen scheme's class must match `expected_class`.
    """
    choose, layers = config_class.get_quant_method, []

    def record(config, layer, prefix):
        method, plain = choose(config, layer, prefix), plain_method(layer)
        if plain is None:
            return method
        if type(method) is not type(plain):
            assert re.search(expected_class, type(getattr(layer, "scheme", None) or method).__name__)
            layers.append((prefix, layer))
        return plain

    with patch.object(config_class, "get_quant_method", record):
        build()
    sizes = Counter()
    for name, layer in layers:
        weights = (weight for leaf, weight in layer.named_parameters(recurse=False) if leaf.endswith("weight"))
        sizes[block(name)] += sum(weight.numel() for weight in weights)
    return sizes
