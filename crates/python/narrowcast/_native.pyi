from collections.abc import Iterable, Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias, final

import numpy as np
import numpy.typing as npt

# A NumPy array, a `Packed`, a DLPack producer, a list or a scalar. Results are arrays, torch tensors or `Packed`.
_Tensor: TypeAlias = Any
# A NumPy, ml_dtypes or torch dtype, its name, or ONNX's name or number.
_DType: TypeAlias = Any
_Integers: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
_RoundMode: TypeAlias = Literal["up", "down", "nearest"]

__all__ = [
    "MismatchError",
    "Packed",
    "__version__",
    "backend",
    "backends",
    "cast",
    "cast_like",
    "from_dlpack",
    "is_checked",
    "is_inf",
    "num_threads",
    "pack",
    "reduce_max",
    "self_test",
    "set_backend",
    "set_checked",
    "set_num_threads",
    "split_to_sequence",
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

def cast(
    x: _Tensor,
    to: _DType,
    *,
    saturate: bool = True,
    round_mode: _RoundMode = "up",
    packed: bool = False,
    out: _Tensor | None = None,
) -> _Tensor: ...
def cast_like(
    x: _Tensor,
    like: _Tensor,
    *,
    saturate: bool = True,
    round_mode: _RoundMode = "up",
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
def from_dlpack(capsule: object) -> npt.NDArray[Any]: ...
