import os
from collections.abc import Iterable, Sequence
from types import EllipsisType
from typing import (
    Any,
    Literal,
    SupportsFloat,
    SupportsIndex,
    TypeAlias,
    TypedDict,
    TypeVar,
    final,
    overload,
    type_check_only,
)

import numpy as np
import numpy.typing as npt
from typing_extensions import Unpack

from ._quantized import Quantized
from ._types import Array, Block, DType, Input, Out, ScaleRule, SchemeName, SubByteName, Torch, TorchLike

_Integers: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
_Factors: TypeAlias = tuple[float | None, float | None]
_Parts: TypeAlias = tuple[Scheme, Any, Any, _Factors]
_Hints: TypeAlias = tuple[SupportsFloat | None, SupportsFloat | None, Input | None]
_Indices = TypeVar("_Indices", bound=Array | TorchLike)

__all__ = [
    "Checkpoint",
    "MismatchError",
    "Packed",
    "Prepared",
    "Scheme",
    "__version__",
    "arg_max",
    "arg_min",
    "backend",
    "backends",
    "bit_cast",
    "cast",
    "cast_like",
    "check_split",
    "concat",
    "concat_quantized",
    "dequantize",
    "dequantize_linear",
    "dequantize_packed",
    "dynamic_quantize_linear",
    "fake_quantize",
    "from_dlpack",
    "gather",
    "gather_prepared",
    "gguf_formats",
    "is_checked",
    "is_inf",
    "is_nan",
    "linear",
    "num_threads",
    "onnx_keywords",
    "pack",
    "pack_codes",
    "prepare",
    "prepare_plain",
    "quantize",
    "quantize_linear",
    "reduce_max",
    "reduce_max_abs",
    "reduce_min",
    "save",
    "self_test",
    "set_backend",
    "set_checked",
    "set_num_threads",
    "split",
    "split_to_sequence",
    "stats",
    "tensor_amax_range",
    "top_k",
    "unpack",
    "unpack_codes",
]

__version__: str

class MismatchError(RuntimeError): ...

@final
class Packed:
    def __new__(cls, data: Any, dtype: DType, shape: _Integers) -> Packed: ...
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
        base: Scheme | SchemeName | None = None,
        element: DType | None = None,
        block: Block | None = None,
        scale_dtype: DType | None = None,
        scale_rule: ScaleRule | None = None,
        axis: SupportsIndex | None = None,
    ) -> Scheme: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...
    @property
    def element(self) -> np.dtype[Any]: ...
    @property
    def block(self) -> Block: ...
    @property
    def scale_dtype(self) -> np.dtype[Any]: ...
    @property
    def scale_rule(self) -> ScaleRule | Literal["gguf"]: ...
    @property
    def axis(self) -> int: ...
    @property
    def _has_tensor_scale(self) -> bool: ...
    @property
    def _holds_scales(self) -> bool: ...
    @property
    def _unit(self) -> tuple[int, int]: ...
    @property
    def _parts(self) -> tuple[str, Block, str, ScaleRule, int]: ...

@final
class Prepared:
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def scheme(self) -> Scheme | None: ...
    @property
    def element(self) -> np.dtype[Any]: ...
    @property
    def fastest_activations(self) -> _Activations: ...
    def __copy__(self) -> Prepared: ...
    def __deepcopy__(self, _memo: object) -> Prepared: ...

_Activations: TypeAlias = Literal["float", "int8"]

@final
class Checkpoint:
    def __new__(
        cls, path: str | os.PathLike[str], variant: str | None, raw: bool, *, only_weights: bool = False
    ) -> Checkpoint: ...
    def check_all_readable(self) -> None: ...
    def metadata(self) -> dict[str, Any]: ...
    def names(self) -> list[str]: ...
    def read(self, name: str) -> tuple[list[tuple[Array, str, list[int]]], Scheme | None, _Factors]: ...

@type_check_only
class _Cast(TypedDict, total=False):
    saturate: bool
    round_mode: Literal["up", "down", "nearest", "stochastic"]
    seed: int | None
    offset: int

