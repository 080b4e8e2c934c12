"""GGUF's block formats as bare bytes. As schemes such as "gguf:q4_k", they work with all that takes a `Quantized`.

>>> import numpy as np
>>> import narrowcast as nc
>>> nc.gguf.quantize(np.ones((3, 512), "float32"), "Q4_K").shape
(3, 288)

A format is one of the names in `FORMATS`, or the `gguf` package's `GGMLQuantizationType` for it.
"""

from collections.abc import Mapping
from numbers import Integral
from types import MappingProxyType
from typing import Any, NamedTuple, overload

from . import _native, _quantize
from ._quantized import Quantized, parts_of
from ._types import Array, DType, Input, Out, Torch

__all__ = ["FORMATS", "Block", "dequantize", "quantize"]


class Block(NamedTuple):
    """The size of one block of a format."""

    elements: int
    bytes: int


FORMATS: Mapping[str, Block] = MappingProxyType({name: Block(*one._unit) for name, _, one in _native.gguf_formats()})
_BY_NUMBER: dict[object, _native.Scheme] = {number: scheme for _, number, scheme in _native.gguf_formats()}


def _scheme(format: str | int) -> _native.Scheme:
    name: Any = f"gguf:{format!s:.200}"
    return _BY_NUMBER.get(format if isinstance(format, Integral) else -1) or _native.Scheme(name)


@overload
def quantize(x: Input, format: str | int, importance: Input | None = ..., *, out: Out) -> Out: ...
@overload
def quantize(x: Torch, format: str | int, importance: Input | None = ..., *, out: None = ...) -> Torch: ...
@overload
def quantize(x: Input, format: str | int, importance: Input | None = ..., *, out: None = ...) -> Array: ...
def quantize(x: Any, format: str | int, importance: Any = None, *, out: Any = None) -> Any:
    """Quantizes each row of `x`, which is float32, float16 or bfloat16, finite, and a whole number of blocks.

    The result is uint8, and has the shape of `x` with the bytes of a row as its last axis. `importance` is a float32
    for each column, which says how much the error there matters.
    """
    scheme = _scheme(format)
    place = None if out is None else Quantized(scheme, out)
    return _quantize.quantize(x, scheme, importance=importance, out=place).codes


@overload
def dequantize(data: Input, format: str | int, to: DType | None = ..., *, out: Out) -> Out: ...
@overload
def dequantize(data: Torch, format: str | int, to: DType | None = ..., *, out: None = ...) -> Torch: ...
@overload
def dequantize(data: Input, format: str | int, to: DType | None = ..., *, out: None = ...) -> Array: ...
def dequantize(data: Any, format: str | int, to: Any = None, *, out: Any = None) -> Any:
    """The values of the blocks `data`, which is uint8. `to` is float32, float16 or bfloat16.

    By default it is the type of `out`, or float32.
    """
    return _native.dequantize(parts_of(Quantized(_scheme(format), data)), to, out)
