//! 512-bit vectors: AVX-512 F, BW, DQ and VL as on Skylake servers, and the same with VBMI.

use core::arch::asm;
use core::arch::x86_64::*;

use bytemuck::cast;
use narrowcast_types::DType::{F32, F64, I8, I16, I32, I64, U8, U16, U32};
use narrowcast_types::Output;
use pulp::core_arch::x86;

use super::cpu;
use super::streaming::stream_in_16s;
use super::x86::{evens_then_odds, load_16};
use super::{FloatMaximum, Isa, portable};
use crate::lane::{AtLeast16, AtLeast32, AtMost16, AtMost32, Byte, Float, Integer, Lane};
use crate::sealed::Sealed;
use crate::vector::Vector;

/// A value proves that the CPU has these instructions, and VBMI if that is set. pulp's tokens for AVX-512 include VL.
#[derive(Clone, Copy)]
pub struct Avx512<const VBMI: bool = false> {
    sse2: x86::Sse2,
    avx: x86::Avx,
    f: x86::Avx512f,
    bw: x86::Avx512bw,
    dq: x86::Avx512dq,
}

pulp::simd_type! {
    struct Skylake {
        sse2: "sse2",
        avx: "avx",
        f: "avx512f",
        bw: "avx512bw",
        dq: "avx512dq",
    }

    struct Vbmi {
        vbmi: "avx512vbmi",
    }
}

impl<const VBMI: bool> Sealed for Avx512<VBMI> {}

pub type Avx512Vbmi = Avx512<true>;

impl<const VBMI: bool> Avx512<VBMI> {
    #[inline(never)]
    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
    fn run_avx512<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(never)]
    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi")]
    fn run_avx512vbmi<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    fn halves(self, a: __m512i) -> [__m256i; 2] {
        [self.f._mm512_castsi512_si256(a), self.f._mm512_extracti64x4_epi64::<1>(a)]
    }

    #[inline(always)]
    fn join(self, low: __m256i, high: __m256i) -> __m512i {
        self.f._mm512_inserti64x4::<1>(self.f._mm512_castsi256_si512(low), high)
    }

    /// Picks 32-bit lanes from `a` (0 to 15) and `b` (16 to 31).
    #[inline(always)]
    fn pick_32s(self, a: __m512i, b: __m512i, indices: __m512i) -> __m512i {
        self.f._mm512_permutex2var_epi32(a, indices, b)
    }

    /// Picks 64-bit lanes from `a` (0 to 7) and `b` (8 to 15).
    #[inline(always)]
    fn pick_64s(self, a: __m512i, b: __m512i, indices: [u64; 8]) -> __m512i {
        self.f._mm512_permutex2var_epi64(a, cast(indices), b)
    }
}

impl<const VBMI: bool> Isa for Avx512<VBMI> {
    const NAME: &str = if VBMI { "avx512vbmi" } else { "avx512" };
    type Parent = Avx512;
    const SUMS_IN_PAIRS: bool = true;
    const FLOAT_MAXIMUM: FloatMaximum = FloatMaximum::NansApart;

    type Reg = __m512i;
    /// One bit a lane. The compiler keeps it in a mask register of the right width.
    type Mask = u64;
    const MASK_REGISTERS: bool = true;
    const MASKED_MEMORY: bool = true;
    const NARROWEST_PERMUTED_LANE: usize = if VBMI { 1 } else { 2 };
    const ROUNDS_BYTES: bool = VBMI;

    #[inline(always)]
    fn detect() -> Option<Self> {
        let Skylake { sse2, avx, f, bw, dq } = Skylake::try_new()?;
        (cpu::saves(cpu::ZMM) && (!VBMI || Vbmi::is_available())).then_some(Self { sse2, avx, f, bw, dq })
    }

    #[inline(always)]
    unsafe fn assume() -> Self {
        // SAFETY: as the caller promises.
        let Skylake { sse2, avx, f, bw, dq } = unsafe { Skylake::new_unchecked() };
        Self { sse2, avx, f, bw, dq }
    }

