//! Type and shape inference. It never reads an input's elements.

use narrowcast::{DType, ReduceOptions, TensorSpec, infer};

use narrowcast_foreign::{PerOperand, memory};

use crate::options::{Options, SplitInput};
use crate::status::{Result, guard};
use crate::*;

/// The most axes that a tensor can have.
pub const NARROWCAST_MAX_RANK: usize = 64;
const _: () = assert!(NARROWCAST_MAX_RANK <= narrowcast::MAX_RANK);

/// The type and shape of a result.
#[repr(C)]
pub struct narrowcast_spec {
    /// A `narrowcast_dtype`.
    pub dtype: i32,
    /// The number of axes.
    pub rank: usize,
    /// The length of each axis.
    pub shape: [i64; NARROWCAST_MAX_RANK],
    /// The number of elements, which is also the bytes of an unpacked sub-byte tensor.
    pub count: usize,
    /// Bytes in the result, with sub-byte types packed.
    pub bytes: usize,
}

impl From<&TensorSpec> for narrowcast_spec {
    fn from(spec: &TensorSpec) -> Self {
        let bytes = match spec.dtype() {
            DType::String => spec.len().saturating_mul(size_of::<narrowcast_string>()),
            _ => spec.byte_len(),
        };
        let shape = std::array::from_fn(|axis| spec.shape().get(axis).map_or(0, |&len| len as i64));
        Self { dtype: spec.dtype().to_onnx(), rank: spec.shape().len(), shape, count: spec.len(), bytes }
    }
}

/// # Safety
/// The pointers are null, or what their types say.
pub(crate) unsafe fn infer_one(
    x: *const narrowcast_tensor,
    result: *mut narrowcast_spec,
    infer: impl FnOnce(DType, &[usize]) -> Result<TensorSpec>,
) -> narrowcast_status {
    // SAFETY: as the caller promises. The inputs are done with before the result is borrowed.
    guard(|| unsafe {
        let (dtype, shape) = pointers::one("x", x)?.describe()?;
        let spec = infer(dtype, &shape)?;
        pointers::room("result", result, 1)?[0].write((&spec).into());
        Ok(())
    })
}

/// # Safety
/// As for `infer_one`.
unsafe fn infer_two(
    x: *const narrowcast_tensor,
    [first, second]: [(&str, *mut narrowcast_spec); 2],
    infer: impl FnOnce(DType, &[usize]) -> Result<(TensorSpec, TensorSpec)>,
) -> narrowcast_status {
    // SAFETY: as the caller promises. The inputs are done with before the results are borrowed.
    unsafe {
        infer_one(x, first.1, |dtype, shape| {
            let specs = infer(dtype, shape)?;
            pointers::check(first.0, first.1, 1)?;
            pointers::room(second.0, second.1, 1)?[0].write((&specs.1).into());
            Ok(specs.0)
        })
    }
}

/// The result of Cast or CastLike. Inference never looks at the `data` or `strides` of `x`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_cast(
    x: *const narrowcast_tensor,
    to: i32,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { infer_one(x, result, |dtype, shape| Ok(infer::cast(dtype, shape, DType::from_onnx(to)?)?)) }
}

/// The result of a stochastic cast, which takes fewer types.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_cast_stochastic(
    x: *const narrowcast_tensor,
    to: i32,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe {
        infer_one(x, result, |dtype, shape| Ok(infer::cast_stochastic(dtype, shape, DType::from_onnx(to)?)?))
    }
}

/// The codes of DynamicQuantizeLinear.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_dynamic_quantize_linear(
    x: *const narrowcast_tensor,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { infer_one(x, result, |dtype, shape| Ok(infer::dynamic_quantize_linear(dtype, shape)?)) }
}

/// The result of IsInf. The bit mask takes `(count + 7) / 8` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_is_inf(
    x: *const narrowcast_tensor,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { infer_one(x, result, |dtype, shape| Ok(infer::is_inf(dtype, shape)?)) }
}

/// The result of IsNaN. The bit mask takes `(count + 7) / 8` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_is_nan(
    x: *const narrowcast_tensor,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { infer_one(x, result, |dtype, shape| Ok(infer::is_nan(dtype, shape)?)) }
}

/// # Safety
/// The pointers are null, or what their types say.
unsafe fn infer_reduction(
    infer: fn(DType, &[usize], &[i64], ReduceOptions) -> narrowcast::Result<TensorSpec>,
    x: *const narrowcast_tensor,
    (axes, count): (*const i64, usize),
    options: *const narrowcast_reduce_options,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: as the caller promises.
    unsafe {
        infer_one(x, result, |dtype, shape| {
            Ok(infer(dtype, shape, pointers::many("axes", axes, count)?, Options::read(options)?)?)
        })
    }
}

/// The result of ReduceMax.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_reduce_max(
    x: *const narrowcast_tensor,
    axes: *const i64,
    axis_count: usize,
    options: *const narrowcast_reduce_options,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { infer_reduction(infer::reduce_max, x, (axes, axis_count), options, result) }
}

