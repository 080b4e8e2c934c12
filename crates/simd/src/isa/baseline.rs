//! 128-bit vectors in whatever the compilation target always has: SSE2, NEON or simd128.

use bytemuck::cast;
use narrowcast_types::DType::{F32, F64, I8, I16, I32, I64, U8};
use wide::{f32x4, f64x2, i8x16, i16x8, i16x16, i32x4, i32x8, i64x2, u8x16, u16x8, u32x4, u64x2};

use super::Isa;
use crate::lane::{AtLeast16, AtMost16, AtMost32, Lane};
use crate::sealed::Sealed;
use crate::vector::Vector;

#[derive(Clone, Copy)]
pub struct Baseline;

impl Sealed for Baseline {}

/// Evaluates an expression with the named registers seen as `wide`'s type for the lane `T`.
macro_rules! typed {
    (|$($reg:ident),*| $body:expr) => {
        match T::TYPE {
            I8 => typed!(i8x16, |$($reg),*| $body),
            I16 => typed!(i16x8, |$($reg),*| $body),
            I32 => typed!(i32x4, |$($reg),*| $body),
            I64 => typed!(i64x2, |$($reg),*| $body),
            F32 => typed!(f32x4, |$($reg),*| $body),
            F64 => typed!(f64x2, |$($reg),*| $body),
            _ => typed!(unsigned T::BYTES, |$($reg),*| $body),
        }
    };
    (unsigned $bytes:expr, |$($reg:ident),*| $body:expr) => {
        match $bytes {
            1 => typed!(u8x16, |$($reg),*| $body),
            2 => typed!(u16x8, |$($reg),*| $body),
            4 => typed!(u32x4, |$($reg),*| $body),
            _ => typed!(u64x2, |$($reg),*| $body),
        }
    };
    ($type:ident, |$($reg:ident),*| $body:expr) => {{
        $(let $reg: $type = cast($reg);)*
        cast($body)
    }};
}

#[inline(always)]
fn zip(a: u8x16, b: u8x16, piece: usize) -> [u8x16; 2] {
    typed!(unsigned piece, |a, b| [a.interleave_low(b), a.interleave_high(b)])
}

/// Whether conversions between f32 and f64 keep a NaN's sign and payload. WebAssembly and RISC-V need not.
const KEEPS_NANS: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// `wide`, with each NaN made anew from the `bits` of the f32 that it came from.
#[inline(always)]
fn with_wide_nans(wide: Vector<Baseline, f64>, bits: Vector<Baseline, u64>) -> u8x16 {
    let nan = ((bits >> 31) << 63) | (bits << (52 - 23)) | (0x7FF8 << 48);
    wide.eq(wide).select(wide.unsigned(), nan).reg
}

impl Isa for Baseline {
    const NAME: &str = "baseline";
    type Parent = Self;
    const IS_BASELINE: bool = true;

    type Reg = u8x16;
    type Mask = u8x16;
    const FAST_SHUFFLES: bool =
        cfg!(any(target_feature = "ssse3", target_feature = "neon", target_feature = "simd128"));

    #[inline(always)]
    fn detect() -> Option<Self> {
        Some(Self)
    }

    #[inline(always)]
    unsafe fn assume() -> Self {
        Self
    }

