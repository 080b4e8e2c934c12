"""Whether arrays that lie among one another share an element, without comparing every pair."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

# So many are quicker to compare in pairs than to sort.
_FEW = 4


class _Placed(NamedTuple):
    array: npt.NDArray[Any]
    start: int
    """Its lowest address."""

    def length(self, period: int) -> int:
        """How far it reaches from there, leaving out the axes that step by whole periods. 0 is no period."""
        axes = zip(self.array.shape, map(abs, self.array.strides), strict=True)
        return self.array.itemsize + sum((count - 1) * step for count, step in axes if not period or step % period)


def refuse_overlap(outs: list[npt.NDArray[Any]]) -> None:
    groups = _apart([_Placed(out, np.lib.array_utils.byte_bounds(out)[0]) for out in outs if out.size], 0)
    pairs = (pair for group in groups for suspects in _suspects(group) for pair in combinations(suspects, 2))
    if any(np.shares_memory(a.array, b.array) for a, b in pairs):
        raise ValueError("two of the arrays in out overlap")


def _suspects(group: list[_Placed]) -> list[list[_Placed]]:
    """Parts of one array have its strides. Each of those tells apart the parts that were cut along the next axis."""
    groups, strides = [group], {abs(step) for placed in group[:_FEW] for step in placed.array.strides}
    for period in sorted(strides - {0}, reverse=True):
        groups = [part for group in groups for part in _apart(group, period)]
    return groups


def _apart(group: list[_Placed], period: int) -> Iterator[list[_Placed]]:
    """Cuts `group` into smaller ones that share no byte, because their addresses differ modulo `period`."""
    if len(group) <= _FEW:
        yield group
        return
    origin = min(placed.start for placed in group)
    starts = [(placed.start - origin) % period if period else placed.start for placed in group]
    spans = sorted((start, start + group[index].length(period), index) for index, start in enumerate(starts))
    if period and any(end > period for _, end, _ in spans):
        yield group
        return
    part: list[_Placed] = []
    reached = spans[0][1]
    for start, end, index in spans:
        if start >= reached:
            yield part
            part = []
        part.append(group[index])
        reached = max(reached, end)
    yield part
