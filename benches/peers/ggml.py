"""ggml's own quantizers, through ctypes.

`GGML_BUILD` names the folder with the libraries that CMake built. It builds the quantizers for any x86-64, so a second
build that uses all of this CPU is made from `GGML_SOURCE`, which is the folder `ggml` of llama.cpp's source.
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

import narrowcast as nc


@cache
def library(native: bool) -> ctypes.CDLL:
    installed = ctypes.CDLL(Path(os.environ["GGML_BUILD"], "libggml-base.so"), ctypes.RTLD_GLOBAL)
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


@cache
def _prepare(name: str) -> None:
    """Builds the tables that the search of a codebook needs. Only then does ggml's number for a type matter."""
    if name.startswith("IQ"):
        library(False).ggml_quantize_init(int(gguf.GGMLQuantizationType[name]))


def _address(array: np.ndarray | None) -> ctypes.c_void_p:
    assert array is None or array.flags.c_contiguous
    return ctypes.c_void_p(None if array is None else array.ctypes.data)


def quantize(
    x: np.ndarray, name: str, importance: np.ndarray | None = None, out: np.ndarray | None = None, native: bool = False
) -> np.ndarray:
    """`x` is a matrix of float32."""
    block = nc.gguf.FORMATS[name]
    # ggml does not write the sums of a block of zeros in Q8_K.
    out = np.zeros((len(x), x.shape[1] // block.elements * block.bytes), np.uint8) if out is None else out
    # These are for activations, and have no quantizer for whole matrices.
    if name in ("Q8_1", "Q8_K"):
        _function("quantize_row_", f"{name}_ref", native)(_address(x), _address(out), ctypes.c_int64(x.size))
    else:
        _prepare(name)
        rest = *map(ctypes.c_int64, x.shape), _address(importance)
        _function("quantize_", name, native)(_address(x), _address(out), *rest)
    return out


def dequantize(data: np.ndarray, name: str, out: np.ndarray | None = None, native: bool = False) -> np.ndarray:
    block = nc.gguf.FORMATS[name]
    out = np.empty((len(data), data.shape[1] // block.bytes * block.elements), np.float32) if out is None else out
    # ggml never reads Q8_1 but in a product. Without its sum, it is Q8_0.
    if name == "Q8_1":
        data, name = np.ascontiguousarray(np.delete(data.reshape(-1, block.bytes), [2, 3], 1)), "Q8_0"
    _function("dequantize_row_", name, native)(_address(data), _address(out), ctypes.c_int64(out.size))
    return out
