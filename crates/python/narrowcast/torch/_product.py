"""The operators on prepared weights, and their derivatives.

A graph can hold only tensors and numbers, so the weights travel as a *handle*: a tensor with a number that finds them.
"""

import secrets
from typing import Any
from weakref import WeakValueDictionary, finalize

import torch

from .. import _native
from .._native import Prepared

# The weights that the backward pass dequantizes at a time.
_BACKWARD_WEIGHTS = 1 << 21
_by_number: WeakValueDictionary[int, Prepared] = WeakValueDictionary()


def handle_for(w: Prepared) -> torch.Tensor:
    """The number is random, so that a graph from another process finds no weights, and never the wrong ones."""
    number = secrets.randbits(63)
    _by_number[number], handle = w, torch.tensor(number, device="cpu")
    # This holds the weights as long as the handle lives, which in a backward pass may be longer than their layer.
    finalize(handle, id, w)
    return handle


def _find(handle: torch.Tensor) -> Prepared:
    w = _by_number.get(handle.item())  # type: ignore[arg-type]
    if w is None:
        raise RuntimeError("the prepared weights of this graph are gone; they live only as long as their layer")
    return w


def _linear(x: torch.Tensor, handle: torch.Tensor, bias: torch.Tensor | None, rows: int, activations: Any) -> Any:
    return _native.linear(x, _find(handle), bias, activations=activations)


def _transposed(gradient: torch.Tensor, handle: torch.Tensor, columns: int) -> torch.Tensor:
    """`gradient @ w`, in float32."""
    w, flat = _find(handle), gradient.reshape(gradient.shape[:-1].numel(), gradient.shape[-1]).float()
    total, step = flat.new_zeros(len(flat), columns), max(1, _BACKWARD_WEIGHTS // max(1, columns))
    for ids, part in zip(torch.split(torch.arange(w.shape[0]), step), torch.split(flat, step, 1), strict=True):
        total.addmm_(part, _native.gather_prepared(w, ids, "float32", None))
    return total.to(gradient.dtype).view(*gradient.shape[:-1], columns)


def _gather(ids: torch.Tensor, handle: torch.Tensor, columns: int, dtype: torch.dtype) -> Any:
    if ids.numel() and ids.min() < 0:
        raise IndexError(f"index {ids.min().item()} is negative")
    return _native.gather_prepared(_find(handle), ids, dtype, None)


def _define(schema: str, kernel: Any, fake: Any) -> Any:
    name, arguments = schema.split("(", 1)
    torch.library.define(f"narrowcast::{name}", f"({arguments} -> Tensor", tags=[torch.Tag.pt2_compliant_tag])
    torch.library.impl(f"narrowcast::{name}", "cpu", kernel)
    torch.library.register_fake(f"narrowcast::{name}", fake)
    operator = getattr(torch.ops.narrowcast, name).default

    def batched(_: Any, axes: tuple[Any, ...], first: torch.Tensor, *rest: Any) -> tuple[torch.Tensor, int]:
        if any(axis is not None for axis in axes[1:]):
            raise RuntimeError(f"vmap can batch only the input of narrowcast's {name}, and not its parameters")
        return operator(first.movedim(axes[0], 0), *rest), 0

    torch.library.register_vmap(f"narrowcast::{name}", batched)
    return operator


linear = _define(
    "linear(Tensor x, Tensor handle, Tensor? bias, int rows, str activations)",
    _linear,
    lambda x, handle, bias, rows, activations: x.new_empty(*x.shape[:-1], rows),
)
transposed = _define(
    "linear_backward(Tensor gradient, Tensor handle, int columns)",
    _transposed,
    lambda gradient, handle, columns: gradient.new_empty(*gradient.shape[:-1], columns),
)
gather = _define(
    "gather(Tensor ids, Tensor handle, int columns, ScalarType dtype)",
    _gather,
    lambda ids, handle, columns, dtype: ids.new_empty(*ids.shape, columns, dtype=dtype),
)


class _Product(torch.autograd.Function):
    """`x @ w.T`, or `x @ w` if it has no activations. Each is the other's derivative, with rounding left out."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: torch.Tensor, handle: torch.Tensor, bias: Any, length: int, activations: str | None) -> Any:
        if activations is None:
            return transposed(x, handle, length)
        return linear(x, handle, bias, length, activations)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], _: Any) -> None:
        x, handle, _, length, activations = inputs
        context.save_for_backward(handle)
        context.save_for_forward(handle)
        context.lengths, context.is_transposed = (x.shape[-1], length), activations is None

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        wants_x, _, wants_bias, *_ = context.needs_input_grad
        other = "float" if context.is_transposed else None
        of_x = _Product.apply(gradient, *context.saved_tensors, None, context.lengths[0], other) if wants_x else None
        return of_x, None, gradient.sum_to_size(context.lengths[1]) if wants_bias else None, None, None

    @staticmethod
    def jvp(context: Any, of_x: torch.Tensor, _: Any, of_bias: torch.Tensor | None, *__: Any) -> Any:
        same = None if context.is_transposed else "float"
        return _Product.apply(of_x, *context.saved_tensors, of_bias, context.lengths[1], same)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def differentiable_linear(*arguments: Any) -> Any:
    """The front of `torch.compile` cannot trace a custom `jvp`. The stage after it can, and leaves the operator."""
    return _Product.apply(*arguments)
