"""Layers and whole models for torch whose weights stay packed.

Importing this also registers `torch.ops.narrowcast.fake_quantize`. `narrowcast.fake_quantize` imports it when it first
gets a torch tensor. Import it yourself before loading an exported program that holds that operator.
"""

from . import _fake_quantize  # noqa: F401
from ._layers import Embedding, Linear
from ._pretrained import from_pretrained

__all__ = ["Embedding", "Linear", "from_pretrained"]
