"""The operator `torch.ops.narrowcast.fake_quantize`, and its derivatives."""

from collections.abc import Sequence
from typing import Any

import torch

from .. import _native
from .._native import Scheme


def call_operator(x: torch.Tensor, scheme: Any, changes: tuple[Any, ...], hints: tuple[Any, ...]) -> Any:
    """`torch.compile` traces this, and cannot call the extension. So the scheme travels as text and numbers."""
    element = None
    if isinstance(scheme, Scheme):
        scheme, element, *own = scheme._parts
        changes = tuple(part if change is None else change for part, change in zip(own, changes, strict=True))
    block, scale_dtype, scale_rule, axis = changes
    name, shape = (
        (block, None) if isinstance(block, str | None) else (None, [block] if isinstance(block, int) else block)
    )
    if scale_dtype is not None:
        scale_dtype = getattr(scale_dtype, "__name__", str(scale_dtype)).removeprefix("torch.")
    # As tensors, these can change from call to call without another compilation.
    tensors = [None if one is None else torch.as_tensor(one, dtype=torch.float32).detach() for one in hints]
    return _straight_through(x, scheme, element, name, shape, scale_dtype, scale_rule, axis, *tensors)


def _kernel(
    x: torch.Tensor,
    scheme: str | None,
    element: str | None = None,
    block_name: str | None = None,
    block_shape: Sequence[int] | None = None,
    scale_dtype: str | None = None,
    scale_rule: str | None = None,
    axis: int | None = None,
    tensor_amax: torch.Tensor | None = None,
    tensor_scale: torch.Tensor | None = None,
    importance: torch.Tensor | None = None,
) -> torch.Tensor:
    parts: tuple[Any, ...] = (
        scheme,
        element,
        block_shape if block_name is None else block_name,
        scale_dtype,
        scale_rule,
        axis,
    )
    amax, scale = (None if one is None else float(one) for one in (tensor_amax, tensor_scale))
    values: torch.Tensor = _native.fake_quantize(x, Scheme(*parts), (amax, scale, importance), None)
    return values


class _StraightThrough(torch.autograd.Function):
    """Rounding has no useful derivative, so it is taken for the identity.

    This does what `_differentiable` does, without its two further passes over memory.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _operator(*arguments)

    @staticmethod
    def setup_context(*_: Any) -> None:
        pass

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return gradient, *[None] * (len(context.needs_input_grad) - 1)

    @staticmethod
    def jvp(_: Any, tangent: torch.Tensor, *__: Any) -> torch.Tensor:
        return tangent.clone()


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _straight_through(*arguments: Any) -> Any:
    """The front of `torch.compile` cannot trace a custom `jvp`. The stage after it can, and leaves the operator."""
    return _StraightThrough.apply(*arguments)


def _like(x: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
    return x.new_empty(x.shape)


def _differentiable(x: torch.Tensor, *arguments: Any) -> Any:
    """The operator in an exported graph. With only a backward pass, forward mode would take its derivative for zero."""
    is_tracked = torch.is_grad_enabled() and x.requires_grad
    tangent = torch.autograd.forward_ad.unpack_dual(x).tangent  # type: ignore[no-untyped-call]
    plain = x.detach() if is_tracked or tangent is not None else x
    with torch._C._AutoDispatchBelowAutograd():
        values = _operator(plain, *arguments)
    # Unlike adding 0, subtracting it keeps the sign of -0.
    return values if plain is x else values - (plain - x)


def _batched(info: Any, axes: tuple[Any, ...], *arguments: Any) -> tuple[torch.Tensor, int]:
    """A block or a tensor's scale must not reach across the batch, so each member has a call of its own."""

    def member(index: int) -> list[Any]:
        pairs = zip(arguments, axes, strict=True)
        return [one.select(axis, index) if isinstance(axis, int) else one for one, axis in pairs]

    return torch.stack([_operator(*member(index)) for index in range(info.batch_size)]), 0


_NAME = "narrowcast::fake_quantize"
torch.library.define(_NAME, torch.library.infer_schema(_kernel, mutates_args=()), tags=[torch.Tag.pt2_compliant_tag])
_operator = torch.ops.narrowcast.fake_quantize.default
torch.library.impl(_NAME, "cpu", torch.compiler.disable(_kernel))  # type: ignore[no-untyped-call]
torch.library.impl(_NAME, "Autograd", _differentiable)
torch.library.register_fake(_NAME, _like)
torch.library.register_vmap(_NAME, _batched)
