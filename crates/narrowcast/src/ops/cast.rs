//! Cast and CastLike.

use narrowcast_dispatch::{Run, Traffic};
use narrowcast_types::{Output, Storage};

use super::require;
use crate::engine::{self, Elementwise};
use crate::tensor::layout::check_len;
use crate::{
    CastOptions, Context, DType, Element, Result, Slot, Tensor, TensorView, TensorViewMut, memory, text,
};

#[inline]
pub fn check_types(from: DType, to: DType) -> Result<()> {
    [from, to].into_iter().try_for_each(|dtype| {
        require(dtype.is_numeric() || dtype == DType::String, "Cast", dtype, "any type but the complex ones")
    })
}

impl Context {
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
    #[inline]
    pub fn cast_slice<'a, T: Element, S: Slot>(
        &self,
        x: &[T],
        out: &'a mut [S],
    ) -> Result<&'a mut [S::Element]> {
        self.cast_slice_with(x, CastOptions::new(), out)
    }

    /// Like [`cast_slice`](Self::cast_slice), with options.
    #[inline]
    pub fn cast_slice_with<'a, T: Element, S: Slot>(
        &self,
        x: &[T],
        options: CastOptions,
        out: &'a mut [S],
    ) -> Result<&'a mut [S::Element]> {
        check_len("output elements", x.len(), out.len())?;
        let (from, to) = (Storage::unpacked(T::DTYPE), Storage::unpacked(S::Element::DTYPE));
        memory::fill(
            out,
            #[inline(always)]
            |out| {
                self.map_slice(
                    Elementwise::Cast(options),
                    (bytemuck::cast_slice(x), from),
                    (out, to),
                    x.len(),
                )
            },
        )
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
    pub fn cast(&self, x: &TensorView<'_>, to: DType, options: CastOptions) -> Result<Tensor> {
        check_types(x.dtype(), to)?;
        Tensor::filled_by(Storage::onnx(to), x.shape(), |out| self.cast_into(x, options, out))
    }

    /// Casts `x` to the type of `like`, whose shape and elements do not matter.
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
    pub fn cast_into(
        &self,
        x: &TensorView<'_>,
        options: CastOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        check_types(x.dtype(), out.dtype())?;
        out.expect(out.dtype(), x.shape())?;
        match (x.dtype(), out.dtype()) {
            (DType::String, DType::String) => text::copy(x, out.strings),
            (DType::String, _) => text::parse(self, x, options, out.output()),
            (_, DType::String) => text::format(self, x, out.strings),
            _ => self.map(Elementwise::Cast(options), x, out.output()),
        }
    }

    /// Runs an elementwise operator whose arguments have been checked.
    pub(crate) fn map(&self, op: Elementwise, x: &TensorView<'_>, out: (Output<'_>, Storage)) -> Result<()> {
        let to = out.1;
        self.run(op.name(), x.dtype(), out, |engine, out| engine::map(engine, op, x, out, to))
    }

    /// Like `map`, for slices. In line, with constant types, a short call comes down to calling its kernel.
    #[inline(always)]
    pub(crate) fn map_slice(
        &self,
        op: Elementwise,
        (src, from): (&[u8], Storage),
        (dst, to): (Output<'_>, Storage),
        count: usize,
    ) -> Result<()> {
        if !self.can_run_directly(count) {
            return self.map_as_tensor(op, (src, from), (dst, to), count);
        }
        op.apply(self.backend().0, Run { src, from, dst, to, count }, &Traffic::of(0));
        Ok(())
    }

    #[inline(never)]
    fn map_as_tensor(
        &self,
        op: Elementwise,
        x: (&[u8], Storage),
        out: (Output<'_>, Storage),
        count: usize,
    ) -> Result<()> {
        self.map(op, &TensorView::contiguous(x.0, x.1, &[count]), out)
    }
}
