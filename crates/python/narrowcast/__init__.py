"""Exact SIMD kernels for ONNX's Cast, ReduceMax, IsInf and SplitToSequence, from float64 down to 2 bits.

>>> import narrowcast as nc
>>> nc.cast([0.3, 1e6], "float8_e4m3fn").tolist()
[0.3125, 448.0]

Inputs are NumPy arrays of any strides, CPU tensors of torch and other DLPack producers, `Packed`, lists and
scalars. A torch tensor gives a torch tensor where torch has the type.
"""

import ml_dtypes  # noqa: F401  (so that NumPy knows the narrow types by name, also in worker processes)

from ._native import (
    MismatchError,
    Packed,
    __version__,
    backend,
    backends,
    cast,
    cast_like,
    is_checked,
    is_inf,
    num_threads,
    pack,
    reduce_max,
    self_test,
    set_backend,
    set_checked,
    set_num_threads,
    split_to_sequence,
    unpack,
)

__all__ = [
    "MismatchError",
    "Packed",
    "__version__",
    "backend",
    "backends",
    "cast",
    "cast_like",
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