    #[inline(never)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    fn splat<T: Lane>(self, value: T) -> u8x16 {
        let bits = value.to_bits();
        match T::BYTES {
            1 => u8x16::splat(bits as u8),
            2 => cast(u16x8::splat(bits as u16)),
            4 => cast(u32x4::splat(bits as u32)),
            _ => cast(u64x2::splat(bits)),
        }
    }

    #[inline(always)]
    fn and(self, a: u8x16, b: u8x16) -> u8x16 {
        a & b
    }

    #[inline(always)]
    fn or(self, a: u8x16, b: u8x16) -> u8x16 {
        a | b
    }

    #[inline(always)]
    fn xor(self, a: u8x16, b: u8x16) -> u8x16 {
        a ^ b
    }

    #[inline(always)]
    fn add<T: Lane>(self, a: u8x16, b: u8x16) -> u8x16 {
        typed!(|a, b| a + b)
    }

    #[inline(always)]
    fn sub<T: Lane>(self, a: u8x16, b: u8x16) -> u8x16 {
        typed!(|a, b| a - b)
    }

    #[inline(always)]
    fn mul_f32(self, a: u8x16, b: u8x16) -> u8x16 {
        typed!(f32x4, |a, b| a * b)
    }

    #[inline(always)]
    fn mul_f64(self, a: u8x16, b: u8x16) -> u8x16 {
        typed!(f64x2, |a, b| a * b)
    }

    #[inline(always)]
    fn sqrt_f32(self, a: u8x16) -> u8x16 {
        cast(cast::<_, f32x4>(a).sqrt())
    }

    #[inline(always)]
    fn div_f32(self, a: u8x16, b: u8x16) -> u8x16 {
        typed!(f32x4, |a, b| a / b)
    }

    #[inline(always)]
    fn min<T: Lane>(self, a: u8x16, b: u8x16) -> u8x16 {
        match T::TYPE {
            F32 => typed!(f32x4, |a, b| a.fast_min(b)),
            F64 => typed!(f64x2, |a, b| a.fast_min(b)),
            _ => typed!(|a, b| a.min(b)),
        }
    }

    #[inline(always)]
    fn max<T: Lane>(self, a: u8x16, b: u8x16) -> u8x16 {
        match T::TYPE {
            F32 => typed!(f32x4, |a, b| a.fast_max(b)),
            F64 => typed!(f64x2, |a, b| a.fast_max(b)),
            _ => typed!(|a, b| a.max(b)),
        }
    }

    #[inline(always)]
    fn shl<T: AtLeast16>(self, a: u8x16, count: u32) -> u8x16 {
        typed!(unsigned T::BYTES, |a| a << count)
    }

    #[inline(always)]
    fn shr<T: AtLeast16>(self, a: u8x16, count: u32) -> u8x16 {
        typed!(unsigned T::BYTES, |a| a >> count)
    }

    #[inline(always)]
    fn saturating_sub_u8(self, a: u8x16, b: u8x16) -> u8x16 {
        a.saturating_sub(b)
    }

    #[inline(always)]
    fn saturating_sub_u16(self, a: u8x16, b: u8x16) -> u8x16 {
        typed!(u16x8, |a, b| a.saturating_sub(b))
    }

    #[inline(always)]
    fn mul_16(self, a: u8x16, b: u8x16) -> u8x16 {
        typed!(u16x8, |a, b| a * b)
    }

    #[inline(always)]
    fn mul_32(self, a: u8x16, b: u8x16) -> u8x16 {
        typed!(u32x4, |a, b| a * b)
    }

    #[inline(always)]
    fn mul_round_16(self, a: u8x16, b: u8x16) -> u8x16 {
        typed!(i16x8, |a, b| a.mul_scale_round(b))
    }

    /// SSE2 has no byte lookup, so this shifts by each bit of the count in turn.
    #[inline(always)]
    fn pow2_16(self, base: u32, count: u8x16) -> u8x16 {
        let count = Vector::<Self, u16>::new(self, count);
        let power = ((count & 1) + 1) << base;
        let power = (count & 2).eq(0).select(power, power << 2);
        (count & 4).eq(0).select(power, power << 4).reg
    }

    #[inline(always)]
    fn eq<T: Lane>(self, a: u8x16, b: u8x16) -> u8x16 {
        typed!(|a, b| a.simd_eq(b))
    }

    #[inline(always)]
    fn gt<T: Lane>(self, a: u8x16, b: u8x16) -> u8x16 {
        typed!(|a, b| a.simd_gt(b))
    }

    #[inline(always)]
    fn select<T: Lane>(self, mask: u8x16, yes: u8x16, no: u8x16) -> u8x16 {
        mask.bitselect(yes, no)
    }

    #[inline(always)]
    fn join_masks<T: AtLeast16>(self, a: u8x16, b: u8x16) -> u8x16 {
        // Every 16 bits of a mask are 0 or -1, whatever its lanes, and a byte can hold both.
        self.narrow_mixed::<i8>(a, b)
    }

    #[inline(always)]
    fn mask_bits(self, mask: u8x16) -> u64 {
        mask.to_bitmask().into()
    }

    #[inline(always)]
    fn widen<T: AtMost32>(self, a: u8x16) -> [u8x16; 2] {
        let upper_halves = if T::SIGNED { self.gt::<T>(u8x16::ZERO, a) } else { u8x16::ZERO };
        zip(a, upper_halves, T::BYTES)
    }

    #[inline(always)]
    fn narrow_mixed<U: AtMost16>(self, a: u8x16, b: u8x16) -> u8x16 {
        match U::TYPE {
            U8 => u8x16::narrow_i16x8(cast(a), cast(b)),
            I8 => cast(i8x16::from_i16x16_saturate(cast::<_, i16x16>([a, b]))),
            I16 => cast(i16x8::from_i32x8_saturate(cast::<_, i32x8>([a, b]))),
            _ => self.unzip_mixed(a, b, 2)[0],
        }
    }

    #[inline(always)]
    fn unzip_mixed(self, a: u8x16, b: u8x16, piece: usize) -> [u8x16; 2] {
        if piece == 1 {
            let [a, b] = [Vector::<Self, u16>::new(self, a), Vector::new(self, b)];
            let even = self.narrow_mixed::<u8>((a & 0xFF).reg, (b & 0xFF).reg);
            return [even, self.narrow_mixed::<u8>((a >> 8).reg, (b >> 8).reg)];
        }
        // A zip rotates the bits of each piece's index left. One short of a full turn is an unzip.
        let mut pair = [a, b];
        for _ in 0..(16 / piece).ilog2() {
            pair = zip(pair[0], pair[1], piece);
        }
        pair
    }

    #[inline(always)]
    fn zip_mixed(self, a: u8x16, b: u8x16, piece: usize) -> [u8x16; 2] {
        zip(a, b, piece)
    }

    #[inline(always)]
    fn splat_16(self, bytes: &[u8; 16]) -> u8x16 {
        cast(*bytes)
    }

    /// Lane by lane on SSE2, which has no byte shuffle.
    #[inline(always)]
    fn shuffle_within_16(self, a: u8x16, indices: u8x16) -> u8x16 {
        a.shuffle_zeroing(indices)
    }

    #[inline(always)]
    fn join_16s<'a>(self, piece: impl Fn(usize) -> &'a [u8]) -> u8x16 {
        bytemuck::pod_read_unaligned(piece(0))
    }

    /// `wide` has no conversions between float widths. The compiler finds the instruction for these two.
    #[inline(always)]
    fn f32_to_f64(self, a: u8x16) -> [u8x16; 2] {
        let [low, high]: [u8x16; 2] = cast(cast::<_, [f32; 4]>(a).map(f64::from));
        if KEEPS_NANS {
            return [low, high];
        }
        let [low_bits, high_bits] = self.widen::<u32>(a);
        [
            with_wide_nans(Vector::new(self, low), Vector::new(self, low_bits)),
            with_wide_nans(Vector::new(self, high), Vector::new(self, high_bits)),
        ]
    }

    #[inline(always)]
    fn f64_to_f32(self, a: u8x16, b: u8x16) -> u8x16 {
        let narrow =
            Vector::<Self, f32>::new(self, cast(cast::<_, [f64; 4]>([a, b]).map(|lane| lane as f32)));
        if KEEPS_NANS {
            return narrow.reg;
        }
        // The upper halves have the sign; shifted up by 3, they have the payload where f32 wants it.
        let (a, b) = (Vector::<Self, u64>::new(self, a), Vector::new(self, b));
        let (sign, payload) =
            (a.halves_mixed(b)[1] & (1 << 31), (a << 3).halves_mixed(b << 3)[1].without_sign());
        narrow.eq(narrow).select(narrow.unsigned(), sign | payload | 0x7FC0_0000).reg
    }

    #[inline(always)]
    fn i32_to_f32(self, a: u8x16) -> u8x16 {
        cast(f32x4::from_i32x4(cast(a)))
    }

    #[inline(always)]
    fn f32_to_i32(self, a: u8x16) -> u8x16 {
        typed!(f32x4, |a| a.fast_trunc_int())
    }

    #[inline(always)]
    fn round_f32_to_i32(self, a: u8x16) -> u8x16 {
        typed!(f32x4, |a| a.fast_round_int())
    }

    #[inline(always)]
    fn trunc_f64(self, a: u8x16) -> u8x16 {
        typed!(f64x2, |a| a.trunc())
    }
}