    #[inline(always)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        // SAFETY: `self` proves that the CPU has these instructions.
        unsafe { if const { VBMI } { self.run_avx512vbmi(kernel) } else { self.run_avx512(kernel) } }
    }

    #[inline(always)]
    fn splat<T: Lane>(self, value: T) -> __m512i {
        match T::BYTES {
            1 => self.f._mm512_set1_epi8(value.to_bits() as i8),
            2 => self.f._mm512_set1_epi16(value.to_bits() as i16),
            4 => self.f._mm512_set1_epi32(value.to_bits() as i32),
            _ => self.f._mm512_set1_epi64(value.to_bits() as i64),
        }
    }

    #[inline(always)]
    fn opaque(self, a: __m512i) -> __m512i {
        #[inline]
        #[target_feature(enable = "avx512f")]
        fn hide(mut a: __m512i) -> __m512i {
            // SAFETY: there is no instruction.
            unsafe { asm!("/* {} */", inout(zmm_reg) a, options(pure, nomem, nostack, preserves_flags)) };
            a
        }
        // SAFETY: `self` proves that the CPU has these registers.
        unsafe { hide(a) }
    }

    #[inline(always)]
    fn in_turn(self, a: __m512i) -> __m512i {
        #[inline]
        #[target_feature(enable = "avx512f")]
        fn pin(mut a: __m512i) -> __m512i {
            // SAFETY: there is no instruction.
            unsafe { asm!("/* {} */", inout(zmm_reg) a, options(nomem, nostack, preserves_flags)) };
            a
        }
        // SAFETY: `self` proves that the CPU has these registers.
        unsafe { pin(a) }
    }

    #[inline(always)]
    fn and(self, a: __m512i, b: __m512i) -> __m512i {
        self.f._mm512_and_si512(a, b)
    }

    #[inline(always)]
    fn or(self, a: __m512i, b: __m512i) -> __m512i {
        self.f._mm512_or_si512(a, b)
    }

    #[inline(always)]
    fn xor(self, a: __m512i, b: __m512i) -> __m512i {
        self.f._mm512_xor_si512(a, b)
    }

    #[inline(always)]
    fn add<T: Lane>(self, a: __m512i, b: __m512i) -> __m512i {
        match T::TYPE {
            F32 => cast(self.f._mm512_add_ps(cast(a), cast(b))),
            F64 => cast(self.f._mm512_add_pd(cast(a), cast(b))),
            I8 | U8 => self.bw._mm512_add_epi8(a, b),
            I16 | U16 => self.bw._mm512_add_epi16(a, b),
            I32 | U32 => self.f._mm512_add_epi32(a, b),
            _ => self.f._mm512_add_epi64(a, b),
        }
    }

    #[inline(always)]
    fn sub<T: Lane>(self, a: __m512i, b: __m512i) -> __m512i {
        match T::TYPE {
            F32 => cast(self.f._mm512_sub_ps(cast(a), cast(b))),
            F64 => cast(self.f._mm512_sub_pd(cast(a), cast(b))),
            I8 | U8 => self.bw._mm512_sub_epi8(a, b),
            I16 | U16 => self.bw._mm512_sub_epi16(a, b),
            I32 | U32 => self.f._mm512_sub_epi32(a, b),
            _ => self.f._mm512_sub_epi64(a, b),
        }
    }

    #[inline(always)]
    fn mul_f32(self, a: __m512i, b: __m512i) -> __m512i {
        cast(self.f._mm512_mul_ps(cast(a), cast(b)))
    }

    #[inline(always)]
    fn mul_add_f32(self, a: __m512i, b: __m512i, c: __m512i) -> __m512i {
        cast(self.f._mm512_fmadd_ps(cast(a), cast(b), cast(c)))
    }

    /// The instruction takes one side as unsigned, so its signs move to the other. Two such products fit 16 bits.
    #[inline(always)]
    fn dot_bytes(self, sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
        let signed = self.bw._mm512_mask_sub_epi8(b, self.bw._mm512_movepi8_mask(a), self.splat(0u8), b);
        self.add::<i32>(
            sums,
            self.dot_total(self.bw._mm512_maddubs_epi16(self.bw._mm512_abs_epi8(a), signed)),
        )
    }

    #[inline(always)]
    fn dot_small(self, sums: __m512i, small: __m512i, signed: __m512i) -> __m512i {
        self.add::<i16>(sums, self.bw._mm512_maddubs_epi16(small, signed))
    }

    #[inline(always)]
    fn dot_total(self, sums: __m512i) -> __m512i {
        self.bw._mm512_madd_epi16(sums, self.splat(1i16))
    }

    #[inline(always)]
    fn mul_f64(self, a: __m512i, b: __m512i) -> __m512i {
        cast(self.f._mm512_mul_pd(cast(a), cast(b)))
    }

    #[inline(always)]
    fn sqrt_f32(self, a: __m512i) -> __m512i {
        cast(self.f._mm512_sqrt_ps(cast(a)))
    }

    #[inline(always)]
    fn div_f32(self, a: __m512i, b: __m512i) -> __m512i {
        cast(self.f._mm512_div_ps(cast(a), cast(b)))
    }

    #[inline(always)]
    fn min<T: Lane>(self, a: __m512i, b: __m512i) -> __m512i {
        match T::TYPE {
            F32 => cast(self.f._mm512_min_ps(cast(a), cast(b))),
            F64 => cast(self.f._mm512_min_pd(cast(a), cast(b))),
            I8 => self.bw._mm512_min_epi8(a, b),
            U8 => self.bw._mm512_min_epu8(a, b),
            I16 => self.bw._mm512_min_epi16(a, b),
            U16 => self.bw._mm512_min_epu16(a, b),
            I32 => self.f._mm512_min_epi32(a, b),
            U32 => self.f._mm512_min_epu32(a, b),
            I64 => self.f._mm512_min_epi64(a, b),
            _ => self.f._mm512_min_epu64(a, b),
        }
    }

    #[inline(always)]
    fn max<T: Lane>(self, a: __m512i, b: __m512i) -> __m512i {
        match T::TYPE {
            F32 => cast(self.f._mm512_max_ps(cast(a), cast(b))),
            F64 => cast(self.f._mm512_max_pd(cast(a), cast(b))),
            I8 => self.bw._mm512_max_epi8(a, b),
            U8 => self.bw._mm512_max_epu8(a, b),
            I16 => self.bw._mm512_max_epi16(a, b),
            U16 => self.bw._mm512_max_epu16(a, b),
            I32 => self.f._mm512_max_epi32(a, b),
            U32 => self.f._mm512_max_epu32(a, b),
            I64 => self.f._mm512_max_epi64(a, b),
            _ => self.f._mm512_max_epu64(a, b),
        }
    }

    /// `vrange` loses NaNs, so those lanes are masked off.
    #[inline(always)]
    fn maximum<F: Float>(self, a: __m512i, b: __m512i) -> __m512i {
        // Known to be all ones, it would be made anew for each use, on a port that the maximum needs.
        let nan = self.opaque(self.splat(u64::MAX));
        let ordered = match F::TYPE {
            F32 => self.f._mm512_cmp_ps_mask::<_CMP_ORD_Q>(cast(a), cast(b)).into(),
            _ => self.f._mm512_cmp_pd_mask::<_CMP_ORD_Q>(cast(a), cast(b)).into(),
        };
        self.select::<F>(ordered, self.maximum_of_numbers::<F>(a, b), nan)
    }

    /// `vrange` orders the zeros, which `vmax` does not.
    #[inline(always)]
    fn maximum_of_numbers<F: Float>(self, a: __m512i, b: __m512i) -> __m512i {
        /// Selects the maximum (bits 1:0) with its own sign (bits 3:2).
        const LARGER: i32 = 0b01_01;
        match F::TYPE {
            F32 => cast(self.dq._mm512_range_ps::<LARGER>(cast(a), cast(b))),
            _ => cast(self.dq._mm512_range_pd::<LARGER>(cast(a), cast(b))),
        }
    }

    #[inline(always)]
    fn take_nans<F: Float>(self, a: __m512i, b: __m512i) -> __m512i {
        /// A nibble for each class that `b` may have, with the two kinds of NaN lowest. 1 takes `b`, and 0 keeps `a`.
        const NANS_ONLY: u32 = 0x11;
        // Read from memory, the table would be a second load in each instruction.
        let table = self.opaque(self.splat(NANS_ONLY));
        match F::TYPE {
            F32 => cast(self.f._mm512_fixupimm_ps::<0>(cast(a), cast(b), table)),
            _ => cast(self.f._mm512_fixupimm_pd::<0>(cast(a), cast(b), table)),
        }
    }

    /// A constant count compiles to the immediate form.
    #[inline(always)]
    fn shl<T: AtLeast16>(self, a: __m512i, count: u32) -> __m512i {
        let count = self.sse2._mm_cvtsi32_si128(count as i32);
        match T::BYTES {
            2 => self.bw._mm512_sll_epi16(a, count),
            4 => self.f._mm512_sll_epi32(a, count),
            _ => self.f._mm512_sll_epi64(a, count),
        }
    }

    #[inline(always)]
    fn shr<T: AtLeast16>(self, a: __m512i, count: u32) -> __m512i {
        let count = self.sse2._mm_cvtsi32_si128(count as i32);
        match T::BYTES {
            2 => self.bw._mm512_srl_epi16(a, count),
            4 => self.f._mm512_srl_epi32(a, count),
            _ => self.f._mm512_srl_epi64(a, count),
        }
    }

    #[inline(always)]
    fn saturating_sub_u8(self, a: __m512i, b: __m512i) -> __m512i {
        self.bw._mm512_subs_epu8(a, b)
    }

    #[inline(always)]
    fn saturating_sub_u16(self, a: __m512i, b: __m512i) -> __m512i {
        self.bw._mm512_subs_epu16(a, b)
    }

    #[inline(always)]
    fn mul_16(self, a: __m512i, b: __m512i) -> __m512i {
        self.bw._mm512_mullo_epi16(a, b)
    }

    #[inline(always)]
    fn mul_32(self, a: __m512i, b: __m512i) -> __m512i {
        self.f._mm512_mullo_epi32(a, b)
    }

    #[inline(always)]
    fn mul_round_16(self, a: __m512i, b: __m512i) -> __m512i {
        self.bw._mm512_mulhrs_epi16(a, b)
    }

    /// With -1 in the negative lanes, `(x ^ -1) - -1` negates them. A shift finds those twice as fast as a mask does, but bytes have none.
    #[inline(always)]
    fn with_signs<T: Integer>(self, magnitudes: __m512i, signs: __m512i) -> __m512i {
        let negative = self.opaque(match T::BYTES {
            1 => {
                return portable::with_signs(
                    Vector::<Self, T>::new(self, magnitudes),
                    Vector::new(self, signs),
                )
                .reg;
            }
            2 => self.bw._mm512_srai_epi16::<15>(signs),
            4 => self.f._mm512_srai_epi32::<31>(signs),
            _ => self.f._mm512_srai_epi64::<63>(signs),
        });
        self.sub::<T>(self.xor(magnitudes, negative), negative)
    }

    /// Hiding the power keeps a multiplication by the result from becoming an addition and a shift.
    #[inline(always)]
    fn pow2_16(self, base: u32, count: __m512i) -> __m512i {
        self.bw._mm512_sllv_epi16(self.opaque(self.splat(1u16 << base)), count)
    }

    /// An odd number lifts a tie over the half, and lifts nothing else over it. That is one instruction fewer here.
    #[inline(always)]
    fn round_16(self, whole: __m512i, fraction: __m512i) -> __m512i {
        let lifted = self.or(fraction, self.and(whole, self.splat(1u16)));
        self.step_where::<u16>(self.gt::<u16>(lifted, self.splat(0x8000u16)), whole, 1)
    }

    #[inline(always)]
    fn eq<T: Lane>(self, a: __m512i, b: __m512i) -> u64 {
        match T::TYPE {
            F32 => self.f._mm512_cmp_ps_mask::<_CMP_EQ_OQ>(cast(a), cast(b)).into(),
            F64 => self.f._mm512_cmp_pd_mask::<_CMP_EQ_OQ>(cast(a), cast(b)).into(),
            I8 | U8 => self.bw._mm512_cmpeq_epi8_mask(a, b),
            I16 | U16 => self.bw._mm512_cmpeq_epi16_mask(a, b).into(),
            I32 | U32 => self.f._mm512_cmpeq_epi32_mask(a, b).into(),
            _ => self.f._mm512_cmpeq_epi64_mask(a, b).into(),
        }
    }

    #[inline(always)]
    fn gt<T: Lane>(self, a: __m512i, b: __m512i) -> u64 {
        match T::TYPE {
            F32 => self.f._mm512_cmp_ps_mask::<_CMP_GT_OQ>(cast(a), cast(b)).into(),
            F64 => self.f._mm512_cmp_pd_mask::<_CMP_GT_OQ>(cast(a), cast(b)).into(),
            I8 => self.bw._mm512_cmpgt_epi8_mask(a, b),
            U8 => self.bw._mm512_cmpgt_epu8_mask(a, b),
            I16 => self.bw._mm512_cmpgt_epi16_mask(a, b).into(),
            U16 => self.bw._mm512_cmpgt_epu16_mask(a, b).into(),
            I32 => self.f._mm512_cmpgt_epi32_mask(a, b).into(),
            U32 => self.f._mm512_cmpgt_epu32_mask(a, b).into(),
            I64 => self.f._mm512_cmpgt_epi64_mask(a, b).into(),
            _ => self.f._mm512_cmpgt_epu64_mask(a, b).into(),
        }
    }

    #[inline(always)]
    fn select<T: Lane>(self, mask: u64, yes: __m512i, no: __m512i) -> __m512i {
        match T::BYTES {
            1 => self.bw._mm512_mask_blend_epi8(mask, no, yes),
            2 => self.bw._mm512_mask_blend_epi16(mask as u32, no, yes),
            4 => self.f._mm512_mask_blend_epi32(mask as u16, no, yes),
            _ => self.f._mm512_mask_blend_epi64(mask as u8, no, yes),
        }
    }

    /// LLVM would load a known number under the mask, in the loop. While every mask is empty, nothing pages
    /// that constant in, and each such load takes microcode and 200 ns.
    #[inline(always)]
    fn splat_to_select<T: Lane>(self, value: T) -> __m512i {
        self.opaque(self.splat(value))
    }

    /// One masked addition. With a known step, LLVM spreads the mask into a register and adds that.
    #[inline(always)]
    fn step_where<T: Integer>(self, mask: u64, a: __m512i, step: i64) -> __m512i {
        self.select::<T>(mask, self.add::<T>(a, self.splat_to_select(T::from_bits(step as u64))), a)
    }

    #[inline(always)]
    fn join_masks<T: AtLeast16>(self, a: u64, b: u64) -> u64 {
        // SAFETY: `self` proves that the CPU has these instructions.
        unsafe {
            match T::BYTES {
                2 => _mm512_kunpackd(b, a),
                4 => _mm512_kunpackw(b as u32, a as u32).into(),
                _ => self.f._mm512_kunpackb(b as u16, a as u16).into(),
            }
        }
    }

    #[inline(always)]
    fn mask_bits(self, mask: u64) -> u64 {
        mask
    }

    #[inline(always)]
    fn widen<T: AtMost32>(self, a: __m512i) -> [__m512i; 2] {
        let [low, high] = self.halves(a);
        match T::TYPE {
            I8 => [self.bw._mm512_cvtepi8_epi16(low), self.bw._mm512_cvtepi8_epi16(high)],
            U8 => [self.bw._mm512_cvtepu8_epi16(low), self.bw._mm512_cvtepu8_epi16(high)],
            I16 => [self.f._mm512_cvtepi16_epi32(low), self.f._mm512_cvtepi16_epi32(high)],
            U16 => [self.f._mm512_cvtepu16_epi32(low), self.f._mm512_cvtepu16_epi32(high)],
            I32 => [self.f._mm512_cvtepi32_epi64(low), self.f._mm512_cvtepi32_epi64(high)],
            _ => [self.f._mm512_cvtepu32_epi64(low), self.f._mm512_cvtepu32_epi64(high)],
        }
    }

    /// One instruction for each register, which also does the load.
    #[inline(always)]
    fn widen_bytes<T: Byte, U: AtLeast32>(self, a: __m512i, index: usize) -> __m512i {
        let bytes = match U::BYTES {
            4 => cast::<_, [__m128i; 4]>(a)[index],
            _ => self.sse2._mm_set_epi64x(0, cast::<_, [i64; 8]>(a)[index]),
        };
        match (U::BYTES, T::SIGNED) {
            (4, true) => self.f._mm512_cvtepi8_epi32(bytes),
            (4, false) => self.f._mm512_cvtepu8_epi32(bytes),
            (_, true) => self.f._mm512_cvtepi8_epi64(bytes),
            (_, false) => self.f._mm512_cvtepu8_epi64(bytes),
        }
    }

    #[inline(always)]
    fn narrow_mixed<U: AtMost16>(self, a: __m512i, b: __m512i) -> __m512i {
        match U::TYPE {
            I8 => self.bw._mm512_packs_epi16(a, b),
            U8 => self.bw._mm512_packus_epi16(a, b),
            I16 => self.bw._mm512_packs_epi32(a, b),
            _ => self.bw._mm512_packus_epi32(a, b),
        }
    }

    #[inline(always)]
    fn unzip_mixed(self, a: __m512i, b: __m512i, piece: usize) -> [__m512i; 2] {
        if piece == 4 {
            let even = self.f._mm512_shuffle_ps::<0b10_00_10_00>(cast(a), cast(b));
            return [cast(even), cast(self.f._mm512_shuffle_ps::<0b11_01_11_01>(cast(a), cast(b)))];
        }
        let (a, b) = (evens_then_odds(self, a, piece), evens_then_odds(self, b, piece));
        [self.f._mm512_unpacklo_epi64(a, b), self.f._mm512_unpackhi_epi64(a, b)]
    }

    #[inline(always)]
    fn halves_of_32s(self, a: __m512i, b: __m512i) -> [__m512i; 2] {
        let even = cast(const { byte_table!(64, |byte| if byte % 2 == 0 { byte as u8 } else { 0 }) });
        let odd = self.add::<u16>(even, self.splat(1u16));
        [
            self.bw._mm512_permutex2var_epi16(a, self.opaque(even), b),
            self.bw._mm512_permutex2var_epi16(a, self.opaque(odd), b),
        ]
    }

    #[inline(always)]
    fn unmix(self, a: __m512i, sources: usize) -> __m512i {
        match sources {
            1 => a,
            2 => self.pick_64s(a, a, [0, 2, 4, 6, 1, 3, 5, 7]),
            _ => self.pick_32s(a, a, cast([0u32, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15])),
        }
    }

    /// Two-register permutes give each side in order at once.
    #[inline(always)]
    fn fold_pieces(
        self,
        [a, b]: [__m512i; 2],
        piece: usize,
        fold: impl Fn([__m512i; 2]) -> __m512i,
    ) -> __m512i {
        if piece == 4 {
            let even = cast([0u32, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30]);
            let odd = self.add::<u32>(even, self.splat(1u32));
            return fold([self.pick_32s(a, b, even), self.pick_32s(a, b, odd)]);
        }
        // Those of bytes and words cost more than sorting them into 64-bit lanes first.
        let (a, b) = (evens_then_odds(self, a, piece), evens_then_odds(self, b, piece));
        let [even, odd] = match piece {
            32 => [[0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]],
            16 => [[0, 1, 4, 5, 8, 9, 12, 13], [2, 3, 6, 7, 10, 11, 14, 15]],
            _ => [[0, 2, 4, 6, 8, 10, 12, 14], [1, 3, 5, 7, 9, 11, 13, 15]],
        };
        fold([self.pick_64s(a, b, even), self.pick_64s(a, b, odd)])
    }

    #[inline(always)]
    fn zip_mixed(self, a: __m512i, b: __m512i, piece: usize) -> [__m512i; 2] {
        match piece {
            1 => [self.bw._mm512_unpacklo_epi8(a, b), self.bw._mm512_unpackhi_epi8(a, b)],
            2 => [self.bw._mm512_unpacklo_epi16(a, b), self.bw._mm512_unpackhi_epi16(a, b)],
            4 => [self.f._mm512_unpacklo_epi32(a, b), self.f._mm512_unpackhi_epi32(a, b)],
            _ => [self.f._mm512_unpacklo_epi64(a, b), self.f._mm512_unpackhi_epi64(a, b)],
        }
    }

    #[inline(always)]
    fn unmix_zipped(self, [a, b]: [__m512i; 2]) -> [__m512i; 2] {
        // 16 bytes of each in turn.
        [self.pick_64s(a, b, [0, 1, 8, 9, 2, 3, 10, 11]), self.pick_64s(a, b, [4, 5, 12, 13, 6, 7, 14, 15])]
    }

    /// Unmixing four is a transpose of a square, and so its own inverse.
    #[inline(always)]
    fn mix(self, a: __m512i, targets: usize) -> __m512i {
        match targets {
            2 => self.pick_64s(a, a, [0, 4, 1, 5, 2, 6, 3, 7]),
            _ => self.unmix(a, 4),
        }
    }

    #[inline(always)]
    fn splat_16(self, bytes: &[u8; 16]) -> __m512i {
        self.f._mm512_broadcast_i32x4(cast(*bytes))
    }

    #[inline(always)]
    fn lookup_128(self, table: &[u8; 128], indices: __m512i) -> Option<__m512i> {
        let [low, high]: [__m512i; 2] = cast(*table);
        // SAFETY: with `VBMI`, `self` proves that the CPU has this instruction.
        if VBMI { Some(unsafe { _mm512_permutex2var_epi8(low, indices, high) }) } else { None }
    }

    #[inline(always)]
    fn shuffle_within_16(self, a: __m512i, indices: __m512i) -> __m512i {
        self.bw._mm512_shuffle_epi8(a, indices)
    }

    #[inline(always)]
    fn shuffle<T: Lane>(self, a: __m512i, indices: __m512i) -> __m512i {
        // SAFETY: `self` proves that the CPU has these instructions.
        unsafe {
            match T::BYTES {
                // The index of a lane is that of its first byte, over its size. Higher bits are ignored.
                4.. => self.f._mm512_permutexvar_epi32(self.shr::<u32>(indices, 2), a),
                _ if VBMI => _mm512_permutexvar_epi8(indices, a),
                2 => self.bw._mm512_permutexvar_epi16(self.shr::<u16>(indices, 1), a),
                _ => self.shuffle_within_16(a, indices),
            }
        }
    }

    #[inline(always)]
    fn join_16s<'a>(self, piece: impl Fn(usize) -> &'a [u8]) -> __m512i {
        let [a, b, c, d] = [load_16(piece(0)), load_16(piece(1)), load_16(piece(2)), load_16(piece(3))];
        self.join(self.avx._mm256_set_m128i(b, a), self.avx._mm256_set_m128i(d, c))
    }

    /// A multiply-add of neighbours, by 1 and 2^`bits`.
    #[inline(always)]
    fn join_fields<T: AtLeast16 + AtMost32>(self, a: __m512i, bits: u32) -> __m512i {
        let weights = self.splat(T::from_bits(1 | 1 << (T::BITS / 2 + bits)));
        if T::BYTES == 2 {
            self.bw._mm512_maddubs_epi16(a, weights)
        } else {
            self.bw._mm512_madd_epi16(a, weights)
        }
    }

    #[inline(always)]
    fn i32_to_f32(self, a: __m512i) -> __m512i {
        cast(self.f._mm512_cvtepi32_ps(a))
    }

    #[inline(always)]
    fn f32_to_i32(self, a: __m512i) -> __m512i {
        self.f._mm512_cvttps_epi32(cast(a))
    }

    #[inline(always)]
    fn round_f32_to_i32(self, a: __m512i) -> __m512i {
        self.f._mm512_cvtps_epi32(cast(a))
    }

    #[inline(always)]
    fn f32_to_f64(self, a: __m512i) -> [__m512i; 2] {
        let [low, high] = self.halves(a);
        [cast(self.f._mm512_cvtps_pd(cast(low))), cast(self.f._mm512_cvtps_pd(cast(high)))]
    }

    #[inline(always)]
    fn f64_to_f32(self, a: __m512i, b: __m512i) -> __m512i {
        self.join(cast(self.f._mm512_cvtpd_ps(cast(a))), cast(self.f._mm512_cvtpd_ps(cast(b))))
    }

    #[inline(always)]
    fn f64_to_i32(self, a: __m512i, b: __m512i) -> __m512i {
        self.join(self.f._mm512_cvttpd_epi32(cast(a)), self.f._mm512_cvttpd_epi32(cast(b)))
    }

    #[inline(always)]
    fn f16_to_f32(self, a: __m512i) -> [__m512i; 2] {
        let [low, high] = self.halves(a);
        [cast(self.f._mm512_cvtph_ps(low)), cast(self.f._mm512_cvtph_ps(high))]
    }

    #[inline(always)]
    fn f32_to_f16(self, a: __m512i, b: __m512i) -> __m512i {
        self.join(
            self.f._mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(a)),
            self.f._mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(b)),
        )
    }

    #[inline(always)]
    fn trunc_f64(self, a: __m512i) -> __m512i {
        cast(self.f._mm512_roundscale_pd::<{ _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC }>(cast(a)))
    }

    #[inline(always)]
    fn int_to_float<I: Integer, F: Float>(self, a: __m512i) -> __m512i {
        match (F::TYPE, I::SIGNED) {
            (F32, true) => self.i32_to_f32(a),
            (F32, false) => cast(self.f._mm512_cvtepu32_ps(a)),
            (_, true) => cast(self.dq._mm512_cvtepi64_pd(a)),
            (_, false) => cast(self.dq._mm512_cvtepu64_pd(a)),
        }
    }

    #[inline(always)]
    fn float_to_int<F: Float, I: Integer>(self, a: __m512i) -> __m512i {
        match (F::TYPE, I::SIGNED) {
            (F32, true) => self.f32_to_i32(a),
            (F32, false) => self.f._mm512_cvttps_epu32(cast(a)),
            (_, true) => self.dq._mm512_cvttpd_epi64(cast(a)),
            (_, false) => self.dq._mm512_cvttpd_epu64(cast(a)),
        }
    }

    /// Whatever does not fit converts to the top bit alone, whose low bits are the zeros that we want.
    #[inline(always)]
    fn round_low_bits<F: Float>(self, a: __m512i) -> __m512i {
        match F::TYPE {
            F32 => self.round_f32_to_i32(a),
            _ => self.dq._mm512_cvtpd_epi64(cast(a)),
        }
    }

    #[inline(always)]
    fn load_short(self, bytes: &[u8]) -> __m512i {
        // SAFETY: `self` proves the instruction, which touches only the bytes that the mask names.
        unsafe { _mm512_maskz_loadu_epi8(first_bits(bytes.len()), bytes.as_ptr().cast()) }
    }

    #[inline(always)]
    fn store_short(self, a: __m512i, mut out: Output<'_>) {
        // SAFETY: `self` proves the instruction, which touches only the bytes that the mask names.
        unsafe { _mm512_mask_storeu_epi8(out.as_mut_ptr().cast(), first_bits(out.len()), a) }
    }

    #[inline(always)]
    unsafe fn load_among_gaps(self, from: *const u8) -> Option<__m512i> {
        #[inline]
        #[target_feature(enable = "avx512f")]
        unsafe fn load(from: *const u8) -> __m512i {
            let a;
            // SAFETY: as the caller promises.
            unsafe {
                asm!("vmovdqu64 {}, [{}]", out(zmm_reg) a, in(reg) from, options(readonly, nostack, preserves_flags))
            };
            a
        }
        // SAFETY: `self` proves the instruction, and the caller promises the bytes.
        Some(unsafe { load(from) })
    }

    #[inline(always)]
    unsafe fn stream(self, a: __m512i, to: *mut u8, len: usize) {
        // SAFETY: `self` proves the instructions; the caller promises the room and the alignment.
        unsafe {
            match len {
                64 => _mm512_stream_si512(to.cast(), a),
                32 => _mm256_stream_si256(to.cast(), self.halves(a)[0]),
                _ => stream_in_16s(self, &bytemuck::bytes_of(&a)[..len], to),
            }
        }
    }
}

/// A mask of the first `count` bytes, for counts below 64; never of more than `count`.
#[inline(always)]
fn first_bits(count: usize) -> u64 {
    (1 << (count % 64)) - 1
}
