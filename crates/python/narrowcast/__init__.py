"""Exact SIMD kernels for ONNX's casts, reductions, splits and quantization, from float64 down to 2 bits.

>>> import narrowcast as nc
>>> nc.cast([0.3, 1e6], "float8_e4m3fn").tolist()
[0.3125, 448.0]

Inputs are NumPy arrays of any strides, CPU tensors of torch and other DLPack producers, `Packed`, lists and
scalars. A torch tensor gives a torch tensor where torch has the type.
"""

import ml_dtypes  # noqa: F401  (so that NumPy knows the narrow types by name, also in worker processes)

from . import gguf
from ._checkpoint import load, load_metadata, save
from ._fake_quantize import fake_quantize
from ._native import (
    MismatchError,
    Packed,
    Prepared,
    Scheme,
    __version__,
    arg_max,
    arg_min,
    backend,
    backends,
    bit_cast,
    cast,
    cast_like,
    concat,
    dequantize_linear,
    dequantize_packed,
    dynamic_quantize_linear,
    is_checked,
    is_inf,
    is_nan,
    linear,
    num_threads,
    pack,
    pack_codes,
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
    unpack_codes,
)
from ._product import prepare
from ._quantize import dequantize, gather, quantize
from ._quantized import GlobalScale, Quantized
from ._stats import Stats, stats
from ._to_torch import to_torch
from ._types import SchemeName

__all__ = [
    "GlobalScale",
    "MismatchError",
    "Packed",
    "Prepared",
    "Quantized",
    "Scheme",
    "SchemeName",
    "Stats",
    "__version__",
    "arg_max",
    "arg_min",
    "backend",
    "backends",
    "bit_cast",
    "cast",
    "cast_like",
    "concat",
    "dequantize",
    "dequantize_linear",
    "dequantize_packed",
    "dynamic_quantize_linear",
    "fake_quantize",
    "gather",
    "gguf",
    "is_checked",
    "is_inf",
    "is_nan",
    "linear",
    "load",
    "load_metadata",
    "num_threads",
    "pack",
    "pack_codes",
    "prepare",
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
    "to_torch",
    "top_k",
    "unpack",
    "unpack_codes",
]
