//! Each operator as a free function, on the default context.

use alloc::vec::Vec;

use crate::*;

macro_rules! on_the_default_context {
    ($(
        $(#[$doc:meta])*
        fn $name:ident$([$($generics:tt)*])?($($argument:ident: $type:ty),*) -> $result:ty;
    )*) => {$(
        $(#[$doc])*
        ///
        #[doc = concat!("This is [`Context::", stringify!($name), "`] on the default context.")]
        ///
        /// # Errors
        ///
        /// As for that method, or if an environment variable that [`Context::new`] reads is invalid.
        #[inline]
        pub fn $name$(<$($generics)*>)?($($argument: $type),*) -> Result<$result> {
            default_context()?.$name($($argument),*)
        }
    )*};
}

#[cfg(feature = "std")]
#[inline]
fn default_context() -> Result<&'static Context> {
    Context::global()
}

#[cfg(not(feature = "std"))]
fn default_context() -> Result<Context> {
    Context::new()
}

#[cfg(feature = "cast")]
on_the_default_context! {
    /// Casts a slice into an equally long one.
    fn cast_slice['a, T: Element, S: Slot](x: &[T], out: &'a mut [S]) -> &'a mut [S::Element];
    /// Casts a slice into an equally long one, with options.
    fn cast_slice_with['a, T: Element, S: Slot](x: &[T], options: CastOptions, out: &'a mut [S])
        -> &'a mut [S::Element];
    /// Casts a slice to a type that is no wider, in its own memory.
    fn cast_in_place[T: Element, U: Element](x: &mut [T], options: CastOptions) -> &mut [U];
    /// Casts a tensor to the type `to`.
    fn cast(x: &TensorView<'_>, to: DType, options: CastOptions) -> Tensor;
    /// Casts a tensor to the type of `like`.
    fn cast_like(x: &TensorView<'_>, like: &TensorView<'_>, options: CastOptions) -> Tensor;
    /// Casts a tensor to the type of `out`, into `out`.
    fn cast_into(x: &TensorView<'_>, options: CastOptions, out: &mut TensorViewMut<'_>) -> ();

    /// Packs a slice of sub-byte elements into ONNX's layout.
    fn pack_slice['a, T: Element, S: Slot<Element = u8>](x: &[T], out: &'a mut [S]) -> &'a mut [u8];
    /// Unpacks ONNX's layout into a slice of sub-byte elements.
    fn unpack_slice['a, S: Slot](packed: &[u8], out: &'a mut [S]) -> &'a mut [S::Element];
    /// Packs a sub-byte tensor into ONNX's layout.
    fn pack(x: &TensorView<'_>) -> Tensor;
    /// Unpacks a sub-byte tensor to one element a byte.
    fn unpack(x: &TensorView<'_>) -> Tensor;
}

#[cfg(feature = "reduce")]
on_the_default_context! {
    /// The maximum of a slice.
    fn reduce_max_slice[T: Element](x: &[T]) -> T;
    /// The maximum of a tensor along `axes`.
    fn reduce_max(x: &TensorView<'_>, axes: &[i64], options: ReduceOptions) -> Tensor;
    /// The maximum of a tensor along `axes`, into `out`.
    fn reduce_max_into(x: &TensorView<'_>, axes: &[i64], options: ReduceOptions, out: &mut TensorViewMut<'_>)
        -> ();

    /// The minimum of a slice.
    fn reduce_min_slice[T: Element](x: &[T]) -> T;
    /// The minimum of a tensor along `axes`.
    fn reduce_min(x: &TensorView<'_>, axes: &[i64], options: ReduceOptions) -> Tensor;
    /// The minimum of a tensor along `axes`, into `out`.
    fn reduce_min_into(x: &TensorView<'_>, axes: &[i64], options: ReduceOptions, out: &mut TensorViewMut<'_>)
        -> ();

    /// The largest magnitude of a slice.
    fn reduce_max_abs_slice[T: Element](x: &[T]) -> T;
    /// The largest magnitude of a tensor along `axes`.
    fn reduce_max_abs(x: &TensorView<'_>, axes: &[i64], options: ReduceOptions) -> Tensor;
    /// The largest magnitude of a tensor along `axes`, into `out`.
    fn reduce_max_abs_into(x: &TensorView<'_>, axes: &[i64], options: ReduceOptions, out: &mut TensorViewMut<'_>)
        -> ();
}

#[cfg(feature = "select")]
on_the_default_context! {
    /// The index of the first largest element of a slice.
    fn arg_max_slice[T: Element](x: &[T]) -> usize;
    /// The index of the largest element along an axis.
    fn arg_max(x: &TensorView<'_>, options: ArgOptions) -> Tensor;
    /// The index of the largest element along an axis, into `out`.
    fn arg_max_into(x: &TensorView<'_>, options: ArgOptions, out: &mut TensorViewMut<'_>) -> ();

    /// The index of the first smallest element of a slice.
    fn arg_min_slice[T: Element](x: &[T]) -> usize;
    /// The index of the smallest element along an axis.
    fn arg_min(x: &TensorView<'_>, options: ArgOptions) -> Tensor;
    /// The index of the smallest element along an axis, into `out`.
    fn arg_min_into(x: &TensorView<'_>, options: ArgOptions, out: &mut TensorViewMut<'_>) -> ();

    /// The `k` best elements along an axis, and their indices.
    fn top_k(x: &TensorView<'_>, k: usize, options: TopKOptions) -> (Tensor, Tensor);
    /// The `k` best elements along an axis, and their indices, into `values` and `indices`.
    fn top_k_into(
        x: &TensorView<'_>, k: usize, options: TopKOptions,
        values: &mut TensorViewMut<'_>, indices: &mut TensorViewMut<'_>
    ) -> ();
}

#[cfg(feature = "stochastic")]
on_the_default_context! {
    /// Casts a tensor to the type `to`, and rounds stochastically.
    fn cast_stochastic(x: &TensorView<'_>, to: DType, options: CastOptions, bits: RandomBits) -> Tensor;
    /// Casts a tensor to the type of `out`, into `out`, and rounds stochastically.
    fn cast_stochastic_into(x: &TensorView<'_>, options: CastOptions, bits: RandomBits, out: &mut TensorViewMut<'_>)
        -> ();
}

#[cfg(all(feature = "quantize", feature = "stochastic"))]
on_the_default_context! {
    /// Quantizes a tensor in blocks, and rounds stochastically.
    fn quantize_stochastic(x: &TensorView<'_>, scheme: Scheme, options: QuantizeOptions, bits: RandomBits)
        -> Quantized;
    /// Quantizes a tensor in blocks into `codes` and `scales`, and rounds stochastically.
    fn quantize_stochastic_into(
        x: &TensorView<'_>, scheme: Scheme, options: QuantizeOptions, bits: RandomBits,
        codes: &mut TensorViewMut<'_>, scales: &mut TensorViewMut<'_>
    ) -> Option<f32>;
}

#[cfg(feature = "predicates")]
on_the_default_context! {
    /// Marks the infinities of a slice in an equally long one.
    fn is_inf_slice['a, T: Element, S: Slot<Element = bool>](x: &[T], out: &'a mut [S]) -> &'a mut [bool];
    /// Marks the infinities of a tensor.
    fn is_inf(x: &TensorView<'_>, options: IsInfOptions) -> Tensor;
    /// Marks the infinities of a tensor in `out`.
    fn is_inf_into(x: &TensorView<'_>, options: IsInfOptions, out: &mut TensorViewMut<'_>) -> ();
    /// Marks the infinities of a tensor, with one bit each.
    fn is_inf_mask(x: &TensorView<'_>, options: IsInfOptions) -> Vec<u8>;
    /// Marks the infinities of a tensor in `out`, with one bit each.
    fn is_inf_mask_into['a, S: Slot<Element = u8>](x: &TensorView<'_>, options: IsInfOptions, out: &'a mut [S])
        -> &'a mut [u8];

    /// Marks the NaNs of a slice in an equally long one.
    fn is_nan_slice['a, T: Element, S: Slot<Element = bool>](x: &[T], out: &'a mut [S]) -> &'a mut [bool];
    /// Marks the NaNs of a tensor.
    fn is_nan(x: &TensorView<'_>) -> Tensor;
    /// Marks the NaNs of a tensor in `out`.
    fn is_nan_into(x: &TensorView<'_>, out: &mut TensorViewMut<'_>) -> ();
    /// Marks the NaNs of a tensor, with one bit each.
    fn is_nan_mask(x: &TensorView<'_>) -> Vec<u8>;
    /// Marks the NaNs of a tensor in `out`, with one bit each.
    fn is_nan_mask_into['a, S: Slot<Element = u8>](x: &TensorView<'_>, out: &'a mut [S]) -> &'a mut [u8];
}

#[cfg(feature = "stats")]
on_the_default_context! {
    /// Counts the NaNs and infinities of a float tensor, and finds its finite range.
    fn stats(x: &TensorView<'_>) -> Stats;
}

#[cfg(feature = "quantize")]
on_the_default_context! {
    /// Quantizes a tensor under the scales that it is given.
    fn quantize_linear(
        x: &TensorView<'_>, scale: &TensorView<'_>, zero_point: Option<&TensorView<'_>>,
        options: QuantizeLinearOptions
    ) -> Tensor;
    /// Quantizes a tensor under the scales that it is given, into `out`.
    fn quantize_linear_into(
        x: &TensorView<'_>, scale: &TensorView<'_>, zero_point: Option<&TensorView<'_>>,
        options: QuantizeLinearOptions, out: &mut TensorViewMut<'_>
    ) -> ();
    /// Dequantizes a tensor under the scales that it is given.
    fn dequantize_linear(
        x: &TensorView<'_>, scale: &TensorView<'_>, zero_point: Option<&TensorView<'_>>,
        options: DequantizeLinearOptions
    ) -> Tensor;
    /// Dequantizes a tensor under the scales that it is given, into `out`.
    fn dequantize_linear_into(
        x: &TensorView<'_>, scale: &TensorView<'_>, zero_point: Option<&TensorView<'_>>,
        options: DequantizeLinearOptions, out: &mut TensorViewMut<'_>
    ) -> ();
    /// Quantizes a tensor to u8, and returns that with the scale and the zero point that it found.
    fn dynamic_quantize_linear(x: &TensorView<'_>) -> (Tensor, f32, u8);
    /// Quantizes a tensor to u8 into `out`, and returns the scale and the zero point that it found.
    fn dynamic_quantize_linear_into(x: &TensorView<'_>, out: &mut TensorViewMut<'_>) -> (f32, u8);

    /// Quantizes a slice in blocks, and finds their scales.
    fn quantize_slice['c, 's, T: Element, C: Slot, S: Slot](
        x: &[T], scheme: Scheme, options: QuantizeOptions, codes: &'c mut [C], scales: &'s mut [S]
    ) -> (&'c mut [C::Element], &'s mut [S::Element], Option<f32>);
    /// The values of a block-quantized slice, into `out`.
    fn dequantize_slice['a, C: Element, S: Element, T: Slot](
        codes: &[C], scales: &[S], scheme: Scheme, tensor_scale: Option<f32>, out: &'a mut [T]
    ) -> &'a mut [T::Element];
    /// Quantizes a tensor in blocks, and finds their scales.
    fn quantize(x: &TensorView<'_>, scheme: Scheme, options: QuantizeOptions) -> Quantized;
    /// Quantizes a tensor in blocks into `codes` and `scales`, and returns the tensor's scale if there is one.
    fn quantize_into(
        x: &TensorView<'_>, scheme: Scheme, options: QuantizeOptions,
        codes: &mut TensorViewMut<'_>, scales: &mut TensorViewMut<'_>
    ) -> Option<f32>;
    /// The values of a block-quantized tensor, as the type `to`.
    fn dequantize(q: &QuantizedView<'_>, to: DType) -> Tensor;
    /// The values of a block-quantized tensor, into `out`.
    fn dequantize_into(q: &QuantizedView<'_>, out: &mut TensorViewMut<'_>) -> ();
    /// The values that quantizing and then dequantizing would give.
    fn fake_quantize(x: &TensorView<'_>, scheme: Scheme, options: QuantizeOptions) -> Tensor;
    /// The values that quantizing and then dequantizing would give, into `out`.
    fn fake_quantize_into(x: &TensorView<'_>, scheme: Scheme, options: QuantizeOptions, out: &mut TensorViewMut<'_>)
        -> ();
    /// Measures how far `x` lies from `reference`.
    fn difference(reference: &TensorView<'_>, x: &TensorView<'_>) -> Difference;
    /// Prepares a scheme for many short calls on rows of `row_len` values.
    fn plan_quantize(scheme: Scheme, values: DType, row_len: usize, options: QuantizeOptions) -> QuantizePlan;
}

#[cfg(feature = "split")]
on_the_default_context! {
    /// Cuts a tensor along an axis into views, copying nothing.
    fn split_to_sequence['a](x: &TensorView<'a>, split: Split<'_>, options: SplitOptions) -> Vec<TensorView<'a>>;
    /// Cuts a tensor along an axis into contiguous copies.
    fn split_to_sequence_owned(x: &TensorView<'_>, split: Split<'_>, options: SplitOptions) -> Vec<Tensor>;
    /// Cuts a tensor along an axis, and copies the parts into `outs`.
    fn split_to_sequence_into(
        x: &TensorView<'_>, split: Split<'_>, options: SplitOptions, outs: &mut [TensorViewMut<'_>]
    ) -> ();

    /// Joins tensors along an axis.
    fn concat(parts: &[TensorView<'_>], options: ConcatOptions) -> Tensor;
    /// Joins tensors along an axis, into `out`.
    fn concat_into(parts: &[TensorView<'_>], options: ConcatOptions, out: &mut TensorViewMut<'_>) -> ();
}

#[cfg(feature = "gguf")]
on_the_default_context! {
    /// Quantizes each row of a tensor to one of GGUF's block formats.
    fn quantize_gguf(x: &TensorView<'_>, format: GgufFormat, importance: Option<&TensorView<'_>>) -> Tensor;
    /// Quantizes each row of a tensor to one of GGUF's block formats, into `out`.
    fn quantize_gguf_into(
        x: &TensorView<'_>, format: GgufFormat, importance: Option<&TensorView<'_>>, out: &mut TensorViewMut<'_>
    ) -> ();
    /// Dequantizes GGUF blocks to the type `to`.
    fn dequantize_gguf(blocks: &TensorView<'_>, format: GgufFormat, to: DType) -> Tensor;
    /// Dequantizes GGUF blocks to the type of `out`, into `out`.
    fn dequantize_gguf_into(blocks: &TensorView<'_>, format: GgufFormat, out: &mut TensorViewMut<'_>) -> ();
}
