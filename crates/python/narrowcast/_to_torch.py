"""Any result as torch tensors."""

from collections.abc import Mapping
from typing import Any, overload

from ._interop import as_input, is_torch
from ._native import Packed
from ._quantized import Quantized, alias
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
        codes, scales = torch_for(x.codes), torch_for(x.scales)
        is_shared = _is_view(codes, x.codes), _is_view(scales, x.scales)
        if all(is_shared):
            return alias(x, codes=codes, scales=scales)
        # If only one part followed a write to `x`, it would no longer belong with the other.
        codes, scales = (part.clone() if own else part for part, own in zip((codes, scales), is_shared, strict=True))
        return Quantized(x.scheme, codes, scales, x.tensor_scale)
    return {name: to_torch(value) for name, value in x.items()} if isinstance(x, Mapping) else torch_for(x)


def _is_view(tensor: Any, source: Any) -> bool:
    if is_torch(source):
        return True
    array = source if isinstance(source, Packed) else as_input(source)[0]
    return bool(tensor.data_ptr() == (array.data if isinstance(array, Packed) else array).ctypes.data)
