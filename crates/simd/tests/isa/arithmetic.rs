//! Bits and arithmetic.

use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::{AtLeast16, AtMost32, Float, Integer, Lane};

use crate::lanes::*;

on_each_isa! {
    splat<u8, i8, u16, i16, u32, i32, f32, u64, i64, f64>;
    bits;
    integers<u8, i8, u16, i16, u32, i32, u64, i64>;
    floats<f32, f64>;
    products;
    fused_multiply_add;
    shifts<u16, i16, u32, i32, f32, u64, i64, f64>;
    with_signs<i8, i16, i32, i64>;
    pow2_16;
    rounding;
    join_fields<u16, u32>;
}

fn splat<S: Isa, T: Lane>(isa: S) {
    for lane in lanes_of::<S, T>(samples::<S, T, 1>(any).as_flattened()) {
        assert_lanes::<S, T>(
            &[isa.splat(lane), isa.splat_to_select(lane)],
            vec![lane; 2 * S::BYTES / T::BYTES],
        );
    }
}

fn bits<S: Isa>(isa: S) {
    lanewise(isa, any::<u64>, |[a]| isa.vectorize(|| isa.opaque(a)), |[a]| a);
    lanewise(isa, any::<u64>, |[a, b]| isa.and(a, b), |[a, b]| a & b);
    lanewise(isa, any::<u64>, |[a, b]| isa.or(a, b), |[a, b]| a | b);
    lanewise(isa, any::<u64>, |[a, b]| isa.xor(a, b), |[a, b]| a ^ b);
}

fn integers<S: Isa, T: Integer>(isa: S) {
    lanewise(isa, any::<T>, |[a, b]| isa.add::<T>(a, b), |[a, b]| wrap::<T>(int(a) + int(b)));
    lanewise(isa, any::<T>, |[a, b]| isa.sub::<T>(a, b), |[a, b]| wrap::<T>(int(a) - int(b)));
    lanewise(isa, any::<T>, |[a, b]| isa.min::<T>(a, b), |[a, b]| wrap::<T>(int(a).min(int(b))));
    lanewise(isa, any::<T>, |[a, b]| isa.max::<T>(a, b), |[a, b]| wrap::<T>(int(a).max(int(b))));
}

fn floats<S: Isa, F: Float>(isa: S) {
    // f64 has over twice the bits of f32, so rounding through it changes nothing.
    let wide = |plain: fn(f64, f64) -> f64| move |[a, b]: [F; 2]| F::from_f64(plain(a.to_f64(), b.to_f64()));
    lanewise(isa, any, |[a, b]| isa.add::<F>(a, b), wide(|a, b| a + b));
    lanewise(isa, any, |[a, b]| isa.sub::<F>(a, b), wide(|a, b| a - b));
    let ordered = |lane: F| if lane.to_f64().abs() > 0.0 { lane } else { F::from_bits(0) };
    lanewise(isa, ordered, |[a, b]| isa.min::<F>(a, b), wide(f64::min));
    lanewise(isa, ordered, |[a, b]| isa.max::<F>(a, b), wide(f64::max));
    let maximum = |a: f64, b: f64| {
        if a.is_nan() || b.is_nan() { f64::NAN } else { std::cmp::max_by(a, b, f64::total_cmp) }
    };
    lanewise(isa, any, |[a, b]| isa.maximum::<F>(a, b), wide(maximum));
    let number = |lane: F| if lane.to_f64().is_nan() { F::from_f64(-0.0) } else { lane };
    lanewise(isa, number, |[a, b]| isa.maximum_of_numbers::<F>(a, b), wide(maximum));
    lanewise(isa, any, |[a, b]| isa.take_nans::<F>(a, b), wide(|a, b| if b.is_nan() { b } else { a }));
    let either_nan =
        |lanes: [F; 2]| wrap::<F::Signed>(-i128::from(lanes.iter().any(|lane| lane.to_f64().is_nan())));
    lanewise(isa, any, |[a, b]| isa.either_nan::<F>(a, b), either_nan);
}

