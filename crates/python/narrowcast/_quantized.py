"""A quantized tensor of any scheme, with its parts in one value."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar, cast

import numpy as np

from . import _native
from ._interop import as_packed, is_torch, is_torch_pairs
from ._native import Packed, Scheme
from ._slices import Key, block_shape, blocks_of, ranges, whole_units
from ._stand_ins import codes_for
from ._tensor_scale import SharedField, TensorScale
from ._types import SchemeName

if TYPE_CHECKING:
    import typing_extensions

    Codes = typing_extensions.TypeVar("Codes", covariant=True, default=Any)
    Scales = typing_extensions.TypeVar("Scales", covariant=True, default=Any)
else:  # Python's own TypeVar takes a default only from 3.13.
    Codes, Scales = TypeVar("Codes"), TypeVar("Scales")


class GlobalScale(float):
    """The `tensor_scale` for a compressed-tensors `weight_global_scale`, which divides where a tensor scale multiplies.

    As a number it is the reciprocal. `dequantize` divides by `divisor`, and so gives that library's bits.
    """

    divisor: float

    def __new__(cls, divisor: float) -> "GlobalScale":
        with np.errstate(all="ignore"):
            self = super().__new__(cls, np.reciprocal(np.float32(divisor)))
        self.divisor = float(divisor)
        return self

    def __reduce__(self) -> tuple[type["GlobalScale"], tuple[float]]:
        return GlobalScale, (self.divisor,)

    def __repr__(self) -> str:
        return f"GlobalScale({self.divisor})"


@dataclass(frozen=True, eq=False)
class Quantized(Generic[Codes, Scales]):
    """A code for each element, and a scale for each block.

    `quantize` and `load` make one. `Quantized("gguf:q4_k", data)` wraps the blocks of a GGUF format, which hold their
    own scales, without a copy. Do not make one from other checkpoints' tensors, whose conventions differ.
    """

    scheme: Scheme | SchemeName
    codes: Codes
    scales: Scales = field(default_factory=lambda: cast(Scales, np.empty(0, np.uint8)))
    tensor_scale: SharedField = SharedField()
    """For NVFP4, the factor of all the scales. Views and shallow copies share it, as they do the codes."""

    if TYPE_CHECKING:
        _shared: TensorScale = field(init=False)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of its values."""
        shape, (values, codes) = np.shape(_as_codes(self.codes)), _scheme_of(self)._unit
        return (*shape[:-1], *(length // codes * values for length in shape[-1:]))

    @property
    def nbytes(self) -> int:
        """The bytes of its codes and its scales."""
        parts: tuple[Any, Any] = self.codes, self.scales
        return sum(int((part.data if isinstance(part, Packed) else part).nbytes) for part in parts)

    def __len__(self) -> int:
        for length in self.shape:
            return length
        raise TypeError("a Quantized with no axes has no length")

    def __bool__(self) -> bool:
        return True

    if not TYPE_CHECKING:  # To a checker, this would make it an array.

        def __array__(self, *_: object, **__: object) -> NoReturn:
            raise TypeError("a Quantized is not an array; `dequantize` gives its values")

    def __getitem__(self, key: Key) -> "Quantized[Codes, Scales]":
        """A view of a range along each axis, which starts where a block does or lies within one block.

        In a GGUF format it must be whole blocks.
        """
        codes, scheme, shape = _as_codes(self.codes), _scheme_of(self), self.shape
        scales: Any = self.scales
        cuts = ranges(key, shape)
        stored = whole_units(cuts, scheme._unit)
        blocks, owns_blocks = blocks_of(cuts, shape, scheme.block, scheme.axis)
        if isinstance(self, _Range):
            owns_blocks &= self.owns_blocks
        else:
            self._shared.codes = codes
        scales = scales if scheme.block == "tensor" or scheme._holds_scales else scales[blocks]
        view = _Range(self.scheme, codes[stored], scales, None, owns_blocks)
        vars(view)["_shared"] = self._shared
        return view

    @staticmethod
    def _join(parts: list[Any], axis: int, new_axis: bool, out: Any) -> "Quantized":
        """What `concat` does with them."""
        stored = [parts_of(checked(part, "each part")) for part in parts]
        value, is_chosen = parts[0].tensor_scale, any(part._shared.is_chosen for part in parts)
        if out is None:
            codes, scales, scheme = _native.concat_quantized(stored, axis, new_axis, None)
            out = Quantized(scheme, codes, scales)
        else:
            scheme, *_, factors = stored[0]
            check_place(checked(out, "out"), Scheme(scheme, axis=scheme.axis + (new_axis and scheme.axis >= 0)))
            if isinstance(out, _Range) and parts_of(out)[3] != factors:
                raise ValueError(f"out is part of a tensor whose tensor_scale is {out.tensor_scale}, not {value}")
            *_, scheme = _native.concat_quantized(stored, axis, new_axis, (out.codes, out.scales))
        if not isinstance(out, _Range):
            out._shared.value, out._shared.is_chosen = value, is_chosen
        return out if _scheme_of(out) == scheme else alias(out, scheme=scheme)

    def __copy__(self) -> "Quantized[Codes, Scales]":
        return alias(self)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_shared"}
        return state | {"tensor_scale": self.tensor_scale, "is_chosen": self._shared.is_chosen}

    def __setstate__(self, state: dict[str, Any]) -> None:
        shared = TensorScale(state.pop("tensor_scale"), state.pop("is_chosen", False))
        vars(self).update(state, _shared=shared)


@dataclass(frozen=True, eq=False)
class _Range(Quantized):
    """A view, which shares the tensor's scale with the rest of the tensor, and may share some blocks' scales."""

    owns_blocks: bool = True

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy shares nothing, and so is a whole tensor."""
        state = {"tensor_scale": self.tensor_scale, "is_chosen": self._shared.is_chosen}
        return Quantized, (self.scheme, self.codes, self.scales), state


def alias(q: Quantized, **changes: Any) -> Quantized:
    """Another object for the memory of `q`, which follows its tensor_scale, and is a view if that is."""
    other = object.__new__(type(q))
    vars(other).update(vars(q), **changes)
    return other


def check_place(out: Quantized, scheme: Scheme) -> None:
    """Refuses what would change values outside `out`, or make it read wrong ones. The extension checks the types."""
    if isinstance(out, _Range) and not out.owns_blocks:
        raise ValueError("out covers only part of a block, whose other elements need the scale that it has")
    own = _scheme_of(out)
    if own != scheme:
        differ = block_shape(out.shape, own.block, own.axis) != block_shape(out.shape, scheme.block, scheme.axis)
        if differ or own._holds_scales or scheme._holds_scales:
            raise ValueError(f"out has the blocks of {own}, and would misread those of {scheme}; pass out.scheme")


def _scheme_of(q: Quantized) -> Scheme:
    return q.scheme if isinstance(q.scheme, Scheme) else Scheme(q.scheme)


def _as_codes(codes: Any) -> Any:
    return as_packed(codes, may_copy=False) if is_torch_pairs(codes) else codes


def parts_of(q: Quantized) -> tuple[Scheme, Any, Any, tuple[float | None, float | None]]:
    """As the extension takes them."""
    scheme, factor = _scheme_of(q), q.tensor_scale
    codes = codes_for(q.codes, scheme.element) if is_torch(q.codes) else q.codes
    return scheme, codes, q.scales, (None, factor.divisor) if isinstance(factor, GlobalScale) else (factor, None)


def checked(q: object, name: str) -> Quantized:
    if not isinstance(q, Quantized):
        raise TypeError(f"{name} must be a narrowcast.Quantized, not {type(q).__name__}")
    return q
