"""Weights that stay packed."""

from . import _native
from ._native import Prepared
from ._quantized import Quantized, parts_of
from ._types import Input


def prepare(w: Quantized | Input) -> Prepared:
    """Copies a matrix into the order in which `linear` reads it. No value changes, and the codes stay packed.

    `w` is a `Quantized` of any scheme, or a plain matrix of float32, float16 or bfloat16. It has a row for each output,
    as the weight of torch's `Linear` has.
    """
    return _native.prepare(parts_of(w)) if isinstance(w, Quantized) else _native.prepare_plain(w)
