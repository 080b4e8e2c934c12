//! How far one tensor lies from another.

use alloc::format;

use narrowcast_dispatch::verify::Call;

use crate::engine;
use crate::operators::require;
use crate::{Difference, Error, Result, ScopedContext, TensorView};

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Measures in one pass how far `x` lies from `reference`. The two may have different types.
    ///
    /// Each difference is rounded to f64, and integers of 64 bits lose nothing before that. The sums have a fixed order,
    /// so their bits depend on neither the CPU, nor the strides, nor the number of threads.
    ///
    /// ```
    /// # let context = narrowcast::Context::new()?;
    /// let found = context.difference(&[3f32, 4.0][..].into(), &[3i8, 2][..].into())?;
    /// assert_eq!((found.squared_error, found.squared_reference, found.max_abs_error), (4.0, 25.0, 2.0));
    /// assert_eq!((found.relative_error(), found.rms_error(2)), (0.4, 2f64.sqrt()));
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the shapes differ, or a type is not a float, an integer or bool.
    pub fn difference(&self, reference: &TensorView<'_>, x: &TensorView<'_>) -> Result<Difference> {
        for dtype in [reference.dtype(), x.dtype()] {
            require(dtype.is_numeric(), "Difference", dtype, "floats, integers and bool")?;
        }
        if reference.shape() != x.shape() {
            return Err(Error::InvalidSetting {
                name: "the pair of shapes",
                value: format!("{:?} and {:?}", reference.shape(), x.shape()),
                expected: "the same shape for both tensors",
            });
        }
        let call = Call { operator: "Difference", input: x.dtype() };
        self.summarise(call, Difference::to_words, |engine| {
            engine::difference::difference(engine, [reference, x])
        })
    }
}
