"""Block quantization, with its parts in one value."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, SupportsFloat, TypedDict, TypeVar, overload

import numpy as np

from . import _native
from ._interop import as_packed, is_torch, is_torch_pairs
from ._native import Packed, Scheme
from ._slices import Key, block_shape, blocks_of, ranges
from ._stand_ins import codes_for
from ._tensor_scale import SharedField, TensorScale
from ._types import Array, Block, DType, Input, Out, ScaleRule, SchemeName, Torch

if TYPE_CHECKING:
    import typing_extensions
    from typing_extensions import Unpack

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

    `quantize` and `load` make one. Do not make one from a checkpoint's tensors, whose conventions differ.
    """

    scheme: Scheme | SchemeName
    codes: Codes
    scales: Scales
    tensor_scale: SharedField = SharedField()
    """For NVFP4, the factor of all the scales. Views and shallow copies share it, as they do the codes."""

    if TYPE_CHECKING:
        _shared: TensorScale = field(init=False)

    def __getitem__(self, key: Key) -> "Quantized[Codes, Scales]":
        """A view of a range along each axis, which starts where a block does or lies within one block."""
        codes, scheme = _as_codes(self.codes), Scheme(self.scheme)
        scales: Any = self.scales
        shape = tuple(codes.shape)
        cuts = ranges(key, shape)
        blocks, owns_blocks = blocks_of(cuts, shape, scheme.block, scheme.axis)
        if isinstance(self, _Range):
            owns_blocks &= self.owns_blocks
        else:
            self._shared.codes = codes
        codes = codes[tuple(slice(cut.start, cut.stop) for cut in cuts)]
        view = _Range(self.scheme, codes, scales if scheme.block == "tensor" else scales[blocks], None, owns_blocks)
        vars(view)["_shared"] = self._shared
        return view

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
        state = {"tensor_scale": self.tensor_scale, "is_chosen": self._shared.is_chosen}
        return Quantized, (self.scheme, self.codes, self.scales), state


def alias(q: Quantized, **changes: Any) -> Quantized:
    """Another object for the memory of `q`, which follows its tensor_scale, and is a view if that is."""
    other = object.__new__(type(q))
    vars(other).update(vars(q), **changes)
    return other


class SchemeOptions(TypedDict, total=False):
    block: Block | None
    scale_dtype: DType | None
    scale_rule: ScaleRule | None
    axis: int | None
    tensor_amax: SupportsFloat | None
    tensor_scale: SupportsFloat | None


class _Options(SchemeOptions, total=False):
    round_mode: Literal["nearest", "stochastic"]
    seed: int | None
    offset: int


