"""What the extension needs from other libraries: their tensors as NumPy views, and back. No numerics."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt

from ._native import Packed, from_dlpack
from ._overlap import refuse_overlap as refuse_overlap  # for the extension
from ._slices import packed_bytes as packed_bytes  # for the extension

Array = npt.NDArray[Any]


def as_input(x: Any) -> tuple[Array | Packed, bool]:
    """A view of `x`, or for lists and scalars a new array; and whether `x` is a torch tensor."""
    if is_torch(x):
        if _is_ordinary(x):
            return from_dlpack(sys.modules["torch"]._C._to_dlpack(x), x.untyped_storage()), True
        if is_torch_pairs(x):
            return as_packed(x, may_copy=True), True
        # A lazily negated or conjugated tensor holds other values in memory than it shows.
        return _torch_view(x.detach().resolve_conj().resolve_neg()), True
    if hasattr(x, "__dlpack__") and not hasattr(x, "__array__"):
        return from_dlpack(_capsule(x)), False
    _refuse_masked(x)
    return np.asarray(x), False


def typed(x: Any, dtype: str) -> Any:
    """One of Python's own numbers or lists as an array of `dtype`. Only float32 may round, and none may overflow."""
    given = np.asarray(x, np.float64)
    with np.errstate(all="ignore"):
        array = given.astype(dtype)
    if dtype == "float32":
        fits = np.array_equal(np.isinf(array), np.isinf(given))
    else:
        fits = np.array_equal(array.astype(np.float64), given, equal_nan=True)
    if not fits:
        raise ValueError(f"{dtype} cannot hold {given}")
    return array


def as_output(out: Any) -> tuple[Array | Packed, bool]:
    """Like `as_input`, for the kinds of object that are known to be meant for writing."""
    if is_torch(out):
        if out.requires_grad or out.is_conj() or out.is_neg():
            raise ValueError("out must not require grad, or be a lazily negated or conjugated view")
        # So that autograd notices if it had saved this tensor.
        sys.modules["torch"].autograd.graph.increment_version(out)
        return as_packed(out, may_copy=False) if is_torch_pairs(out) else _torch_view(out), True
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, a torch tensor or a Packed, not {type(out).__name__}")
    _refuse_masked(out)
    return np.asarray(out), False


def as_bytes(data: Any) -> Array:
    """A flat view of the bytes of a `Packed`."""
    is_tensor = hasattr(data, "__array__") or hasattr(data, "__dlpack__")
    array = as_input(data)[0] if is_tensor else np.asarray(memoryview(data))
    if isinstance(array, Packed):
        return array.data
    if array.dtype != np.uint8:
        raise TypeError(f"packed data must be uint8, not {array.dtype}")
    if not array.flags.c_contiguous:
        raise ValueError("packed data must be contiguous")
    return array if array.ndim == 1 else array.reshape(-1)


