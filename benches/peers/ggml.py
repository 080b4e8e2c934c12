"""ggml's own quantizers, through ctypes.

`LLAMA_CPP` names the folder that llama.cpp is installed in. ggml builds its quantizers for any x86-64, so for a second
build that uses all of this CPU, `GGML_SOURCE` may name the folder `ggml` of llama.cpp's source.
"""

import ctypes
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.quants import quant_shape_from_byte_shape, quant_shape_to_byte_shape


@cache
def library(native: bool) -> ctypes.CDLL:
    installed = ctypes.CDLL(Path(os.environ["LLAMA_CPP"], "lib/libggml-base.so"), ctypes.RTLD_GLOBAL)
    if not native:
        return installed
    source = Path(os.environ["GGML_SOURCE"])
    flags = [
        "-O3",
        "-march=native",
        "-DNDEBUG",
        "-fno-math-errno",
        "-fPIC",
        "-fno-semantic-interposition",
        "-shared",
        "-Wl,-Bsymbolic",
    ]
    with tempfile.TemporaryDirectory() as folder:
        files = [f"-I{source}/include", f"-I{source}/src", source / "src/ggml-quants.c", "-o", f"{folder}/native.so"]
        subprocess.run(["cc", *flags, *files], check=True)
        return ctypes.CDLL(f"{folder}/native.so")


def _function(prefix: str, name: str, native: bool) -> Any:
    return library(native)[prefix + name.lower().replace("_k", "_K")]


def _address(array: np.ndarray | None) -> ctypes.c_void_p:
    assert array is None or array.flags.c_contiguous
    return ctypes.c_void_p(None if array is None else array.ctypes.data)


def quantize(
    x: np.ndarray, name: str, importance: np.ndarray | None = None, out: np.ndarray | None = None, native: bool = False
) -> np.ndarray:
    """`x` is a matrix of float32."""
    kind = gguf.GGMLQuantizationType[name]
    out = np.empty(quant_shape_to_byte_shape(x.shape, kind), np.uint8) if out is None else out
    rest = *map(ctypes.c_int64, x.shape), _address(importance)
    if native:
        _function("quantize_", name, native)(_address(x), _address(out), *rest)
    else:
        library(native).ggml_quantize_chunk(int(kind), _address(x), _address(out), ctypes.c_int64(0), *rest)
    return out


def dequantize(data: np.ndarray, name: str, out: np.ndarray | None = None, native: bool = False) -> np.ndarray:
    kind = gguf.GGMLQuantizationType[name]
    out = np.empty(quant_shape_from_byte_shape(data.shape, kind), np.float32) if out is None else out
    _function("dequantize_row_", name, native)(_address(data), _address(out), ctypes.c_int64(out.size))
    return out
