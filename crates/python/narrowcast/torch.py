"""Registers `torch.ops.narrowcast.fake_quantize` when it is imported.

`narrowcast.fake_quantize` imports it when it first gets a torch tensor. Import it yourself before loading an exported
program that holds the operator.
"""

from collections.abc import Sequence
from typing import Any

import torch

from . import _native
from ._native import Scheme

__all__: list[str] = []


def call_operator(x: torch.Tensor, scheme: Any, changes: tuple[Any, ...], factors: tuple[Any, Any]) -> Any:
    """`torch.compile` traces this, and cannot call the extension. So the scheme travels as text and numbers."""
    element = None
    if isinstance(scheme, Scheme):
        scheme, (element, *own) = None, scheme._parts
        changes = tuple(part if change is None else change for part, change in zip(own, changes, strict=True))
    block, scale_dtype, scale_rule, axis = changes
    name, shape = (
        (block, None) if isinstance(block, str | None) else (None, [block] if isinstance(block, int) else block)
    )
    if scale_dtype is not None:
        scale_dtype = getattr(scale_dtype, "__name__", str(scale_dtype)).removeprefix("torch.")
    # As tensors, these can change from call to call without another compilation.
    amax, scale = (None if one is None else torch.as_tensor(one, dtype=torch.float32).detach() for one in factors)
    run = torch.ops.narrowcast.fake_quantize.default if torch.compiler.is_compiling() else _StraightThrough.apply
    return run(x, scheme, element, name, shape, scale_dtype, scale_rule, axis, amax, scale)


@torch.library.custom_op("narrowcast::fake_quantize", mutates_args=(), device_types="cpu")
def _operator(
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
    values: torch.Tensor = _native.fake_quantize(x, Scheme(*parts), (amax, scale), None)
    return values


class _StraightThrough(torch.autograd.Function):
    """Rounding has no useful derivative, so it is taken for the identity.

    An operator can have only a backward pass, and forward mode would take its derivative for zero. This adds the rest
    outside `torch.compile`, which cannot trace it.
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


def _like(x: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
    return x.new_empty(x.shape)


_operator.register_fake(_like)
_operator.register_autograd(_StraightThrough.backward)
