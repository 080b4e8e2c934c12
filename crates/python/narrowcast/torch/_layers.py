"""`Linear` and `Embedding`, on prepared weights."""

from typing import Any, Literal

import numpy as np
import torch

from .. import _native
from .._native import Prepared
from .._product import prepare
from .._quantized import Quantized
from .._types import Input
from . import _product


class _Layer(torch.nn.Module):
    """A module whose weight is frozen. Its `state_dict` has the weight's values, so that saving loses nothing."""

    def __init__(self, weight: Prepared | Quantized | Input) -> None:
        super().__init__()
        self.weight = weight if isinstance(weight, Prepared) else prepare(weight)
        self._handle = _product.handle_for(self.weight)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        ids = torch.arange(self.weight.shape[0], device="cpu")
        destination[f"{prefix}weight"] = _native.gather_prepared(self.weight, ids, "float32", None)
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def extra_repr(self) -> str:
        return repr(self.weight)


class Linear(_Layer):
    """Like `torch.nn.Linear`, on the CPU, with a weight that stays packed.

    `weight` is a `Prepared`, or anything that `prepare` takes. Activations are int8 if the weight takes those, unless
    "float" is asked for. Gradients reach `x` and `bias`, and pass straight through that rounding.
    """

    bias: torch.nn.Parameter | None

    def __init__(
        self,
        weight: Prepared | Quantized | Input,
        bias: torch.Tensor | None = None,
        *,
        activations: Literal["float", "int8"] | None = None,
    ) -> None:
        super().__init__(weight)
        self.out_features, self.in_features = self.weight.shape
        self.activations = self.weight.fastest_activations if activations is None else activations
        # A product of no rows makes every check.
        _native.linear(np.empty((0, self.in_features), np.float32), self.weight, bias, activations=self.activations)
        if bias is not None and not isinstance(bias, torch.nn.Parameter):
            bias = torch.nn.Parameter(bias, requires_grad=bias.requires_grad)
        self.register_parameter("bias", bias)

    def forward(self, x: torch.Tensor) -> Any:
        # This lookup is several times as fast as the attribute.
        bias = self._parameters["bias"]
        if _is_watched(x, bias):
            return _product.differentiable_linear(x, self._handle, bias, self.out_features, self.activations)
        return _native.linear(x, self.weight, bias, activations=self.activations)

    def extra_repr(self) -> str:
        return f"{self.weight}, bias={self.bias is not None}, activations={self.activations!r}"


def _is_watched(x: torch.Tensor, bias: torch.Tensor | None) -> bool:
    """Whether anything of torch's has to see the call. Otherwise it can skip the dispatcher, which is slow."""
    return (
        torch.compiler.is_compiling()
        or type(x) is not torch.Tensor
        or ((x.requires_grad or (bias is not None and bias.requires_grad)) and torch.is_grad_enabled())
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._is_tracing()
    )


class Embedding(_Layer):
    """Like `torch.nn.Embedding`, with a table that stays packed. Give its `weight` to a `Linear` to tie the two."""

    _like: torch.Tensor

    def __init__(self, weight: Prepared | Quantized | Input, *, dtype: torch.dtype = torch.float32) -> None:
        super().__init__(weight)
        self.num_embeddings, self.embedding_dim = self.weight.shape
        # As a buffer, the type of the rows follows `to`.
        self.register_buffer("_like", torch.empty(0, dtype=dtype, device="cpu"), persistent=False)

    def forward(self, ids: torch.Tensor) -> Any:
        return _product.gather(ids, self._handle, self.embedding_dim, self._like.dtype)
