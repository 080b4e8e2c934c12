"""Plain and quantized tensors in checkpoints. The extension knows the layouts, from the command's own code."""

import os
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, TypeAlias, get_args, overload

from . import _native
from ._native import Packed
from ._quantized import GlobalScale, Quantized, parts_of
from ._types import Array, Input, SubByteName

Path: TypeAlias = str | os.PathLike[str]
# Only the file tells which it is. With Any, a checker takes the word of a caller who knows.
Loaded: TypeAlias = Quantized[Array | Packed, Array] | Any


@overload
def load(path: Path, name: str, *, variant: str | None = ..., raw: bool = ...) -> Loaded: ...
@overload
def load(
    path: Path, name: Iterable[str] | None = ..., *, variant: str | None = ..., raw: bool = ...
) -> dict[str, Loaded]: ...
def load(path: Path, name: str | Iterable[str] | None = None, *, variant: str | None = None, raw: bool = False) -> Any:
    """Reads a tensor from a .safetensors or .gguf file, a model's folder or a diffusers pipeline.

    A quantized weight has the name that it would have if it were plain, such as "layers.0.up_proj.weight", and comes
    as a `Quantized`. Any other tensor comes as a NumPy array. Several names, or none for all, give a dict.
    `variant` is the "fp16" of model.fp16.safetensors. With `raw`, codes and scales come as the arrays that are stored.
    """
    checkpoint = _native.Checkpoint(path, variant, raw)
    if name is None:
        checkpoint.check_all_readable()
    known = dict.fromkeys(checkpoint.names())
    names = list(known if name is None else [name] if isinstance(name, str) else name)
    for missing in (one for one in names if one not in known):
        # Comparing with every name of a large model would take minutes.
        alike = sorted(known, key=lambda one: -len(os.path.commonprefix([one, missing])))[:200]
        hint = "".join(f"; did you mean {close!r}?" for close in get_close_matches(missing, alike, 1))
        raise KeyError(f"{os.fspath(path)} has no tensor {missing!r}{hint}")
    tensors = {one: read(checkpoint, one) for one in names}
    return tensors[name] if isinstance(name, str) else tensors


def load_metadata(path: Path, *, variant: str | None = None) -> dict[str, Any]:
    """What the headers of a checkpoint hold beside its tensors. In a GGUF file, that is its settings and tokenizer."""
    return _native.Checkpoint(path, variant, True).metadata()


def save(path: Path, tensors: Mapping[str, Input | Quantized]) -> None:
    """Writes one safetensors file, which appears only once it is complete. `load` gives the same tensors back.

    A `Quantized` is stored as compressed-tensors stores a weight, with its scheme in the file's metadata.
    """
    if not isinstance(tensors, Mapping):
        raise TypeError(f"tensors must be a mapping from names to tensors, not {type(tensors).__name__}")
    _native.save(path, [(name, x, parts_of(x) if isinstance(x, Quantized) else None) for name, x in tensors.items()])


def read(checkpoint: _native.Checkpoint, name: str) -> Loaded:
    parts, scheme, (tensor_scale, global_scale) = checkpoint.read(name)
    first, *rest = (_tensor(*part) for part in parts)
    if scheme is None:
        return first
    return Quantized(scheme, first, rest[0], tensor_scale if global_scale is None else GlobalScale(global_scale))


def _tensor(data: Array, dtype: str, shape: list[int]) -> Any:
    return Packed(data, dtype, shape) if dtype in get_args(SubByteName) else data.view(dtype).reshape(shape)
