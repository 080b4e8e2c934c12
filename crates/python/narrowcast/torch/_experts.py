"""The experts of a mixture. transformers stacks their matrices into two tensors, and here each stays a layer."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from .._native import Prepared

# What checkpoints call an expert's gate, up and down matrices.
_NAMINGS = [("gate_proj", "up_proj", "down_proj"), ("w1", "w3", "w2")]


@dataclass
class Stack:
    """The matrices of one layer's experts, which are named `{prefix}.{index}.{role}.weight`."""

    prefix: str
    count: int
    roles: tuple[str, str, str]

    def name(self, index: int, role: str) -> str:
        return f"{self.prefix}.{index}.{role}.weight"

    def names(self) -> list[str]:
        return [self.name(index, role) for index in range(self.count) for role in self.roles]

    def stacked_shapes(self, prepared: Mapping[str, Prepared]) -> dict[str, tuple[int, ...]]:
        """The two tensors that transformers has in their place."""
        inner, hidden = prepared[self.name(0, self.roles[0])].shape
        shapes = {"gate_up_proj": (2 * inner, hidden), "down_proj": (hidden, inner)}
        return {f"{self.prefix}.{part}": (self.count, *shape) for part, shape in shapes.items()}


def find_stacks(prepared: Mapping[str, Prepared]) -> list[Stack]:
    counts: dict[str, int] = defaultdict(int)
    for match in filter(None, (re.fullmatch(r"(.*\.experts)\.\d+\.\w+\.weight", name) for name in prepared)):
        counts[match[1]] += 1
    stacks = (Stack(prefix, -(-count // 3), roles) for prefix, count in counts.items() for roles in _NAMINGS)
    return [stack for stack in stacks if all(name in prepared for name in stack.names())]


def is_plain(layer: torch.nn.Module) -> bool:
    """Whether transformers itself says that its general way to run experts suits this layer."""
    wanted = {"has_gate": True, "is_concatenated": True, "has_bias": False, "is_transposed": False}
    is_normed = getattr(layer, "has_post_expert_norm", False)
    return not is_normed and all(getattr(layer, flag, None) == value for flag, value in wanted.items())


class Experts(torch.nn.ModuleList):
    """It takes the place of `stacked`, and keeps only that layer's way to join the gate with the up projection."""

    def __init__(self, stacked: Any, stack: Stack, linear: Callable[[str], torch.nn.Module]) -> None:
        experts = ({role: linear(stack.name(index, role)) for role in stack.roles} for index in range(stack.count))
        super().__init__(map(torch.nn.ModuleDict, experts))
        self._apply_gate = stacked._apply_gate

    def forward(self, hidden_states: torch.Tensor, top_k_index: torch.Tensor, top_k_weights: torch.Tensor) -> Any:
        total = torch.zeros_like(hidden_states)
        for index in sorted(set(top_k_index.flatten().tolist())):
            (tokens, ranks), (gate, up, down) = torch.where(top_k_index == index), self[index].children()
            x = hidden_states[tokens]
            y = down(self._apply_gate(torch.cat([gate(x), up(x)], -1))) * top_k_weights[tokens, ranks, None]
            total.index_add_(0, tokens, y.to(total.dtype))
        return total
