//! [narrowcast](https://docs.rs/narrowcast) with a Cargo feature for each family of operators.
//!
//! The crate `narrowcast` is this one with every family turned on, and its documentation applies here. Depend on
//! this crate to compile only the families that you use. Its API is as stable as that of `narrowcast`, and the
//! two share their types.
//!
//! | feature | operators |
//! |---|---|
//! | `cast` | Cast, CastLike, BitCast, and the packing of sub-byte types |
//! | `pack` | ONNX's Pack and Unpack |
//! | `predicates` | IsInf and IsNaN |
//! | `reduce` | ReduceMax, ReduceMin and the largest magnitude |
//! | `select` | ArgMax, ArgMin and TopK; it turns on `cast` and `reduce` |
//! | `split` | Split, SplitToSequence, Concat and ConcatFromSequence |
//! | `stats` | one-pass statistics |
//! | `stochastic` | stochastic rounding in casts, and with `quantize` in block quantization; it turns on `cast` |
//! | `quantize` | QuantizeLinear, DequantizeLinear, DynamicQuantizeLinear, block quantization, `gather`, and the difference between two tensors; it turns on `cast`, `reduce` and `stats` |
//! | `gguf` | DequantizePacked and GGUF's block formats, which with `quantize` are schemes too; it turns on `cast` and `stats` |
//! | `product` | `prepare` and `linear`, the product with weights that stay packed; it turns on `quantize` |
//!
//! No family is on by default. The features `std`, which is on by default, and `rayon` are those of `narrowcast`.

#![no_std]
#![warn(clippy::missing_errors_doc)]
// Families share their helpers and imports, and the documentation links between them.
#![cfg_attr(
    not(all(
        feature = "gguf",
        feature = "pack",
        feature = "predicates",
        feature = "product",
        feature = "select",
        feature = "split",
        feature = "stochastic"
    )),
    allow(dead_code, unused_imports, unused_macros, rustdoc::broken_intra_doc_links)
)]

extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

mod allocate;
mod context;
mod element;
#[expect(
    unsafe_code,
    reason = "the loops over tensors promise to fill their outputs, and to keep to the elements"
)]
mod engine;
#[expect(unsafe_code, reason = "outputs that start out uninitialised")]
mod fill;
pub mod infer;
mod narrow;
pub mod operators;
mod tensor;
mod text;

pub use half::{bf16, f16};
#[doc(hidden)]
pub use narrowcast_dispatch::Policy;
pub use narrowcast_types::gguf::GgufFormat;
pub use narrowcast_types::{
    Activations, ArgOptions, BlockShape, CastOptions, ConcatOptions, DType, DequantizeLinearOptions,
    Difference, Error, IsInfOptions, LinearOptions, Mismatch, PackOptions, QuantizeLinearOptions,
    QuantizeOptions, RandomBits, ReduceOptions, RoundMode, ScaleRule, Scheme, SplitOptions, Stats,
    TopKOptions,
};

#[cfg(feature = "std")]
pub use self::context::Executor;
pub use self::context::{Backend, Context, ScopedContext, self_test};
pub use self::element::{Element, Slot};
pub use self::narrow::*;
#[cfg(feature = "cast")]
#[doc(hidden)]
pub use self::operators::cast::*;
#[cfg(feature = "gguf")]
#[doc(hidden)]
pub use self::operators::gguf::*;
#[cfg(feature = "quantize")]
#[doc(hidden)]
pub use self::operators::linear::*;
#[cfg(feature = "pack")]
#[doc(hidden)]
pub use self::operators::pack::*;
#[cfg(feature = "predicates")]
#[doc(hidden)]
pub use self::operators::predicates::*;
#[cfg(feature = "product")]
#[doc(hidden)]
pub use self::operators::product::*;
#[cfg(feature = "quantize")]
#[doc(hidden)]
pub use self::operators::quantize::*;
#[cfg(feature = "reduce")]
#[doc(hidden)]
pub use self::operators::reduce::*;
#[cfg(feature = "select")]
#[doc(hidden)]
pub use self::operators::select::*;
#[cfg(feature = "split")]
#[doc(hidden)]
pub use self::operators::split::*;
#[cfg(feature = "stats")]
#[doc(hidden)]
pub use self::operators::stats::*;
#[cfg(feature = "stochastic")]
#[doc(hidden)]
pub use self::operators::stochastic::*;
pub use self::tensor::{Quantized, QuantizedView, Tensor, TensorSpec, TensorView, TensorViewMut};

/// The most axes that a tensor can have.
pub const MAX_RANK: usize = 64;

/// The most parts that a split can give.
pub const MAX_PARTS: usize = 1 << 24;

/// The result of anything here that can fail.
pub type Result<T, E = Error> = core::result::Result<T, E>;
