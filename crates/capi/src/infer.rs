//! Type and shape inference. It never looks at an input's `data` or `strides`.

use narrowcast::{DType, TensorSpec, infer};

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
unsafe fn infer_one(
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

/// The result of IsInf. The bit mask takes `(count + 7) / 8` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_is_inf(
    x: *const narrowcast_tensor,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { infer_one(x, result, |dtype, shape| Ok(infer::is_inf(dtype, shape)?)) }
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
    unsafe {
        infer_one(x, result, |dtype, shape| {
            Ok(infer::reduce_max(
                dtype,
                shape,
                pointers::many("axes", axes, axis_count)?,
                Options::read(options)?,
            )?)
        })
    }
}

/// Sets `count` to the number of parts of SplitToSequence, and describes the first `capacity` of them.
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
        let specs =
            infer::split_to_sequence(dtype, &shape, SplitInput::read(split)?.get(), Options::read(options)?)?;
        let (parts, count) = (pointers::room("parts", parts, capacity)?, pointers::room("count", count, 1)?);
        count[0].write(specs.len());
        for (part, spec) in parts.iter_mut().zip(&specs) {
            part.write(spec.into());
        }
        Ok(())
    })
}
