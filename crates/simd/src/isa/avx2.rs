//! 256-bit vectors: AVX2 with F16C and FMA, as on Haswell, Zen and later.

use core::arch::asm;
use core::arch::x86_64::*;

use bytemuck::cast;
use narrowcast_types::DType::{F32, F64, I8, I16, I32, U8, U16, U32};

use super::cpu;
use super::streaming::stream_in_16s;
use super::x86::{evens_then_odds, load_16};
use super::{FloatMaximum, Isa, portable};
use crate::lane::{AtLeast16, AtLeast32, AtMost16, AtMost32, Byte, Float, Integer, Lane};
use crate::sealed::Sealed;
use crate::vector::Vector;

pulp::simd_type! {
    /// A value proves that the CPU has these instructions.
    pub struct Avx2 {
        sse2: "sse2",
        ssse3: "ssse3",
        avx: "avx",
        avx2: "avx2",
        f16c: "f16c",
        fma: "fma",
    }
}

impl Sealed for Avx2 {}

impl Avx2 {
    #[inline(never)]
    #[target_feature(enable = "avx2,f16c,fma")]
    fn run_avx2<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    fn halves(self, a: __m256i) -> [__m128i; 2] {
        [self.avx._mm256_castsi256_si128(a), self.avx2._mm256_extracti128_si256::<1>(a)]
    }

    #[inline(always)]
    fn join(self, low: __m128i, high: __m128i) -> __m256i {
        self.avx._mm256_set_m128i(high, low)
    }

    /// The lower halves of `a` and `b`, and their upper halves.
    #[inline(always)]
    fn unzip_halves(self, a: __m256i, b: __m256i) -> [__m256i; 2] {
        [self.avx2._mm256_permute2x128_si256::<0x20>(a, b), self.avx2._mm256_permute2x128_si256::<0x31>(a, b)]
    }
}

impl Isa for Avx2 {
    const NAME: &str = "avx2";
    type Parent = Self;
    const SUMS_IN_PAIRS: bool = true;
    const FLOAT_MAXIMUM: FloatMaximum = FloatMaximum::F32AsIntegers;

    type Reg = __m256i;
    type Mask = __m256i;
    const NARROWEST_PERMUTED_LANE: usize = 4;

    #[inline(always)]
    fn detect() -> Option<Self> {
        Self::try_new().filter(|_| cpu::saves(cpu::YMM))
    }

    #[inline(always)]
    unsafe fn assume() -> Self {
        // SAFETY: as the caller promises.
        unsafe { Self::new_unchecked() }
    }

