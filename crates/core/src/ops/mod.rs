//! The operators as users call them: ONNX's rules on types and shapes, checked before anything runs.

#[cfg(feature = "cast")]
pub mod cast;
#[cfg(feature = "split")]
pub mod concat;
#[cfg(feature = "quantize")]
mod difference;
#[cfg(feature = "quantize")]
pub mod dynamic;
#[cfg(feature = "quantize")]
mod fake_quantize;
#[cfg(feature = "gguf")]
pub mod gguf;
#[cfg(feature = "quantize")]
pub mod linear;
#[cfg(feature = "cast")]
mod pack;
#[cfg(feature = "quantize")]
pub mod plan;
#[cfg(feature = "predicates")]
pub mod predicates;
#[cfg(feature = "quantize")]
pub mod quantize;
#[cfg(feature = "quantize")]
mod quantize_slices;
#[cfg(feature = "reduce")]
pub mod reduce;
#[cfg(feature = "quantize")]
pub mod scales;
#[cfg(feature = "select")]
pub mod select;
#[cfg(feature = "split")]
pub mod split;
#[cfg(feature = "stats")]
mod stats;
#[cfg(feature = "stochastic")]
pub mod stochastic;

use narrowcast_dispatch::Elementwise;
use narrowcast_types::Storage;

use crate::engine::Map;
use crate::{DType, Error, Result, ScopedContext, TensorView};

/// A tensor's type and shape.
type Described<'a> = (DType, &'a [usize]);

#[inline]
fn require(supported: bool, operation: &'static str, dtype: DType, expected: &'static str) -> Result<()> {
    if supported { Ok(()) } else { Err(Error::UnsupportedDType { operation, dtype, expected }) }
}

/// The types of [`is_value`], for messages.
const VALUES: &str = "float32, float16 or bfloat16";

/// Whether codes can be made from this type, and turned back into it.
fn is_value(dtype: DType) -> bool {
    narrowcast_types::value_type_index(dtype).is_some()
}

#[inline]
pub fn expect_dtype(expected: DType, actual: DType) -> Result<()> {
    if expected == actual { Ok(()) } else { Err(Error::DTypeMismatch { expected, actual }) }
}

#[inline]
pub fn expect_dtype_of(argument: &'static str, expected: DType, actual: DType) -> Result<()> {
    if expected == actual { Ok(()) } else { Err(Error::ArgumentDTypeMismatch { argument, expected, actual }) }
}

fn expect_scale_shape(
    what: &'static str,
    expected: &[usize],
    actual: &[usize],
    reason: &'static str,
) -> Result<()> {
    if expected == actual {
        return Ok(());
    }
    Err(Error::ScaleShapeMismatch { what, expected: expected.into(), actual: actual.into(), reason })
}

impl ScopedContext<'_> {
    /// Calls `work` on `x`, or on an unpacked copy if it is packed.
    #[inline]
    fn with_unpacked<R>(
        &self,
        x: &TensorView<'_>,
        work: impl FnOnce(&TensorView<'_>) -> Result<R>,
    ) -> Result<R> {
        if !x.is_packed() {
            return work(x);
        }
        let job = Map { op: Elementwise::normalize(x.dtype()), x };
        work(&self.run_into_tensor(&job, Storage::unpacked(x.dtype()), x.shape())?.try_view()?)
    }
}
