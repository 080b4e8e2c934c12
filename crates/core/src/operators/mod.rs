//! The operators, by family. Each function here is also at the root of the crate, and is a method of
//! [`Context`](crate::Context).

#[cfg(feature = "cast")]
pub mod cast;
#[cfg(feature = "gguf")]
pub mod gguf;
#[cfg(feature = "quantize")]
pub mod linear;
#[cfg(feature = "pack")]
pub mod pack;
#[cfg(feature = "predicates")]
pub mod predicates;
#[cfg(feature = "product")]
pub mod product;
#[cfg(feature = "quantize")]
pub mod quantize;
#[cfg(feature = "reduce")]
pub mod reduce;
#[cfg(feature = "select")]
pub mod select;
#[cfg(feature = "split")]
pub mod split;
#[cfg(feature = "stats")]
pub mod stats;
#[cfg(feature = "stochastic")]
pub mod stochastic;

use narrowcast_dispatch::Elementwise;
use narrowcast_types::{Storage, seldom};

use crate::engine::Map;
use crate::tensor::layout::refuse;
use crate::{DType, Error, Result, ScopedContext, Tensor, TensorView};

/// A tensor's type and shape.
type Described<'a> = (DType, &'a [usize]);

#[inline]
fn require(supported: bool, operation: &'static str, dtype: DType, expected: &'static str) -> Result<()> {
    if supported { Ok(()) } else { refuse(Error::UnsupportedDType { operation, dtype, expected }) }
}

/// The types of [`is_value`], for messages.
const VALUES: &str = "float32, float16 or bfloat16";

/// Whether codes can be made from this type, and turned back into it.
fn is_value(dtype: DType) -> bool {
    narrowcast_types::value_type_index(dtype).is_some()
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
    #[inline(always)]
    fn with_unpacked<R>(
        &self,
        x: &TensorView<'_>,
        work: impl FnOnce(&TensorView<'_>) -> Result<R>,
    ) -> Result<R> {
        self.with_unpacked_if(x.is_packed(), x, work)
    }

    #[inline(always)]
    fn with_unpacked_if<R>(
        &self,
        unpacks: bool,
        x: &TensorView<'_>,
        work: impl FnOnce(&TensorView<'_>) -> Result<R>,
    ) -> Result<R> {
        let (copy, view);
        // With a single call, `work` is compiled in line.
        work(if unpacks {
            seldom();
            copy = self.unpacked_copy(x)?;
            view = copy.try_view()?;
            &view
        } else {
            x
        })
    }

    #[cold]
    fn unpacked_copy(&self, x: &TensorView<'_>) -> Result<Tensor> {
        let job = Map { op: Elementwise::normalize(x.dtype()), x };
        self.run_into_tensor(&job, Storage::unpacked(x.dtype()), x.shape())
    }

    /// Calls `work` on the bytes of `x`, or on those of a copy if it is not contiguous.
    fn with_bytes<R>(&self, x: &TensorView<'_>, work: impl FnOnce(&[u8]) -> Result<R>) -> Result<R> {
        match x.contiguous_bytes() {
            Some(bytes) => work(bytes),
            None => work(
                self.run_into_tensor(&Map { op: Elementwise::COPY, x }, x.storage, x.shape())?.as_bytes(),
            ),
        }
    }
}
