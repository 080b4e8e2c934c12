//! Descriptions shared by narrowcast's crates: types, formats, options, errors and kernel arguments.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` instead.
//!
//! It holds no conversion arithmetic. The scalar and SIMD crates each have their own, because a
//! shared mistake would pass the cross-check.

#![no_std]

extern crate alloc;

#[cfg(target_endian = "big")]
compile_error!("narrowcast reads ONNX's little-endian bytes in place and needs a little-endian target");

mod difference;
mod dtype;
mod error;
mod format;
#[expect(unsafe_code, reason = "rows whose gaps must not be borrowed")]
mod geometry;
pub mod gguf;
mod hint;
mod options;
mod output;
mod packing;
mod per_type;
pub mod product;
mod ranking;
mod run;
mod scaling;
mod scheme;
mod stats;
mod storage;

pub use difference::Difference;
pub use dtype::{DTYPES, DType};
pub use error::{Error, Mismatch};
pub use format::{FloatFormat, Kind, Specials};
pub use geometry::{Input, Matrices, OutputRows, Rows, Spacing};
pub use hint::seldom;
pub use options::{
    Activations, ArgOptions, CastOptions, ConcatOptions, DequantizeLinearOptions, IsInfOptions,
    LinearOptions, PackOptions, QuantizeLinearOptions, QuantizeOptions, RandomBits, ReduceOptions, RoundMode,
    SplitOptions, TopKOptions,
};
pub use output::{Output, Sink};
pub use packing::{Packing, Slab};
pub use per_type::PerType;
pub use ranking::{Extremum, Ranking};
pub use run::Run;
pub use scaling::{Encoding, Factors, Grouping, TensorScale, VALUE_TYPES, value_type_index};
pub use scheme::{BlockShape, ScaleRule, Scheme};
pub use stats::Stats;
pub use storage::Storage;
