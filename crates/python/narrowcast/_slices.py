"""Views of ranges of packed and quantized tensors."""

from collections.abc import Sequence
from math import prod
from types import EllipsisType

import numpy as np
import numpy.typing as npt

Key = slice | EllipsisType | tuple[slice | EllipsisType, ...]
Bytes = npt.NDArray[np.uint8]


def ranges(key: Key, shape: Sequence[int]) -> list[range]:
    """The indices that `key` takes along each axis."""
    parts = list(key) if isinstance(key, tuple) else [key]
    if not all(part is ... or (isinstance(part, slice) and part.step in (None, 1)) for part in parts):
        raise TypeError(f"only slices with no step, and ..., can index a packed or quantized tensor, not {key!r}")
    slices = [part for part in parts if isinstance(part, slice)]
    if len(slices) > len(shape) or len(parts) > len(slices) + 1:
        raise IndexError(f"{key!r} has too many indices for the shape {tuple(shape)}")
    gap = parts.index(...) if ... in parts else len(parts)
    slices[gap:gap] = [slice(None)] * (len(shape) - len(slices))
    found = (range(length)[part] for length, part in zip(shape, slices, strict=True))
    return [range(cut.start, max(cut.start, cut.stop)) for cut in found]


def whole_units(cuts: list[range], unit: tuple[int, int]) -> tuple[slice, ...]:
    """The codes that belong to `cuts`, where so many neighbours in a row have so many codes between them."""
    found, (values, codes) = [slice(cut.start, cut.stop) for cut in cuts], unit
    for cut in cuts[-1:]:
        if cut and (cut.start % values or cut.stop % values):
            raise ValueError(f"{cut} must be whole blocks of {values}")
        found[-1] = slice(cut.start // values * codes, cut.stop // values * codes)
    return tuple(found)


def _lengths(rank: int, block: str | int | tuple[int, int], axis: int) -> list[int | None]:
    """A block's length along each axis, or None where it spans that."""
    if rank < 2 if isinstance(block, tuple) else block != "tensor" and not -rank <= axis < rank:
        raise ValueError(f"blocks of {block!r} along axis {axis} do not fit a tensor of {rank} axes")
    lengths: list[int | None] = [None if block == "tensor" else 1] * rank
    if isinstance(block, tuple):
        lengths[-2:] = block
    elif block != "tensor":
        lengths[axis] = None if isinstance(block, str) else block
    return lengths


def block_shape(shape: Sequence[int], block: str | int | tuple[int, int], axis: int) -> list[int]:
    """That of the first block of a tensor."""
    lengths = _lengths(len(shape), block, axis)
    return [min(size, length or size) for size, length in zip(shape, lengths, strict=True)]


def blocks_of(
    cuts: list[range], shape: Sequence[int], block: str | int | tuple[int, int], axis: int
) -> tuple[tuple[slice, ...], bool]:
    """The scales that belong to `cuts`, and whether those cover all of their blocks."""
    found, are_whole = [], True
    for cut, size, length in zip(cuts, shape, _lengths(len(shape), block, axis), strict=True):
        if length is None:
            # Even a row or a tensor of no elements has a scale.
            found.append(slice(None))
            are_whole &= 0 < len(cut) == size
            continue
        first = cut.start // length
        end = (cut.stop - 1) // length + 1 if cut else first
        if cut.start % length and end - first > 1:
            raise ValueError(f"{cut} must start where a block of {length} does, or lie within one block")
        found.append(slice(first, end))
        are_whole &= cut.start % length == 0 and (cut.stop % length == 0 or cut.stop == size)
    return tuple(found), are_whole


def packed_bytes(data: Bytes, layout: tuple[int, tuple[int, ...]], key: Key) -> tuple[Bytes, list[int]]:
    """The bytes and the shape of a view. It shares no byte with its neighbours, since it may be written.

    `layout` is the bits in an element, and the shape.
    """
    bits, shape = layout[0], list(layout[1])
    cuts = ranges(key, shape)
    lengths = [len(cut) for cut in cuts]
    if 0 in lengths:
        return data[:0].reshape(-1), lengths
    if lengths == shape:
        return data, shape
    if data.ndim == 1 and lengths[1:] == shape[1:]:
        start, stop = (bits * prod(shape[1:]) * index for index in (cuts[0].start, cuts[0].stop))
        if start % 8 == 0 and (stop % 8 == 0 or cuts[0].stop == shape[0]):
            return data[start // 8 : -(-stop // 8)], lengths
    start, stop, row = (bits * index for index in (cuts[-1].start, cuts[-1].stop, shape[-1]))
    if start % 8 or stop % 8 or row % 8:
        raise ValueError(f"{key!r} would cut a byte, or rows that are not whole bytes, in the shape {tuple(shape)}")
    view = data.reshape(*shape[:-1], row // 8)[
        (*(slice(cut.start, cut.stop) for cut in cuts[:-1]), slice(start // 8, stop // 8))
    ]
    return view.reshape(-1) if view.flags.c_contiguous else view, lengths
