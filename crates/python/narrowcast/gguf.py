"""GGUF's block formats, with the bytes that ggml gives.

>>> import numpy as np
>>> import narrowcast as nc
>>> nc.gguf.quantize(np.ones((3, 512), "float32"), "Q4_K").shape
(3, 288)

A format is one of the names in `FORMATS`, or the `gguf` package's `GGMLQuantizationType` for it.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, overload

from . import _native
from ._types import Array, DType, Input, Out, Torch

__all__ = ["FORMATS", "Block", "dequantize", "quantize"]


class Block(NamedTuple):
    """The size of one block of a format."""

    elements: int
    bytes: int


FORMATS: Mapping[str, Block] = MappingProxyType({name: Block(*sizes) for name, *sizes in _native.gguf_formats()})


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
    return _native.quantize_gguf(x, format, importance, out)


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
    return _native.dequantize_gguf(data, format, to, out)
