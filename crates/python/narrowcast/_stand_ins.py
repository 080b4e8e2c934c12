"""The torch tensors that stand in for the sub-byte types, which torch cannot compute with. They are torchao's choice.

Integers are widened to a byte, and FP4 and FP6 codes are their bits in a uint8.
"""

from typing import Any

import ml_dtypes
import numpy as np

from ._interop import as_input, as_torch, is_torch, to_torch_pairs
from ._native import Packed, cast, unpack

_INTEGERS = {"int4": "int8", "int2": "int8", "uint4": "uint8", "uint2": "uint8"}
_FLOATS = ("float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn")


def torch_for(x: Any) -> Any:
    """`x` as a torch tensor of its own type, or of the one that stands in for it."""
    import torch  # noqa: F401  (`as_torch` takes it to be imported)

    if is_torch(x):
        return x
    array = as_input(x)[0] if not isinstance(x, Packed) else x
    name = array.dtype.name
    if name in _INTEGERS:
        return as_torch(cast(array, _INTEGERS[name]))
    if isinstance(array, Packed):
        return to_torch_pairs(array) if name == "float4_e2m1fn" else torch_for(unpack(array))
    # torch has no negative strides, and no tensors that are read-only.
    if not array.flags.writeable or min(array.strides, default=0) < 0:
        array = array.copy()
    tensor = as_torch(array.view(np.uint8) if name in _FLOATS else array)
    if not is_torch(tensor):
        raise TypeError(f"torch has no tensors of {array.dtype}")
    return tensor


def codes_for(codes: Any, element: np.dtype[Any]) -> Any:
    """The codes of type `element` that the torch tensor stands in for, or itself if it does not."""
    name = element.name
    if name not in (*_INTEGERS, *_FLOATS) or str(codes.dtype) != f"torch.{_INTEGERS.get(name, 'uint8')}":
        return codes
    if name in _INTEGERS:
        low, high = ml_dtypes.iinfo(element).min, ml_dtypes.iinfo(element).max
    else:
        low, high = 0, (1 << ml_dtypes.finfo(element).bits) - 1
    array = np.asarray(as_input(codes)[0])
    if array.size and not low <= array.min() <= array.max() <= high:
        raise ValueError(f"codes of {name} in a {codes.dtype} are one to a byte, from {low} to {high}")
    # As a `Packed`, they leave it to the scales whether the values come back in torch.
    return cast(array if name in _INTEGERS else array.view(element), element, packed=True)
