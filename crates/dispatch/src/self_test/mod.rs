//! A quick pass over every kernel of a backend, against the reference. Each family has a file.

mod copy;
mod elementwise;
#[cfg(feature = "gguf")]
mod gguf;
#[cfg(feature = "reduce")]
mod reduce;
mod samples;
#[cfg(feature = "quantize")]
mod scaled;
#[cfg(feature = "select")]
mod select;
#[cfg(feature = "stats")]
mod stats;
#[cfg(feature = "stochastic")]
mod stochastic;

use narrowcast_types::{DType, Error, Output, Storage};

use self::samples::{COUNT, samples};
use crate::verify::{Call, Results};
use crate::{Backend, with_default_float_env};

/// Row lengths that reach every loop over rows.
const WIDTHS: [usize; 9] = [2, 3, 4, 7, 16, 24, 64, 100, COUNT];

/// Checks every kernel of `backend`, and reports the first difference.
pub fn self_test(backend: Backend) -> Result<(), Error> {
    with_default_float_env(|| {
        for dtype in DType::all().filter(|dtype| dtype.is_numeric()) {
            let trial = &Trial { backend, src: &samples(dtype), from: Storage::onnx(dtype) };
            elementwise::check(trial)?;
            #[cfg(feature = "stats")]
            stats::check(trial)?;
            // These take sub-byte elements a byte each.
            #[cfg(feature = "reduce")]
            let unpacked = &Trial { src: &samples::unpacked(dtype), from: Storage::unpacked(dtype), backend };
            #[cfg(feature = "reduce")]
            reduce::check(unpacked)?;
            #[cfg(feature = "select")]
            select::check(unpacked)?;
            #[cfg(feature = "quantize")]
            scaled::check(trial)?;
            #[cfg(feature = "stochastic")]
            stochastic::check(trial)?;
            #[cfg(feature = "gguf")]
            gguf::check(trial)?;
            copy::check(trial)?;
        }
        Ok(())
    })
}

/// A backend, and `COUNT` elements of one type to try it on.
struct Trial<'a> {
    backend: Backend,
    src: &'a [u8],
    from: Storage,
}

impl Trial<'_> {
    /// Has `compute` give `count` elements on the backend and on the reference, and compares them.
    fn compare(
        &self,
        operator: &'static str,
        (to, count): (Storage, usize),
        compute: &dyn Fn(Backend, Output<'_>),
    ) -> Result<(), Error> {
        let results = Results::of(self.backend, to.bytes(count), &mut |backend, dst| {
            compute(backend, dst);
            Ok(())
        })?;
        results.compare(Call { operator, input: self.from.dtype() }, to, 0..to.bytes(count))
    }
}
