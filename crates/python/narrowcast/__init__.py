"""Exact SIMD kernels for ONNX's casts, reductions, splits and quantization, from float64 down to 2 bits.

>>> import narrowcast as nc
>>> nc.cast([0.3, 1e6], "float8_e4m3fn").tolist()
[0.3125, 448.0]

Inputs are NumPy arrays of any strides, CPU tensors of torch and other DLPack producers, `Packed`, lists and
scalars. A torch tensor gives a torch tensor where torch has the type.
"""

import ml_dtypes  # noqa: F401  (so that NumPy knows the narrow types by name, also in worker processes)

from . import gguf as gguf  # Not in __all__, where it would hide a user's own import of the package gguf.
from ._native import (
    MismatchError,
    Packed,
    Scheme,
    __version__,
    arg_max,
    arg_min,
    backend,
    backends,
    cast,
    cast_like,
    concat,
    dequantize_linear,
    dynamic_quantize_linear,
    is_checked,
    is_inf,
    is_nan,
    num_threads,
    pack,
    quantize_linear,
    reduce_max,
    reduce_max_abs,
    reduce_min,
    self_test,
    set_backend,
    set_checked,
    set_num_threads,
    split,
    split_to_sequence,
    top_k,
    unpack,
)
from ._quantize import Quantized, dequantize, quantize
from ._stats import Stats, stats

__all__ = [
    "MismatchError",
    "Packed",
    "Quantized",
    "Scheme",
    "Stats",
    "__version__",
    "arg_max",
    "arg_min",
    "backend",
    "backends",
    "cast",
    "cast_like",
    "concat",
    "dequantize",
    "dequantize_linear",
    "dynamic_quantize_linear",
    "is_checked",
    "is_inf",
    "is_nan",
    "num_threads",
    "pack",
    "quantize",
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
