//! The vector trait, and one module per instruction set. All intrinsics live here.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod baseline;
mod cpu;
mod dot;
mod float_env;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod neon;
mod portable;
mod prefetch;
mod significands;
mod streaming;
mod tier;
#[cfg(target_arch = "x86_64")]
mod x86;

use bytemuck::{Pod, Zeroable};
use narrowcast_types::Output;

#[cfg(target_arch = "x86_64")]
pub use self::{avx2::Avx2, avx512::Avx512, avx512::Avx512Vbmi};
pub use baseline::Baseline;
pub use cpu::{Core, prefers_memcpy};
pub use dot::*;
pub use float_env::{float_env_is_default, with_default_float_env};
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
pub use neon::Neon;
pub use portable::{copy_in_line, unzip_all, zip_channels};
pub use prefetch::{LINE, PAGE, prefetch, prefetch_lines};
pub use streaming::{finish_streaming, stream_in_16s};
pub use tier::{ALL_TIER_NAMES, ByTier, Tier};

use crate::lane::{AtLeast16, AtLeast32, AtMost16, AtMost32, Byte, Float, Integer, Lane};
use crate::sealed::Sealed;
use crate::vector::Vector;

/// Bytes in the widest register of any instruction set.
pub const MAX_BYTES: usize = 64;

