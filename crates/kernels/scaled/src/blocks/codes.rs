//! From finite values and their scales to codes. Floats are encoded as integers are, by one conversion.
//!
//! Up to twice its smallest normal value, a small float counts in equal steps, as an integer does. Above that,
//! halving a value takes `2^mantissa_bits` off its code. So each value is first *lowered* into that range, by
//! subtracting from its exponent, which is exact. Its quotient is rounded to a whole number of steps, and what was
//! subtracted is shifted into place and added back. Subnormals, and carries into the exponent, need no work.
//!
//! The lowering needs no quotient, only the value at which the quotient becomes normal. So for bf16, all but the
//! division and the rounding run in 16-bit lanes. And bf16 has so few mantissas that two products can stand in
//! for the division: see [`reciprocal`].

use narrowcast_simd::block::Block;
use narrowcast_simd::codecs::formats::Format;
use narrowcast_simd::codecs::planes::Planes;
use narrowcast_simd::codecs::width::{CodesOf, InputOf};
use narrowcast_simd::codecs::{Attributes, Step};
use narrowcast_simd::driver::{Groups, IndexedRun, Scratch, Shared, Traffic, enter};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{DType, Factors, FloatFormat, Run};

use super::{EXPONENT, SINGLE};
use crate::MODERATE;

/// Encodes a run under at most [`Scratch::LEN`] scales, which may include padding, and leaves the run empty. If a
/// scale does not suit it, it returns false and has done nothing. It takes no zero points, and saturates.
///
/// The values are finite, and for integer codes their quotients are below 2^31.
pub type CodesKernel = for<'o> fn(&mut Run<'_, 'o>, &Factors<'_>, &Traffic<'o>) -> bool;

/// What a kernel divides by, and what it encodes.
pub trait Method {
    /// Whether the codes are floats, and not integers.
    const IS_FLOAT: bool = true;
    /// Whether every scale is a power of two, so that dividing is subtracting from an exponent.
    const BY_EXPONENT: bool = false;
    /// Elements in the shortest group that it takes.
    const GRAIN: usize = if Self::BY_EXPONENT { 32 } else { 16 };
}

pub struct IntegersByDivision;
pub struct FloatsByDivision;
pub struct FloatsByExponent;

impl Method for IntegersByDivision {
    const IS_FLOAT: bool = false;
}

impl Method for FloatsByDivision {}

impl Method for FloatsByExponent {
    const BY_EXPONENT: bool = true;
}

/// Whether a kernel works in [`Planes`] of bytes. That takes bf16, and a scale that changes only the exponent.
pub const fn is_in_planes<S: Isa, T: Lane, M: Method>() -> bool {
    S::ROUNDS_BYTES && T::BYTES == 2 && M::BY_EXPONENT
}

/// Whether a kernel multiplies by a [`reciprocal`]. That takes bf16.
const fn is_by_products<T: Lane, M: Method>() -> bool {
    T::BYTES == 2 && !M::BY_EXPONENT
}