@overload
def quantize(
    x: Input,
    scheme: Scheme | SchemeName,
    *,
    packed: bool = ...,
    out: Quantized[Codes, Scales],
    **options: "Unpack[_Options]",
) -> Quantized[Codes, Scales]: ...
@overload
def quantize(
    x: Torch,
    scheme: Scheme | SchemeName,
    *,
    packed: Literal[True] = ...,
    out: None = ...,
    **options: "Unpack[_Options]",
) -> Quantized[Torch | Packed, Torch]: ...
@overload
def quantize(
    x: Torch, scheme: Scheme | SchemeName, *, packed: bool, out: None = ..., **options: "Unpack[_Options]"
) -> Quantized[Torch | Array | Packed, Torch]: ...
@overload
def quantize(
    x: Input, scheme: Scheme | SchemeName, *, packed: Literal[False], out: None = ..., **options: "Unpack[_Options]"
) -> Quantized[Array, Array]: ...
@overload
def quantize(
    x: Input, scheme: Scheme | SchemeName, *, packed: bool = ..., out: None = ..., **options: "Unpack[_Options]"
) -> Quantized[Array | Packed, Array]: ...
def quantize(
    x: Input,
    scheme: Scheme | SchemeName,
    *,
    block: Block | None = None,
    scale_dtype: DType | None = None,
    scale_rule: ScaleRule | None = None,
    axis: int | None = None,
    tensor_amax: SupportsFloat | None = None,
    tensor_scale: SupportsFloat | None = None,
    round_mode: Literal["nearest", "stochastic"] = "nearest",
    seed: int | None = None,
    offset: int = 0,
    packed: bool = True,
    out: Quantized | None = None,
) -> Quantized:
    """Finds a scale for each block of `x`, and the nearest code for each element under that scale.

    `x` is float32, float16 or bfloat16. `scheme` is a `Scheme`, or fp8-tensor, fp8-row, fp8-block, int8-row,
    int4-group, mxfp8, mxfp8-e5m2, mxfp6, mxfp6-e3m2, mxfp4 or nvfp4; the next four arguments replace its parts.
    Rows and groups run along `axis`, which is the last in all of those.
    For NVFP4, `tensor_amax` stands for the largest magnitude of `x`, or else `tensor_scale` is the tensor's scale
    itself. Sub-byte codes come as a `Packed` unless `packed` is False. `out` is a `Quantized` with the same
    blocks, whose codes, scales and tensor_scale are replaced. A slice of one must cover whole blocks. It keeps the
    tensor_scale, unless the whole tensor is zeros; values that do not suit that are an error, unless you chose it.

    A block with a NaN or an infinity gets a NaN scale and zero codes. `round_mode`, `seed` and `offset` can ask for
    stochastic rounding, as in `cast`. The scales are then the same.
    """
    if round_mode not in ("nearest", "stochastic"):
        raise ValueError(f"round_mode is {round_mode!r}; expected 'nearest' or 'stochastic'")
    scheme = Scheme(scheme, block=block, scale_dtype=scale_dtype, scale_rule=scale_rule, axis=axis)
    factors, rounding = (tensor_amax, tensor_scale), (round_mode, seed, offset)
    is_chosen, sets_scale = tensor_amax is not None or tensor_scale is not None, True
    if out is None:
        out = Quantized(scheme, *_native.quantize(x, scheme, factors, rounding, packed, None))
    else:
        _check_place(_checked(out, "out"), scheme)
        if isinstance(out, _Range) and scheme._has_tensor_scale:
            factors, sets_scale = out._shared.factors_for_part(x, scheme, factors)
        *_, found = _native.quantize(x, scheme, factors, rounding, packed, (out.codes, out.scales))
        if sets_scale:
            out._shared.value = found
    if sets_scale:
        out._shared.is_chosen = is_chosen
    return out if out.scheme is scheme or out.scheme == scheme else alias(out, scheme=scheme)


def _check_place(out: Quantized, scheme: Scheme) -> None:
    """Refuses what would change values outside `out`, or make it read wrong ones. The extension checks the types."""
    if isinstance(out, _Range) and not out.owns_blocks:
        raise ValueError("out covers only part of a block, whose other elements need the scale that it has")
    own = out.scheme if isinstance(out.scheme, Scheme) else Scheme(out.scheme)
    if own != scheme:
        shape = np.shape(_as_codes(out.codes))
        if block_shape(shape, own.block, own.axis) != block_shape(shape, scheme.block, scheme.axis):
            raise ValueError(f"out has the blocks of {own}, and would misread those of {scheme}; pass out.scheme")


def _as_codes(codes: Any) -> Any:
    return as_packed(codes, may_copy=False) if is_torch_pairs(codes) else codes


@overload
def dequantize(q: Quantized, to: DType, *, out: Out) -> Out: ...
@overload
def dequantize(q: Quantized[Array | Packed, Array], to: DType, *, out: None = ...) -> Array: ...
@overload
def dequantize(q: Quantized[Torch | Packed, Torch], to: DType, *, out: None = ...) -> Torch: ...
@overload
def dequantize(q: Quantized[Any, Torch], to: DType, *, out: None = ...) -> Torch | Array: ...
@overload
def dequantize(q: Quantized[object, object], to: DType, *, out: None = ...) -> Array: ...
def dequantize(q: Quantized, to: DType, *, out: Any = None) -> Any:
    """Each code times its scale in float32, rounded once to float32, float16 or bfloat16. Returns `out` if given."""
    return _native.dequantize(parts_of(_checked(q, "q")), to, out)


def parts_of(q: Quantized) -> tuple[Scheme, Any, Any, tuple[float | None, float | None]]:
    """As the extension takes them."""
    scheme = q.scheme if isinstance(q.scheme, Scheme) else Scheme(q.scheme)
    codes = codes_for(q.codes, scheme.element) if is_torch(q.codes) else q.codes
    return scheme, codes, q.scales, (q.tensor_scale, getattr(q.tensor_scale, "divisor", None))


def _checked(q: object, name: str) -> Quantized:
    if not isinstance(q, Quantized):
        raise TypeError(f"{name} must be a narrowcast.Quantized, not {type(q).__name__}")
    return q
