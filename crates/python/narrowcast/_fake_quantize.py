"""Quantizing and dequantizing in one call."""

from typing import TYPE_CHECKING, Any, SupportsFloat, overload

from . import _native
from ._interop import is_torch
from ._native import Scheme
from ._quantize import SchemeOptions
from ._types import Array, Block, DType, Input, Out, ScaleRule, SchemeName, Torch

if TYPE_CHECKING:
    from typing_extensions import Unpack


@overload
def fake_quantize(x: Input, scheme: Scheme | SchemeName, *, out: Out, **options: "Unpack[SchemeOptions]") -> Out: ...
@overload
def fake_quantize(
    x: Torch, scheme: Scheme | SchemeName, *, out: None = ..., **options: "Unpack[SchemeOptions]"
) -> Torch: ...
@overload
def fake_quantize(
    x: Input, scheme: Scheme | SchemeName, *, out: None = ..., **options: "Unpack[SchemeOptions]"
) -> Array: ...
def fake_quantize(
    x: Any,
    scheme: Scheme | SchemeName,
    *,
    block: Block | None = None,
    scale_dtype: DType | None = None,
    scale_rule: ScaleRule | None = None,
    axis: int | None = None,
    tensor_amax: SupportsFloat | None = None,
    tensor_scale: SupportsFloat | None = None,
    importance: Input | None = None,
    out: Any = None,
) -> Any:
    """The bits of `quantize` followed by `dequantize` to the type of `x`, in one pass. The arguments are `quantize`'s.

    For a torch tensor and no `out`, this is the operator `torch.ops.narrowcast.fake_quantize`. It passes gradients
    straight through, and works under `torch.compile(fullgraph=True)`.
    """
    if is_torch(x) and out is None:
        from .torch._fake_quantize import call_operator

        return call_operator(x, scheme, (block, scale_dtype, scale_rule, axis), (tensor_amax, tensor_scale, importance))
    scheme = Scheme(scheme, block=block, scale_dtype=scale_dtype, scale_rule=scale_rule, axis=axis)
    return _native.fake_quantize(x, scheme, (tensor_amax, tensor_scale, importance), out)
