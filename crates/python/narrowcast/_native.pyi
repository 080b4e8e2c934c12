from collections.abc import Iterable, Sequence
from types import EllipsisType
from typing import Any, Literal, SupportsIndex, TypeAlias, final

import numpy as np
import numpy.typing as npt

# A NumPy array, a `Packed`, a DLPack producer, a list or a scalar. Results are arrays, torch tensors or `Packed`.
_Tensor: TypeAlias = Any
# A NumPy, ml_dtypes or torch dtype, its name, or ONNX's name or number.
_DType: TypeAlias = Any
_Integers: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
_RoundMode: TypeAlias = Literal["up", "down", "nearest", "stochastic"]

__all__ = [
    "MismatchError",
    "Packed",
    "Scheme",
    "__version__",
    "arg_max",
    "arg_min",
    "backend",
    "backends",
    "cast",
    "cast_like",
    "concat",
    "dequantize",
    "dequantize_gguf",
    "dequantize_linear",
    "dynamic_quantize_linear",
    "from_dlpack",
    "gguf_formats",
    "is_checked",
    "is_inf",
    "is_nan",
    "num_threads",
    "onnx_keywords",
    "pack",
    "quantize",
    "quantize_gguf",
    "quantize_linear",
    "reduce_max",
    "reduce_max_abs",
    "reduce_min",
    "self_test",
    "set_backend",
    "set_checked",
    "set_num_threads",
    "split",
    "split_to_sequence",
    "stats",
    "top_k",
    "unpack",
]

__version__: str

class MismatchError(RuntimeError): ...

@final
class Packed:
    def __new__(cls, data: Any, dtype: _DType, shape: _Integers) -> Packed: ...
    @property
    def data(self) -> npt.NDArray[np.uint8]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    def __getitem__(self, key: slice | EllipsisType | tuple[slice | EllipsisType, ...], /) -> Packed: ...

@final
class Scheme:
    def __new__(
        cls,
        base: Scheme | str | None = None,
        element: _DType | None = None,
        block: str | int | tuple[int, int] | None = None,
        scale_dtype: _DType | None = None,
        scale_rule: str | None = None,
        axis: SupportsIndex | None = None,
    ) -> Scheme: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...
    @property
    def element(self) -> np.dtype[Any]: ...
    @property
    def block(self) -> str | int | tuple[int, int]: ...
    @property
    def scale_dtype(self) -> np.dtype[Any]: ...
    @property
    def scale_rule(self) -> str: ...
    @property
    def axis(self) -> int: ...

