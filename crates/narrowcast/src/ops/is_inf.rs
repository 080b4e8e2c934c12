//! IsInf.

use alloc::vec::Vec;

use narrowcast_types::Storage;

use super::require;
use crate::engine::Elementwise;
use crate::tensor::layout::check_len;
use crate::{Context, DType, Element, IsInfOptions, Result, Slot, Tensor, TensorView, TensorViewMut, memory};

const BOOLS: Storage = Storage::onnx(DType::Bool);

#[inline]
pub fn check_type(dtype: DType) -> Result<()> {
    require(dtype.is_float(), "IsInf", dtype, "the float types")
}

impl Context {
    /// Marks the infinities of either sign in the equally long `out`, and returns it initialised.
    ///
    /// ```
    /// # let context = narrowcast::Context::new()?;
    /// let mut found = [false; 3];
    /// context.is_inf_slice(&[f32::NAN, f32::NEG_INFINITY, f32::MAX], &mut found)?;
    /// assert_eq!(found, [false, true, false]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    #[inline]
    pub fn is_inf_slice<'a, T: Element, S: Slot<Element = bool>>(
        &self,
        x: &[T],
        out: &'a mut [S],
    ) -> Result<&'a mut [bool]> {
        check_type(T::DTYPE)?;
        check_len("output elements", x.len(), out.len())?;
        let (op, src) = (Elementwise::IsInf(IsInfOptions::new()), bytemuck::cast_slice(x));
        memory::fill(
            out,
            #[inline(always)]
            |out| self.map_slice(op, (src, Storage::unpacked(T::DTYPE)), (out, BOOLS), x.len()),
        )
    }

    /// A bool tensor that marks the infinities of `x`. A float type that has none gives all false.
    pub fn is_inf(&self, x: &TensorView<'_>, options: IsInfOptions) -> Result<Tensor> {
        check_type(x.dtype())?;
        Tensor::filled_by(BOOLS, x.shape(), |out| self.is_inf_into(x, options, out))
    }

    /// Like [`is_inf`](Self::is_inf), into a bool tensor of the same shape.
    pub fn is_inf_into(
        &self,
        x: &TensorView<'_>,
        options: IsInfOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        check_type(x.dtype())?;
        out.expect(DType::Bool, x.shape())?;
        self.map(Elementwise::IsInf(options), x, out.output())
    }

    /// Marks the infinities with one bit each, in row-major order, lowest bit first. Spare bits are zero.
    ///
    /// ```
    /// use narrowcast::{IsInfOptions, TensorView};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// let x = TensorView::new(&[f64::INFINITY, f64::NEG_INFINITY, f64::INFINITY], &[3])?;
    /// assert_eq!(context.is_inf_mask(&x, IsInfOptions::new().detect_negative(false))?, [0b101]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    pub fn is_inf_mask(&self, x: &TensorView<'_>, options: IsInfOptions) -> Result<Vec<u8>> {
        check_type(x.dtype())?;
        memory::new_filled(x.len().div_ceil(8), |out| self.is_inf_mask_into(x, options, out).map(drop))
    }

    /// Like [`is_inf_mask`](Self::is_inf_mask), into `x.len().div_ceil(8)` bytes, which it returns initialised.
    pub fn is_inf_mask_into<'a, S: Slot<Element = u8>>(
        &self,
        x: &TensorView<'_>,
        options: IsInfOptions,
        out: &'a mut [S],
    ) -> Result<&'a mut [u8]> {
        check_type(x.dtype())?;
        check_len("output bytes", x.len().div_ceil(8), out.len())?;
        memory::fill(out, |out| self.map(Elementwise::IsInf(options), x, (out, Storage::BIT_MASK)))
    }
}
