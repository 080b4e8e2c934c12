//! Conversions between floats and integers.

use half::f16;
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::{Float, Integer, Lane};

use crate::lanes::*;

on_each_isa! {
    between_floats;
    to_and_from_i32;
    with_f32<u8, i8, u16, i16, u32, i32>;
    with_f64<u8, i8, u16, i16, u32, i32, u64, i64>;
    round_low_bits<f32, f64>;
}

const LIMIT: f64 = (1u32 << 31) as f64;

fn between_floats<S: Isa>(isa: S) {
    for both @ [a, b] in samples::<S, f64, 2>(any) {
        assert_lanes::<S, f32>(
            &[isa.f64_to_f32(a, b)],
            lanes_of::<S, f64>(&both).into_iter().map(|x| x as f32),
        );
    }
    for both @ [a, b] in samples::<S, f32, 2>(any) {
        assert_lanes::<S, f64>(&isa.f32_to_f64(a), lanes_of::<S, f32>(&[a]).into_iter().map(f64::from));
        let halves = lanes_of::<S, f32>(&both).into_iter().map(|x| f16::from_f32_const(x).to_bits());
        assert_lanes::<S, u16>(&[isa.f32_to_f16(a, b)], halves);
    }
    for first in (0..=u16::MAX).step_by(S::BYTES / 2) {
        let values = (first..=u16::MAX).take(S::BYTES / 2).map(|bits| f16::from_bits(bits).to_f32_const());
        assert_lanes::<S, f32>(&isa.f16_to_f32(register::<S, u16>(first..=u16::MAX)), values);
    }
}

fn to_and_from_i32<S: Isa>(isa: S) {
    lanewise(isa, any::<i32>, |[a]| isa.i32_to_f32(a), |[a]| a as f32);
    lanewise(isa, between::<f32>(f64::MIN, LIMIT), |[a]| isa.f32_to_i32(a), |[a]| a as i32);
    let nearest = |[a]: [f32; 1]| a.round_ties_even() as i32;
    lanewise(isa, between(-LIMIT, LIMIT), |[a]| isa.round_f32_to_i32(a), nearest);
    for outside in [f32::NAN, -3e9, f32::NEG_INFINITY] {
        assert!(
            lanes_of::<S, i32>(&[isa.round_f32_to_i32(isa.splat(outside))]).iter().all(|&lane| lane <= 0)
        );
    }
    lanewise(isa, any::<f64>, |[a]| isa.trunc_f64(a), |[a]| a.trunc());
    // Adding +0 gives a zero that sign.
    let rounded = |[a]: [S::Reg; 1]| isa.add::<f32>(isa.round_f32(a), isa.splat(0f32));
    lanewise(isa, between::<f32>(-4_194_304.0, 4_194_304.0), rounded, |[a]| a.round_ties_even() + 0.0);
    for both @ [a, b] in samples::<S, f64, 2>(between(f64::MIN, LIMIT)) {
        assert_lanes::<S, i32>(
            &[isa.f64_to_i32(a, b)],
            lanes_of::<S, f64>(&both).into_iter().map(|x| x as i32),
        );
    }
}

fn with_f32<S: Isa, I: Integer>(isa: S) {
    both_ways::<S, I, f32>(isa, |value| value as f32);
}

fn with_f64<S: Isa, I: Integer>(isa: S) {
    both_ways::<S, I, f64>(isa, |value| value as f64);
}

fn both_ways<S: Isa, I: Integer, F: Float>(isa: S, nearest: fn(i128) -> F) {
    let value = |lane: F::Signed| int(wrap::<I>(int(lane)));
    lanewise(isa, |lane| wrap(value(lane)), |[a]| isa.int_to_float::<I, F>(a), |[a]| nearest(value(a)));
    let held = between::<F>(int(I::MIN) as f64, int(I::MAX) as f64);
    lanewise(isa, held, |[a]| isa.float_to_int::<F, I>(a), |[a]| wrap::<F::Signed>(a.to_f64() as i128));
}

fn round_low_bits<S: Isa, F: Float>(isa: S) {
    let low_bits =
        |[a]: [S::Reg; 1]| isa.and(isa.round_low_bits::<F>(a), isa.splat(F::Signed::from_bits(15)));
    // A NaN becomes the integer 0.
    let plain = |[a]: [F; 1]| wrap::<F::Signed>(a.to_f64().round_ties_even().rem_euclid(16.0) as i128);
    lanewise(isa, any, low_bits, plain);
}