/// An instruction set. A value of the type proves that this CPU has it.
///
/// Registers are untyped; a method's lane type is its generic argument. Results are in element order,
/// except those called *mixed*. Narrowing instructions work on each 16 bytes apart, so every 16 bytes of a
/// mixed result hold a piece of each source in turn. Lanewise work does not mind, and one [`Isa::unmix`] can
/// put two narrowings right. In registers of 16 bytes, mixed is in order.
///
/// A method takes only the lanes that it is right for, so this does not compile:
///
/// ```compile_fail,E0277
/// use narrowcast_simd::isa::{Baseline, Isa};
/// Baseline.shl::<u8>(Baseline.splat(1u8), 1);
/// ```
///
/// The drivers move `BYTES` at a time through raw pointers, so the trait is sealed.
pub trait Isa: Copy + Sealed + 'static {
    /// The name of its backend.
    const NAME: &str;
    /// The instruction set whose kernels it uses unless they permute bytes. For most, that is their own.
    type Parent: Isa;
    /// Whether it is the fallback for any CPU, which gets fused kernels only for the commonest work.
    const IS_BASELINE: bool = false;
    /// The fastest way to an exact maximum of floats.
    const FLOAT_MAXIMUM: FloatMaximum = FloatMaximum::Emulated;

    type Reg: Pod;
    type Mask: Copy;
    const BYTES: usize = size_of::<Self::Reg>();
    /// Whether shuffles by run-time indices are instructions. Where not, kernels that have a choice avoid them.
    const FAST_SHUFFLES: bool = true;
    /// Whether masks have registers of their own. Only one comparison in each cycle can write to those.
    const MASK_REGISTERS: bool = false;
    /// Whether `load_short` and `store_short` are single instructions.
    const MASKED_MEMORY: bool = false;
    /// Bytes in the narrowest lane that one shuffle can move anywhere in the register. At most 4.
    const NARROWEST_PERMUTED_LANE: usize = 1;
    /// Whether `round_significands` takes only a few instructions.
    const ROUNDS_BYTES: bool = false;
    /// [`Dot::SUMS_IN_PAIRS`], for `dot_small`.
    const SUMS_IN_PAIRS: bool = false;

    fn detect() -> Option<Self>;

    /// # Safety
    /// `detect` would succeed.
    unsafe fn assume() -> Self;

    /// Runs `kernel`, compiled for this instruction set as far as it is inlined.
    ///
    /// The kernel ends up in a method of the type that is never inlined. The compiler then puts each
    /// instruction set's kernels in a codegen unit of their own, and optimises those units in parallel.
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R;

    // Bits and arithmetic.

    fn splat<T: Lane>(self, value: T) -> Self::Reg;

    /// `a`, hidden from the optimiser, where knowing what it is makes LLVM pick worse instructions.
    #[inline(always)]
    fn opaque(self, a: Self::Reg) -> Self::Reg {
        a
    }

    /// `a`, computed before the next register that is passed here. LLVM otherwise takes the sums of a long unrolled loop
    /// one after another, and spills all that they share.
    #[inline(always)]
    fn in_turn(self, a: Self::Reg) -> Self::Reg {
        a
    }

    fn and(self, a: Self::Reg, b: Self::Reg) -> Self::Reg;
    fn or(self, a: Self::Reg, b: Self::Reg) -> Self::Reg;
    fn xor(self, a: Self::Reg, b: Self::Reg) -> Self::Reg;
    fn add<T: Lane>(self, a: Self::Reg, b: Self::Reg) -> Self::Reg;
    fn sub<T: Lane>(self, a: Self::Reg, b: Self::Reg) -> Self::Reg;
    fn mul_f32(self, a: Self::Reg, b: Self::Reg) -> Self::Reg;
    fn mul_f64(self, a: Self::Reg, b: Self::Reg) -> Self::Reg;

    /// `a * b + c`, rounded once, with or without an instruction for that.
    #[inline(always)]
    fn mul_add_f32(self, a: Self::Reg, b: Self::Reg, c: Self::Reg) -> Self::Reg {
        portable::mul_add_f32(self, [a, b, c])
    }

    /// [`Dot::dot_signed`], without any instruction that only some CPUs of this instruction set have.
    #[inline(always)]
    fn dot_bytes(self, sums: Self::Reg, a: Self::Reg, b: Self::Reg) -> Self::Reg {
        portable::dot_bytes(Vector::new(self, sums), Vector::new(self, a), Vector::new(self, b)).reg
    }

    /// [`Dot::dot`], likewise.
    #[inline(always)]
    fn dot_small(self, sums: Self::Reg, small: Self::Reg, signed: Self::Reg) -> Self::Reg {
        self.dot_bytes(sums, small, signed)
    }

    /// [`Dot::total`], likewise.
    #[inline(always)]
    fn dot_total(self, sums: Self::Reg) -> Self::Reg {
        sums
    }

    fn div_f32(self, a: Self::Reg, b: Self::Reg) -> Self::Reg;
    fn sqrt_f32(self, a: Self::Reg) -> Self::Reg;
    fn min<T: Lane>(self, a: Self::Reg, b: Self::Reg) -> Self::Reg;
    fn max<T: Lane>(self, a: Self::Reg, b: Self::Reg) -> Self::Reg;

    /// IEEE 754 `maximum` of f32 or f64 lanes: +0 is above -0, and a NaN on either side gives some NaN.
    #[inline(always)]
    fn maximum<F: Float>(self, a: Self::Reg, b: Self::Reg) -> Self::Reg {
        portable::maximum(Vector::<Self, F>::new(self, a), Vector::new(self, b)).reg
    }

    /// `maximum`, except that a NaN on either side gives anything.
    #[inline(always)]
    fn maximum_of_numbers<F: Float>(self, a: Self::Reg, b: Self::Reg) -> Self::Reg {
        self.maximum::<F>(a, b)
    }

    /// The lanes of `b` that are NaN, and elsewhere those of `a`.
    #[inline(always)]
    fn take_nans<F: Float>(self, a: Self::Reg, b: Self::Reg) -> Self::Reg {
        self.select::<F>(self.eq::<F>(b, b), a, b)
    }

    /// Logical shifts of lanes wider than a byte, by less than their width.
    fn shl<T: AtLeast16>(self, a: Self::Reg, count: u32) -> Self::Reg;
    fn shr<T: AtLeast16>(self, a: Self::Reg, count: u32) -> Self::Reg;
    fn saturating_sub_u8(self, a: Self::Reg, b: Self::Reg) -> Self::Reg;
    fn saturating_sub_u16(self, a: Self::Reg, b: Self::Reg) -> Self::Reg;
    /// The low 16 bits of each product.
    fn mul_16(self, a: Self::Reg, b: Self::Reg) -> Self::Reg;
    /// The low 32 bits of each product.
    fn mul_32(self, a: Self::Reg, b: Self::Reg) -> Self::Reg;
    /// `(a * b + 2^14) >> 15`, for 16-bit lanes below 2^15.
    fn mul_round_16(self, a: Self::Reg, b: Self::Reg) -> Self::Reg;

    /// `magnitudes`, negated in the signed lanes where `signs` is negative. Where `signs` is 0, they must be 0 too.
    #[inline(always)]
    fn with_signs<T: Integer>(self, magnitudes: Self::Reg, signs: Self::Reg) -> Self::Reg {
        portable::with_signs(Vector::<Self, T>::new(self, magnitudes), Vector::new(self, signs)).reg
    }

    /// `2^base << count` in 16-bit lanes, for counts from 1 to 7. A count of 0 may give 0.
    #[inline(always)]
    fn pow2_16(self, base: u32, count: Self::Reg) -> Self::Reg {
        portable::pow2_by_lookup(base, Vector::new(self, count)).reg
    }

    /// Rounds numbers that have `whole` 16 bits and a `fraction` of 16 more, to nearest even. It wraps.
    #[inline(always)]
    fn round_16(self, whole: Self::Reg, fraction: Self::Reg) -> Self::Reg {
        portable::round_16(Vector::new(self, whole), Vector::new(self, fraction)).reg
    }

    /// Rounds bytes whose top bit is set to nearest even, and keeps `mantissa_bits - gap` bits after that one.
    /// `mantissa_bits` is 1, 2 or 3, and each byte has a gap of its own, of at most 240.
    #[inline(always)]
    fn round_significands(self, a: Self::Reg, mantissa_bits: u32, gaps: Self::Reg) -> Self::Reg {
        significands::round_by_lookup(Vector::new(self, a), mantissa_bits, Vector::new(self, gaps)).reg
    }

    // Masks. Float comparisons are false for NaN.

    fn eq<T: Lane>(self, a: Self::Reg, b: Self::Reg) -> Self::Mask;
    fn gt<T: Lane>(self, a: Self::Reg, b: Self::Reg) -> Self::Mask;
    fn select<T: Lane>(self, mask: Self::Mask, yes: Self::Reg, no: Self::Reg) -> Self::Reg;

    /// Like `splat`, for a number that goes into `select`.
    #[inline(always)]
    fn splat_to_select<T: Lane>(self, value: T) -> Self::Reg {
        self.splat(value)
    }

    /// Float lanes of all ones, which is a NaN, where either is NaN; elsewhere of zeros.
    #[inline(always)]
    fn either_nan<F: Float>(self, a: Self::Reg, b: Self::Reg) -> Self::Reg {
        portable::either_nan(Vector::<Self, F>::new(self, a), Vector::new(self, b)).reg
    }

    /// Adds 1 or -1 to the integer lanes that `mask` names.
    #[inline(always)]
    fn step_where<T: Integer>(self, mask: Self::Mask, a: Self::Reg, step: i64) -> Self::Reg {
        // A mask in a register is -1 in those lanes.
        let minus_ones = self.select::<T>(mask, self.splat(u64::MAX), self.splat(0u64));
        if step < 0 { self.add::<T>(a, minus_ones) } else { self.sub::<T>(a, minus_ones) }
    }

    /// Two masks of `T` lanes as one mask of lanes half as wide, which may be mixed.
    fn join_masks<T: AtLeast16>(self, a: Self::Mask, b: Self::Mask) -> Self::Mask;

    /// Like [`Isa::unmix`], after `join_masks`.
    #[inline(always)]
    fn unmix_mask(self, mask: Self::Mask, _sources: usize) -> Self::Mask {
        mask
    }

    /// A mask of bytes as one bit each, the first lowest.
    fn mask_bits(self, mask: Self::Mask) -> u64;

    /// Whether every `T` lane is true.
    #[inline(always)]
    fn all<T: Lane>(self, mask: Self::Mask) -> bool {
        // How many bits a lane has in a mask is the instruction set's business.
        let zero = self.splat(0u64);
        self.mask_bits(mask) == self.mask_bits(self.eq::<T>(zero, zero))
    }

    // Moving lanes.

    /// Extends integer lanes to twice the width, by `T`'s signedness.
    fn widen<T: AtMost32>(self, a: Self::Reg) -> [Self::Reg; 2];

    /// Register `index` of those that the bytes `T` fill when extended to `U`, which has 4 or 8 bytes.
    #[inline(always)]
    fn widen_bytes<T: Byte, U: AtLeast32>(self, a: Self::Reg, index: usize) -> Self::Reg {
        let quarter = 4 * index / U::BYTES;
        let ints = self.widen::<T::Wide>(self.widen::<T>(a)[quarter / 2])[quarter % 2];
        if U::BYTES == 4 { ints } else { self.widen::<<T::Wide as Lane>::Wide>(ints)[index % 2] }
    }

    /// Halves signed lanes to the 8- or 16-bit `U`, mixed. It saturates, but u16 must hold the values.
    fn narrow_mixed<U: AtMost16>(self, a: Self::Reg, b: Self::Reg) -> Self::Reg;
    /// The even and the odd pieces of `a` then `b`, mixed. `piece` is 1, 2, 4 or 8 bytes.
    fn unzip_mixed(self, a: Self::Reg, b: Self::Reg, piece: usize) -> [Self::Reg; 2];

    /// The lower and the upper halves of the 32-bit lanes of `a` then `b`; mixed, unless `NARROWEST_PERMUTED_LANE` is 2 or less.
    #[inline(always)]
    fn halves_of_32s(self, a: Self::Reg, b: Self::Reg) -> [Self::Reg; 2] {
        self.unzip_mixed(a, b, 2)
    }

    /// Puts in order a register that was mixed from 1, 2 or 4 `sources`.
    #[inline(always)]
    fn unmix(self, a: Self::Reg, _sources: usize) -> Self::Reg {
        a
    }

    /// `fold` of the even and the odd pieces of `a` then `b`. `piece` is a power of two below `BYTES`.
    #[inline(always)]
    fn fold_pieces(
        self,
        [a, b]: [Self::Reg; 2],
        piece: usize,
        fold: impl Fn([Self::Reg; 2]) -> Self::Reg,
    ) -> Self::Reg {
        fold(self.unzip_mixed(a, b, piece))
    }

    /// The inverse of [`Isa::unzip_mixed`]: pieces of `a` and `b` in turn.
    fn zip_mixed(self, a: Self::Reg, b: Self::Reg, piece: usize) -> [Self::Reg; 2];

    /// Puts in order what [`Isa::zip_mixed`] made of registers that were in order.
    #[inline(always)]
    fn unmix_zipped(self, zipped: [Self::Reg; 2]) -> [Self::Reg; 2] {
        zipped
    }

    /// The inverse of [`Isa::unmix`], so that zipping `a` out to 2 or 4 `targets` leaves those in order.
    #[inline(always)]
    fn mix(self, a: Self::Reg, _targets: usize) -> Self::Reg {
        a
    }

    /// `bytes` in every 16 bytes of a register.
    fn splat_16(self, bytes: &[u8; 16]) -> Self::Reg;
    /// Picks from the same 16 bytes of `a`. An index from 128 gives 0, and any other from 16 an unspecified byte.
    fn shuffle_within_16(self, a: Self::Reg, indices: Self::Reg) -> Self::Reg;

    /// `table[index % 128]` for each byte, where that takes a single instruction.
    #[inline(always)]
    fn lookup_128(self, _table: &[u8; 128], _indices: Self::Reg) -> Option<Self::Reg> {
        None
    }

    /// Picks whole `T` lanes from the same [`span`] of `a`, by the index of each byte within the span.
    #[inline(always)]
    fn shuffle<T: Lane>(self, a: Self::Reg, indices: Self::Reg) -> Self::Reg {
        self.shuffle_within_16(a, indices)
    }

    /// A register made of the 16-byte pieces 0, 1 and so on.
    fn join_16s<'a>(self, piece: impl Fn(usize) -> &'a [u8]) -> Self::Reg;

    /// A register made of 16-byte pieces of `bytes`, which start `stride` apart.
    #[inline(always)]
    fn load_16s(self, bytes: &[u8], stride: usize) -> Self::Reg {
        self.join_16s(
            #[inline(always)]
            |piece| &bytes[piece * stride..piece * stride + 16],
        )
    }

    /// Takes apart the 2, 3 or 4 channels of `T` lanes that are interleaved in `N` registers' worth of `bytes`.
    #[inline(always)]
    fn load_channels<T: Lane, const N: usize>(self, bytes: &[u8]) -> [Self::Reg; N] {
        portable::load_channels::<Self, T, N>(self, bytes)
    }

    /// The low four bits of each byte, two to a byte, in the first half of the result. `a` is mixed from `sources`.
    #[inline(always)]
    fn pack_nibbles(self, a: Self::Reg, sources: usize) -> Self::Reg {
        // One permute can undo two narrowings, but not three.
        let (a, sources) = if sources > 2 { (self.unmix(a, sources), 1) } else { (a, sources) };
        let pairs = self.join_fields::<u16>(self.and(a, self.splat(0x0Fu8)), 4);
        self.unmix(self.narrow_mixed::<u8>(pairs, pairs), 2 * sources)
    }

    /// In each 16- or 32-bit `T`, moves the upper half's field down against the lower half's.
    /// Both fields are `bits` wide, with zeros above them.
    #[inline(always)]
    fn join_fields<T: AtLeast16 + AtMost32>(self, a: Self::Reg, bits: u32) -> Self::Reg {
        portable::join_fields(Vector::<Self, T>::new(self, a), bits).reg
    }

    // Conversions. They round to nearest even unless they say otherwise, and make NaNs quiet.

    fn f32_to_f64(self, a: Self::Reg) -> [Self::Reg; 2];
    fn f64_to_f32(self, a: Self::Reg, b: Self::Reg) -> Self::Reg;
    fn i32_to_f32(self, a: Self::Reg) -> Self::Reg;
    /// Truncates lanes below 2^31. Those below the range give `i32::MIN`.
    fn f32_to_i32(self, a: Self::Reg) -> Self::Reg;
    /// Rounds lanes below 2^31. Those below the range, and NaNs, give zero or less.
    fn round_f32_to_i32(self, a: Self::Reg) -> Self::Reg;
    /// Drops the fraction of f64 lanes.
    fn trunc_f64(self, a: Self::Reg) -> Self::Reg;

    /// Rounds lanes below 2^22 in magnitude to whole numbers. A zero may have either sign.
    #[inline(always)]
    fn round_f32(self, a: Self::Reg) -> Self::Reg {
        // The last place of this number is 1, and so is that of any sum with it.
        let magic = self.splat(1.5 * (1 << 23) as f32);
        self.sub::<f32>(self.add::<f32>(a, magic), magic)
    }

    #[inline(always)]
    fn f16_to_f32(self, a: Self::Reg) -> [Self::Reg; 2] {
        let [low, high] = self.widen::<u16>(a);
        [portable::f16_to_f32(Vector::new(self, low)).reg, portable::f16_to_f32(Vector::new(self, high)).reg]
    }

    #[inline(always)]
    fn f32_to_f16(self, a: Self::Reg, b: Self::Reg) -> Self::Reg {
        portable::f32_to_f16(Vector::new(self, a), Vector::new(self, b)).reg
    }

    /// Converts values of the integer type `I`, held in lanes as wide as the float `F`.
    #[inline(always)]
    fn int_to_float<I: Integer, F: Float>(self, a: Self::Reg) -> Self::Reg {
        portable::int_to_float::<Self, I, F>(Vector::new(self, a)).reg
    }

    /// Truncates floats that the integer type `I` can hold, into lanes as wide as `F`.
    /// From f32 to a signed type, it is `f32_to_i32`.
    #[inline(always)]
    fn float_to_int<F: Float, I: Integer>(self, a: Self::Reg) -> Self::Reg {
        portable::float_to_int::<Self, F, I>(Vector::new(self, a)).reg
    }

    /// Truncates f64 lanes below 2^31. Those below the range give `i32::MIN`.
    #[inline(always)]
    fn f64_to_i32(self, a: Self::Reg, b: Self::Reg) -> Self::Reg {
        let lowest = self.splat(f64::from(i32::MIN));
        let [a, b] = [self.max::<f64>(a, lowest), self.max::<f64>(b, lowest)];
        let [a, b] = [self.float_to_int::<f64, i32>(a), self.float_to_int::<f64, i32>(b)];
        self.unmix(self.unzip_mixed(a, b, 4)[0], 2)
    }

    /// Lanes whose low four bits are those of the nearest integer, or zero for NaN and Inf.
    #[inline(always)]
    fn round_low_bits<F: Float>(self, a: Self::Reg) -> Self::Reg {
        portable::round_low_bits(Vector::<Self, F>::new(self, a)).reg
    }

    // Memory.

    /// Fewer bytes than a register holds, then zeros.
    #[inline(always)]
    fn load_short(self, bytes: &[u8]) -> Self::Reg {
        let mut reg = Self::Reg::zeroed();
        portable::copy_short(bytes, Output::new(bytemuck::bytes_of_mut(&mut reg)));
        reg
    }

    /// A register of a strided tensor, whose gaps another thread may be writing. Those bytes get any value.
    ///
    /// A plain load of them would be a data race. Assembly has no such rule: to the compiler it reads the bytes
    /// that are ours, and makes up the rest. The baseline has no assembly, and so gives nothing.
    ///
    /// # Safety
    /// A register's worth of bytes at `from` is mapped for reading.
    #[inline(always)]
    unsafe fn load_among_gaps(self, _from: *const u8) -> Option<Self::Reg> {
        None
    }

    /// Fills `out`, which is shorter than a register, with the first bytes of `a`.
    #[inline(always)]
    fn store_short(self, a: Self::Reg, out: Output<'_>) {
        portable::copy_short(&bytemuck::bytes_of(&a)[..out.len()], out);
    }

    /// Stores the first `len` bytes of `a`, past the caches where the instruction set can.
    ///
    /// # Safety
    /// `to` is valid for writing `len` bytes, and is a multiple of `len` past the start of a cache line.
    /// [`finish_streaming`] runs before anything else touches those bytes.
    #[inline(always)]
    unsafe fn stream(self, a: Self::Reg, to: *mut u8, len: usize) {
        // SAFETY: as the caller promises.
        unsafe { streaming::stream_in_16s(self, &bytemuck::bytes_of(&a)[..len], to) }
    }
}

/// How many bytes one shuffle of `T` lanes can reach across.
#[inline(always)]
pub const fn span<S: Isa, T: Lane>() -> usize {
    if T::BYTES >= S::NARROWEST_PERMUTED_LANE { S::BYTES } else { 16 }
}

/// How an instruction set best finds the exact maximum of many floats.
#[derive(Clone, Copy, Debug)]
pub enum FloatMaximum {
    /// [`Isa::maximum`] takes one instruction.
    Native,
    /// [`Isa::maximum_of_numbers`] and [`Isa::take_nans`] take one each.
    NansApart,
    /// By the plain maximum, with NaNs and signs tracked beside it.
    Emulated,
    /// As `Emulated`, except that f32 is cheaper to rank by its bits as an integer.
    F32AsIntegers,
}
