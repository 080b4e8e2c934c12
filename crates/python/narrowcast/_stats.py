"""One-pass statistics."""

from dataclasses import dataclass

from . import _native
from ._types import Input


@dataclass(frozen=True)
class Stats:
    """The NaNs, the infinities and the finite range of a float tensor."""

    nan_count: int
    pos_inf_count: int
    neg_inf_count: int
    first_non_finite: int | None
    """The row-major index of the first NaN or infinity."""
    min: float | None
    """The smallest finite value, if there is one. -0 is below +0."""
    max: float | None


def stats(x: Input) -> Stats:
    """Counts the NaNs and infinities of `x`, which has any float type, packed or not, and finds its finite range."""
    return Stats(*_native.stats(x))
