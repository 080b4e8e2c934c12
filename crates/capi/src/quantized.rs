//! A quantized tensor of any scheme, and what works on one.

use std::ptr::null_mut;

use narrowcast::{DType, Error, MAX_PARTS, QuantizedView, Scheme, TensorView, infer};
use narrowcast_foreign::{PerOperand, memory};

use crate::call::{Named, locate_numbers, run};
use crate::options::{Options, sized};
use crate::status::{Result, guard};
use crate::*;

/// A quantized tensor of any scheme. It only points to its parts. Start from `NARROWCAST_QUANTIZED_INIT`.
#[repr(C)]
pub struct narrowcast_quantized {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// How the parts fit together.
    pub scheme: *const narrowcast_scheme,
    /// A code for each element. In a GGUF format they are `NARROWCAST_UINT8`, with the bytes of a row as the last axis.
    pub codes: *const narrowcast_tensor,
    /// A scale for each block. In a GGUF format it may be null.
    pub scales: *const narrowcast_tensor,
    /// NVFP4's factor of all the scales. It is 1 for the other schemes.
    pub tensor_scale: f32,
    /// 0; or in place of that factor, what the scales are divided by: the `weight_global_scale` of compressed-tensors.
    pub global_scale: f32,
}

const NO_LENGTH: &[i64] = &[0];

impl narrowcast_tensor {
    const NO_SCALES: Self = Self {
        data: null_mut(),
        dtype: DType::U8.to_onnx(),
        flags: 0,
        rank: 1,
        shape: NO_LENGTH.as_ptr(),
        strides: null_mut(),
    };
}

impl narrowcast_output {
    pub(crate) const NO_SCALES: Self = Self {
        data: null_mut(),
        capacity: 0,
        dtype: DType::U8.to_onnx(),
        flags: 0,
        rank: 1,
        shape: NO_LENGTH.as_ptr(),
    };
}

/// A scheme whose blocks hold their scales needs no pointer to others.
pub(crate) fn or_no_scales<T>(scales: *const T, scheme: Scheme, none: &'static T) -> *const T {
    if scales.is_null() && scheme.gguf_format().is_some() { none } else { scales }
}

/// A `narrowcast_quantized` whose numbers have been copied, so that they cannot alias an output.
#[derive(Clone, Copy)]
pub(crate) struct Parts {
    scheme: Scheme,
    tensors: [Named<narrowcast_tensor>; 2],
    tensor_scale: Option<f32>,
    global_scale: Option<f32>,
}

impl Parts {
    /// # Safety
    /// `q` is null, or points to what its type says, as do its pointers.
    pub(crate) unsafe fn read(q: *const narrowcast_quantized) -> Result<Self> {
        // SAFETY: as the caller promises.
        let (q, scheme) =
            unsafe { sized("q", q).and_then(|q| Ok((q, Options::require("scheme", q.scheme)?))) }?;
        let global_scale = (q.global_scale != 0.0).then_some(q.global_scale);
        let counts = q.tensor_scale != 1.0 || (scheme.has_tensor_scale() && global_scale.is_none());
        let tensors =
            [("codes", q.codes), ("scales", or_no_scales(q.scales, scheme, &narrowcast_tensor::NO_SCALES))];
        Ok(Self { scheme, tensors, tensor_scale: counts.then_some(q.tensor_scale), global_scale })
    }

    /// # Safety
    /// `parts` is null, or points to `count` of what `read` takes.
    unsafe fn read_all(parts: *const narrowcast_quantized, count: usize) -> Result<PerOperand<Self>> {
        if count > MAX_PARTS {
            return Err(Error::TooManyParts { parts: count, limit: MAX_PARTS }.into());
        }
        // SAFETY: as the caller promises. A first struct of another size ends it, before a step to the second.
        memory::try_collect((0..count).map(|index| unsafe { Self::read(parts.wrapping_add(index)) }))
    }

    /// With views of its `tensors`.
    fn view<'a>(&self, xs: &[TensorView<'a>]) -> narrowcast::Result<QuantizedView<'a>> {
        let q = QuantizedView::new(self.scheme, xs[0].try_clone()?, xs[1].try_clone()?);
        Ok(q.with_tensor_scale(self.tensor_scale).with_global_scale(self.global_scale))
    }

    /// # Safety
    /// Its tensors are null or what their type says, and nothing writes to them during `'a`.
    pub(crate) unsafe fn borrow<'a>(&self) -> Result<QuantizedView<'a>> {
        // SAFETY: as the caller promises.
        let view = |(name, x)| Result::Ok(unsafe { locate_numbers(name, pointers::one(name, x)?)?.view() }?);
        Ok(self.view(&[view(self.tensors[0])?, view(self.tensors[1])?])?)
    }
}

/// The values of `q`, in the type of `out`, which has the shape that inference gives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_dequantize_tensor(
    context: *const narrowcast_context,
    q: *const narrowcast_quantized,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let q = Parts::read(q)?;
        run(context, &q.tensors, &[("out", out)], |context, xs, ys| {
            context.dequantize_into(&q.view(xs)?, &mut ys[0])
        })
    })
}

