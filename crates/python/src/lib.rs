//! The Python extension, `narrowcast._native`.
//!
//! It knows NumPy arrays and `Packed`. Anything else first becomes a NumPy view in `narrowcast._interop`,
//! which keeps the common call short and the libraries' particulars in Python.

mod arguments;
#[expect(unsafe_code, reason = "NumPy's memory")]
mod array;
#[expect(unsafe_code, reason = "DLPack's memory")]
mod dlpack;
mod dtype;
mod elementwise;
mod error;
#[expect(unsafe_code, reason = "lends foreign memory to the operators")]
mod execute;
mod operand;
mod packed;
mod reduce;
mod settings;
mod split;

/// Exact SIMD kernels for ONNX's Cast, ReduceMax, IsInf and SplitToSequence.
#[pyo3::pymodule(name = "_native", module = "narrowcast")]
mod native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        dlpack::from_dlpack,
        elementwise::{cast, cast_like, is_inf, pack, unpack},
        error::MismatchError,
        packed::Packed,
        reduce::reduce_max,
        settings::{
            backend, backends, is_checked, num_threads, self_test, set_backend, set_checked, set_num_threads,
        },
        split::split_to_sequence,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::settings::init()?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
