//! BitCast, which is a copy under another type.

use narrowcast_dispatch::Elementwise;
use narrowcast_types::Storage;

use crate::engine::{Map, copy_for};
use crate::operators::require;
use crate::{DType, Error, Result, ScopedContext, Tensor, TensorView, TensorViewMut};

pub(super) fn check_widths(from: DType, to: DType) -> Result<()> {
    for dtype in [from, to] {
        require(dtype != DType::String, "BitCast", dtype, "any type but strings")?;
    }
    if from.bits() == to.bits() { Ok(()) } else { Err(Error::WidthMismatch { from, to }) }
}

/// Sub-byte codes may have to be packed, or to lose the spare bits of their bytes.
fn copy(dtype: DType, otherwise: Elementwise) -> Elementwise {
    if dtype.is_sub_byte() { Elementwise::normalize(dtype) } else { otherwise }
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// ONNX's BitCast: the bits of each element of `x`, as an element of the type `to`.
    ///
    /// ```
    /// # let context = narrowcast::Context::new()?;
    /// let bits = context.bit_cast(&[1f32, -0.0][..].into(), narrowcast::DType::U32)?;
    /// assert_eq!(bits.as_slice::<u32>()?, [0x3F80_0000, 0x8000_0000]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the two types differ in width, or one is that of strings.
    pub fn bit_cast(&self, x: &TensorView<'_>, to: DType) -> Result<Tensor> {
        check_widths(x.dtype(), to)?;
        self.run_into_tensor(
            &Map { op: copy(to, Elementwise::COPY), x: &x.retyped(to)? },
            Storage::onnx(to),
            x.shape(),
        )
    }

    /// Like [`bit_cast`](Self::bit_cast), to the type of `out`. In a slice of `bool`, any byte but 0 becomes `true`.
    ///
    /// # Errors
    ///
    /// As for [`bit_cast`](Self::bit_cast), or if `out` has another shape.
    pub fn bit_cast_into(&self, x: &TensorView<'_>, out: &mut TensorViewMut<'_>) -> Result<()> {
        let to = out.dtype();
        check_widths(x.dtype(), to)?;
        out.expect("out", to, x.shape())?;
        self.run_in_line(&Map { op: copy(to, copy_for(out)), x: &x.retyped(to)? }, core::slice::from_mut(out))
    }
}