/// `narrowcast_dequantize_tensor` of a `narrowcast_quantized` that has these fields.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_dequantize(
    context: *const narrowcast_context,
    scheme: *const narrowcast_scheme,
    codes: *const narrowcast_tensor,
    scales: *const narrowcast_tensor,
    tensor_scale: f32,
    out: *const narrowcast_output,
) -> narrowcast_status {
    let q = narrowcast_quantized {
        struct_size: size_of::<narrowcast_quantized>(),
        scheme,
        codes,
        scales,
        tensor_scale,
        global_scale: 0.0,
    };
    // SAFETY: the caller's pointers are what they say.
    unsafe { narrowcast_dequantize_tensor(context, &q, out) }
}

/// The values of `q` in the `narrowcast_dtype` `to`, which gives its shape and its length. Unless `nbytes` is null, it
/// gets the bytes of the codes and the scales.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_dequantize_tensor(
    q: *const narrowcast_quantized,
    to: i32,
    result: *mut narrowcast_spec,
    nbytes: *mut usize,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say. The inputs are done with before the results are borrowed.
    guard(|| unsafe {
        let q = Parts::read(q)?.borrow()?;
        let (spec, size) = (
            infer::dequantize(described(&q.codes), described(&q.scales), q.scheme, DType::from_onnx(to)?)?,
            q.nbytes(),
        );
        let nbytes = pointers::room("nbytes", nbytes, usize::from(!nbytes.is_null()))?;
        pointers::room("result", result, 1)?[0].write((&spec).into());
        nbytes.iter_mut().for_each(|nbytes| _ = nbytes.write(size));
        Ok(())
    })
}

/// Dequantizes the rows of `q` that the integers `ids` name, to the type of `out`. A negative one counts from the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_gather(
    context: *const narrowcast_context,
    q: *const narrowcast_quantized,
    ids: *const narrowcast_tensor,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let q = Parts::read(q)?;
        run(context, &[q.tensors[0], q.tensors[1], ("ids", ids)], &[("out", out)], |context, xs, ys| {
            context.gather_into(&q.view(xs)?, &xs[2], &mut ys[0])
        })
    })
}

/// Those rows in the `narrowcast_dtype` `to`. They have the shape of `ids`, followed by that of a row.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_gather(
    q: *const narrowcast_quantized,
    ids: *const narrowcast_tensor,
    to: i32,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say. The inputs are done with before the result is borrowed.
    guard(|| unsafe {
        let (q, (dtype, shape)) = (Parts::read(q)?.borrow()?, pointers::one("ids", ids)?.describe()?);
        let spec = infer::gather(
            described(&q.codes),
            described(&q.scales),
            q.scheme,
            (dtype, &shape),
            DType::from_onnx(to)?,
        )?;
        pointers::room("result", result, 1)?[0].write((&spec).into());
        Ok(())
    })
}

/// Joins `count` quantized parts into `codes` and `scales`, which are as inference gives them. A join that would change a
/// value is an error. The result has the parts' own `tensor_scale` and `global_scale`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_concat_quantized(
    context: *const narrowcast_context,
    parts: *const narrowcast_quantized,
    count: usize,
    options: *const narrowcast_concat_options,
    codes: *const narrowcast_output,
    scales: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let (parts, options) = (Parts::read_all(parts, count)?, Options::read(options)?);
        let scales =
            or_no_scales(scales, parts.first().ok_or(Error::NoParts)?.scheme, &narrowcast_output::NO_SCALES);
        let inputs: PerOperand<_> =
            memory::collect((0..2 * count).map(|index| parts[index / 2].tensors[index % 2]))?;
        run(context, &inputs, &[("codes", codes), ("scales", scales)], |context, xs, ys| {
            let [codes, scales] = ys else { unreachable!("there are two outputs") };
            let views: Vec<_> =
                memory::try_collect(parts.iter().zip(xs.chunks(2)).map(|(part, xs)| part.view(xs)))?;
            context.concat_quantized_into(&views, options, codes, scales)
        })
    })
}

/// The scheme, the codes and the scales of that result. `scheme` has been initialised.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_concat_quantized(
    parts: *const narrowcast_quantized,
    count: usize,
    options: *const narrowcast_concat_options,
    scheme: *mut narrowcast_scheme,
    codes: *mut narrowcast_spec,
    scales: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say. The inputs are done with before the results are written.
    guard(|| unsafe {
        let views: Vec<_> =
            memory::try_collect(Parts::read_all(parts, count)?.iter().map(|part| part.borrow()))?;
        let found = infer::concat_quantized(&views, Options::read(options)?)?;
        sized("scheme", scheme)?;
        pointers::check("codes", codes, 1)?;
        pointers::check("scales", scales, 1)?;
        scheme.write(found.0.into());
        codes.write((&found.1).into());
        scales.write((&found.2).into());
        Ok(())
    })
}

fn described<'a>(x: &'a TensorView<'_>) -> (DType, &'a [usize]) {
    (x.dtype(), x.shape())
}
