//! 128-bit vectors on 64-bit Arm, with nothing later than ARMv8.0, so that a Cortex-A53 runs it.

use core::arch::aarch64::*;
use core::arch::asm;
use core::mem::transmute;

use bytemuck::cast;
use narrowcast_types::DType::{F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
use pulp::core_arch::aarch64;

use super::{FloatMaximum, Isa};
use crate::lane::{AtLeast16, AtMost16, AtMost32, Float, Integer, Lane};
use crate::sealed::Sealed;

/// This module is compiled only for targets that always have NEON.
#[derive(Clone, Copy)]
pub struct Neon;

impl Sealed for Neon {}

// SAFETY: the target has NEON.
const TOKEN: aarch64::Neon = unsafe { aarch64::Neon::new_unchecked() };

/// Calls intrinsics on untyped registers: one, or the one listed for the first matching key.
macro_rules! neon {
    ($intrinsic:ident $args:tt) => { neon!(@call $intrinsic $args) };
    ($key:expr, $args:tt, $($pattern:pat => $intrinsic:ident),*) => {
        match $key { $($pattern => neon!(@call $intrinsic $args)),* }
    };
    (@call $intrinsic:ident ($($arg:expr),*)) => {
        cast(TOKEN.$intrinsic($(cast($arg)),*))
    };
}

impl Isa for Neon {
    const NAME: &str = "neon";
    type Parent = Self;
    const FLOAT_MAXIMUM: FloatMaximum = FloatMaximum::Native;
    const ROUNDS_BYTES: bool = true;

    type Reg = uint8x16_t;
    type Mask = uint8x16_t;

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
    fn splat<T: Lane>(self, value: T) -> uint8x16_t {
        let bits = value.to_bits();
        match T::BYTES {
            1 => neon!(vdupq_n_u8(bits as u8)),
            2 => neon!(vdupq_n_u16(bits as u16)),
            4 => neon!(vdupq_n_u32(bits as u32)),
            _ => neon!(vdupq_n_u64(bits)),
        }
    }

    #[inline(always)]
    fn and(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        neon!(vandq_u8(a, b))
    }

    #[inline(always)]
    fn or(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        neon!(vorrq_u8(a, b))
    }

    #[inline(always)]
    fn xor(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        neon!(veorq_u8(a, b))
    }

    #[inline(always)]
    fn add<T: Lane>(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        neon!(T::TYPE, (a, b), F32 => vaddq_f32, F64 => vaddq_f64,
            I8 | U8 => vaddq_u8, I16 | U16 => vaddq_u16, I32 | U32 => vaddq_u32, _ => vaddq_u64)
    }

    #[inline(always)]
    fn sub<T: Lane>(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        neon!(T::TYPE, (a, b), F32 => vsubq_f32, F64 => vsubq_f64,
            I8 | U8 => vsubq_u8, I16 | U16 => vsubq_u16, I32 | U32 => vsubq_u32, _ => vsubq_u64)
    }

    #[inline(always)]
    fn mul_f32(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        neon!(vmulq_f32(a, b))
    }

    #[inline(always)]
    fn mul_add_f32(self, a: uint8x16_t, b: uint8x16_t, c: uint8x16_t) -> uint8x16_t {
        neon!(vfmaq_f32(c, a, b))
    }

    /// Two products of such bytes fit 16 bits.
    #[inline(always)]
    fn dot_bytes(self, sums: uint8x16_t, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        let low: uint8x16_t = neon!(vmull_s8(low_half(a), low_half(b)));
        let high: uint8x16_t = neon!(vmull_high_s8(a, b));
        let pairs: uint8x16_t = neon!(vpaddq_s16(low, high));
        neon!(vpadalq_s16(sums, pairs))
    }

    #[inline(always)]
    fn mul_f64(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        neon!(vmulq_f64(a, b))
    }

    #[inline(always)]
    fn sqrt_f32(self, a: uint8x16_t) -> uint8x16_t {
        neon!(vsqrtq_f32(a))
    }

    #[inline(always)]
    fn div_f32(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        neon!(vdivq_f32(a, b))
    }

    #[inline(always)]
    fn min<T: Lane>(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        if matches!(T::TYPE, I64 | U64) {
            return self.select::<T>(self.gt::<T>(a, b), b, a);
        }
        neon!(T::TYPE, (a, b), F32 => vminq_f32, F64 => vminq_f64, I8 => vminq_s8, U8 => vminq_u8,
            I16 => vminq_s16, U16 => vminq_u16, I32 => vminq_s32, _ => vminq_u32)
    }

    #[inline(always)]
    fn max<T: Lane>(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        if matches!(T::TYPE, I64 | U64) {
            return self.select::<T>(self.gt::<T>(a, b), a, b);
        }
        neon!(T::TYPE, (a, b), F32 => vmaxq_f32, F64 => vmaxq_f64, I8 => vmaxq_s8, U8 => vmaxq_u8,
            I16 => vmaxq_s16, U16 => vmaxq_u16, I32 => vmaxq_s32, _ => vmaxq_u32)
    }

    /// `fmax` is IEEE's `maximum`.
    #[inline(always)]
    fn maximum<F: Float>(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        self.max::<F>(a, b)
    }

    #[inline(always)]
    fn shl<T: AtLeast16>(self, a: uint8x16_t, count: u32) -> uint8x16_t {
        self.shift::<T>(a, count.into())
    }

    #[inline(always)]
    fn shr<T: AtLeast16>(self, a: uint8x16_t, count: u32) -> uint8x16_t {
        self.shift::<T>(a, -i64::from(count))
    }

    #[inline(always)]
    fn saturating_sub_u8(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        neon!(vqsubq_u8(a, b))
    }

    #[inline(always)]
    fn saturating_sub_u16(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        neon!(vqsubq_u16(a, b))
    }

    #[inline(always)]
    fn mul_16(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        neon!(vmulq_u16(a, b))
    }

    #[inline(always)]
    fn mul_32(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        neon!(vmulq_u32(a, b))
    }

    #[inline(always)]
    fn mul_round_16(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        neon!(vqrdmulhq_s16(a, b))
    }

    #[inline(always)]
    fn pow2_16(self, base: u32, count: uint8x16_t) -> uint8x16_t {
        neon!(vshlq_u16(self.splat(1u16 << base), count))
    }

    /// A negative count shifts right, and one that wraps round shifts everything out to the left. The rounding shift
    /// takes ties up, so 1 is first taken off where the last kept bit is even.
    #[inline(always)]
    fn round_significands(self, a: uint8x16_t, mantissa_bits: u32, gaps: uint8x16_t) -> uint8x16_t {
        let counts = self.sub::<i8>(self.splat(mantissa_bits as i8 - 7), gaps);
        let kept: uint8x16_t = neon!(vshlq_u8(a, counts));
        let is_even: uint8x16_t = neon!(vbicq_u8(self.splat(1u8), kept));
        neon!(vrshlq_u8(self.sub::<u8>(a, is_even), counts))
    }

    #[inline(always)]
    fn eq<T: Lane>(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        neon!(T::TYPE, (a, b), F32 => vceqq_f32, F64 => vceqq_f64,
            I8 | U8 => vceqq_u8, I16 | U16 => vceqq_u16, I32 | U32 => vceqq_u32, _ => vceqq_u64)
    }

    #[inline(always)]
    fn gt<T: Lane>(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        neon!(T::TYPE, (a, b), F32 => vcgtq_f32, F64 => vcgtq_f64, I8 => vcgtq_s8, U8 => vcgtq_u8,
            I16 => vcgtq_s16, U16 => vcgtq_u16, I32 => vcgtq_s32, U32 => vcgtq_u32, I64 => vcgtq_s64, _ => vcgtq_u64)
    }

    #[inline(always)]
    fn select<T: Lane>(self, mask: uint8x16_t, yes: uint8x16_t, no: uint8x16_t) -> uint8x16_t {
        neon!(vbslq_u8(mask, yes, no))
    }

    #[inline(always)]
    fn join_masks<T: AtLeast16>(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        self.unzip_mixed(a, b, T::BYTES / 2)[0]
    }

    /// There is no such instruction. Each byte keeps its own bit, and three pairwise sums gather each eight.
    #[inline(always)]
    fn mask_bits(self, mask: uint8x16_t) -> u64 {
        let mut bits = self.and(mask, self.splat(0x8040_2010_0804_0201_u64));
        for _ in 0..3 {
            bits = neon!(vpaddq_u8(bits, bits));
        }
        cast::<_, [u16; 8]>(bits)[0].into()
    }

    #[inline(always)]
    fn all<T: Lane>(self, mask: uint8x16_t) -> bool {
        TOKEN.vminvq_u32(cast(mask)) == u32::MAX
    }

    #[inline(always)]
    fn widen<T: AtMost32>(self, a: uint8x16_t) -> [uint8x16_t; 2] {
        [
            neon!(T::TYPE, (low_half(a)), I8 => vmovl_s8, U8 => vmovl_u8, I16 => vmovl_s16, U16 => vmovl_u16,
                I32 => vmovl_s32, _ => vmovl_u32),
            neon!(T::TYPE, (a), I8 => vmovl_high_s8, U8 => vmovl_high_u8, I16 => vmovl_high_s16,
                U16 => vmovl_high_u16, I32 => vmovl_high_s32, _ => vmovl_high_u32),
        ]
    }

    #[inline(always)]
    fn narrow_mixed<U: AtMost16>(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        let low: uint8x8_t =
            neon!(U::TYPE, (a), I8 => vqmovn_s16, U8 => vqmovun_s16, I16 => vqmovn_s32, _ => vqmovun_s32);
        neon!(U::TYPE, (low, b), I8 => vqmovn_high_s16, U8 => vqmovun_high_s16, I16 => vqmovn_high_s32,
            _ => vqmovun_high_s32)
    }

    #[inline(always)]
    fn unzip_mixed(self, a: uint8x16_t, b: uint8x16_t, piece: usize) -> [uint8x16_t; 2] {
        [
            neon!(piece, (a, b), 1 => vuzp1q_u8, 2 => vuzp1q_u16, 4 => vuzp1q_u32, _ => vuzp1q_u64),
            neon!(piece, (a, b), 1 => vuzp2q_u8, 2 => vuzp2q_u16, 4 => vuzp2q_u32, _ => vuzp2q_u64),
        ]
    }

    #[inline(always)]
    fn zip_mixed(self, a: uint8x16_t, b: uint8x16_t, piece: usize) -> [uint8x16_t; 2] {
        [
            neon!(piece, (a, b), 1 => vzip1q_u8, 2 => vzip1q_u16, 4 => vzip1q_u32, _ => vzip1q_u64),
            neon!(piece, (a, b), 1 => vzip2q_u8, 2 => vzip2q_u16, 4 => vzip2q_u32, _ => vzip2q_u64),
        ]
    }

    #[inline(always)]
    fn splat_16(self, bytes: &[u8; 16]) -> uint8x16_t {
        cast(*bytes)
    }

    #[inline(always)]
    fn shuffle_within_16(self, a: uint8x16_t, indices: uint8x16_t) -> uint8x16_t {
        neon!(vqtbl1q_u8(a, indices))
    }

    #[inline(always)]
    fn join_16s<'a>(self, piece: impl Fn(usize) -> &'a [u8]) -> uint8x16_t {
        bytemuck::pod_read_unaligned(piece(0))
    }

    #[inline(always)]
    fn load_channels<T: Lane, const N: usize>(self, bytes: &[u8]) -> [uint8x16_t; N] {
        macro_rules! by_channels {
            ($two:ident, $three:ident, $four:ident) => {{
                let from = bytes[..16 * N].as_ptr().cast();
                // SAFETY: the slice holds what each of these reads. The instructions take any alignment.
                unsafe {
                    match N {
                        2 => cast($two(from)),
                        3 => cast($three(from)),
                        4 => cast($four(from)),
                        _ => unreachable!(),
                    }
                }
            }};
        }
        match T::BYTES {
            1 => by_channels!(vld2q_u8, vld3q_u8, vld4q_u8),
            2 => by_channels!(vld2q_u16, vld3q_u16, vld4q_u16),
            4 => by_channels!(vld2q_u32, vld3q_u32, vld4q_u32),
            _ => by_channels!(vld2q_u64, vld3q_u64, vld4q_u64),
        }
    }

    /// Each code is doubled within its byte. A narrowing shift then takes the middle of each two bytes.
    #[inline(always)]
    fn pack_nibbles(self, a: uint8x16_t, _: usize) -> uint8x16_t {
        TOKEN.vcombine_u8(TOKEN.vshrn_n_u16::<4>(cast(TOKEN.vsliq_n_u8::<4>(a, a))), TOKEN.vdup_n_u8(0))
    }

    /// A select by a constant, where the portable way takes a mask and an OR.
    #[inline(always)]
    fn join_fields<T: AtLeast16 + AtMost32>(self, a: uint8x16_t, bits: u32) -> uint8x16_t {
        let (field, upper) = (self.splat(T::from_bits((1 << bits) - 1)), self.shr::<T>(a, T::BITS / 2));
        self.select::<T>(field, a, self.shl::<T>(upper, bits))
    }

    #[inline(always)]
    fn f32_to_f64(self, a: uint8x16_t) -> [uint8x16_t; 2] {
        [neon!(vcvt_f64_f32(low_half(a))), neon!(vcvt_high_f64_f32(a))]
    }

    #[inline(always)]
    fn f64_to_f32(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        let low: uint8x8_t = neon!(vcvt_f32_f64(a));
        neon!(vcvt_high_f32_f64(low, b))
    }

    #[inline(always)]
    fn i32_to_f32(self, a: uint8x16_t) -> uint8x16_t {
        neon!(vcvtq_f32_s32(a))
    }

    #[inline(always)]
    fn f32_to_i32(self, a: uint8x16_t) -> uint8x16_t {
        neon!(vcvtq_s32_f32(a))
    }

    #[inline(always)]
    fn round_f32_to_i32(self, a: uint8x16_t) -> uint8x16_t {
        neon!(vcvtnq_s32_f32(a))
    }

    #[inline(always)]
    fn trunc_f64(self, a: uint8x16_t) -> uint8x16_t {
        neon!(vrndq_f64(a))
    }

    #[inline(always)]
    fn round_f32(self, a: uint8x16_t) -> uint8x16_t {
        neon!(vrndnq_f32(a))
    }

    #[inline(always)]
    fn f16_to_f32(self, a: uint8x16_t) -> [uint8x16_t; 2] {
        // SAFETY: the target has NEON. Conversions to and from f16 are part of it, unlike arithmetic.
        unsafe {
            // Its `vreinterpret` would ask for FP16 arithmetic, and so stay a call. Any bits are valid either way.
            let halves = transmute::<uint8x16_t, float16x8_t>(a);
            [cast(vcvt_f32_f16(vget_low_f16(halves))), cast(vcvt_high_f32_f16(halves))]
        }
    }

    #[inline(always)]
    fn f32_to_f16(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        // SAFETY: as for `f16_to_f32`.
        unsafe { transmute::<float16x8_t, uint8x16_t>(vcvt_high_f16_f32(vcvt_f16_f32(cast(a)), cast(b))) }
    }

    #[inline(always)]
    fn int_to_float<I: Integer, F: Float>(self, a: uint8x16_t) -> uint8x16_t {
        neon!((F::TYPE, I::SIGNED), (a), (F32, true) => vcvtq_f32_s32, (F32, false) => vcvtq_f32_u32,
            (_, true) => vcvtq_f64_s64, (_, false) => vcvtq_f64_u64)
    }

    #[inline(always)]
    fn float_to_int<F: Float, I: Integer>(self, a: uint8x16_t) -> uint8x16_t {
        neon!((F::TYPE, I::SIGNED), (a), (F32, true) => vcvtq_s32_f32, (F32, false) => vcvtq_u32_f32,
            (_, true) => vcvtq_s64_f64, (_, false) => vcvtq_u64_f64)
    }

    #[inline(always)]
    unsafe fn load_among_gaps(self, from: *const u8) -> Option<uint8x16_t> {
        let a;
        // SAFETY: as the caller promises.
        unsafe {
            asm!("ldr {:q}, [{}]", out(vreg) a, in(reg) from, options(readonly, nostack, preserves_flags))
        };
        Some(a)
    }
}

impl Neon {
    /// Left by `count`, or right if it is negative.
    #[inline(always)]
    fn shift<T: AtLeast16>(self, a: uint8x16_t, count: i64) -> uint8x16_t {
        let counts = self.splat(T::Signed::from_bits(count as u64));
        neon!(T::BYTES, (a, counts), 2 => vshlq_u16, 4 => vshlq_u32, _ => vshlq_u64)
    }
}

#[inline(always)]
fn low_half(a: uint8x16_t) -> uint8x8_t {
    neon!(vget_low_u8(a))
}