def cast(
    x: _Tensor,
    to: _DType,
    *,
    saturate: bool = True,
    round_mode: _RoundMode = "up",
    seed: int | None = None,
    offset: int = 0,
    packed: bool = False,
    out: _Tensor | None = None,
) -> _Tensor: ...
def cast_like(
    x: _Tensor,
    like: _Tensor,
    *,
    saturate: bool = True,
    round_mode: _RoundMode = "up",
    seed: int | None = None,
    offset: int = 0,
    packed: bool = False,
    out: _Tensor | None = None,
) -> _Tensor: ...
def reduce_max(
    x: _Tensor,
    axes: _Integers | None = None,
    *,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
    out: _Tensor | None = None,
) -> _Tensor: ...
def reduce_min(
    x: _Tensor,
    axes: _Integers | None = None,
    *,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
    out: _Tensor | None = None,
) -> _Tensor: ...
def reduce_max_abs(
    x: _Tensor,
    axes: _Integers | None = None,
    *,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
    out: _Tensor | None = None,
) -> _Tensor: ...
def arg_max(
    x: _Tensor,
    axis: SupportsIndex = 0,
    *,
    keepdims: bool = True,
    select_last_index: bool = False,
    dtype: _DType | None = None,
    out: _Tensor | None = None,
) -> _Tensor: ...
def arg_min(
    x: _Tensor,
    axis: SupportsIndex = 0,
    *,
    keepdims: bool = True,
    select_last_index: bool = False,
    dtype: _DType | None = None,
    out: _Tensor | None = None,
) -> _Tensor: ...
def top_k(
    x: _Tensor,
    k: SupportsIndex,
    axis: SupportsIndex = -1,
    *,
    largest: bool = True,
    index_dtype: _DType | None = None,
    out: tuple[_Tensor, _Tensor] | None = None,
) -> tuple[_Tensor, _Tensor]: ...
def stats(x: _Tensor) -> tuple[int, int, int, int | None, float | None, float | None]: ...
def quantize_linear(
    x: _Tensor,
    scale: _Tensor,
    zero_point: _Tensor | None = None,
    *,
    axis: SupportsIndex = 1,
    block_size: SupportsIndex = 0,
    output_dtype: _DType | None = None,
    saturate: bool = True,
    precision: _DType | None = None,
    packed: bool = False,
    out: _Tensor | None = None,
) -> _Tensor: ...
def dequantize_linear(
    x: _Tensor,
    scale: _Tensor,
    zero_point: _Tensor | None = None,
    *,
    axis: SupportsIndex = 1,
    block_size: SupportsIndex = 0,
    output_dtype: _DType | None = None,
    out: _Tensor | None = None,
) -> _Tensor: ...
def dynamic_quantize_linear(x: _Tensor, *, out: _Tensor | None = None) -> tuple[_Tensor, float, int]: ...
def quantize(
    x: _Tensor,
    scheme: Scheme | str,
    tensor_factors: tuple[float | None, float | None],
    rounding: tuple[str, int | None, int],
    packed: bool,
    out: tuple[_Tensor, _Tensor] | None,
) -> tuple[_Tensor, _Tensor, float | None]: ...
def dequantize(
    scheme: Scheme | str, codes: _Tensor, scales: _Tensor, tensor_scale: float | None, to: _DType, out: _Tensor | None
) -> _Tensor: ...
def is_nan(x: _Tensor, *, out: _Tensor | None = None) -> _Tensor: ...
def is_inf(
    x: _Tensor, *, detect_negative: bool = True, detect_positive: bool = True, out: _Tensor | None = None
) -> _Tensor: ...
def split_to_sequence(
    x: _Tensor,
    split: _Integers | None = None,
    *,
    axis: SupportsIndex = 0,
    keepdims: bool = True,
    out: Sequence[_Tensor] | None = None,
) -> list[_Tensor]: ...
def split(
    x: _Tensor,
    split: Iterable[SupportsIndex] | None = None,
    *,
    num_outputs: SupportsIndex | None = None,
    axis: SupportsIndex = 0,
    out: Sequence[_Tensor] | None = None,
) -> list[_Tensor]: ...
def concat(
    parts: Iterable[_Tensor], axis: SupportsIndex = 0, *, new_axis: bool = False, out: _Tensor | None = None
) -> _Tensor: ...
def gguf_formats() -> list[tuple[str, int, int]]: ...
def quantize_gguf(x: _Tensor, format: str | int, importance: _Tensor | None, out: _Tensor | None) -> _Tensor: ...
def dequantize_gguf(data: _Tensor, format: str | int, to: _DType | None, out: _Tensor | None) -> _Tensor: ...
def pack(x: _Tensor) -> Packed: ...
def unpack(packed: Packed) -> npt.NDArray[Any]: ...
def backends() -> list[str]: ...
def backend() -> str: ...
def set_backend(name: str) -> None: ...
def is_checked() -> bool: ...
def set_checked(on: bool) -> None: ...
def num_threads() -> int: ...
def set_num_threads(n: int) -> None: ...
def self_test() -> None: ...
def onnx_keywords(op_type: str, opset: int, attributes: dict[str, Any]) -> dict[str, Any]: ...
def from_dlpack(capsule: object, storage: object | None = None) -> npt.NDArray[Any]: ...