    #[inline(always)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        // SAFETY: `self` proves that the CPU has these instructions.
        unsafe { self.run_avx2(kernel) }
    }

    #[inline(always)]
    fn splat<T: Lane>(self, value: T) -> __m256i {
        match T::BYTES {
            1 => self.avx._mm256_set1_epi8(value.to_bits() as i8),
            2 => self.avx._mm256_set1_epi16(value.to_bits() as i16),
            4 => self.avx._mm256_set1_epi32(value.to_bits() as i32),
            _ => self.avx._mm256_set1_epi64x(value.to_bits() as i64),
        }
    }

    #[inline(always)]
    fn opaque(self, a: __m256i) -> __m256i {
        #[inline]
        #[target_feature(enable = "avx")]
        fn hide(mut a: __m256i) -> __m256i {
            // SAFETY: there is no instruction.
            unsafe { asm!("/* {} */", inout(ymm_reg) a, options(pure, nomem, nostack, preserves_flags)) };
            a
        }
        // SAFETY: `self` proves that the CPU has these registers.
        unsafe { hide(a) }
    }

    #[inline(always)]
    fn in_turn(self, a: __m256i) -> __m256i {
        #[inline]
        #[target_feature(enable = "avx")]
        fn pin(mut a: __m256i) -> __m256i {
            // SAFETY: there is no instruction.
            unsafe { asm!("/* {} */", inout(ymm_reg) a, options(nomem, nostack, preserves_flags)) };
            a
        }
        // SAFETY: `self` proves that the CPU has these registers.
        unsafe { pin(a) }
    }

    #[inline(always)]
    fn and(self, a: __m256i, b: __m256i) -> __m256i {
        self.avx2._mm256_and_si256(a, b)
    }

    #[inline(always)]
    fn or(self, a: __m256i, b: __m256i) -> __m256i {
        self.avx2._mm256_or_si256(a, b)
    }

    #[inline(always)]
    fn xor(self, a: __m256i, b: __m256i) -> __m256i {
        self.avx2._mm256_xor_si256(a, b)
    }

    #[inline(always)]
    fn add<T: Lane>(self, a: __m256i, b: __m256i) -> __m256i {
        match T::TYPE {
            F32 => cast(self.avx._mm256_add_ps(cast(a), cast(b))),
            F64 => cast(self.avx._mm256_add_pd(cast(a), cast(b))),
            I8 | U8 => self.avx2._mm256_add_epi8(a, b),
            I16 | U16 => self.avx2._mm256_add_epi16(a, b),
            I32 | U32 => self.avx2._mm256_add_epi32(a, b),
            _ => self.avx2._mm256_add_epi64(a, b),
        }
    }

    #[inline(always)]
    fn sub<T: Lane>(self, a: __m256i, b: __m256i) -> __m256i {
        match T::TYPE {
            F32 => cast(self.avx._mm256_sub_ps(cast(a), cast(b))),
            F64 => cast(self.avx._mm256_sub_pd(cast(a), cast(b))),
            I8 | U8 => self.avx2._mm256_sub_epi8(a, b),
            I16 | U16 => self.avx2._mm256_sub_epi16(a, b),
            I32 | U32 => self.avx2._mm256_sub_epi32(a, b),
            _ => self.avx2._mm256_sub_epi64(a, b),
        }
    }

    #[inline(always)]
    fn mul_f32(self, a: __m256i, b: __m256i) -> __m256i {
        cast(self.avx._mm256_mul_ps(cast(a), cast(b)))
    }

    #[inline(always)]
    fn mul_add_f32(self, a: __m256i, b: __m256i, c: __m256i) -> __m256i {
        cast(self.fma._mm256_fmadd_ps(cast(a), cast(b), cast(c)))
    }

    /// The instruction takes one side as unsigned, so its signs move to the other. Two such products fit 16 bits.
    #[inline(always)]
    fn dot_bytes(self, sums: __m256i, a: __m256i, b: __m256i) -> __m256i {
        let signed = self.avx2._mm256_sign_epi8(b, a);
        self.add::<i32>(
            sums,
            self.dot_total(self.avx2._mm256_maddubs_epi16(self.avx2._mm256_abs_epi8(a), signed)),
        )
    }

    #[inline(always)]
    fn dot_small(self, sums: __m256i, small: __m256i, signed: __m256i) -> __m256i {
        self.add::<i16>(sums, self.avx2._mm256_maddubs_epi16(small, signed))
    }

    #[inline(always)]
    fn dot_total(self, sums: __m256i) -> __m256i {
        self.avx2._mm256_madd_epi16(sums, self.splat(1i16))
    }

    #[inline(always)]
    fn mul_f64(self, a: __m256i, b: __m256i) -> __m256i {
        cast(self.avx._mm256_mul_pd(cast(a), cast(b)))
    }

    #[inline(always)]
    fn sqrt_f32(self, a: __m256i) -> __m256i {
        cast(self.avx._mm256_sqrt_ps(cast(a)))
    }

    #[inline(always)]
    fn div_f32(self, a: __m256i, b: __m256i) -> __m256i {
        cast(self.avx._mm256_div_ps(cast(a), cast(b)))
    }

    #[inline(always)]
    fn min<T: Lane>(self, a: __m256i, b: __m256i) -> __m256i {
        match T::TYPE {
            F32 => cast(self.avx._mm256_min_ps(cast(a), cast(b))),
            F64 => cast(self.avx._mm256_min_pd(cast(a), cast(b))),
            I8 => self.avx2._mm256_min_epi8(a, b),
            U8 => self.avx2._mm256_min_epu8(a, b),
            I16 => self.avx2._mm256_min_epi16(a, b),
            U16 => self.avx2._mm256_min_epu16(a, b),
            I32 => self.avx2._mm256_min_epi32(a, b),
            U32 => self.avx2._mm256_min_epu32(a, b),
            _ => self.select::<T>(self.gt::<T>(a, b), b, a),
        }
    }

    #[inline(always)]
    fn max<T: Lane>(self, a: __m256i, b: __m256i) -> __m256i {
        match T::TYPE {
            F32 => cast(self.avx._mm256_max_ps(cast(a), cast(b))),
            F64 => cast(self.avx._mm256_max_pd(cast(a), cast(b))),
            I8 => self.avx2._mm256_max_epi8(a, b),
            U8 => self.avx2._mm256_max_epu8(a, b),
            I16 => self.avx2._mm256_max_epi16(a, b),
            U16 => self.avx2._mm256_max_epu16(a, b),
            I32 => self.avx2._mm256_max_epi32(a, b),
            U32 => self.avx2._mm256_max_epu32(a, b),
            _ => self.select::<T>(self.gt::<T>(a, b), a, b),
        }
    }

    /// A constant count compiles to the immediate form.
    #[inline(always)]
    fn shl<T: AtLeast16>(self, a: __m256i, count: u32) -> __m256i {
        let count = self.sse2._mm_cvtsi32_si128(count as i32);
        match T::BYTES {
            2 => self.avx2._mm256_sll_epi16(a, count),
            4 => self.avx2._mm256_sll_epi32(a, count),
            _ => self.avx2._mm256_sll_epi64(a, count),
        }
    }

    #[inline(always)]
    fn shr<T: AtLeast16>(self, a: __m256i, count: u32) -> __m256i {
        let count = self.sse2._mm_cvtsi32_si128(count as i32);
        match T::BYTES {
            2 => self.avx2._mm256_srl_epi16(a, count),
            4 => self.avx2._mm256_srl_epi32(a, count),
            _ => self.avx2._mm256_srl_epi64(a, count),
        }
    }

    #[inline(always)]
    fn saturating_sub_u8(self, a: __m256i, b: __m256i) -> __m256i {
        self.avx2._mm256_subs_epu8(a, b)
    }

    #[inline(always)]
    fn saturating_sub_u16(self, a: __m256i, b: __m256i) -> __m256i {
        self.avx2._mm256_subs_epu16(a, b)
    }

    #[inline(always)]
    fn mul_16(self, a: __m256i, b: __m256i) -> __m256i {
        self.avx2._mm256_mullo_epi16(a, b)
    }

    #[inline(always)]
    fn mul_32(self, a: __m256i, b: __m256i) -> __m256i {
        self.avx2._mm256_mullo_epi32(a, b)
    }

    #[inline(always)]
    fn mul_round_16(self, a: __m256i, b: __m256i) -> __m256i {
        self.avx2._mm256_mulhrs_epi16(a, b)
    }

    #[inline(always)]
    fn with_signs<T: Integer>(self, magnitudes: __m256i, signs: __m256i) -> __m256i {
        match T::BYTES {
            1 => self.avx2._mm256_sign_epi8(magnitudes, signs),
            2 => self.avx2._mm256_sign_epi16(magnitudes, signs),
            4 => self.avx2._mm256_sign_epi32(magnitudes, signs),
            _ => portable::with_signs(Vector::<Self, T>::new(self, magnitudes), Vector::new(self, signs)).reg,
        }
    }

    #[inline(always)]
    fn eq<T: Lane>(self, a: __m256i, b: __m256i) -> __m256i {
        match T::TYPE {
            F32 => cast(self.avx._mm256_cmp_ps::<_CMP_EQ_OQ>(cast(a), cast(b))),
            F64 => cast(self.avx._mm256_cmp_pd::<_CMP_EQ_OQ>(cast(a), cast(b))),
            I8 | U8 => self.avx2._mm256_cmpeq_epi8(a, b),
            I16 | U16 => self.avx2._mm256_cmpeq_epi16(a, b),
            I32 | U32 => self.avx2._mm256_cmpeq_epi32(a, b),
            _ => self.avx2._mm256_cmpeq_epi64(a, b),
        }
    }

    #[inline(always)]
    fn gt<T: Lane>(self, a: __m256i, b: __m256i) -> __m256i {
        // There are only signed comparisons. Flipping the top bits gives unsigned lanes that order.
        let flip = self.splat(T::from_bits(u64::from(!T::SIGNED) << (T::BITS - 1)));
        let (a, b) = (self.xor(a, flip), self.xor(b, flip));
        match T::TYPE {
            F32 => cast(self.avx._mm256_cmp_ps::<_CMP_GT_OQ>(cast(a), cast(b))),
            F64 => cast(self.avx._mm256_cmp_pd::<_CMP_GT_OQ>(cast(a), cast(b))),
            I8 | U8 => self.avx2._mm256_cmpgt_epi8(a, b),
            I16 | U16 => self.avx2._mm256_cmpgt_epi16(a, b),
            I32 | U32 => self.avx2._mm256_cmpgt_epi32(a, b),
            _ => self.avx2._mm256_cmpgt_epi64(a, b),
        }
    }

    /// As plain logic, so that the compiler can drop the blend where one side is a constant.
    #[inline(always)]
    fn select<T: Lane>(self, mask: __m256i, yes: __m256i, no: __m256i) -> __m256i {
        self.or(self.and(mask, yes), self.avx2._mm256_andnot_si256(mask, no))
    }

    #[inline(always)]
    fn join_masks<T: AtLeast16>(self, a: __m256i, b: __m256i) -> __m256i {
        // Every 16 bits of a mask are 0 or -1, whatever its lanes, and a byte can hold both.
        self.narrow_mixed::<i8>(a, b)
    }

    #[inline(always)]
    fn unmix_mask(self, mask: __m256i, sources: usize) -> __m256i {
        self.unmix(mask, sources)
    }

    #[inline(always)]
    fn either_nan<F: Float>(self, a: __m256i, b: __m256i) -> __m256i {
        match F::TYPE {
            F32 => cast(self.avx._mm256_cmp_ps::<_CMP_UNORD_Q>(cast(a), cast(b))),
            _ => cast(self.avx._mm256_cmp_pd::<_CMP_UNORD_Q>(cast(a), cast(b))),
        }
    }

    #[inline(always)]
    fn mask_bits(self, mask: __m256i) -> u64 {
        u64::from(self.avx2._mm256_movemask_epi8(mask) as u32)
    }

    #[inline(always)]
    fn widen<T: AtMost32>(self, a: __m256i) -> [__m256i; 2] {
        let [low, high] = self.halves(a);
        match T::TYPE {
            I8 => [self.avx2._mm256_cvtepi8_epi16(low), self.avx2._mm256_cvtepi8_epi16(high)],
            U8 => [self.avx2._mm256_cvtepu8_epi16(low), self.avx2._mm256_cvtepu8_epi16(high)],
            I16 => [self.avx2._mm256_cvtepi16_epi32(low), self.avx2._mm256_cvtepi16_epi32(high)],
            U16 => [self.avx2._mm256_cvtepu16_epi32(low), self.avx2._mm256_cvtepu16_epi32(high)],
            I32 => [self.avx2._mm256_cvtepi32_epi64(low), self.avx2._mm256_cvtepi32_epi64(high)],
            _ => [self.avx2._mm256_cvtepu32_epi64(low), self.avx2._mm256_cvtepu32_epi64(high)],
        }
    }

    /// Taken as scalars, the pieces of a loaded register become the instructions' own memory operands.
    #[inline(always)]
    fn widen_bytes<T: Byte, U: AtLeast32>(self, a: __m256i, index: usize) -> __m256i {
        if U::BYTES == 4 {
            let bytes = self.sse2._mm_set_epi64x(0, cast::<_, [i64; 4]>(a)[index]);
            if T::SIGNED {
                self.avx2._mm256_cvtepi8_epi32(bytes)
            } else {
                self.avx2._mm256_cvtepu8_epi32(bytes)
            }
        } else {
            let bytes = self.sse2._mm_cvtsi32_si128(cast::<_, [i32; 8]>(a)[index]);
            if T::SIGNED {
                self.avx2._mm256_cvtepi8_epi64(bytes)
            } else {
                self.avx2._mm256_cvtepu8_epi64(bytes)
            }
        }
    }

    #[inline(always)]
    fn narrow_mixed<U: AtMost16>(self, a: __m256i, b: __m256i) -> __m256i {
        match U::TYPE {
            I8 => self.avx2._mm256_packs_epi16(a, b),
            U8 => self.avx2._mm256_packus_epi16(a, b),
            I16 => self.avx2._mm256_packs_epi32(a, b),
            _ => self.avx2._mm256_packus_epi32(a, b),
        }
    }

    #[inline(always)]
    fn unzip_mixed(self, a: __m256i, b: __m256i, piece: usize) -> [__m256i; 2] {
        if piece == 4 {
            let even = self.avx._mm256_shuffle_ps::<0b10_00_10_00>(cast(a), cast(b));
            return [cast(even), cast(self.avx._mm256_shuffle_ps::<0b11_01_11_01>(cast(a), cast(b)))];
        }
        let (a, b) = (evens_then_odds(self, a, piece), evens_then_odds(self, b, piece));
        [self.avx2._mm256_unpacklo_epi64(a, b), self.avx2._mm256_unpackhi_epi64(a, b)]
    }

    #[inline(always)]
    fn unmix(self, a: __m256i, sources: usize) -> __m256i {
        match sources {
            1 => a,
            2 => self.avx2._mm256_permute4x64_epi64::<0b11_01_10_00>(a),
            _ => self.avx2._mm256_permutevar8x32_epi32(a, cast([0u32, 4, 1, 5, 2, 6, 3, 7])),
        }
    }

    #[inline(always)]
    fn fold_pieces(
        self,
        [a, b]: [__m256i; 2],
        piece: usize,
        fold: impl Fn([__m256i; 2]) -> __m256i,
    ) -> __m256i {
        match piece {
            16 => fold(self.unzip_halves(a, b)),
            _ => self.unmix(fold(self.unzip_mixed(a, b, piece)), 2),
        }
    }

    #[inline(always)]
    fn zip_mixed(self, a: __m256i, b: __m256i, piece: usize) -> [__m256i; 2] {
        match piece {
            1 => [self.avx2._mm256_unpacklo_epi8(a, b), self.avx2._mm256_unpackhi_epi8(a, b)],
            2 => [self.avx2._mm256_unpacklo_epi16(a, b), self.avx2._mm256_unpackhi_epi16(a, b)],
            4 => [self.avx2._mm256_unpacklo_epi32(a, b), self.avx2._mm256_unpackhi_epi32(a, b)],
            _ => [self.avx2._mm256_unpacklo_epi64(a, b), self.avx2._mm256_unpackhi_epi64(a, b)],
        }
    }

    #[inline(always)]
    fn unmix_zipped(self, [a, b]: [__m256i; 2]) -> [__m256i; 2] {
        self.unzip_halves(a, b)
    }

    #[inline(always)]
    fn mix(self, a: __m256i, targets: usize) -> __m256i {
        match targets {
            2 => self.unmix(a, 2),
            _ => self.avx2._mm256_permutevar8x32_epi32(a, cast([0u32, 2, 4, 6, 1, 3, 5, 7])),
        }
    }

    #[inline(always)]
    fn splat_16(self, bytes: &[u8; 16]) -> __m256i {
        self.avx2._mm256_broadcastsi128_si256(cast(*bytes))
    }

    #[inline(always)]
    fn shuffle_within_16(self, a: __m256i, indices: __m256i) -> __m256i {
        self.avx2._mm256_shuffle_epi8(a, indices)
    }

    #[inline(always)]
    fn shuffle<T: Lane>(self, a: __m256i, indices: __m256i) -> __m256i {
        match T::BYTES {
            // The index of a 32-bit lane is that of its first byte, over 4. Higher bits are ignored.
            4.. => self.avx2._mm256_permutevar8x32_epi32(a, self.shr::<u32>(indices, 2)),
            _ => self.shuffle_within_16(a, indices),
        }
    }

    #[inline(always)]
    fn join_16s<'a>(self, piece: impl Fn(usize) -> &'a [u8]) -> __m256i {
        self.join(load_16(piece(0)), load_16(piece(1)))
    }

    /// Packing the two halves together takes fewer cycles than any permute across them does on AMD.
    #[inline(always)]
    fn pack_nibbles(self, a: __m256i, sources: usize) -> __m256i {
        let [low, high] = self.halves(self.join_fields::<u16>(self.and(a, self.splat(0x0Fu8)), 4));
        let packed = self.sse2._mm_packus_epi16(low, high);
        self.avx._mm256_zextsi128_si256(match sources {
            1 => packed,
            2 => self.sse2._mm_shuffle_epi32::<0b11_01_10_00>(packed),
            _ => self
                .ssse3
                ._mm_shuffle_epi8(packed, cast([0u8, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15])),
        })
    }

    /// A multiply-add of neighbours, by 1 and 2^`bits`.
    #[inline(always)]
    fn join_fields<T: AtLeast16 + AtMost32>(self, a: __m256i, bits: u32) -> __m256i {
        let weights = self.splat(T::from_bits(1 | 1 << (T::BITS / 2 + bits)));
        if T::BYTES == 2 {
            self.avx2._mm256_maddubs_epi16(a, weights)
        } else {
            self.avx2._mm256_madd_epi16(a, weights)
        }
    }

    #[inline(always)]
    fn i32_to_f32(self, a: __m256i) -> __m256i {
        cast(self.avx._mm256_cvtepi32_ps(a))
    }

    #[inline(always)]
    fn f32_to_i32(self, a: __m256i) -> __m256i {
        self.avx._mm256_cvttps_epi32(cast(a))
    }

    #[inline(always)]
    fn round_f32_to_i32(self, a: __m256i) -> __m256i {
        self.avx._mm256_cvtps_epi32(cast(a))
    }

    #[inline(always)]
    fn f32_to_f64(self, a: __m256i) -> [__m256i; 2] {
        let [low, high] = self.halves(a);
        [cast(self.avx._mm256_cvtps_pd(cast(low))), cast(self.avx._mm256_cvtps_pd(cast(high)))]
    }

    #[inline(always)]
    fn f64_to_f32(self, a: __m256i, b: __m256i) -> __m256i {
        let joined =
            self.join(cast(self.avx._mm256_cvtpd_ps(cast(a))), cast(self.avx._mm256_cvtpd_ps(cast(b))));
        // LLVM would store the halves apart, and stores are what limits this conversion.
        self.opaque(joined)
    }

    #[inline(always)]
    fn f64_to_i32(self, a: __m256i, b: __m256i) -> __m256i {
        self.join(self.avx._mm256_cvttpd_epi32(cast(a)), self.avx._mm256_cvttpd_epi32(cast(b)))
    }

    #[inline(always)]
    fn f16_to_f32(self, a: __m256i) -> [__m256i; 2] {
        // SAFETY: `self` proves that the CPU has these instructions.
        unsafe {
            let [low, high] = self.halves(a);
            [cast(_mm256_cvtph_ps(low)), cast(_mm256_cvtph_ps(high))]
        }
    }

    #[inline(always)]
    fn f32_to_f16(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves that the CPU has these instructions.
        let [a, b] = unsafe {
            [
                _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(a)),
                _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(b)),
            ]
        };
        // As for `f64_to_f32`.
        self.opaque(self.join(a, b))
    }

    #[inline(always)]
    fn trunc_f64(self, a: __m256i) -> __m256i {
        cast(self.avx._mm256_round_pd::<{ _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC }>(cast(a)))
    }

    #[inline(always)]
    fn round_f32(self, a: __m256i) -> __m256i {
        cast(self.avx._mm256_round_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(cast(a)))
    }

    /// Whatever does not fit converts to the top bit alone, whose low bits are the zeros that we want.
    #[inline(always)]
    fn round_low_bits<F: Float>(self, a: __m256i) -> __m256i {
        match F::TYPE {
            F32 => self.round_f32_to_i32(a),
            _ => portable::round_low_bits(Vector::<Self, F>::new(self, a)).reg,
        }
    }

    #[inline(always)]
    unsafe fn load_among_gaps(self, from: *const u8) -> Option<__m256i> {
        #[inline]
        #[target_feature(enable = "avx")]
        unsafe fn load(from: *const u8) -> __m256i {
            let a;
            // SAFETY: as the caller promises.
            unsafe {
                asm!("vmovdqu {}, [{}]", out(ymm_reg) a, in(reg) from, options(readonly, nostack, preserves_flags))
            };
            a
        }
        // SAFETY: `self` proves the instruction, and the caller promises the bytes.
        Some(unsafe { load(from) })
    }

    #[inline(always)]
    unsafe fn stream(self, a: __m256i, to: *mut u8, len: usize) {
        // SAFETY: `self` proves the instructions; the caller promises the room and the alignment.
        unsafe {
            match len {
                32 => _mm256_stream_si256(to.cast(), a),
                _ => stream_in_16s(self, &bytemuck::bytes_of(&a)[..len], to),
            }
        }
    }
}