def is_torch(x: Any) -> bool:
    # Whoever has a torch tensor has imported torch.
    return isinstance(x, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_torch_pairs(x: Any) -> bool:
    """Whether `x` has torch's type for a byte that holds two FP4 codes."""
    return is_torch(x) and x.dtype is getattr(sys.modules["torch"], "float4_e2m1fn_x2", None)


def as_packed(pairs: Any, *, may_copy: bool) -> Packed:
    """The codes of such a tensor. Its last axis counts pairs, so theirs is twice as long."""
    data = _torch_view(pairs.detach().view(sys.modules["torch"].uint8))
    *outer, last = data.shape or (1,)
    if data.size and last > 1 and data.strides[-1] != 1:
        raise ValueError("the last axis of a float4_e2m1fn_x2 tensor must be contiguous, since its pairs lie along it")
    return Packed(np.ascontiguousarray(data) if may_copy else data, "float4_e2m1fn", (*outer, 2 * last))


def to_torch_pairs(packed: Packed) -> Any:
    import torch

    *outer, last = packed.shape or (1,)
    if last % 2:
        raise ValueError(f"float4_e2m1fn_x2 holds pairs along the last axis, which is odd in the shape {packed.shape}")
    return torch.from_numpy(packed.data.reshape(*outer, last // 2)).view(torch.float4_e2m1fn_x2)


def as_torch(array: Array) -> Any:
    """`array` as a torch tensor over the same memory, or as it is if torch lacks its type."""
    types = _torch_types(array.dtype)
    if types is None:
        return array
    carrier, own = types
    from_numpy = sys.modules["torch"].from_numpy
    return from_numpy(array) if carrier is None else from_numpy(array.view(carrier)).view(own)


@cache
def _torch_types(dtype: np.dtype[Any]) -> tuple[np.dtype[Any] | None, Any] | None:
    """The integers that carry a type which `from_numpy` refuses, and torch's own type. NumPy is slow to give a name."""
    own = getattr(sys.modules["torch"], dtype.name, None)
    # torch names int4 and its kin, but can do nothing with them.
    if own is None or dtype.name[-4:] in ("int2", "int4"):
        return None
    return np.dtype(f"i{dtype.itemsize}") if dtype.name.startswith(("bfloat", "float8")) else None, own


def slices(x: Any, axis: int, lengths: list[int | None]) -> list[Any]:
    """Views of consecutive stretches of `axis`. A length of None takes one index and drops the axis."""
    before, start, parts = (slice(None),) * axis, 0, []
    for length in lengths:
        parts.append(x[(*before, start if length is None else slice(start, start + length), ...)])
        start += 1 if length is None else length
    return parts


def strings_of(x: Array) -> tuple[str, ...]:
    """The elements of an array of text or objects, in row-major order."""
    strings = [item.decode() if isinstance(item, bytes) else item for item in x.ravel().tolist()]
    for index, item in enumerate(strings):
        if not isinstance(item, str):
            raise TypeError(f"the object at index {index} is {type(item).__name__}; object arrays must hold strings")
    return tuple(strings)


def string_array(strings: Sequence[str], shape: list[int]) -> Array:
    return np.array(strings, object).reshape(shape)


def join_strings(parts: list[Array], axis: int) -> Array:
    return np.concatenate(parts, axis, dtype=object)


def stack_strings(parts: list[Array], axis: int) -> Array:
    return np.stack(parts, axis, dtype=object)


def copy_strings(parts: list[Array], outs: list[Array]) -> None:
    for part, out in zip(parts, outs, strict=True):
        if out.dtype.kind in "SU" and out.dtype != part.dtype:
            raise TypeError(f"out has dtype {out.dtype}, which could cut strings short; use an object array")
    # The copies guard against outputs that overlap the input.
    for part, out in zip([part.copy() for part in parts], outs, strict=True):
        out[...] = part


def _is_ordinary(tensor: Any) -> bool:
    """Whether it holds a model's floats just as it shows them. Its own `__dlpack__` takes microseconds to find that."""
    torch = sys.modules["torch"]
    dtype = tensor.dtype
    return (
        (dtype is torch.float32 or dtype is torch.bfloat16 or dtype is torch.float16)
        and type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and not tensor.is_neg()
    )


def _torch_view(tensor: Any) -> Array:
    if tensor.device.type != "cpu" or tensor.layout != sys.modules["torch"].strided or tensor.is_quantized:
        raise ValueError(f"only dense CPU tensors are taken, not {tensor.dtype} {tensor.layout} on {tensor.device}")
    # torch frees the memory of a tensor that is resized, even while a capsule refers to it.
    return from_dlpack(_capsule(tensor), tensor.untyped_storage())


def _capsule(x: Any) -> object:
    try:
        return x.__dlpack__(max_version=(1, 1))
    except TypeError:  # DLPack's own way to find a producer from before its version 1
        return x.__dlpack__()


def _refuse_masked(x: Any) -> None:
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; pass x.filled(...) or x.data")
