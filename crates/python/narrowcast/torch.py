"""Registers `torch.ops.narrowcast.fake_quantize` when it is imported.

`narrowcast.fake_quantize` imports it when it first gets a torch tensor. Import it yourself before loading an exported
program that holds the operator.
"""

from ast import literal_eval
from functools import lru_cache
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
    block = None if block is None else str(block)
    scale_dtype = None if scale_dtype is None else getattr(scale_dtype, "__name__", str(scale_dtype))
    return torch.ops.narrowcast.fake_quantize.default(
        x, scheme, element, block, scale_dtype, scale_rule, axis, *factors
    )


@lru_cache(maxsize=256)
def _scheme(base: Any, element: str | None, block: Any, scale_dtype: str | None, rule: Any, axis: int | None) -> Scheme:
    block = literal_eval(block) if block and block[0] in "([0123456789" else block
    return Scheme(base, element, block, scale_dtype and scale_dtype.removeprefix("torch."), rule, axis)


@torch.library.custom_op("narrowcast::fake_quantize", mutates_args=(), device_types="cpu")
def _operator(
    x: torch.Tensor,
    scheme: str | None,
    element: str | None = None,
    block: str | None = None,
    scale_dtype: str | None = None,
    scale_rule: str | None = None,
    axis: int | None = None,
    tensor_amax: float | None = None,
    tensor_scale: float | None = None,
) -> torch.Tensor:
    whole = _scheme(scheme, element, block, scale_dtype, scale_rule, axis)
    values: torch.Tensor = _native.fake_quantize(x, whole, (tensor_amax, tensor_scale), None)
    return values


def _like(x: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
    return x.new_empty(x.shape)


def _straight_through(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    """Rounding has no useful derivative, so it is taken for the identity."""
    return gradient, *[None] * (len(context.needs_input_grad) - 1)


_operator.register_fake(_like)
_operator.register_autograd(_straight_through)
