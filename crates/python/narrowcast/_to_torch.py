"""Any result as torch tensors."""

from collections.abc import Mapping
from typing import Any, overload

from ._quantize import Quantized
from ._stand_ins import torch_for
from ._types import Input


@overload
def to_torch(x: Quantized) -> Quantized: ...
@overload
def to_torch(x: Mapping[str, Input | Quantized]) -> dict[str, Any]: ...
@overload
def to_torch(x: Input) -> Any: ...
def to_torch(x: Any) -> Any:
    """An array or a `Packed` as a torch tensor; or a `Quantized`, or a dict from `load`, with torch tensors in it.

    Packed FP4 becomes `torch.float4_e2m1fn_x2`. Other FP4 and FP6 codes become their bits in a uint8, and sub-byte
    integers become int8 or uint8. Memory is shared unless the elements have to be widened.
    """
    if isinstance(x, Quantized):
        return Quantized(x.scheme, torch_for(x.codes), torch_for(x.scales), x.tensor_scale)
    return {name: to_torch(value) for name, value in x.items()} if isinstance(x, Mapping) else torch_for(x)
