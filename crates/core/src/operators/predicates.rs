//! IsInf and IsNaN, as bools or as a bit mask.
//!
//! ```
//! let mask = narrowcast::is_nan_mask(&[1.0, f32::NAN, 2.0, f32::NAN][..].into())?;
//! assert_eq!(mask, [0b1010]);
//! # Ok::<(), narrowcast::Error>(())
//! ```

use alloc::vec::Vec;

use narrowcast_dispatch::Elementwise;
use narrowcast_types::Storage;

use super::require;
use crate::engine::{Map, MapSlice};
use crate::tensor::layout::check_len;
use crate::{DType, Element, IsInfOptions, Result, ScopedContext, Slot, Tensor, TensorView, TensorViewMut};

const BOOLS: Storage = Storage::onnx(DType::Bool);

#[inline]
pub(crate) fn check_type(operator: &'static str, dtype: DType) -> Result<()> {
    require(dtype.is_float(), operator, dtype, "the float types")
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Marks the infinities of either sign in the equally long `out`, and returns it initialised.
    ///
    /// ```
    /// # let context = narrowcast::Context::new()?;
    /// let mut found = [false; 3];
    /// context.is_inf_slice(&[f32::NAN, f32::NEG_INFINITY, f32::MAX], &mut found)?;
    /// assert_eq!(found, [false, true, false]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the type is not a float, or the slices differ in length.
    #[inline]
    pub fn is_inf_slice<'a, T: Element, S: Slot<Element = bool>>(
        &self,
        x: &[T],
        out: &'a mut [S],
    ) -> Result<&'a mut [bool]> {
        self.test_slice(const { Elementwise::is_inf(T::DTYPE, IsInfOptions::new()) }, x, out)
    }

    /// A bool tensor that marks the infinities of `x`. A float type that has none gives all false.
    ///
    /// # Errors
    ///
    /// If the type is not a float.
    pub fn is_inf(&self, x: &TensorView<'_>, options: IsInfOptions) -> Result<Tensor> {
        self.test(Elementwise::is_inf(x.dtype(), options), x)
    }

    /// Like [`is_inf`](Self::is_inf), into a bool tensor of the same shape.
    ///
    /// # Errors
    ///
    /// As for [`is_inf`](Self::is_inf), or if an output has the wrong type or shape.
    pub fn is_inf_into(
        &self,
        x: &TensorView<'_>,
        options: IsInfOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        self.test_into(Elementwise::is_inf(x.dtype(), options), x, out)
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
    ///
    /// # Errors
    ///
    /// As for [`is_inf`](Self::is_inf).
    pub fn is_inf_mask(&self, x: &TensorView<'_>, options: IsInfOptions) -> Result<Vec<u8>> {
        self.mask(Elementwise::is_inf(x.dtype(), options), x)
    }

    /// Like [`is_inf_mask`](Self::is_inf_mask), into `x.len().div_ceil(8)` bytes, which it returns initialised.
    ///
    /// # Errors
    ///
    /// As for [`is_inf`](Self::is_inf), or if `out` does not have exactly the bytes of the mask.
    pub fn is_inf_mask_into<'a, S: Slot<Element = u8>>(
        &self,
        x: &TensorView<'_>,
        options: IsInfOptions,
        out: &'a mut [S],
    ) -> Result<&'a mut [u8]> {
        self.mask_into(Elementwise::is_inf(x.dtype(), options), x, out)
    }

    /// Marks the NaNs in the equally long `out`, and returns it initialised.
    ///
    /// ```
    /// # let context = narrowcast::Context::new()?;
    /// assert_eq!(context.is_nan_slice(&[f32::NAN, f32::INFINITY], &mut [false; 2])?, [true, false]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the type is not a float, or the slices differ in length.
    #[inline]
    pub fn is_nan_slice<'a, T: Element, S: Slot<Element = bool>>(
        &self,
        x: &[T],
        out: &'a mut [S],
    ) -> Result<&'a mut [bool]> {
        self.test_slice(const { Elementwise::is_nan(T::DTYPE) }, x, out)
    }

    /// A bool tensor that marks the NaNs of `x`. A float type that has none gives all false.
    ///
    /// # Errors
    ///
    /// If the type is not a float.
    pub fn is_nan(&self, x: &TensorView<'_>) -> Result<Tensor> {
        self.test(Elementwise::is_nan(x.dtype()), x)
    }

    /// Like [`is_nan`](Self::is_nan), into a bool tensor of the same shape.
    ///
    /// # Errors
    ///
    /// As for [`is_nan`](Self::is_nan), or if an output has the wrong type or shape.
    pub fn is_nan_into(&self, x: &TensorView<'_>, out: &mut TensorViewMut<'_>) -> Result<()> {
        self.test_into(Elementwise::is_nan(x.dtype()), x, out)
    }

    /// Marks the NaNs with one bit each, as [`is_inf_mask`](Self::is_inf_mask) does.
    ///
    /// # Errors
    ///
    /// As for [`is_nan`](Self::is_nan).
    pub fn is_nan_mask(&self, x: &TensorView<'_>) -> Result<Vec<u8>> {
        self.mask(Elementwise::is_nan(x.dtype()), x)
    }

    /// Like [`is_nan_mask`](Self::is_nan_mask), into `x.len().div_ceil(8)` bytes, which it returns initialised.
    ///
    /// # Errors
    ///
    /// As for [`is_nan`](Self::is_nan), or if `out` does not have exactly the bytes of the mask.
    pub fn is_nan_mask_into<'a, S: Slot<Element = u8>>(
        &self,
        x: &TensorView<'_>,
        out: &'a mut [S],
    ) -> Result<&'a mut [u8]> {
        self.mask_into(Elementwise::is_nan(x.dtype()), x, out)
    }

    #[inline(always)]
    fn test_slice<'a, T: Element, S: Slot<Element = bool>>(
        &self,
        op: Elementwise,
        x: &[T],
        out: &'a mut [S],
    ) -> Result<&'a mut [bool]> {
        check_type(op.name(), T::DTYPE)?;
        check_len("output elements", x.len(), out.len())?;
        let (src, from) = (bytemuck::cast_slice(x), Storage::unpacked(T::DTYPE));
        self.map_slice(MapSlice { op, src, from, count: x.len() }, out, BOOLS)
    }

    fn test(&self, op: Elementwise, x: &TensorView<'_>) -> Result<Tensor> {
        check_type(op.name(), x.dtype())?;
        self.run_into_tensor(&Map { op, x }, BOOLS, x.shape())
    }

    fn test_into(&self, op: Elementwise, x: &TensorView<'_>, out: &mut TensorViewMut<'_>) -> Result<()> {
        check_type(op.name(), x.dtype())?;
        out.expect("out", DType::Bool, x.shape())?;
        self.run_in_line(&Map { op, x }, core::slice::from_mut(out))
    }

    fn mask(&self, op: Elementwise, x: &TensorView<'_>) -> Result<Vec<u8>> {
        check_type(op.name(), x.dtype())?;
        self.run_into_vec(&Map { op, x }, x.len().div_ceil(8), Storage::BIT_MASK)
    }

    fn mask_into<'a, S: Slot<Element = u8>>(
        &self,
        op: Elementwise,
        x: &TensorView<'_>,
        out: &'a mut [S],
    ) -> Result<&'a mut [u8]> {
        check_type(op.name(), x.dtype())?;
        check_len("output bytes", x.len().div_ceil(8), out.len())?;
        self.run_into_slots(&Map { op, x }, out, Storage::BIT_MASK)
    }
}

pub(crate) mod infer {
    use super::*;
    use crate::TensorSpec;

    /// The result of IsInf. The bit mask has [`TensorSpec::len`] bits.
    ///
    /// # Errors
    ///
    /// As for [`is_inf`](crate::is_inf), except for what depends on the elements.
    #[inline]
    pub fn is_inf(dtype: DType, shape: &[usize]) -> Result<TensorSpec> {
        check_type("IsInf", dtype)?;
        TensorSpec::new(DType::Bool, shape)
    }

    /// The result of IsNaN. The bit mask has [`TensorSpec::len`] bits.
    ///
    /// # Errors
    ///
    /// As for [`is_nan`](crate::is_nan), except for what depends on the elements.
    #[inline]
    pub fn is_nan(dtype: DType, shape: &[usize]) -> Result<TensorSpec> {
        check_type("IsNaN", dtype)?;
        TensorSpec::new(DType::Bool, shape)
    }
}