/// `W` turns the values into bf16 or f32, in unsigned lanes `T`. It serves every format that is as wide as `F`.
pub fn encode<'o, S: Isa, W: Step, T: Lane, M: Method, F: Format>(
    run: &mut Run<'_, 'o>,
    factors: &Factors<'_>,
    traffic: &Traffic<'o>,
) -> bool {
    enter(
        #[inline(always)]
        move |isa: S| {
            // There is only one float of four bits, and its constants save instructions.
            let format =
                FloatFormat::of(if !M::IS_FLOAT || F::BITS == 4 { DType::F4E2M1 } else { run.to.dtype() });
            let (Factors { scales, group, .. }, mut scratch) = (*factors, [const { Scratch::new() }; _]);
            let Some(planes) = prepare::<S, T, M>(isa, scales, format, &mut scratch) else {
                return false;
            };
            // Formats of under a byte have no NaN. For the others, LLVM would work this out again for each block.
            let largest = match F::BITS {
                8 => Vector::splat(isa, format.max_finite() as u8).opaque(),
                bits => Vector::splat(isa, u8::MAX >> (9 - bits)),
            };
            let run = IndexedRun::<S, InputOf<W>, CodesOf<F>>::new(isa, run.take(), traffic);
            let groups = Groups::new(planes.map(|plane| &plane[..scales.len()]), group);
            let bits = format.mantissa_bits;
            // Only bf16 leaves so little to do for a block that pairs earn their bytes.
            if const { T::BYTES == 2 } {
                run.map_groups_in_pairs(
                    groups,
                    #[inline(always)]
                    |x, shared| codes::<S, W, T, M, F>(x, shared, bits, largest),
                );
            } else {
                run.map_groups(
                    groups,
                    #[inline(always)]
                    |x, shared| codes::<S, W, T, M, F>(x, shared, bits, largest),
                );
            }
            true
        },
    )
}

#[inline(always)]
fn codes<S: Isa, W: Step, T: Lane, M: Method, F: Format>(
    x: Block<S, W::In>,
    shared: Shared<'_, u32, 3>,
    mantissa_bits: u32,
    largest: Vector<S, u8>,
) -> Block<S, u8> {
    let x = W::apply(x, Attributes::default()).cast::<T>();
    if const { is_in_planes::<S, T, M>() } {
        floats_in_planes::<S, M, F>(x.cast(), shared, mantissa_bits, largest)
    } else if const { M::IS_FLOAT } {
        floats::<S, T, M, F>(x, shared, mantissa_bits, largest)
    } else {
        integers::<S, T, M, F>(x, shared)
    }
}

/// What the lanes of one register are scaled by. Each field is worked out once for each scale, into a plane.
#[derive(Clone, Copy)]
struct Operands<S: Isa> {
    /// The scale times the step of the format. By exponent, it is what to add to a value to divide it by that. By
    /// products, it is the [`reciprocal`].
    divisor: Vector<S, u32>,
    /// By products, what the reciprocal lacks.
    remainder: Vector<S, u32>,
    /// The value whose quotient is the smallest normal one, rounded down to bf16.
    ///
    /// That is at most 1 part in 128 too low. A value in the gap is lowered once too often, but it is so close to a
    /// power of two that it rounds to it in either binade. In planes, only its exponent is kept.
    normal: Vector<S, u32>,
}

/// The planes of the [`Operands`], if all scales suit.
#[inline(always)]
fn prepare<'s, S: Isa, T: Lane, M: Method>(
    isa: S,
    scales: &[f32],
    format: FloatFormat,
    scratch: &'s mut [Scratch; 3],
) -> Option<[&'s [u32]; 3]> {
    let exponent = |power: i32| (power << SINGLE.mantissa_bits) as u32;
    let (normal, step) = (exponent(1 - format.bias), exponent(1 - format.bias - format.mantissa_bits as i32));
    let (mut registers, zero) = (bytemuck::cast_slice(scales).chunks(S::BYTES), Vector::splat(isa, 0u32));
    let (mut farthest, mut all_bits) = (zero, zero);
    let planes = Scratch::fill_each(
        scratch,
        #[inline(always)]
        || {
            let scales = load_scales(isa, registers.next()?);
            // A scale below the range wraps round to lie above it.
            (farthest, all_bits) = (farthest.max(scales - MODERATE.start), all_bits | scales);
            let divisor = match (M::IS_FLOAT, M::BY_EXPONENT) {
                (false, _) => scales,
                (_, false) => scales + step,
                (_, true) => {
                    in_each_lane::<S, T>(Vector::splat(isa, 1f32.to_bits().wrapping_sub(step)) - scales)
                }
            };
            let [divisor, remainder] =
                if is_by_products::<T, M>() { reciprocal(divisor) } else { [divisor; 2] };
            let normal = in_each_lane::<S, T>(scales + normal);
            Some([divisor, remainder, if is_in_planes::<S, T, M>() { normal >> 7 } else { normal }])
        },
    );
    let are_powers = !M::BY_EXPONENT || (all_bits & SINGLE.mantissa() as u32).eq(0).all();
    let end = if is_by_products::<T, M>() { RECIPROCAL_END } else { MODERATE.end };
    (farthest.lt(end - MODERATE.start).all() && are_powers).then_some(planes)
}

