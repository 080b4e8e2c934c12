"""Compares what a server would quantize with what a checkpoint has quantized.

Servers rename and fuse layers, so the two are compared by the number of quantized weights in each block of the model.
"""

import re
from collections import Counter

import torch
from oracles import tensors

CODES_PER_ELEMENT = {torch.float8_e4m3fn: 1, torch.uint8: 2, torch.int32: 8}


def block(name):
    found = re.search(r"layers?\.(\d+)\.", name)
    return found and found[1]


def in_checkpoint(folder):
    sizes = Counter()
    for name, codes in tensors(folder).items():
        if name.endswith((".weight", ".weight_packed")) and codes.dtype in CODES_PER_ELEMENT:
            sizes[block(name)] += codes.numel() * CODES_PER_ELEMENT[codes.dtype]
    return sizes


def in_server(layers):
    """`layers` are the names and the modules for which the server chose a scheme, built with plain weights."""
    sizes = Counter()
    for name, layer in layers:
        weights = (weight for leaf, weight in layer.named_parameters(recurse=False) if leaf.endswith("weight"))
        sizes[block(name)] += sum(weight.numel() for weight in weights)
    return sizes
