//! Registers as lists of numbers, and the numbers to try.

use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_types::DType;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

pub fn is_float<T: Lane>() -> bool {
    matches!(T::TYPE, DType::F32 | DType::F64)
}

/// The value of an integer lane.
pub fn int<T: Lane>(lane: T) -> i128 {
    let unused = 128 - T::BITS;
    if T::SIGNED { i128::from(lane.to_bits()) << unused >> unused } else { lane.to_bits().into() }
}

/// The integer lane that has the low bits of `value`.
pub fn wrap<T: Lane>(value: i128) -> T {
    T::from_bits(value as u64)
}

pub fn register<S: Isa, T: Lane>(lanes: impl IntoIterator<Item = T>) -> S::Reg {
    let bytes = lanes.into_iter().flat_map(|lane| lane.to_bits().to_le_bytes().into_iter().take(T::BYTES));
    bytemuck::pod_read_unaligned(&bytes.take(S::BYTES).collect::<Vec<_>>())
}

pub fn lanes_of<S: Isa, T: Lane>(registers: &[S::Reg]) -> Vec<T> {
    let lane = |bytes: &[u8]| T::from_bits(bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)));
    bytemuck::cast_slice::<_, u8>(registers).chunks(T::BYTES).map(lane).collect()
}

/// Lists of `N` registers whose lanes are edges, small numbers and random bits, as `suit` changes them.
pub fn samples<S: Isa, T: Lane, const N: usize>(suit: impl Fn(T) -> T) -> Vec<[S::Reg; N]> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(T::BITS.into());
    let (top, ones) = (1 << (T::BITS - 1), u64::MAX);
    let edges = [0, 1, top - 1, top, top + 1, ones, T::MIN.to_bits(), T::MAX.to_bits()];
    let mut lane = || {
        let bits = random.next_u64();
        suit(match random.next_u32() % 8 {
            0 | 1 => T::from_bits(edges[bits as usize % edges.len()]),
            // Quarters make ties.
            2 | 3 => T::from_f64(f64::from(bits as i8) / 4.0),
            4 | 5 => T::from_f64((bits as i64 >> (bits % 64)) as f64 / 1024.0),
            _ => T::from_bits(bits),
        })
    };
    let mut next = || register::<S, T>(std::iter::repeat_with(&mut lane));
    (0..400).map(|_| std::array::from_fn(|_| next())).collect()
}

/// Any NaN equals any other, since CPUs disagree on those that they compute.
#[track_caller]
pub fn assert_lanes<S: Isa, T: Lane>(actual: &[S::Reg], expected: impl IntoIterator<Item = T>) {
    let bits = |lane: T| if lane.to_f64().is_nan() { u64::MAX } else { lane.to_bits() };
    let actual: Vec<_> = lanes_of::<S, T>(actual).into_iter().map(bits).collect();
    let expected: Vec<_> = expected.into_iter().map(bits).collect();
    assert!(actual == expected, "{} in {}:\n{actual:X?}\n{expected:X?}", S::NAME, T::TYPE);
}

/// Compares a method with a function of one lane from each of its arguments.
#[track_caller]
pub fn lanewise<S: Isa, T: Lane, U: Lane, const N: usize>(
    _: S,
    suit: impl Fn(T) -> T,
    method: impl Fn([S::Reg; N]) -> S::Reg,
    plain: impl Fn([T; N]) -> U,
) {
    for registers in samples::<S, T, N>(suit) {
        let lanes = registers.map(|register| lanes_of::<S, T>(&[register]));
        let expected = (0..lanes[0].len()).map(|index| plain(lanes.each_ref().map(|lanes| lanes[index])));
        assert_lanes::<S, U>(&[method(registers)], expected);
    }
}

/// For methods that take every value.
pub fn any<T>(lane: T) -> T {
    lane
}

/// Replaces the floats that do not lie strictly between two bounds.
pub fn between<T: Lane>(low: f64, high: f64) -> impl Fn(T) -> T {
    move |lane| if lane.to_f64() > low && lane.to_f64() < high { lane } else { T::from_f64(1.0) }
}