/// The bits of 2^64. Below that, both parts of a [`reciprocal`] are normal or zero.
const RECIPROCAL_END: u32 = (127 + 64) << SINGLE.mantissa_bits;

/// `1 / divisor` as a sum of two f32, so that `x * high + x * low`, with the sum fused, stands for `x / divisor`.
///
/// Of the 2^30 pairs of a bf16 mantissa and an f32 one, that gives another f32 for two, and both those quotients have over 16
/// significant bits. A tie between two codes has at most 9, so no code changes. Multiplying by `high` here would change some.
#[inline(always)]
fn reciprocal<S: Isa>(divisor: Vector<S, u32>) -> [Vector<S, u32>; 2] {
    let divisor = divisor.cast::<f32>();
    let high = Vector::splat(divisor.isa, 1.0) / divisor;
    let low = (divisor ^ -0.0).mul_add(high, 1.0) / divisor;
    [high.cast(), low.cast()]
}

/// Up to a register of scales. The other lanes get one that suits every method.
#[inline(always)]
fn load_scales<S: Isa>(isa: S, bytes: &[u8]) -> Vector<S, u32> {
    match bytes.len() {
        4 => Vector::splat(isa, bytemuck::pod_read_unaligned(bytes)),
        len if len == S::BYTES => Vector::load(isa, bytes, 0),
        len => {
            let (scales, ones) = (Vector::load_partial(isa, bytes), Vector::splat_to_select(isa, 1f32));
            Vector::iota(isa).lt(len as u8).select::<u8>(scales, ones.cast()).cast()
        }
    }
}

/// The top of each word in all the `T` lanes of that word, since x86 broadcasts 32 bits from memory for free.
#[inline(always)]
fn in_each_lane<S: Isa, T: Lane>(words: Vector<S, u32>) -> Vector<S, u32> {
    if T::BYTES == 2 { (words & 0xFFFF_0000) | (words >> 16) } else { words }
}

impl<S: Isa> Operands<S> {
    /// For the register `index` of a block of `T`.
    #[inline(always)]
    fn of<T: Lane, M: Method>(isa: S, planes: Shared<'_, u32, 3>, index: usize) -> Self {
        Self {
            divisor: spread::<S, T, M>(isa, planes, 0, index),
            remainder: spread::<S, T, M>(isa, planes, 1, index),
            normal: spread::<S, T, M>(isa, planes, 2, index),
        }
    }

    /// The whole numbers of steps that are nearest to lanes of bf16 or f32. Those of 16 bits saturate.
    #[inline(always)]
    fn steps<T: Lane, M: Method>(self, x: Vector<S, T>) -> Vector<S, T> {
        // An exponent that falls below zero borrows from the sign, and negative steps will saturate to code 0.
        let (isa, x) = (x.isa, if M::BY_EXPONENT { x + self.divisor.cast() } else { x });
        if const { T::BYTES == 4 } {
            return self.round::<T, M>(x.reg).cast();
        }
        // Each 16 bytes are widened and narrowed apart from the others, so their lanes come back in order.
        let [low, high] = isa.zip_mixed(isa.splat(0u16), x.reg, 2);
        self.round::<T, M>(low).narrow_mixed::<i16>(self.round::<T, M>(high)).cast()
    }

