//! Type and shape inference: what an operator would give, without any data.
//!
//! Each function checks its arguments as the operator does, and fails with the same error.
//!
//! ```
//! use narrowcast::{DType, infer};
//!
//! let packed = infer::cast(DType::F32, &[3, 5], DType::I4)?;
//! assert_eq!((packed.shape(), packed.byte_len()), (&[3, 5][..], 8));
//! # Ok::<(), narrowcast::Error>(())
//! ```

#[cfg(feature = "cast")]
pub use crate::operators::cast::infer::*;
#[cfg(feature = "gguf")]
pub use crate::operators::gguf::infer::*;
#[cfg(feature = "quantize")]
pub use crate::operators::linear::infer::*;
#[cfg(feature = "pack")]
pub use crate::operators::pack::infer::*;
#[cfg(feature = "predicates")]
pub use crate::operators::predicates::infer::*;
#[cfg(feature = "product")]
pub use crate::operators::product::infer::*;
#[cfg(feature = "quantize")]
pub use crate::operators::quantize::infer::*;
#[cfg(feature = "reduce")]
pub use crate::operators::reduce::infer::*;
#[cfg(feature = "select")]
pub use crate::operators::select::infer::*;
#[cfg(feature = "split")]
pub use crate::operators::split::infer::*;
#[cfg(feature = "stochastic")]
pub use crate::operators::stochastic::infer::*;
