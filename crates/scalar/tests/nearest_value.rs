//! Checks the reference by other methods: a search among the values of a format, and Rust's own casts.
//! The formats are spelled out again here, so that a mistake in their descriptions shows too.

use narrowcast_scalar::cast_code;
use narrowcast_types::{CastOptions, DType, DType::*, RoundMode};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

struct Format {
    dtype: DType,
    mantissa_bits: i32,
    bias: i32,
    max: f64,
    /// The unsigned code of an overflow without saturation.
    overflow: u64,
    has_negative_zero: bool,
}

fn formats() -> [Format; 9] {
    [
        (F16, 10, 15, 65504.0, 0x7C00, true),
        (BF16, 7, 127, 255.0 * 2f64.powi(120), 0x7F80, true),
        (F8E4M3Fn, 3, 7, 448.0, 0x7F, true),
        (F8E4M3Fnuz, 3, 8, 240.0, 0x80, false),
        (F8E5M2, 2, 15, 57344.0, 0x7C, true),
        (F8E5M2Fnuz, 2, 16, 57344.0, 0x80, false),
        (F6E2M3, 3, 1, 7.5, 0x1F, true),
        (F6E3M2, 2, 3, 28.0, 0x1F, true),
        (F4E2M1, 1, 1, 6.0, 0x7, true),
    ]
    .map(|(dtype, mantissa_bits, bias, max, overflow, has_negative_zero)| Format {
        dtype,
        mantissa_bits,
        bias,
        max,
        overflow,
        has_negative_zero,
    })
}

impl Format {
    /// The values by code, found by stepping up from zero, and then one past the largest.
    fn values(&self) -> Vec<f64> {
        let (mut values, mut step) = (vec![0.0], 2f64.powi(1 - self.bias - self.mantissa_bits));
        while let Some(&last) = values.last().filter(|&&last| last <= self.max) {
            if last == step * 2f64.powi(self.mantissa_bits + 1) {
                step *= 2.0;
            }
            values.push(last + step);
        }
        values
    }

    fn nearest(&self, values: &[f64], x: f64, saturate: bool) -> u64 {
        let above = values.partition_point(|&value| value < x.abs()).clamp(1, values.len() - 1);
        let middle = (values[above - 1] + values[above]) / 2.0;
        let mut code =
            if x.abs() > middle || (x.abs() == middle && above % 2 == 0) { above } else { above - 1 } as u64;
        if code as usize == values.len() - 1 {
            code = if saturate && self.dtype.bits() <= 8 { code - 1 } else { self.overflow };
        }
        let negative = x.is_sign_negative() && (code != 0 || self.has_negative_zero);
        code | u64::from(negative) << (self.dtype.bits() - 1)
    }
}

fn cast(code: u64, from: DType, to: DType) -> u64 {
    cast_code(code, from, to, CastOptions::new())
}

fn rng() -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(1)
}

#[test]
fn every_finite_code_has_the_value_of_its_place() {
    for format in formats() {
        let values = format.values();
        assert_eq!(values[values.len() - 2], format.max);
        for (code, value) in values[..values.len() - 1].iter().enumerate() {
            assert_eq!(cast(code as u64, format.dtype, F64), value.to_bits(), "{} {code:X}", format.dtype);
            if code != 0 || format.has_negative_zero {
                let negative = code as u64 | 1 << (format.dtype.bits() - 1);
                assert_eq!(cast(negative, format.dtype, F64), (-value).to_bits());
            }
        }
    }
}

#[test]
fn floats_round_to_the_nearest_value() {
    let mut rng = rng();
    for format in formats() {
        let values = format.values();
        let mut inputs = vec![f64::INFINITY, f64::MAX, f64::MIN_POSITIVE, 5e-324];
        for pair in values.windows(2) {
            let middle = (pair[0] + pair[1]) / 2.0;
            inputs.extend([
                pair[0],
                middle,
                middle.next_up(),
                middle.next_down(),
                rng.random_range(pair[0]..pair[1]),
            ]);
        }
        for x in inputs.into_iter().flat_map(|x| [x, -x]) {
            for saturate in [true, false] {
                let options = CastOptions::new().saturate(saturate);
                let found = cast_code(x.to_bits(), F64, format.dtype, options);
                assert_eq!(found, format.nearest(&values, x, saturate), "{x:e} to {}", format.dtype);
                let found = cast_code((x as f32).to_bits().into(), F32, format.dtype, options);
                assert_eq!(
                    found,
                    format.nearest(&values, (x as f32).into(), saturate),
                    "{x:e} to {}",
                    format.dtype
                );
            }
        }
    }
}

#[test]
fn e8m0_takes_the_neighbour_that_the_mode_names() {
    let powers: Vec<f64> = (-127..=127).map(|exponent| 2f64.powi(exponent)).collect();
    for (code, pair) in (0..).zip(powers.windows(2)) {
        assert_eq!(cast(code, F8E8M0, F64), pair[0].to_bits());
        let middle = 1.5 * pair[0];
        for x in [pair[0], pair[0].next_up(), middle.next_down(), middle, pair[1].next_down()] {
            for (mode, up) in
                [(RoundMode::Up, x > pair[0]), (RoundMode::Down, false), (RoundMode::Nearest, x >= middle)]
            {
                let options = CastOptions::new().round_mode(mode);
                assert_eq!(
                    cast_code(x.to_bits(), F64, F8E8M0, options),
                    code + u64::from(up),
                    "{x:e} {mode:?}"
                );
            }
        }
    }
}

#[test]
fn casts_that_rust_has_agree_with_rust() {
    let mut rng = rng();
    macro_rules! to_each {
        ($x:expr, $from:ident) => {{
            let x = $x;
            let code = x.to_le_bytes().iter().rev().fold(0, |code, &byte| code << 8 | u64::from(byte));
            to_each!(x, code, $from: f32 F32, f64 F64, i8 I8, u8 U8, i16 I16, u16 U16, i32 I32, u32 U32, i64 I64, u64 U64);
        }};
        ($x:ident, $code:ident, $from:ident: $($type:ident $to:ident),*) => {$(
            let found = cast($code, $from, $to).to_le_bytes();
            assert_eq!(found[..size_of::<$type>()], ($x as $type).to_le_bytes(), "{} {} to {}", $from, $x, $to);
        )*};
    }
    for _ in 0..100_000 {
        // Clearing a random number of low bits makes ties common.
        let bits = (rng.random::<i64>() >> rng.random_range(0..64)) & (-1 << rng.random_range(0..48));
        let float = bits as f64 * 2f64.powi(rng.random_range(-220..100) / rng.random_range(1..20));
        to_each!(float, F64);
        to_each!(float as f32, F32);
        to_each!(bits, I64);
        to_each!(bits as u64, U64);
        to_each!(bits as i32, I32);
        to_each!(bits as u16, U16);
        to_each!(bits as i8, I8);
        assert_eq!(
            cast(float.to_bits(), F64, I4),
            float.round_ties_even().rem_euclid(16.0) as u64,
            "{float}"
        );
        assert_eq!(cast(float.to_bits(), F64, Bool), u64::from(float != 0.0));
    }
}
