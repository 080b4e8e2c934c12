//! A quick pass over every kernel of a backend, against the reference.

mod samples;

use narrowcast_types::{DType, Error, Output, Storage};

pub use self::samples::COUNT;
use self::samples::samples;
use crate::verify::{Call, Results};
use crate::{Backend, with_default_float_env};

/// Row lengths that reach every loop over rows.
pub const WIDTHS: [usize; 9] = [2, 3, 4, 7, 16, 24, 64, 100, COUNT];

/// Checks every kernel of `backend`, and reports the first difference.
pub fn self_test(backend: Backend) -> Result<(), Error> {
    with_default_float_env(|| {
        for dtype in DType::all().filter(|dtype| dtype.is_numeric()) {
            let trial = &Trial { backend, src: &samples(dtype), from: Storage::onnx(dtype) };
            crate::elementwise::self_test(trial)?;
            #[cfg(feature = "stats")]
            crate::stats::self_test(trial)?;
            // These take sub-byte elements a byte each.
            #[cfg(feature = "reduce")]
            let unpacked = &Trial { src: &samples::unpacked(dtype), from: Storage::unpacked(dtype), backend };
            #[cfg(feature = "reduce")]
            crate::reduce::self_test(unpacked)?;
            #[cfg(feature = "select")]
            crate::select::self_test(unpacked)?;
            #[cfg(feature = "quantize")]
            [
                crate::scaled::self_test,
                crate::groups::self_test,
                crate::search::self_test,
                crate::whole_tensor::self_test,
            ]
            .iter()
            .try_for_each(|check| check(trial))?;
            #[cfg(feature = "stochastic")]
            crate::stochastic::self_test(trial)?;
            #[cfg(feature = "gguf")]
            crate::gguf::self_test(trial)?;
            #[cfg(feature = "pack")]
            crate::pack::self_test(trial)?;
            #[cfg(feature = "product")]
            crate::product::self_test(trial)?;
            crate::copy::self_test(trial)?;
            #[cfg(feature = "split")]
            crate::split::self_test(trial)?;
        }
        Ok(())
    })
}

/// A backend, and `COUNT` elements of one type to try it on.
pub struct Trial<'a> {
    pub backend: Backend,
    pub src: &'a [u8],
    pub from: Storage,
}

impl Trial<'_> {
    /// If its elements can be codes, gives `check` a trial of each type that their values can have.
    #[cfg(feature = "quantize")]
    pub fn with_each_value_type(&self, check: &dyn Fn(&Trial<'_>) -> Result<(), Error>) -> Result<(), Error> {
        let are_codes = self.from.dtype().is_quantized() || self.from.dtype() == DType::I32;
        let mut types = narrowcast_types::VALUE_TYPES.into_iter().filter(|_| are_codes);
        types.try_for_each(|values| {
            check(&Trial { src: &samples(values), from: Storage::onnx(values), ..*self })
        })
    }

    /// Has `compute` give `count` elements on the backend and on the reference, and compares them.
    pub fn compare(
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
