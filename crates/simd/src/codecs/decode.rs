//! From codes of a byte or less to f16 or bf16, which hold all of their values exactly, and on to f32.
//!
//! The low and the high bytes of the results are made apart, in byte lanes, and zipped at the end.

use core::marker::PhantomData;

use narrowcast_types::{DType, FloatFormat, Kind, Specials};

use super::formats::Format;
use super::{Attributes, Step};
use crate::block::Block;
use crate::isa::Isa;
use crate::lane::Lane;
use crate::vector::Vector;

/// Decodes to the 16-bit `To`, at the top of `T` lanes. At the top of 32 bits, a bf16 is an f32.
pub struct Decode<From, To, T>(PhantomData<(From, To, T)>);

impl<From: Format, To: Format, T: Lane> Step for Decode<From, To, T> {
    type In = u8;
    type Out = T;
    const IN_BITS: u32 = From::BITS;
    const PERMUTES_BYTES: bool = From::BITS > 4;

    /// Mixing the codes takes one permute, where putting the results in order would take one each.
    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, u8>, _: Attributes) -> Block<S, T> {
        let isa = x.get(0).isa;
        let [low, high] = planes::<S, From, To>(Vector::new(isa, isa.mix(x.get(0).reg, T::BYTES)));
        let words = isa.zip_mixed(low.reg, high.reg, 1);
        Block::from_fn(
            #[inline(always)]
            |index| match T::BYTES {
                2 => Vector::new(isa, words[index]),
                _ => Vector::new(isa, isa.zip_mixed(isa.splat(0u16), words[index / 2], 2)[index % 2]),
            },
        )
    }
}

/// The low and the high bytes of each code's value.
#[inline(always)]
fn planes<S: Isa, From: Format, To: Format>(code: Vector<S, u8>) -> [Vector<S, u8>; 2] {
    if const { From::BITS <= 4 } {
        by_nibble::<S, From, To>(code)
    } else if let Some(planes) = by_lookup::<S, From, To>(code) {
        planes
    } else {
        by_shifts::<S, From, To>(code)
    }
}

/// Sources of four bits or fewer: one lookup for each byte of the result.
#[inline(always)]
fn by_nibble<S: Isa, From: Format, To: Format>(code: Vector<S, u8>) -> [Vector<S, u8>; 2] {
    let [low, high] = const { &tables::<16>(From::DTYPE, To::FLOAT, 0, 0xFF >> (8 - From::BITS)) };
    [code.lookup(low), code.lookup(high)]
}

/// Float8 and FP6: normal codes shift and add the difference of the biases; the few others are looked up.
#[inline(always)]
fn by_shifts<S: Isa, From: Format, To: Format>(code: Vector<S, u8>) -> [Vector<S, u8>; 2] {
    let (from, to) = (From::FLOAT, To::FLOAT);
    let unsigned = from.sign() as u8 - 1;
    let magnitude = code & unsigned;

    // (magnitude << shift) + rebias, a byte at a time. Adding the low byte first keeps its carry.
    let shift = to.mantissa_bits - from.mantissa_bits;
    let [rebias_low, rebias_high] = (((to.bias - from.bias) << to.mantissa_bits) as u16).to_le_bytes();
    let (low, high) = if shift < 8 {
        let carried = magnitude + (rebias_low >> shift);
        (carried << shift, (carried >> (8 - shift)) + rebias_high)
    } else {
        (Vector::splat(code.isa, 0), (magnitude << (shift - 8)) + rebias_high)
    };

    // The top four magnitudes hold every Inf and NaN, and wrap around to sit before the subnormals.
    const TOP: u8 = 4;
    let [low_table, high_table] =
        const { &tables::<16>(From::DTYPE, To::FLOAT, TOP, 0x7F >> (8 - From::BITS)) };
    let index = (code + TOP) & unsigned;
    let listed = index.signed().lt(16);
    let (low, high) =
        (listed.select(index.lookup(low_table), low), listed.select(index.lookup(high_table), high));
    with_sign::<S, From, To>(code, low, high)
}

/// Float8 and FP6 where one instruction looks up all 128 magnitudes.
#[inline(always)]
fn by_lookup<S: Isa, From: Format, To: Format>(code: Vector<S, u8>) -> Option<[Vector<S, u8>; 2]> {
    let [low, high] = const { &tables::<128>(From::DTYPE, To::FLOAT, 0, 0x7F >> (8 - From::BITS)) };
    let (low, high) = (code.isa.lookup_128(low, code.reg)?, code.isa.lookup_128(high, code.reg)?);
    Some(with_sign::<S, From, To>(code, Vector::new(code.isa, low), Vector::new(code.isa, high)))
}

/// Applies the sign bit of `code` to the bytes of the magnitudes.
#[inline(always)]
fn with_sign<S: Isa, From: Format, To: Format>(
    code: Vector<S, u8>,
    mut low: Vector<S, u8>,
    mut high: Vector<S, u8>,
) -> [Vector<S, u8>; 2] {
    if From::FLOAT.specials == Specials::NegativeZeroIsNan {
        let (is_nan, nan) = (code.eq(0x80), To::FLOAT.nan());
        (low, high) = (is_nan.select(nan as u8, low), is_nan.select((nan >> 8) as u8, high));
    }
    [low, high | ((code << (8 - From::BITS)) & 0x80)]
}

/// The low and the high bytes of the results. Entry `i` is for the code `(i - rotation) & mask`.
const fn tables<const N: usize>(from: DType, to: FloatFormat, rotation: u8, mask: u8) -> [[u8; N]; 2] {
    let mut planes = [[0; N]; 2];
    let mut index = 0;
    while index < N {
        let code = (index as u8).wrapping_sub(rotation) & mask;
        [planes[0][index], planes[1][index]] = (widened(code as u64, from, to) as u16).to_le_bytes();
        index += 1;
    }
    planes
}

/// The code in `to` of one narrower float or sub-byte integer. A NaN loses its payload.
#[inline]
pub const fn widened(code: u64, from: DType, to: FloatFormat) -> u64 {
    let top_bit = 1 << (from.bits() - 1);
    let sign = if code & top_bit == 0 { 0 } else { to.sign() };
    match Kind::of(from) {
        Kind::Float(from) => {
            let (magnitude, mantissa) = (code & !top_bit, code & from.mantissa());
            let field = (magnitude >> from.mantissa_bits) as i32;
            let last_place = field - from.bias - from.mantissa_bits as i32;
            sign | if magnitude <= from.mantissa() {
                exactly(mantissa, last_place + 1, to)
            } else if magnitude <= from.max_finite() {
                exactly(mantissa + from.mantissa() + 1, last_place, to)
            } else if mantissa == 0 {
                to.exponent()
            } else {
                to.nan()
            }
        }
        Kind::Signed if sign != 0 => sign | exactly(2 * top_bit - code, 0, to),
        _ => exactly(code, 0, to),
    }
}

/// The code of `units` × 2^`exponent`, which `to` holds exactly.
#[inline]
const fn exactly(mut units: u64, exponent: i32, to: FloatFormat) -> u64 {
    if units == 0 {
        return 0;
    }
    // Normalise: double until the leading one is in place, or the exponent field can go no lower.
    let mut field = exponent + to.bias + to.mantissa_bits as i32;
    while units <= to.mantissa() && field > 1 {
        (units, field) = (2 * units, field - 1);
    }
    ((field as u64 - 1) << to.mantissa_bits) + units
}