fn products<S: Isa>(isa: S) {
    lanewise(isa, any::<f32>, |[a, b]| isa.mul_f32(a, b), |[a, b]| a * b);
    lanewise(isa, any::<f64>, |[a, b]| isa.mul_f64(a, b), |[a, b]| a * b);
    lanewise(isa, any::<f32>, |[a, b]| isa.div_f32(a, b), |[a, b]| a / b);
    lanewise(isa, any::<f32>, |[a]| isa.sqrt_f32(a), |[a]| a.sqrt());
    lanewise(isa, any::<u8>, |[a, b]| isa.saturating_sub_u8(a, b), |[a, b]| a.saturating_sub(b));
    lanewise(isa, any::<u16>, |[a, b]| isa.saturating_sub_u16(a, b), |[a, b]| a.saturating_sub(b));
    lanewise(isa, any::<u16>, |[a, b]| isa.mul_16(a, b), |[a, b]| a.wrapping_mul(b));
    lanewise(isa, any::<u32>, |[a, b]| isa.mul_32(a, b), |[a, b]| a.wrapping_mul(b));
    let rounded = |[a, b]: [u16; 2]| wrap::<u16>((int(a) * int(b) + (1 << 14)) >> 15);
    lanewise(isa, |lane: u16| lane % (1 << 15), |[a, b]| isa.mul_round_16(a, b), rounded);
}

fn rounding<S: Isa>(isa: S) {
    let plain = |[whole, fraction]: [u16; 2]| {
        wrap::<u16>((f64::from(whole) + f64::from(fraction) / 65536.0).round_ties_even() as i128)
    };
    lanewise(isa, any, |[whole, fraction]| isa.round_16(whole, fraction), plain);

    let significands: Vec<u8> = (0x80..=0xFF).collect();
    for (bits, gap) in (1..=3).flat_map(|bits| (0..=240u8).map(move |gap| (bits, gap))) {
        let step = 2f64.powi(7 - bits as i32 + i32::from(gap));
        for some in significands.chunks(S::BYTES) {
            let rounded =
                isa.round_significands(register::<S, u8>(some.iter().copied()), bits, isa.splat(gap));
            assert_lanes::<S, u8>(
                &[rounded],
                some.iter().map(|&x| (f64::from(x) / step).round_ties_even() as u8),
            );
        }
    }
}

fn fused_multiply_add<S: Isa>(isa: S) {
    lanewise(isa, any::<f32>, |[a, b, c]| isa.mul_add_f32(a, b, c), |[a, b, c]| a.mul_add(b, c));
    // Each product lies halfway between two f32, and the addend is too small for a sum in f64 to keep.
    for (a, c) in [4097f32, -4097.0].into_iter().flat_map(|a| [(a, 1e-20f32), (a, -1e-20)]) {
        let sum = isa.mul_add_f32(isa.splat(a), isa.splat(4097f32), isa.splat(c));
        assert_lanes::<S, f32>(&[sum], vec![a.mul_add(4097.0, c); S::BYTES / 4]);
    }
}

fn shifts<S: Isa, T: AtLeast16>(isa: S) {
    for count in 0..T::BITS {
        let lane = T::Unsigned::from_bits;
        lanewise(isa, any::<T::Unsigned>, |[a]| isa.shl::<T>(a, count), |[a]| lane(a.to_bits() << count));
        lanewise(isa, any::<T::Unsigned>, |[a]| isa.shr::<T>(a, count), |[a]| lane(a.to_bits() >> count));
    }
}

fn with_signs<S: Isa, T: Integer>(isa: S) {
    let plain = |[a, b]: [T; 2]| wrap::<T>(int(a) * int(b).signum());
    let not_zero = |lane: T| if int(lane) == 0 { wrap(1) } else { lane };
    lanewise(isa, not_zero, |[a, b]| isa.with_signs::<T>(a, b), plain);
    lanewise(isa, any, |[a]| isa.with_signs::<T>(a, a), |[a]| plain([a, a]));
}

fn pow2_16<S: Isa>(isa: S) {
    for base in 0..=8 {
        lanewise(isa, |lane: u16| lane % 7 + 1, |[a]| isa.pow2_16(base, a), |[a]| 1u16 << base << a);
    }
}

fn join_fields<S: Isa, T: AtLeast16 + AtMost32>(isa: S) {
    let half = T::BITS / 2;
    // Pairs of codes of 2, 4 and 6 bits are joined, and then pairs of those.
    for bits in [2, 4, 6].map(|bits| bits * half / 8) {
        let field = (1 << bits) - 1;
        let plain = |[a]: [T; 1]| wrap::<T>(int(a) & field | int(a) >> half << bits);
        lanewise(
            isa,
            |lane| wrap(int(lane) & (field << half | field)),
            |[a]| isa.join_fields::<T>(a, bits),
            plain,
        );
    }
}
