//! The crate `anamnesis`, as a peer for dequantizing.

use std::ffi::{CStr, c_char};
use std::hint::black_box;
use std::slice;

use anamnesis::{Bf16Out, Dtype, F32Out, GgufType, OutputElement, Result};

#[repr(C)]
struct Bytes {
    start: *mut u8,
    len: usize,
}

/// The arguments of a call. Only GGUF uses `out`; for the schemes, the crate always allocates its own.
#[repr(C)]
struct Call {
    /// A scheme or a GGUF format.
    name: *const c_char,
    codes: Bytes,
    scales: Bytes,
    out: Bytes,
    shape: [usize; 2],
    tensor_scale: f32,
    to_f32: bool,
}

/// Returns whether the crate has that scheme or format.
///
/// # Safety
/// The name ends in a zero, and the three buffers are initialised and lie apart.
#[unsafe(no_mangle)]
unsafe extern "C" fn dequantize(call: &Call) -> bool {
    let Call { codes, scales, out, .. } = call;
    // SAFETY: as the caller promises.
    let (name, parts, out) = unsafe {
        let parts = [codes, scales].map(|bytes| slice::from_raw_parts(bytes.start, bytes.len));
        (CStr::from_ptr(call.name).to_str().unwrap(), parts, slice::from_raw_parts_mut(out.start, out.len))
    };
    let run = if call.to_f32 { run::<F32Out> } else { run::<Bf16Out> };
    run(name, parts, call, out).map(Result::unwrap).is_some()
}

fn run<E: OutputElement>(
    name: &str,
    [codes, scales]: [&[u8]; 2],
    call: &Call,
    mut out: &mut [u8],
) -> Option<Result<()>> {
    use GgufType::*;
    let [rows, cols] = call.shape;
    let values = match name {
        "fp8-tensor" => {
            anamnesis::dequantize_per_tensor_fp8::<E>(codes, bytemuck::pod_read_unaligned(scales))
        }
        "fp8-row" => anamnesis::dequantize_per_channel_fp8::<E>(codes, scales, rows, cols, Dtype::F32),
        "fp8-block" => anamnesis::dequantize_fp8::<E>(codes, scales, rows, cols, Dtype::F32),
        "nvfp4" => anamnesis::dequantize_nvfp4::<E>(codes, scales, call.tensor_scale, rows, cols),
        _ => {
            let formats =
                [Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS, MXFP4, NVFP4];
            let rarer =
                [Q8_1, Q8_K, Q1_0, Q2_0, TQ1_0, TQ2_0, IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S];
            let format = formats.into_iter().chain(rarer).find(|format| format.to_string() == name)?;
            return Some(anamnesis::dequantize_gguf_blocks::<E, _>(codes, format, rows * cols, |block| {
                out.split_off_mut(..block.len()).unwrap().copy_from_slice(block);
                Ok(())
            }));
        }
    };
    Some(values.map(|values| drop(black_box(values))))
}