    #[inline(always)]
    fn round<T: Lane, M: Method>(self, x: S::Reg) -> Vector<S, i32> {
        let x = Vector::<S, f32>::new(self.divisor.isa, x);
        let quotient = if M::BY_EXPONENT {
            x
        } else if is_by_products::<T, M>() {
            x.mul_add(self.divisor.cast::<f32>(), x * self.remainder.cast::<f32>())
        } else {
            x / self.divisor.cast::<f32>()
        };
        quotient.round_to_int()
    }
}

/// Gives each 32 bits of the register `index` the word of their group.
#[inline(always)]
fn spread<S: Isa, T: Lane, M: Method>(
    isa: S,
    words: Shared<'_, u32, 3>,
    plane: usize,
    index: usize,
) -> Vector<S, u32> {
    let lanes = S::BYTES / T::BYTES;
    let first = Vector::splat(isa, words.of(plane, index * lanes / M::GRAIN * M::GRAIN));
    if lanes <= M::GRAIN {
        return first;
    }
    // Each 32 bits of the byte indices, as a number, lie on the same side of the middle as its four bytes do.
    let in_first_half = Vector::iota(isa).cast::<u32>().lt(0x0101_0101 * (S::BYTES as u32 / 2));
    in_first_half.select(first, Vector::splat(isa, words.of(plane, index * lanes + M::GRAIN)))
}

#[inline(always)]
fn integers<S: Isa, T: Lane, M: Method, F: Format>(
    x: Block<S, T>,
    shared: Shared<'_, u32, 3>,
) -> Block<S, u8> {
    let steps = Block::from_fn(
        #[inline(always)]
        |index| Operands::of::<T, M>(x.get(0).isa, shared, index).steps::<T, M>(x.get(index)).signed(),
    );
    let largest = i8::MAX >> (8 - F::BITS);
    steps.resize_in_range::<i8>().map(
        #[inline(always)]
        |code| code.max(!largest).min(largest).unsigned(),
    )
}

#[inline(always)]
fn floats<S: Isa, T: Lane, M: Method, F: Format>(
    x: Block<S, T>,
    shared: Shared<'_, u32, 3>,
    mantissa_bits: u32,
    largest: Vector<S, u8>,
) -> Block<S, u8> {
    // The exponent field of a bf16 or an f32, and how many bits lie below it.
    let (field, point) =
        (T::from_bits(u64::from(EXPONENT >> (32 - T::BITS))), SINGLE.mantissa_bits - (32 - T::BITS));
    let unbounded = Block::from_fn(
        #[inline(always)]
        |index| {
            let (magnitude, operands) =
                (x.get(index).without_sign(), Operands::of::<T, M>(largest.isa, shared, index));
            let binades = magnitude.cast::<u16>().saturating_sub(operands.normal.cast()).cast::<T>() & field;
            (operands.steps::<T, M>(magnitude - binades) + (binades >> (point - mantissa_bits))).signed()
        },
    );
    // Saturation keeps the signs.
    let signs = x.cast::<T::Signed>().resize_in_range::<i8>().cast::<u8>();
    unbounded.resize_in_range::<u8>().zip(
        signs,
        #[inline(always)]
        |code, sign| code.min(largest) | ((sign & 0x80) >> (8 - F::BITS)),
    )
}

#[inline(always)]
fn floats_in_planes<S: Isa, M: Method, F: Format>(
    x: Block<S, u16>,
    shared: Shared<'_, u32, 3>,
    mantissa_bits: u32,
    largest: Vector<S, u8>,
) -> Block<S, u8> {
    x.mix_pairs(
        #[inline(always)]
        |a, b| {
            let [of_a, of_b] = u16::array(
                #[inline(always)]
                |index| Operands::of::<u16, M>(a.isa, shared, index).normal.cast::<u16>(),
            );
            let x = Planes::new(a.halves_mixed(b));
            let magnitudes = x.magnitudes(of_a.narrow_mixed(of_b), mantissa_bits);
            magnitudes.min(largest) | ((x.signs & 0x80) >> (8 - F::BITS))
        },
    )
}
