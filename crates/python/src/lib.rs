//! The Python extension, `narrowcast._native`.
//!
//! It knows NumPy arrays and `Packed`. Anything else first becomes a NumPy view in `narrowcast._interop`,
//! which keeps the common call short and the libraries' particulars in Python.

mod arguments;
#[expect(unsafe_code, reason = "NumPy's memory")]
mod array;
mod call;
mod checkpoint;
mod concat;
#[expect(unsafe_code, reason = "DLPack's memory")]
mod dlpack;
mod dtype;
mod elementwise;
mod error;
#[expect(unsafe_code, reason = "lends foreign memory to the operators")]
mod execute;
#[expect(unsafe_code, reason = "NumPy's C struct")]
mod fields;
mod linear;
#[expect(unsafe_code, reason = "Python's C API")]
mod objects;
mod onnx;
mod operand;
mod owner;
mod packed;
mod packing;
mod product;
mod quantize;
mod quantized;
mod reduce;
mod scheme;
mod select;
mod settings;
mod split;
mod strings;

// Its exported functions make this library the plugin for ONNX Runtime as well.
use narrowcast_ort as _;

/// Exact SIMD kernels for casts, reductions, splits and quantization.
#[pyo3::pymodule(name = "_native", module = "narrowcast")]
mod native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        checkpoint::{Checkpoint, save_file},
        concat::concat,
        dlpack::from_dlpack,
        elementwise::{cast, cast_like, is_inf, is_nan, pack, unpack},
        error::MismatchError,
        linear::{dequantize_linear, dynamic_quantize_linear, quantize_linear},
        onnx::{check_split, onnx_keywords},
        packed::Packed,
        packing::{bit_cast, dequantize_packed, pack_codes, unpack_codes},
        product::{Prepared, gather_prepared, linear, prepare, prepare_plain},
        quantize::{fake_quantize, quantize, tensor_amax_range},
        quantized::{concat_quantized, dequantize, gather},
        reduce::{reduce_max, reduce_max_abs, reduce_min, stats},
        scheme::{Scheme, gguf_formats},
        select::{arg_max, arg_min, top_k},
        settings::{
            backend, backends, is_checked, num_threads, self_test, set_backend, set_checked, set_num_threads,
        },
        split::{split, split_to_sequence},
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::settings::init()?;
        crate::dtype::init(module.py())?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
