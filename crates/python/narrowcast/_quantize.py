"""Block quantization, with its parts in one value."""

from dataclasses import dataclass
from typing import Any, Literal

from . import _native
from ._native import Scheme
from ._slices import Key, blocks_of, ranges


@dataclass(frozen=True, eq=False)
class Quantized:
    """A code for each element, and a scale for each block. Make one to dequantize the parts of a checkpoint."""

    scheme: Scheme | str
    codes: Any
    scales: Any
    tensor_scale: float | None = None
    """For NVFP4, the factor of all the scales."""

    def __getitem__(self, key: Key) -> "Quantized":
        """A view of a range along each axis, which starts where a block does or lies within one block."""
        scheme, shape = Scheme(self.scheme), tuple(self.codes.shape)
        cuts = ranges(key, shape)
        blocks, owns_blocks = blocks_of(cuts, shape, scheme.block, scheme.axis)
        codes = self.codes[tuple(slice(cut.start, cut.stop) for cut in cuts)]
        scales = self.scales if scheme.block == "tensor" else self.scales[blocks]
        return _Range(self.scheme, codes, scales, self.tensor_scale, owns_blocks and getattr(self, "owns_blocks", True))


@dataclass(frozen=True, eq=False)
class _Range(Quantized):
    """A view, which shares the tensor's scale with the rest of the tensor, and may share some blocks' scales."""

    owns_blocks: bool = True

    def __reduce__(self) -> tuple[type[Quantized], tuple[Any, ...]]:
        return Quantized, (self.scheme, self.codes, self.scales, self.tensor_scale)

    def scale_to_fill_with(self, tensor_amax: float | None, tensor_scale: float | None) -> float | None:
        """Refuses what would change the values of elements outside the view, or give wrong ones inside it."""
        if not self.owns_blocks:
            raise ValueError("out covers only part of a block, whose other elements need the scale that it has")
        if self.tensor_scale is not None and (tensor_amax is not None or tensor_scale not in (None, self.tensor_scale)):
            raise ValueError(f"out is part of a tensor whose tensor_scale is {self.tensor_scale}; give no other")
        return tensor_scale if self.tensor_scale is None else self.tensor_scale


def quantize(
    x: Any,
    scheme: Scheme | str,
    *,
    block: str | int | tuple[int, int] | None = None,
    scale_dtype: Any = None,
    scale_rule: str | None = None,
    axis: int | None = None,
    tensor_amax: float | None = None,
    tensor_scale: float | None = None,
    round_mode: Literal["nearest", "stochastic"] = "nearest",
    seed: int | None = None,
    offset: int = 0,
    packed: bool = True,
    out: Quantized | None = None,
) -> Quantized:
    """Finds a scale for each block of `x`, and the nearest code for each element under that scale.

    `x` is float32, float16 or bfloat16. `scheme` is a `Scheme`, or fp8-tensor, fp8-row, fp8-block, int8-row,
    int4-group, mxfp8, mxfp8-e5m2, mxfp6, mxfp6-e3m2, mxfp4 or nvfp4; the next four arguments replace its parts.
    Rows and groups run along `axis`, which is the last in all of those.
    For NVFP4, `tensor_amax` stands for the largest magnitude of `x`, or else `tensor_scale` is the tensor's scale
    itself. Sub-byte codes come as a `Packed` unless `packed` is False. With `out`, the result is written to, and
    shares, its codes and scales. A slice of a `Quantized` must then cover whole blocks, and keeps its tensor_scale.

    A block with a NaN or an infinity gets a NaN scale and zero codes. `round_mode`, `seed` and `offset` can ask for
    stochastic rounding, as in `cast`. The scales are then the same.
    """
    if round_mode not in ("nearest", "stochastic"):
        raise ValueError(f"round_mode is {round_mode!r}; expected 'nearest' or 'stochastic'")
    scheme = Scheme(scheme, block=block, scale_dtype=scale_dtype, scale_rule=scale_rule, axis=axis)
    if isinstance(out, _Range):
        tensor_scale = out.scale_to_fill_with(tensor_amax, tensor_scale)
    parts = None if out is None else _parts(out, "out")
    factors, rounding = (tensor_amax, tensor_scale), (round_mode, seed, offset)
    return Quantized(scheme, *_native.quantize(x, scheme, factors, rounding, packed, parts))


def dequantize(q: Quantized, to: Any, *, out: Any = None) -> Any:
    """Each code times its scale in float32, rounded once to float32, float16 or bfloat16. Returns `out` if given."""
    codes, scales = _parts(q, "q")
    return _native.dequantize(q.scheme, codes, scales, q.tensor_scale, to, out)


def _parts(q: object, name: str) -> tuple[Any, Any]:
    if not isinstance(q, Quantized):
        raise TypeError(f"{name} must be a narrowcast.Quantized, not {type(q).__name__}")
    return q.codes, q.scales
