//! Chooses the layout for codes whose scales are a matrix of their own.

use narrowcast_types::product::{Codes, Format, LEAST_GROUP, PANEL, SPAN, Scales, Tiling};
use narrowcast_types::{FloatFormat, Kind, Specials, TensorScale};

use crate::operators::quantize::block_len;
use crate::{DType, Scheme};

/// How the scales of a scheme cover a matrix of so many columns.
pub fn tiling(scheme: Scheme, columns: usize) -> Tiling {
    // A power of two stands for the whole of an axis, so that it is a multiple of every panel and span.
    let [band, group] = [0, 1].map(|axis| block_len(scheme, axis, 2).unwrap_or(1 << (usize::BITS - 1)));
    Tiling { band, group, across: columns.div_ceil(group) }
}

/// Which of the values that the kernels cannot take a matrix has.
#[derive(Clone, Copy)]
pub struct Oddities {
    /// A code that is NaN, unless f16 reads it so too.
    pub codes: bool,
    /// A scale that is not finite, or so large or small that folding a power of two into it may be inexact.
    pub scales: bool,
}

/// The layout, or `None` if the matrix is irregular. With [`Scales::Shared`] or f32, the scales must be given as f32,
/// under their tensor scale.
pub fn choose(scheme: Scheme, tiling: Tiling, tensor_scale: TensorScale, odd: Oddities) -> Option<Format> {
    let (codes, group) = (Codes::of(scheme.element), 1 << (tiling.group | SPAN).trailing_zeros());
    // The top binade of E5M2FNUZ is finite, where that of f16 is not.
    let is_odd = odd.codes || scheme.element == DType::F8E5M2Fnuz || (odd.scales && !codes.are_integers());
    let (scales, tensor_scale) = match scheme.scale_dtype {
        _ if is_odd || group < LEAST_GROUP => return None,
        _ if tiling.band.is_multiple_of(PANEL) => (Scales::Shared, TensorScale::Times(1.0)),
        _ if odd.scales => (Scales::Wide(DType::F32), TensorScale::Times(1.0)),
        DType::F8E8M0 => (Scales::PowersOfTwo, TensorScale::Times(2.0)),
        DType::F8E4M3Fn => (Scales::E4M3, tensor_scale),
        dtype => (Scales::Wide(dtype), tensor_scale),
    };
    Some(Format { codes, scales, group, tensor_scale })
}

/// Whether `element` has codes that count among the [`Oddities`].
pub fn can_be_odd(element: DType) -> bool {
    matches!(Kind::of(element), Kind::Float(format) if matches!(format.specials, Specials::TopIsNan | Specials::NegativeZeroIsNan))
}

/// Whether any of `codes` is NaN, for a type that [`can_be_odd`].
pub fn has_nan(codes: &[u8], element: DType) -> bool {
    let format = FloatFormat::of(element);
    let (mask, nan) = (if format.specials == Specials::TopIsNan { 0x7F } else { 0xFF }, format.nan() as u8);
    // Without an early exit, the compiler vectorises this.
    codes.iter().fold(false, |found, code| found | (code & mask == nan))
}

/// Whether `scales` count among the [`Oddities`]. Ordinary ones stay below 2^100, under a tensor scale from 2^-60 to 2^60.
pub fn are_odd(scales: &[u8], dtype: DType, tensor_scale: TensorScale) -> bool {
    let (TensorScale::Times(outer) | TensorScale::Over(outer)) = tensor_scale;
    // The top byte of a scale tells, and each limit is its lowest odd value.
    let (mask, limit) = match dtype {
        DType::F8E8M0 => (0xFF, 127 + 100),
        DType::F8E4M3Fn => (0x7F, 0x7F),
        DType::F16 => (0x7F, 0x7C),
        _ => (0x7F, (127 + 100) / 2),
    };
    let size = dtype.bits() / 8;
    let highest = match size {
        1 => scales.iter().fold(0, |highest, byte| highest.max(byte & mask)),
        _ => scales.chunks_exact(size).fold(0, |highest, bytes| highest.max(bytes[size - 1] & mask)),
    };
    highest >= limit || !(1.0 / (1u64 << 60) as f32..=(1u64 << 60) as f32).contains(&outer.abs())
}
