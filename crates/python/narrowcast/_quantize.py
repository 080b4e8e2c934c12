"""Block quantization, with its parts in one value."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, SupportsFloat, TypedDict, TypeVar, overload

import numpy as np

from . import _native
from ._interop import as_packed, is_torch, is_torch_pairs
from ._native import Packed, Scheme
from ._slices import Key, blocks_of, ranges
from ._stand_ins import codes_for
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
    tensor_scale: float | None = None
    """For NVFP4, the factor of all the scales."""

    def __getitem__(self, key: Key) -> "Quantized[Codes, Scales]":
        """A view of a range along each axis, which starts where a block does or lies within one block."""
        codes: Any = as_packed(self.codes, may_copy=False) if is_torch_pairs(self.codes) else self.codes
        scales: Any = self.scales
        scheme, shape = Scheme(self.scheme), tuple(codes.shape)
        cuts = ranges(key, shape)
        blocks, owns_blocks = blocks_of(cuts, shape, scheme.block, scheme.axis)
        codes = codes[tuple(slice(cut.start, cut.stop) for cut in cuts)]
        scales = scales if scheme.block == "tensor" else scales[blocks]
        return _Range(self.scheme, codes, scales, self.tensor_scale, owns_blocks and getattr(self, "owns_blocks", True))


@dataclass(frozen=True, eq=False)
class _Range(Quantized):
    """A view, which shares the tensor's scale with the rest of the tensor, and may share some blocks' scales."""

    owns_blocks: bool = True

    def __reduce__(self) -> tuple[type[Quantized], tuple[Any, ...]]:
        return Quantized, (self.scheme, self.codes, self.scales, self.tensor_scale)

    def scale_to_fill_with(
        self, tensor_amax: SupportsFloat | None, tensor_scale: SupportsFloat | None
    ) -> SupportsFloat | None:
        """Refuses what would change the values of elements outside the view, or give wrong ones inside it."""
        if not self.owns_blocks:
            raise ValueError("out covers only part of a block, whose other elements need the scale that it has")
        if self.tensor_scale is not None and (tensor_amax is not None or tensor_scale not in (None, self.tensor_scale)):
            raise ValueError(f"out is part of a tensor whose tensor_scale is {self.tensor_scale}; give no other")
        return tensor_scale if self.tensor_scale is None else self.tensor_scale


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
    itself. Sub-byte codes come as a `Packed` unless `packed` is False. With `out`, the result is written to, and
    shares, its codes and scales. A slice of a `Quantized` must then cover whole blocks, and keeps its tensor_scale.

    A block with a NaN or an infinity gets a NaN scale and zero codes. `round_mode`, `seed` and `offset` can ask for
    stochastic rounding, as in `cast`. The scales are then the same.
    """
    if round_mode not in ("nearest", "stochastic"):
        raise ValueError(f"round_mode is {round_mode!r}; expected 'nearest' or 'stochastic'")
    scheme = Scheme(scheme, block=block, scale_dtype=scale_dtype, scale_rule=scale_rule, axis=axis)
    if isinstance(out, _Range):
        tensor_scale = out.scale_to_fill_with(tensor_amax, tensor_scale)
    parts = None if out is None else (_checked(out, "out").codes, out.scales)
    factors, rounding = (tensor_amax, tensor_scale), (round_mode, seed, offset)
    return Quantized(scheme, *_native.quantize(x, scheme, factors, rounding, packed, parts))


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
