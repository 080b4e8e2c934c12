//! Stochastic rounding, and its random bits. The manual defines both, and neither may ever change.

use narrowcast_types::{CastOptions, DType, Kind, RandomBits, Run, Specials};

use crate::codes::{read_code, write_codes};
use crate::encode::{cast_code, code_by, low_bits};
use crate::value::{Magnitude, Value};

/// 2^64 over the golden ratio.
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

/// The output function of SplitMix64, by Steele, Lea and Flood.
fn mix(x: u64) -> u64 {
    let x = (x ^ x >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ x >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ x >> 31
}

/// The two keys that the elements whose offsets have the same upper 32 bits share.
pub fn random_keys(RandomBits { seed, offset, .. }: RandomBits) -> [u32; 2] {
    let keys = mix(mix(seed.wrapping_add(GOLDEN)).wrapping_add((offset >> 32).wrapping_mul(GOLDEN)));
    [keys as u32, (keys >> 32) as u32]
}

/// The 16 bits of one element. Two neighbours share a hash, whose multipliers Chris Wellons's search found.
fn random_number(bits: RandomBits) -> u64 {
    let ([first, second], pair) = (random_keys(bits), bits.offset as u32 / 2);
    let x = pair.wrapping_mul((GOLDEN >> 32) as u32).wrapping_add(first);
    let x = (x ^ x >> 16).wrapping_mul(0x21F0_AAAD);
    let x = (x ^ x >> 15 ^ second).wrapping_mul(0x735A_2D97);
    u64::from((x ^ x >> 15) >> (bits.offset % 2 * 16) & 0xFFFF)
}

/// Rounds a run stochastically, to a signed float of at most 16 bits or to a signed integer, which saturates.
pub fn round_stochastically(
    Run { src, from, dst, to, count }: Run<'_, '_>,
    saturate: bool,
    bits: RandomBits,
) {
    let round = |index: usize| {
        let random = random_number(bits.skip(index as u64));
        round_code(read_code(src, from, index), [from.dtype(), to.dtype()], saturate, random)
    };
    write_codes((0..count).map(round), to, dst);
}

#[inline(always)]
fn round_code(code: u64, [from, to]: [DType; 2], saturate: bool, random: u64) -> u64 {
    let value = Value::of(low_bits(code, from), from);
    // The whole part of the value plus `random` / 2^16. Dropping the bits below those cannot change it.
    let dithered = |random: u64| {
        move |significand: u64, exponent: i32| {
            let (wide, places) = (u128::from(significand), exponent + 16);
            let fixed =
                if places < 0 { wide.unbounded_shr(places.unsigned_abs()) } else { wide << places.min(48) };
            ((fixed + u128::from(random)) >> 16) as u64
        }
    };
    match (Kind::of(to), value.magnitude) {
        (Kind::Float(format), Magnitude::Finite { significand, exponent })
            if code_by(significand, exponent, format, dithered(0)) < format.max_finite() =>
        {
            let code = code_by(significand, exponent, format, dithered(random));
            let is_signed = value.negative && (code > 0 || format.specials != Specials::NegativeZeroIsNan);
            if is_signed { code | format.sign() } else { code }
        }
        (Kind::Float(_), _) => cast_code(code, from, to, CastOptions::new().saturate(saturate)),
        (_, magnitude) => {
            let limit = (1 << (to.bits() - 1)) - u64::from(!value.negative);
            let whole = match magnitude {
                Magnitude::Finite { significand, exponent } => {
                    dithered(random)(significand, exponent).min(limit)
                }
                _ => limit,
            };
            low_bits(if value.negative { whole.wrapping_neg() } else { whole }, to)
        }
    }
}