@type_check_only
class _Reduce(TypedDict, total=False):
    keepdims: bool
    noop_with_empty_axes: bool

@type_check_only
class _Search(TypedDict, total=False):
    keepdims: bool
    select_last_index: bool
    dtype: DType | None

@type_check_only
class _TopK(TypedDict, total=False):
    largest: bool
    index_dtype: DType | None

@type_check_only
class _Dequantize(TypedDict, total=False):
    axis: SupportsIndex
    block_size: SupportsIndex
    output_dtype: DType | None

@type_check_only
class _Quantize(_Dequantize, total=False):
    saturate: bool
    precision: DType | None

@type_check_only
class _IsInf(TypedDict, total=False):
    detect_negative: bool
    detect_positive: bool

@overload
def cast(x: Input, to: DType, *, packed: bool = False, out: Out, **options: Unpack[_Cast]) -> Out: ...
@overload
def cast(x: Input, to: SubByteName, *, packed: Literal[True], out: None = None, **options: Unpack[_Cast]) -> Packed: ...
@overload
def cast(
    x: Input, to: SubByteName, *, packed: Literal[False] = False, out: None = None, **options: Unpack[_Cast]
) -> Array: ...
@overload
def cast(
    x: Torch, to: DType, *, packed: Literal[False] = False, out: None = None, **options: Unpack[_Cast]
) -> Torch: ...
@overload
def cast(x: Torch, to: DType, *, packed: bool, out: None = None, **options: Unpack[_Cast]) -> Torch | Packed: ...
@overload
def cast(
    x: Input, to: DType, *, packed: Literal[False] = False, out: None = None, **options: Unpack[_Cast]
) -> Array: ...
@overload
def cast(x: Input, to: DType, *, packed: bool, out: None = None, **options: Unpack[_Cast]) -> Array | Packed: ...
@overload
def cast_like(x: Input, like: Input, *, packed: bool = False, out: Out, **options: Unpack[_Cast]) -> Out: ...
@overload
def cast_like(
    x: Torch, like: Input, *, packed: Literal[False] = False, out: None = None, **options: Unpack[_Cast]
) -> Torch: ...
@overload
def cast_like(x: Torch, like: Input, *, packed: bool, out: None = None, **options: Unpack[_Cast]) -> Torch | Packed: ...
@overload
def cast_like(
    x: Input, like: Input, *, packed: Literal[False] = False, out: None = None, **options: Unpack[_Cast]
) -> Array: ...
@overload
def cast_like(x: Input, like: Input, *, packed: bool, out: None = None, **options: Unpack[_Cast]) -> Array | Packed: ...
@overload
def reduce_max(x: Input, axes: _Integers | None = None, *, out: Out, **options: Unpack[_Reduce]) -> Out: ...
@overload
def reduce_max(x: Torch, axes: _Integers | None = None, *, out: None = None, **options: Unpack[_Reduce]) -> Torch: ...
@overload
def reduce_max(x: Packed, axes: _Integers | None = None, *, out: None = None, **options: Unpack[_Reduce]) -> Packed: ...
@overload
def reduce_max(x: Input, axes: _Integers | None = None, *, out: None = None, **options: Unpack[_Reduce]) -> Array: ...
@overload
def reduce_min(x: Input, axes: _Integers | None = None, *, out: Out, **options: Unpack[_Reduce]) -> Out: ...
@overload
def reduce_min(x: Torch, axes: _Integers | None = None, *, out: None = None, **options: Unpack[_Reduce]) -> Torch: ...
@overload
def reduce_min(x: Packed, axes: _Integers | None = None, *, out: None = None, **options: Unpack[_Reduce]) -> Packed: ...
@overload
def reduce_min(x: Input, axes: _Integers | None = None, *, out: None = None, **options: Unpack[_Reduce]) -> Array: ...
@overload
def reduce_max_abs(x: Input, axes: _Integers | None = None, *, out: Out, **options: Unpack[_Reduce]) -> Out: ...
@overload
def reduce_max_abs(
    x: Torch, axes: _Integers | None = None, *, out: None = None, **options: Unpack[_Reduce]
) -> Torch: ...
@overload
def reduce_max_abs(
    x: Packed, axes: _Integers | None = None, *, out: None = None, **options: Unpack[_Reduce]
) -> Packed: ...
@overload
def reduce_max_abs(
    x: Input, axes: _Integers | None = None, *, out: None = None, **options: Unpack[_Reduce]
) -> Array: ...
@overload
def arg_max(x: Input, axis: SupportsIndex = 0, *, out: Out, **options: Unpack[_Search]) -> Out: ...
@overload
def arg_max(x: Torch, axis: SupportsIndex = 0, *, out: None = None, **options: Unpack[_Search]) -> Torch: ...
@overload
def arg_max(x: Input, axis: SupportsIndex = 0, *, out: None = None, **options: Unpack[_Search]) -> Array: ...
@overload
def arg_min(x: Input, axis: SupportsIndex = 0, *, out: Out, **options: Unpack[_Search]) -> Out: ...
@overload
def arg_min(x: Torch, axis: SupportsIndex = 0, *, out: None = None, **options: Unpack[_Search]) -> Torch: ...
@overload
def arg_min(x: Input, axis: SupportsIndex = 0, *, out: None = None, **options: Unpack[_Search]) -> Array: ...
@overload
def top_k(
    x: Input, k: SupportsIndex, axis: SupportsIndex = -1, *, out: tuple[Out, _Indices], **options: Unpack[_TopK]
) -> tuple[Out, _Indices]: ...
@overload
def top_k(
    x: Torch, k: SupportsIndex, axis: SupportsIndex = -1, *, out: None = None, **options: Unpack[_TopK]
) -> tuple[Torch, Torch]: ...
@overload
def top_k(
    x: Input, k: SupportsIndex, axis: SupportsIndex = -1, *, out: None = None, **options: Unpack[_TopK]
) -> tuple[Array, Array]: ...
@overload
def quantize_linear(
    x: Input,
    scale: Input,
    zero_point: Input | None = None,
    *,
    packed: bool = False,
    out: Out,
    **options: Unpack[_Quantize],
) -> Out: ...
@overload
def quantize_linear(
    x: Torch,
    scale: Input,
    zero_point: Input | None = None,
    *,
    packed: Literal[False] = False,
    out: None = None,
    **options: Unpack[_Quantize],
) -> Torch: ...
@overload
def quantize_linear(
    x: Torch,
    scale: Input,
    zero_point: Input | None = None,
    *,
    packed: bool,
    out: None = None,
    **options: Unpack[_Quantize],
) -> Torch | Packed: ...
@overload
def quantize_linear(
    x: Input,
    scale: Input,
    zero_point: Input | None = None,
    *,
    packed: Literal[False] = False,
    out: None = None,
    **options: Unpack[_Quantize],
) -> Array: ...
@overload
def quantize_linear(
    x: Input,
    scale: Input,
    zero_point: Input | None = None,
    *,
    packed: bool,
    out: None = None,
    **options: Unpack[_Quantize],
) -> Array | Packed: ...
@overload
def dequantize_linear(
    x: Input, scale: Input, zero_point: Input | None = None, *, out: Out, **options: Unpack[_Dequantize]
) -> Out: ...
@overload
def dequantize_linear(
    x: Torch, scale: Input, zero_point: Input | None = None, *, out: None = None, **options: Unpack[_Dequantize]
) -> Torch: ...
@overload
def dequantize_linear(
    x: Packed, scale: Torch, zero_point: Input | None = None, *, out: None = None, **options: Unpack[_Dequantize]
) -> Torch: ...
@overload
def dequantize_linear(
    x: Input, scale: Input, zero_point: Input | None = None, *, out: None = None, **options: Unpack[_Dequantize]
) -> Array: ...
@overload
def dynamic_quantize_linear(x: Input, *, out: Out) -> tuple[Out, float, int]: ...
@overload
def dynamic_quantize_linear(x: Torch, *, out: None = None) -> tuple[Torch, float, int]: ...
@overload
def dynamic_quantize_linear(x: Input, *, out: None = None) -> tuple[Array, float, int]: ...
@overload
def is_nan(x: Input, *, out: Out) -> Out: ...
@overload
def is_nan(x: Torch, *, out: None = None) -> Torch: ...
@overload
def is_nan(x: Input, *, out: None = None) -> Array: ...
@overload
def is_inf(x: Input, *, out: Out, **options: Unpack[_IsInf]) -> Out: ...
@overload
def is_inf(x: Torch, *, out: None = None, **options: Unpack[_IsInf]) -> Torch: ...
@overload
def is_inf(x: Input, *, out: None = None, **options: Unpack[_IsInf]) -> Array: ...
@overload
def split_to_sequence(
    x: Input, split: _Integers | None = None, *, out: Sequence[Out], axis: SupportsIndex = 0, keepdims: bool = True
) -> list[Out]: ...
@overload
def split_to_sequence(
    x: Torch, split: _Integers | None = None, *, out: None = None, axis: SupportsIndex = 0, keepdims: bool = True
) -> list[Torch]: ...
@overload
def split_to_sequence(
    x: Packed, split: _Integers | None = None, *, out: None = None, axis: SupportsIndex = 0, keepdims: bool = True
) -> list[Packed]: ...
@overload
def split_to_sequence(
    x: Input, split: _Integers | None = None, *, out: None = None, axis: SupportsIndex = 0, keepdims: bool = True
) -> list[Array]: ...
@overload
def split(
    x: Input,
    split: Iterable[SupportsIndex] | None = None,
    *,
    out: Sequence[Out],
    num_outputs: SupportsIndex | None = None,
    axis: SupportsIndex = 0,
) -> list[Out]: ...
@overload
def split(
    x: Torch,
    split: Iterable[SupportsIndex] | None = None,
    *,
    out: None = None,
    num_outputs: SupportsIndex | None = None,
    axis: SupportsIndex = 0,
) -> list[Torch]: ...
@overload
def split(
    x: Packed,
    split: Iterable[SupportsIndex] | None = None,
    *,
    out: None = None,
    num_outputs: SupportsIndex | None = None,
    axis: SupportsIndex = 0,
) -> list[Packed]: ...
@overload
def split(
    x: Input,
    split: Iterable[SupportsIndex] | None = None,
    *,
    out: None = None,
    num_outputs: SupportsIndex | None = None,
    axis: SupportsIndex = 0,
) -> list[Array]: ...
@overload
def concat(
    parts: Iterable[Quantized], axis: SupportsIndex = 0, *, out: Quantized | None = None, new_axis: bool = False
) -> Quantized: ...
@overload
def concat(parts: Iterable[Input], axis: SupportsIndex = 0, *, out: Out, new_axis: bool = False) -> Out: ...
@overload
def concat(parts: Iterable[Torch], axis: SupportsIndex = 0, *, out: None = None, new_axis: bool = False) -> Torch: ...
@overload
def concat(parts: Iterable[Packed], axis: SupportsIndex = 0, *, out: None = None, new_axis: bool = False) -> Packed: ...
@overload
def concat(parts: Iterable[Input], axis: SupportsIndex = 0, *, out: None = None, new_axis: bool = False) -> Array: ...
def stats(x: Input) -> tuple[int, int, int, int | None, float | None, float | None]: ...
def quantize(
    x: Input,
    scheme: Scheme,
    hints: _Hints,
    rounding: tuple[str, int | None, int],
    packed: bool,
    out: tuple[Any, Any] | None,
) -> tuple[Any, Any, float | None]: ...
def tensor_amax_range(tensor_scale: SupportsFloat, scheme: Scheme) -> tuple[float, float]: ...
def dequantize(parts: _Parts, to: DType | None, out: Any) -> Any: ...
def gather(parts: _Parts, ids: Input, to: DType, out: Any) -> Any: ...
def prepare(parts: _Parts) -> Prepared: ...
def prepare_plain(w: Input) -> Prepared: ...
def gather_prepared(w: Prepared, ids: Input, to: DType, out: Any) -> Any: ...
@overload
def linear(
    x: Input, w: Prepared, bias: Input | None = None, *, activations: _Activations = "float", out: Out
) -> Out: ...
@overload
def linear(
    x: Torch, w: Prepared, bias: Input | None = None, *, activations: _Activations = "float", out: None = None
) -> Torch: ...
@overload
def linear(
    x: Input, w: Prepared, bias: Input | None = None, *, activations: _Activations = "float", out: None = None
) -> Array: ...
def concat_quantized(
    parts: list[_Parts], axis: int, new_axis: bool, out: tuple[Any, Any] | None
) -> tuple[Any, Any, Scheme]: ...
def fake_quantize(x: Input, scheme: Scheme, hints: _Hints, out: Any) -> Any: ...
def save(path: str | os.PathLike[str], tensors: list[tuple[str, Any, _Parts | None]]) -> None: ...
def gguf_formats() -> list[tuple[str, int, Scheme]]: ...
def pack(x: Input) -> Packed: ...
def unpack(packed: Packed) -> Array: ...
@overload
def pack_codes(
    x: Input,
    bits: int | None = None,
    *,
    radix: int | None = None,
    group_size: int | None = None,
    axis: int = -1,
    output_type: DType | None = None,
    out: Out,
) -> Out: ...
@overload
def pack_codes(
    x: Torch,
    bits: int | None = None,
    *,
    radix: int | None = None,
    group_size: int | None = None,
    axis: int = -1,
    output_type: DType | None = None,
    out: None = None,
) -> Torch: ...
@overload
def pack_codes(
    x: Input,
    bits: int | None = None,
    *,
    radix: int | None = None,
    group_size: int | None = None,
    axis: int = -1,
    output_type: DType | None = None,
    out: None = None,
) -> Array: ...
@overload
def unpack_codes(
    x: Input,
    count: int,
    bits: int | None = None,
    *,
    radix: int | None = None,
    group_size: int | None = None,
    axis: int = -1,
    out: Out,
) -> Out: ...
@overload
def unpack_codes(
    x: Torch,
    count: int,
    bits: int | None = None,
    *,
    radix: int | None = None,
    group_size: int | None = None,
    axis: int = -1,
    out: None = None,
) -> Torch: ...
@overload
def unpack_codes(
    x: Input,
    count: int,
    bits: int | None = None,
    *,
    radix: int | None = None,
    group_size: int | None = None,
    axis: int = -1,
    out: None = None,
) -> Array: ...
@overload
def bit_cast(x: Input, to: DType, *, out: Out) -> Out: ...
@overload
def bit_cast(x: Packed, to: DType, *, out: None = None) -> Packed: ...
@overload
def bit_cast(x: Torch, to: DType, *, out: None = None) -> Torch: ...
@overload
def bit_cast(x: Input, to: DType, *, out: None = None) -> Array: ...
@overload
def dequantize_packed(
    x: Input, format: str, shape: Sequence[int], *, output_dtype: DType | None = None, out: Out
) -> Out: ...
@overload
def dequantize_packed(
    x: Torch, format: str, shape: Sequence[int], *, output_dtype: DType | None = None, out: None = None
) -> Torch: ...
@overload
def dequantize_packed(
    x: Input, format: str, shape: Sequence[int], *, output_dtype: DType | None = None, out: None = None
) -> Array: ...
def backends() -> list[str]: ...
def backend() -> str: ...
def set_backend(name: str) -> None: ...
def is_checked() -> bool: ...
def set_checked(on: bool) -> None: ...
def num_threads() -> int: ...
def set_num_threads(n: int, *, awake: bool = False) -> None: ...
def self_test() -> None: ...
def check_split(lengths: int | None, num_outputs: int | None, outputs: int) -> None: ...
def onnx_keywords(op_type: str, opset: int, attributes: dict[str, Any]) -> dict[str, Any]: ...
def from_dlpack(capsule: object, storage: object | None = None) -> Array: ...
