//! Comparisons, and what their masks are used for.

use std::cmp::Ordering;

use narrowcast_simd::block::Block;
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::{AtLeast16, Integer, Lane};
use narrowcast_simd::vector::Vector;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use crate::lanes::*;

on_each_isa! {
    compare_and_select<u8, i8, u16, i16, u32, i32, f32, u64, i64, f64>;
    step_where<u8, i8, u16, i16, u32, i32, u64, i64>;
    join_masks<u16, u32, u64>;
    join_masks_twice;
    compare_blocks<i8, i16, i32, i64>;
    mask_bits;
    all<u8, u16, u32, u64>;
}

fn order<T: Lane>(a: T, b: T) -> Option<Ordering> {
    if is_float::<T>() { a.to_f64().partial_cmp(&b.to_f64()) } else { Some(int(a).cmp(&int(b))) }
}

fn compare_and_select<S: Isa, T: Lane>(isa: S) {
    let pick = |wanted| move |[a, b, yes, no]: [T; 4]| if order(a, b) == Some(wanted) { yes } else { no };
    lanewise(isa, any, |[a, b, yes, no]| isa.select::<T>(isa.eq::<T>(a, b), yes, no), pick(Ordering::Equal));
    lanewise(
        isa,
        any,
        |[a, b, yes, no]| isa.select::<T>(isa.gt::<T>(a, b), yes, no),
        pick(Ordering::Greater),
    );
}

fn step_where<S: Isa, T: Integer>(isa: S) {
    for step in [1, -1] {
        let plain = |[a, b]: [T; 2]| wrap::<T>(int(a) + i128::from(step) * i128::from(int(a) > int(b)));
        lanewise(isa, any, |[a, b]| isa.step_where::<T>(isa.gt::<T>(a, b), a, step), plain);
    }
}

/// 1 for each lane that is above 100, and 0 for the others.
fn above_100<S: Isa, T: Lane, U: Lane>(registers: &[S::Reg]) -> impl Iterator<Item = U> {
    lanes_of::<S, T>(registers).into_iter().map(|lane| wrap((int(lane) > 100).into()))
}

fn ones<S: Isa, T: Lane>(isa: S, mask: S::Mask) -> S::Reg {
    isa.select::<T>(mask, isa.splat(wrap::<T>(1)), isa.splat(0u8))
}

fn join_masks<S: Isa, T: AtLeast16>(isa: S) {
    for registers in samples::<S, T, 2>(any) {
        let [a, b] = registers.map(|a| isa.gt::<T>(a, isa.splat(wrap::<T>(100))));
        let joined = isa.unmix_mask(isa.join_masks::<T>(a, b), 2);
        assert_lanes::<S, T::Narrow>(&[ones::<S, T::Narrow>(isa, joined)], above_100::<S, T, _>(&registers));
    }
}

fn join_masks_twice<S: Isa>(isa: S) {
    for registers in samples::<S, u32, 4>(any) {
        let [a, b, c, d] = registers.map(|a| isa.gt::<u32>(a, isa.splat(100u32)));
        let joined = isa.join_masks::<u16>(isa.join_masks::<u32>(a, b), isa.join_masks::<u32>(c, d));
        assert_lanes::<S, u8>(
            &[ones::<S, u8>(isa, isa.unmix_mask(joined, 4))],
            above_100::<S, u32, _>(&registers),
        );
    }
}

/// The lanes differ from the value in single bits, of which narrowing must lose none.
fn compare_blocks<S: Isa, T: Integer>(isa: S) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(7);
    for _ in 0..400 {
        let value = T::from_bits(random.next_u64() >> (65 - T::BITS));
        let lanes = Vec::from_iter((0..S::BYTES).map(|_| match random.next_u32() % (2 * T::BITS) {
            bit if bit < T::BITS - 1 => T::from_bits(value.to_bits() ^ 1 << bit),
            _ => value,
        }));
        let own = |index: usize| lanes[index * S::BYTES / T::BYTES..].iter().copied();
        let block = Block::<S, T>::from_fn(|index| Vector::new(isa, register::<S, T>(own(index))));
        for (mask, wanted) in [(block.equal(value), Ordering::Equal), (block.above(value), Ordering::Greater)]
        {
            let expected = lanes.iter().map(|&lane| u8::from(order(lane, value) == Some(wanted)));
            assert_lanes::<S, u8>(&[ones::<S, u8>(isa, mask.bits)], expected);
        }
    }
}

fn mask_bits<S: Isa>(isa: S) {
    for [a] in samples::<S, u8, 1>(any) {
        let expected =
            above_100::<S, u8, u64>(&[a]).enumerate().map(|(index, bit)| bit << index).sum::<u64>();
        assert_eq!(isa.mask_bits(isa.gt::<u8>(a, isa.splat(100u8))), expected, "{}", S::NAME);
    }
}

fn all<S: Isa, T: Lane>(isa: S) {
    let lanes = S::BYTES / T::BYTES;
    for odd_one in 0..=lanes {
        let a = register::<S, T>((0..lanes).map(|lane| wrap((lane == odd_one).into())));
        assert_eq!(isa.all::<T>(isa.eq::<T>(a, isa.splat(0u8))), odd_one == lanes, "{}", S::NAME);
    }
}
