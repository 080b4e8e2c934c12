"""Quantizing and dequantizing."""

from typing import TYPE_CHECKING, Any, Literal, SupportsFloat, TypedDict, overload

from . import _native
from ._native import Packed, Prepared, Scheme
from ._quantized import Codes, Quantized, Scales, _Range, alias, check_place, checked, parts_of
from ._quantized import GlobalScale as GlobalScale  # Pickles of format 2 look for it here, as they do for Quantized.
from ._types import Array, Block, DType, Input, Out, ScaleRule, SchemeName, Torch

if TYPE_CHECKING:
    from typing_extensions import Unpack


class SchemeOptions(TypedDict, total=False):
    block: Block | None
    scale_dtype: DType | None
    scale_rule: ScaleRule | None
    axis: int | None
    tensor_amax: SupportsFloat | None
    tensor_scale: SupportsFloat | None
    importance: Input | None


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
    importance: Input | None = None,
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

    `scheme` may also be a GGUF format, such as gguf:q4_k. Its codes are the bytes that ggml gives, and hold the scales.
    The values must then be finite, and `importance` may say with a float32 how much the error in each column matters.
    """
    if round_mode not in ("nearest", "stochastic"):
        raise ValueError(f"round_mode is {round_mode!r}; expected 'nearest' or 'stochastic'")
    scheme = Scheme(scheme, block=block, scale_dtype=scale_dtype, scale_rule=scale_rule, axis=axis)
    factors, rounding = (tensor_amax, tensor_scale), (round_mode, seed, offset)
    is_chosen, sets_scale = tensor_amax is not None or tensor_scale is not None, True
    if out is None:
        out = Quantized(scheme, *_native.quantize(x, scheme, (*factors, importance), rounding, packed, None))
    else:
        check_place(checked(out, "out"), scheme)
        if isinstance(out, _Range) and scheme._has_tensor_scale:
            factors, sets_scale = out._shared.factors_for_part(x, scheme, factors)
        *_, found = _native.quantize(x, scheme, (*factors, importance), rounding, packed, (out.codes, out.scales))
        if sets_scale:
            out._shared.value = found
    if sets_scale:
        out._shared.is_chosen = is_chosen
    return out if out.scheme is scheme or out.scheme == scheme else alias(out, scheme=scheme)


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
    return _native.dequantize(parts_of(checked(q, "q")), to, out)


@overload
def gather(q: Quantized | Prepared, ids: Input, to: DType, *, out: Out) -> Out: ...
@overload
def gather(q: Prepared, ids: Torch, to: DType, *, out: None = ...) -> Torch: ...
@overload
def gather(q: Prepared, ids: Input, to: DType, *, out: None = ...) -> Array: ...
@overload
def gather(q: Quantized[Array | Packed, Array], ids: Input, to: DType, *, out: None = ...) -> Array: ...
@overload
def gather(q: Quantized[Torch | Packed, Torch], ids: Input, to: DType, *, out: None = ...) -> Torch: ...
@overload
def gather(q: Quantized, ids: Input, to: DType, *, out: None = ...) -> Any: ...
def gather(q: Quantized | Prepared, ids: Input, to: DType, *, out: Any = None) -> Any:
    """`dequantize(q, to)[ids]`, which reads only those rows: an embedding lookup. Returns `out` if given.

    `ids` are integers of any shape. A negative one counts from the end, and one out of range is an `IndexError`.
    `q` may be a `Prepared`, so that an embedding which is tied to a model's head is held once.
    """
    if isinstance(q, Prepared):
        return _native.gather_prepared(q, ids, to, out)
    return _native.gather(parts_of(checked(q, "q")), ids, to, out)
