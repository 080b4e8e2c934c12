"""Names for type checkers. Nothing here imports torch, which a program need not have."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

from ._native import Packed

SchemeName: TypeAlias = Literal[
    "fp8-tensor",
    "fp8-row",
    "fp8-block",
    "int8-row",
    "int4-group",
    "mxfp8",
    "mxfp8-e5m2",
    "mxfp6",
    "mxfp6-e3m2",
    "mxfp4",
    "nvfp4",
    "gguf:q4_0",
    "gguf:q4_1",
    "gguf:q5_0",
    "gguf:q5_1",
    "gguf:q8_0",
    "gguf:q2_k",
    "gguf:q3_k",
    "gguf:q4_k",
    "gguf:q5_k",
    "gguf:q6_k",
    "gguf:iq4_nl",
    "gguf:iq4_xs",
    "gguf:mxfp4",
    "gguf:nvfp4",
    "gguf:q8_1",
    "gguf:q8_k",
    "gguf:q1_0",
    "gguf:q2_0",
    "gguf:tq1_0",
    "gguf:tq2_0",
    "gguf:iq1_s",
    "gguf:iq1_m",
    "gguf:iq2_xxs",
    "gguf:iq2_xs",
    "gguf:iq2_s",
    "gguf:iq3_xxs",
    "gguf:iq3_s",
    "gguf:f8_e4m3",
]
ScaleRule: TypeAlias = Literal["ratio", "floor", "even", "ceil", "rceil", "two-level", "search"]
Block: TypeAlias = Literal["tensor", "row"] | int | tuple[int, int]
Array: TypeAlias = npt.NDArray[Any]


class _HasArray(Protocol):
    def __array__(self) -> Any: ...


class TorchLike(_HasArray, Protocol):
    """What tells a torch tensor from other arrays."""

    def untyped_storage(self) -> Any: ...


class _HasDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


class DTypeObject(Protocol):
    """A NumPy or torch dtype."""

    @property
    def itemsize(self) -> int: ...


DType: TypeAlias = DTypeObject | type | str | int
SubByteName: TypeAlias = Literal["int4", "uint4", "int2", "uint2", "float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn"]
Input: TypeAlias = _HasArray | _HasDLPack | Packed | Sequence[Any] | complex
Torch = TypeVar("Torch", bound=TorchLike)
Out = TypeVar("Out", bound=np.ndarray[Any, Any] | Packed | TorchLike)
