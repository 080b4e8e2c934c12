//! The operators, as methods of an array.

use narrowcast::{
    ArgOptions, CastOptions, Element, GgufFormat, IsInfOptions, QuantizeOptions, Quantized, ReduceOptions,
    Result, Scheme, TopKOptions,
};
use ndarray::{Array, ArrayRef, Axis, Dimension};

use crate::{into_array, view};

mod sealed {
    pub trait Array<A, D> {
        fn array(&self) -> &ndarray::ArrayRef<A, D>;
    }

    impl<A, D> Array<A, D> for ndarray::ArrayRef<A, D> {
        fn array(&self) -> &Self {
            self
        }
    }
}

const REDUCE: ReduceOptions = ReduceOptions::new().keepdims(false);

/// No array has an axis so high that it would turn negative.
fn number(axis: Axis) -> i64 {
    axis.index().try_into().unwrap_or(i64::MAX)
}

fn arg_options<I: Element>(axis: Axis) -> ArgOptions {
    ArgOptions::new().axis(number(axis)).keepdims(false).index_dtype(Some(I::DTYPE))
}

/// narrowcast's operators on every array and view of `A`. Each gives a new array in standard order.
///
/// A method's rules and its errors are those of the function of the same name in [`narrowcast`].
#[expect(clippy::missing_errors_doc, reason = "they are stated once, above")]
pub trait ArrayExt<A: Element, D: Dimension>: sealed::Array<A, D> {
    /// Each element as a `B`, rounded once. Floats saturate into float8 and into integers.
    fn cast<B: Element>(&self) -> Result<Array<B, D>> {
        self.cast_with(CastOptions::new())
    }

    /// Like [`cast`](Self::cast), with options.
    fn cast_with<B: Element>(&self, options: CastOptions) -> Result<Array<B, D>> {
        into_array(narrowcast::cast(&view(self.array())?, B::DTYPE, options)?)
    }

    /// The maximum along `axis`. It is NaN wherever an element is.
    fn reduce_max(&self, axis: Axis) -> Result<Array<A, D::Smaller>> {
        into_array(narrowcast::reduce_max(&view(self.array())?, &[number(axis)], REDUCE)?)
    }

    /// The minimum along `axis`.
    fn reduce_min(&self, axis: Axis) -> Result<Array<A, D::Smaller>> {
        into_array(narrowcast::reduce_min(&view(self.array())?, &[number(axis)], REDUCE)?)
    }

    /// The largest magnitude along `axis`.
    fn reduce_max_abs(&self, axis: Axis) -> Result<Array<A, D::Smaller>> {
        into_array(narrowcast::reduce_max_abs(&view(self.array())?, &[number(axis)], REDUCE)?)
    }

    /// The maximum of all the elements.
    fn reduce_max_all(&self) -> Result<A> {
        Ok(narrowcast::reduce_max(&view(self.array())?, &[], REDUCE)?.into_vec()?[0])
    }

    /// The minimum of all the elements.
    fn reduce_min_all(&self) -> Result<A> {
        Ok(narrowcast::reduce_min(&view(self.array())?, &[], REDUCE)?.into_vec()?[0])
    }

    /// The index of the first maximum along `axis`, as any integer `I` of 8 to 64 bits that can hold it.
    fn arg_max<I: Element>(&self, axis: Axis) -> Result<Array<I, D::Smaller>> {
        into_array(narrowcast::arg_max(&view(self.array())?, arg_options::<I>(axis))?)
    }

    /// The index of the first minimum along `axis`.
    fn arg_min<I: Element>(&self, axis: Axis) -> Result<Array<I, D::Smaller>> {
        into_array(narrowcast::arg_min(&view(self.array())?, arg_options::<I>(axis))?)
    }

    /// The `k` largest elements along `axis`, from the largest down, and their indices.
    fn top_k<I: Element>(&self, k: usize, axis: Axis) -> Result<(Array<A, D>, Array<I, D>)> {
        let options = TopKOptions::new().axis(number(axis)).index_dtype(Some(I::DTYPE));
        let (values, indices) = narrowcast::top_k(&view(self.array())?, k, options)?;
        Ok((into_array(values)?, into_array(indices)?))
    }

    /// Which elements are infinite.
    fn is_inf(&self) -> Result<Array<bool, D>> {
        into_array(narrowcast::is_inf(&view(self.array())?, IsInfOptions::new())?)
    }

    /// Codes and scales in blocks. [`dequantize`](crate::dequantize) is the inverse.
    fn quantize(&self, scheme: Scheme, options: QuantizeOptions) -> Result<Quantized> {
        narrowcast::quantize(&view(self.array())?, scheme, options)
    }

    /// The bytes of each row in one of GGUF's block formats. `importance` has an entry for each column.
    fn quantize_gguf(&self, format: GgufFormat, importance: Option<&[f32]>) -> Result<Array<u8, D>> {
        into_array(narrowcast::quantize_gguf(
            &view(self.array())?,
            format,
            importance.map(Into::into).as_ref(),
        )?)
    }

    /// The values of such bytes, as f32, f16 or bf16.
    fn dequantize_gguf<B: Element>(&self, format: GgufFormat) -> Result<Array<B, D>> {
        into_array(narrowcast::dequantize_gguf(&view(self.array())?, format, B::DTYPE)?)
    }
}

impl<A: Element, D: Dimension> ArrayExt<A, D> for ArrayRef<A, D> {}
