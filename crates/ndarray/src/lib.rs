#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![warn(clippy::missing_errors_doc)]

mod operators;

pub use narrowcast;
use narrowcast::{Element, Error, QuantizedView, Result, Tensor, TensorView};
use ndarray::{Array, ArrayRef, Dimension};

pub use self::operators::ArrayExt;

/// `array` as the input of any of narrowcast's operators. Nothing is copied.
///
/// # Errors
///
/// If it has more than [`narrowcast::MAX_RANK`] axes.
pub fn view<A: Element, D: Dimension>(array: &ArrayRef<A, D>) -> Result<TensorView<'_>> {
    narrowcast_foreign::view_of_array(array)
}

/// The result of an operator as an array in standard order. Only a packed tensor is copied, to unpack it.
///
/// # Errors
///
/// If the tensor has another type than `A`, or another number of axes than `D`.
pub fn into_array<A: Element, D: Dimension>(tensor: Tensor) -> Result<Array<A, D>> {
    let (actual, expected) = (tensor.shape().len(), D::NDIM.unwrap_or(tensor.shape().len()));
    if actual != expected {
        return Err(Error::LengthMismatch { what: "axes", expected, actual });
    }
    let mut shape = D::zeros(actual);
    shape.slice_mut().copy_from_slice(tensor.shape());
    Ok(Array::from_shape_vec(shape, tensor.into_vec()?)
        .expect("a tensor has as many elements as its shape says"))
}

/// The values of what [`ArrayExt::quantize`] gave, as f32, f16 or bf16.
///
/// # Errors
///
/// As for [`narrowcast::dequantize`] and [`into_array`].
pub fn dequantize<A: Element, D: Dimension>(quantized: &QuantizedView<'_>) -> Result<Array<A, D>> {
    quantized.validate()?;
    into_array(narrowcast::dequantize(quantized, A::DTYPE)?)
}
