"""NVFP4's scale for a whole tensor, which all the views of its codes share."""

from dataclasses import dataclass
from typing import Any, SupportsFloat

from . import _native
from ._interop import typed
from ._native import Scheme

Factors = tuple[SupportsFloat | None, SupportsFloat | None]
"""`tensor_amax` and `tensor_scale`."""

# The first values in a tensor of zeros take the middle of a scale's range, since later ones may lie on either side.
_HEADROOM = 128
_LARGEST_FLOAT32 = float.fromhex("0x1.fffffep127")


@dataclass(slots=True)
class TensorScale:
    value: float | None
    is_chosen: bool = False
    """Whether the caller gave it, and so asked for values to be clamped to it."""
    codes: Any = None
    """Those of the whole tensor, once it has been sliced."""

    def factors_for_part(self, x: Any, scheme: Scheme, given: Factors) -> tuple[Factors, bool]:
        """What to quantize `x` into a part of the tensor with, and whether the result's scale replaces this one."""
        own = (None, self.value)
        if given != (None, None):
            if given == own:
                return own, False
            if self._is_free():
                return given, True
            raise ValueError(f"out is part of a tensor whose tensor_scale is {self.value}; give no other")
        if self.is_chosen:
            return own, False
        amax = _largest_magnitude(typed(x, "float32"))
        least, greatest = (0.0, 0.0) if self.value is None else _native.tensor_amax_range(self.value, scheme)
        if amax == 0 or least <= amax <= greatest:
            return own, self.value is None
        if self._is_free():
            return (min(amax * _HEADROOM, _LARGEST_FLOAT32), None), True
        raise ValueError(
            f"out is part of a tensor whose tensor_scale, {self.value:g}, holds largest magnitudes from {least:g} to "
            f"{greatest:g}, but that of x is {amax:g}; make the whole tensor with a tensor_amax that suits all its "
            "values, or pass tensor_scale=out.tensor_scale to clamp and round these"
        )

    def _is_free(self) -> bool:
        """Whether it can change without changing a value or overruling the caller."""
        if self.is_chosen or self.codes is None:
            return False
        return self.value is None or _largest_magnitude(self.codes) == 0


class SharedField:
    """A dataclass's field for the value of the `TensorScale` that the instance has as `_shared`."""

    def __get__(self, instance: Any, _: type | None = None) -> float | None:
        return None if instance is None else instance._shared.value

    def __set__(self, instance: Any, value: float | None) -> None:
        instance.__dict__["_shared"] = TensorScale(value)


def _largest_magnitude(x: Any) -> float:
    *_, low, high = _native.stats(x)
    return max(high or 0.0, -(low or 0.0))