/// The result of ReduceMin.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_reduce_min(
    x: *const narrowcast_tensor,
    axes: *const i64,
    axis_count: usize,
    options: *const narrowcast_reduce_options,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { infer_reduction(infer::reduce_min, x, (axes, axis_count), options, result) }
}

/// The largest magnitudes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_reduce_max_abs(
    x: *const narrowcast_tensor,
    axes: *const i64,
    axis_count: usize,
    options: *const narrowcast_reduce_options,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { infer_reduction(infer::reduce_max_abs, x, (axes, axis_count), options, result) }
}

/// The result of ArgMax.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_arg_max(
    x: *const narrowcast_tensor,
    options: *const narrowcast_arg_options,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { infer_one(x, result, |dtype, shape| Ok(infer::arg_max(dtype, shape, Options::read(options)?)?)) }
}

/// The result of ArgMin.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_arg_min(
    x: *const narrowcast_tensor,
    options: *const narrowcast_arg_options,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { infer_one(x, result, |dtype, shape| Ok(infer::arg_min(dtype, shape, Options::read(options)?)?)) }
}

/// The values and the indices of TopK.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_top_k(
    x: *const narrowcast_tensor,
    k: usize,
    options: *const narrowcast_top_k_options,
    values: *mut narrowcast_spec,
    indices: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe {
        infer_two(x, [("values", values), ("indices", indices)], |dtype, shape| {
            Ok(infer::top_k(dtype, shape, k, Options::read(options)?)?)
        })
    }
}

/// The result of Concat or ConcatFromSequence on `count` parts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_concat(
    parts: *const narrowcast_tensor,
    count: usize,
    options: *const narrowcast_concat_options,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say. The inputs are done with before the result is borrowed.
    guard(|| unsafe {
        let parts: PerOperand<_> =
            memory::try_collect(concat::parts(parts, count)?.iter().map(|part| part.describe()))?;
        let parts: PerOperand<_> = memory::collect(parts.iter().map(|(dtype, shape)| (*dtype, &shape[..])))?;
        let spec = infer::concat(&parts, Options::read(options)?)?;
        pointers::room("result", result, 1)?[0].write((&spec).into());
        Ok(())
    })
}

/// A tensor's type and shape.
type Described<'a> = (DType, &'a [usize]);

/// # Safety
/// The pointers are null, or what their types say.
unsafe fn infer_linear<O: Options>(
    infer: impl FnOnce(
        Described<'_>,
        Described<'_>,
        Option<Described<'_>>,
        O::Rust,
    ) -> narrowcast::Result<TensorSpec>,
    [x, scale, zero_point]: [*const narrowcast_tensor; 3],
    options: *const O,
    result: *mut narrowcast_spec,
) -> narrowcast_status
where
    O::Rust: Default,
{
    // SAFETY: as the caller promises.
    unsafe {
        infer_one(x, result, |dtype, shape| {
            let scale = pointers::one("scale", scale)?.describe()?;
            let zero =
                pointers::optional("zero_point", zero_point)?.map(|zero| zero.describe()).transpose()?;
            let zero = zero.as_ref().map(|zero| (zero.0, &zero.1[..]));
            Ok(infer((dtype, shape), (scale.0, &scale.1), zero, Options::read(options)?)?)
        })
    }
}

/// The result of QuantizeLinear. `zero_point` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_quantize_linear(
    x: *const narrowcast_tensor,
    scale: *const narrowcast_tensor,
    zero_point: *const narrowcast_tensor,
    options: *const narrowcast_quantize_linear_options,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { infer_linear(infer::quantize_linear, [x, scale, zero_point], options, result) }
}

/// The result of DequantizeLinear. `zero_point` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_dequantize_linear(
    x: *const narrowcast_tensor,
    scale: *const narrowcast_tensor,
    zero_point: *const narrowcast_tensor,
    options: *const narrowcast_dequantize_linear_options,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { infer_linear(infer::dequantize_linear, [x, scale, zero_point], options, result) }
}

/// The codes and the scales of block quantization.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_quantize(
    x: *const narrowcast_tensor,
    scheme: *const narrowcast_scheme,
    codes: *mut narrowcast_spec,
    scales: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe {
        infer_two(x, [("codes", codes), ("scales", scales)], |dtype, shape| {
            Ok(infer::quantize(dtype, shape, Options::require("scheme", scheme)?)?)
        })
    }
}

/// Sets `count` to the number of parts of a split, and describes the first `capacity` of them.
/// With a capacity of 0 it only counts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_split_to_sequence(
    x: *const narrowcast_tensor,
    split: *const narrowcast_tensor,
    options: *const narrowcast_split_options,
    parts: *mut narrowcast_spec,
    capacity: usize,
    count: *mut usize,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say. The inputs are done with before the results are borrowed.
    guard(|| unsafe {
        let (dtype, shape) = pointers::one("x", x)?.describe()?;
        let split = SplitInput::read(split, options)?;
        let specs = infer::split_to_sequence(dtype, &shape, split.get(), split.options)?;
        let (parts, count) = (pointers::room("parts", parts, capacity)?, pointers::room("count", count, 1)?);
        count[0].write(specs.len());
        for (part, spec) in parts.iter_mut().zip(&specs) {
            part.write(spec.into());
        }
        Ok(())
    })
}
