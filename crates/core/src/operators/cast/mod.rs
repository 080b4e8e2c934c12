//! Cast, CastLike and BitCast, and the packing of sub-byte types.
//!
//! ```
//! use narrowcast::{CastOptions, DType};
//!
//! let codes = narrowcast::cast(&[0.5f32, -6.0, 100.0][..].into(), DType::F4E2M1, CastOptions::new())?;
//! assert_eq!(codes.as_bytes(), [0xF1, 0x07]);
//! # Ok::<(), narrowcast::Error>(())
//! ```

mod bits;
mod pack;

use alloc::string::String;
use core::slice;

use narrowcast_dispatch::Elementwise;
use narrowcast_types::Storage;

pub use self::bits::*;
pub use self::pack::*;
use super::require;
use crate::engine::{Map, MapSlice};
use crate::fill::Job;
use crate::fill::in_place::replace_in_place;
use crate::tensor::layout::check_len;
use crate::{
    CastOptions, DType, Element, Result, ScopedContext, Slot, Tensor, TensorView, TensorViewMut, allocate,
    text,
};

#[inline]
pub(crate) fn check_types(from: DType, to: DType) -> Result<()> {
    [from, to].into_iter().try_for_each(|dtype| {
        require(dtype.is_numeric() || dtype == DType::String, "Cast", dtype, "any type but the complex ones")
    })
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Casts `x` into the equally long `out`, with ONNX's defaults, and returns `out` initialised.
    ///
    /// ```
    /// # let context = narrowcast::Context::new()?;
    /// let mut halves = [narrowcast::f16::ZERO; 2];
    /// context.cast_slice(&[0.1f32, 1e6], &mut halves)?;
    /// assert_eq!(halves.map(|half| half.to_bits()), [0x2E66, 0x7C00]);
    ///
    /// let mut room = [core::mem::MaybeUninit::<u8>::uninit(); 2];
    /// assert_eq!(context.cast_slice(&halves, &mut room)?, [0, 255]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the slices differ in length.
    #[inline]
    pub fn cast_slice<'a, T: Element, S: Slot>(
        &self,
        x: &[T],
        out: &'a mut [S],
    ) -> Result<&'a mut [S::Element]> {
        self.cast_slice_with(x, CastOptions::new(), out)
    }

    /// Like [`cast_slice`](Self::cast_slice), with options.
    ///
    /// # Errors
    ///
    /// If the slices differ in length.
    #[inline]
    pub fn cast_slice_with<'a, T: Element, S: Slot>(
        &self,
        x: &[T],
        options: CastOptions,
        out: &'a mut [S],
    ) -> Result<&'a mut [S::Element]> {
        check_len("output elements", x.len(), out.len())?;
        let (from, to) = (Storage::unpacked(T::DTYPE), Storage::unpacked(S::Element::DTYPE));
        let op = const { Elementwise::cast(T::DTYPE, S::Element::DTYPE) }.with_options(options);
        self.map_slice(MapSlice { op, src: bytemuck::cast_slice(x), from, count: x.len() }, out, to)
    }

    /// Casts `x` to a type that is no wider, in its own memory, and returns the front of that memory as the result.
    /// It runs on the calling thread.
    ///
    /// ```
    /// use narrowcast::{CastOptions, bf16};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// let mut weights = [1.0f32, 3.1416];
    /// let halves: &mut [bf16] = context.cast_in_place(&mut weights, CastOptions::new())?;
    /// assert_eq!(halves, [bf16::ONE, bf16::PI]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `U` is wider than `T`, or `T` is `bool`, whose memory may hold nothing but 0 and 1.
    pub fn cast_in_place<'a, T: Element, U: Element>(
        &self,
        x: &'a mut [T],
        options: CastOptions,
    ) -> Result<&'a mut [U]> {
        require(T::DTYPE != DType::Bool, "a cast in place", T::DTYPE, "a source of any other type")?;
        require(
            size_of::<U>() <= size_of::<T>(),
            "a cast in place",
            U::DTYPE,
            "a type no wider than the source",
        )?;
        if self.is_checked() {
            // A mismatch must be found while the input is still whole.
            self.cast_slice_with(x, options, &mut allocate::repeat(U::zeroed(), x.len())?)?;
        }
        let context = self.serial().with_checked(false);
        replace_in_place(x, |from, to| context.cast_slice_with(from, options, to).map(drop))
    }

    /// Casts `x` to the type `to`. A sub-byte result is packed.
    ///
    /// The source's exact value is rounded once, to nearest with ties to even. Floats truncate and
    /// saturate into integers of a byte or more. Strings are read and written as decimal numbers.
    ///
    /// ```
    /// use narrowcast::{CastOptions, DType, TensorView};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// let x = TensorView::from_strs(&["0.3", "1e3"], &[2])?;
    /// let codes = context.cast(&x, DType::F8E4M3Fn, CastOptions::new().saturate(false))?;
    /// let text = context.cast(&codes.view(), DType::String, CastOptions::new())?;
    /// assert_eq!(text.as_strings()?, ["0.3125", "NaN"]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If either type is complex, or a string is not a number, or is one that an integer `to` cannot hold.
    pub fn cast(&self, x: &TensorView<'_>, to: DType, options: CastOptions) -> Result<Tensor> {
        check_types(x.dtype(), to)?;
        let job: &dyn Job = match (x.dtype(), to) {
            (_, DType::String) => {
                let mut tensor = Tensor::of_strings(x.shape())?;
                return self.cast_to_strings(x, tensor.try_view_mut()?.strings).map(|()| tensor);
            }
            (DType::String, _) => &text::Parse { x, options },
            (from, _) => &Map { op: Elementwise::find_cast(from, to).with_options(options), x },
        };
        self.run_into_tensor(job, Storage::onnx(to), x.shape())
    }

    /// Casts `x` to the type of `like`, whose shape and elements do not matter.
    ///
    /// # Errors
    ///
    /// As for [`cast`](Self::cast).
    pub fn cast_like(
        &self,
        x: &TensorView<'_>,
        like: &TensorView<'_>,
        options: CastOptions,
    ) -> Result<Tensor> {
        self.cast(x, like.dtype(), options)
    }

    /// Casts `x` to the type of `out`, which has its shape. This serves both Cast and CastLike.
    ///
    /// Between a packed and an unpacked tensor of one type, it packs or unpacks.
    ///
    /// # Errors
    ///
    /// As for [`cast`](Self::cast), or if `out` has another shape.
    pub fn cast_into(
        &self,
        x: &TensorView<'_>,
        options: CastOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        check_types(x.dtype(), out.dtype())?;
        out.expect("out", out.dtype(), x.shape())?;
        match (x.dtype(), out.dtype()) {
            (_, DType::String) => self.cast_to_strings(x, out.strings),
            (DType::String, _) => self.run_into(&text::Parse { x, options }, out),
            (from, to) => {
                let op = Elementwise::find_cast(from, to).with_options(options);
                self.run_in_line(&Map { op, x }, slice::from_mut(out))
            }
        }
    }

    #[inline(never)]
    fn cast_to_strings(&self, x: &TensorView<'_>, out: &mut [String]) -> Result<()> {
        if x.dtype() != DType::String {
            return text::format(self, x, out);
        }
        text::make_room(x.strings()?, out)?;
        text::overwrite(x.strings()?, out);
        Ok(())
    }
}

pub(crate) mod infer {
    use super::*;
    use crate::TensorSpec;

    /// The result of BitCast.
    ///
    /// # Errors
    ///
    /// As for [`bit_cast`](crate::bit_cast).
    pub fn bit_cast(dtype: DType, shape: &[usize], to: DType) -> Result<TensorSpec> {
        bits::check_widths(dtype, to)?;
        TensorSpec::new(to, shape)
    }

    /// The result of Cast or CastLike.
    ///
    /// # Errors
    ///
    /// As for [`cast`](crate::cast), except for what depends on the elements.
    #[inline]
    pub fn cast(dtype: DType, shape: &[usize], to: DType) -> Result<TensorSpec> {
        check_types(dtype, to)?;
        TensorSpec::new(to, shape)
    }
}
