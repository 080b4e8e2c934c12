//! Finite values never come back from quantization as Inf, NaN or nonsense.

use narrowcast::BlockShape::{Group, Row, Tensor as Whole, Tile};
use narrowcast::DType::*;
use narrowcast::ScaleRule::*;
use narrowcast::*;
use rand::RngExt;

use crate::support::*;

const DEFAULT: QuantizeOptions = QuantizeOptions::new();
const LARGEST: [(DType, f32); 3] = [(F16, 65504.0), (BF16, bf16::MAX.to_f32_const()), (F32, f32::MAX)];

fn every_scheme() -> impl Iterator<Item = Scheme> {
    let rules = [Ratio, Floor, Even, Ceil, RCeil, TwoLevel, Search];
    let plain = numeric().flat_map(move |element| rules.map(|rule| Scheme::new(element, Group(32), rule)));
    let stored = plain.flat_map(|scheme| [scheme, scheme.scale_dtype(BF16), scheme.scale_dtype(F16)]);
    let cut =
        |s: Scheme| [s, s.axis(0), s.block(Group(3)), s.block(Row), s.block(Tile(2, 16)), s.block(Whole)];
    stored
        .flat_map(cut)
        .filter(|scheme| scheme.validate().is_ok() && (scheme.scale_rule, scheme.axis) != (Search, 0))
}

#[test]
fn the_lowest_f16_takes_the_next_code() {
    let x = tensor_of(&[-65504.0, 1.0], &[2], F16);
    for context in contexts() {
        assert_eq!(
            context.quantize(&x.view(), Scheme::INT8_ROW, DEFAULT).unwrap().codes.to_vec(),
            Ok(vec![-127i8, 0])
        );
        assert_eq!(
            values_of(&context.fake_quantize(&x.view(), Scheme::INT8_ROW, DEFAULT).unwrap().view()),
            [-65248.0, 0.0]
        );
    }
    // As f32, the nearest code fits.
    let wide = quantize(&[-65504f32, 1.0][..].into(), Scheme::INT8_ROW, DEFAULT).unwrap();
    assert_eq!(wide.codes.to_vec(), Ok(vec![-128i8, 0]));
}

#[test]
fn the_ends_of_each_type_stay_finite_in_every_scheme() {
    for (scheme, (dtype, largest)) in every_scheme().flat_map(|scheme| LARGEST.map(|end| (scheme, end))) {
        let share = |index: usize| [-1.0, 1.0, 0.97, -0.9, 0.76, 1e-3, 0.0][index % 7];
        let values: Vec<f32> = (0..3 * 104).map(|index| largest * share(index)).collect();
        let x = tensor_of(&values, &[3, 104], dtype);
        let (x, what) = (x.view(), format!("{scheme} on {dtype}"));
        if scheme.scale_dtype == F16 && dtype != F16 {
            assert!(matches!(quantize(&x, scheme, DEFAULT), Err(Error::ValueTooLarge { .. })), "{what}");
            continue;
        }
        let check = |q: &Quantized| {
            let back = dequantize(&q.view(), dtype).unwrap();
            for (was, is) in values_of(&x).into_iter().zip(values_of(&back.view())) {
                // The coarsest codes are a factor of two apart.
                assert!(
                    is.is_finite() && (was.abs() < f64::from(largest) || is / was >= 0.5),
                    "{what}: {was} gave {is}"
                );
            }
            back
        };
        let (expected, bits) = (scalar().quantize(&x, scheme, DEFAULT).unwrap(), RandomBits::new(1));
        let (back, random) =
            (check(&expected), scalar().quantize_stochastic(&x, scheme, DEFAULT, bits).unwrap());
        check(&random);
        for context in simd_contexts() {
            let what = |_| format!("{context:?}: {what}");
            let codes = expected.codes.as_bytes();
            assert_same(context.quantize(&x, scheme, DEFAULT).unwrap().codes.as_bytes(), codes, what);
            assert_same(
                context.fake_quantize(&x, scheme, DEFAULT).unwrap().as_bytes(),
                back.as_bytes(),
                what,
            );
            let found = context.quantize_stochastic(&x, scheme, DEFAULT, bits).unwrap();
            assert_same(found.codes.as_bytes(), random.codes.as_bytes(), what);
            if scheme.axis == -1 && scheme.scale_rule != Search {
                let plan =
                    context.plan_quantize(scheme, dtype, 104, DEFAULT.tensor_scale(expected.tensor_scale));
                let [mut own, mut scales] =
                    [codes, expected.scales.as_bytes()].map(|bytes| vec![0u8; bytes.len()]);
                plan.unwrap().quantize(x.as_bytes().unwrap(), &mut own, &mut scales).unwrap();
                assert_same(&own, codes, what);
            }
        }
    }
}

#[test]
fn only_the_codes_that_would_overflow_change() {
    let rng = &mut rng(2);
    let values: Vec<f32> = (0..40_960).map(|_| rng.random_range(-65504.0..65504.0)).collect();
    let narrow = tensor_of(&values, &[20, 2048], F16);
    let wide = cast(&narrow.view(), F32, CastOptions::new()).unwrap();
    let schemes = [Scheme::INT4_GROUP, Scheme::INT4_GROUP.block(Whole), Scheme::MXFP4.scale_rule(RCeil)];
    for (scheme, is_random) in schemes.into_iter().flat_map(|scheme| [(scheme, false), (scheme, true)]) {
        let [ours, free] = [&narrow, &wide].map(|x| {
            let q = match is_random {
                true => quantize_stochastic(&x.view(), scheme, DEFAULT, RandomBits::new(3)),
                false => quantize(&x.view(), scheme, DEFAULT),
            };
            values_of(&dequantize(&q.unwrap().view(), F16).unwrap().view())
        });
        assert!(free.iter().any(|value| value.is_infinite()), "{scheme}");
        assert!(
            ours.iter()
                .zip(free)
                .all(|(ours, free)| ours.is_finite() && (*ours == free || free.is_infinite()))
        );
        if !is_random {
            assert_eq!(values_of(&fake_quantize(&narrow.view(), scheme, DEFAULT).unwrap().view()), ours);
        }
    }
}

#[test]
fn a_scale_of_f16_refuses_what_it_cannot_hold() {
    let (scheme, x) = (Scheme::INT4_GROUP.scale_dtype(F16), [1f32, -5e5]);
    let (mut codes, mut scales) = ([7u8], [7u8; 2]);
    for error in [
        quantize_slice(&x, scheme, DEFAULT, &mut codes, &mut scales).map(drop),
        plan_quantize(scheme, F32, 2, DEFAULT).unwrap().quantize(&x, &mut codes, &mut scales).map(drop),
        fake_quantize(&x[..].into(), scheme, DEFAULT).map(drop),
        block_scale(5e5, scheme, None).map(drop),
    ] {
        let message = error.unwrap_err().to_string();
        assert!(
            message.starts_with("the magnitude 500000 is too large for a scale of float16; use"),
            "{message}"
        );
    }
    assert_eq!((codes, scales), ([7], [7; 2]));
    assert_eq!(block_scale(7.5 * 65504.0, scheme, None), Ok(65504.0));
}

#[test]
fn a_dynamic_scale_is_finite_and_positive() {
    for x in [
        [-3e38, 3e38],
        [f32::MIN, f32::MAX],
        [-1e38, f32::MAX],
        [f32::MIN, 1e36],
        [0.0, 1e-44],
        [-1e-45, 1e-45],
    ] {
        for context in contexts() {
            let (codes, scale, zero) = context.dynamic_quantize_linear(&x[..].into()).unwrap();
            assert!(scale > 0.0 && scale.is_finite(), "{x:?}: {scale}");
            for (was, &code) in x.into_iter().zip(codes.as_slice::<u8>().unwrap()) {
                let is = (f32::from(code) - f32::from(zero)) * scale;
                assert!((is - was).abs() < 1.001 * scale, "{x:?}: {was} gave {is}");
            }
        }
    }
    let (codes, scale, zero) = dynamic_quantize_linear(&[0.0, 1e-44f32][..].into()).unwrap();
    assert_eq!((codes.as_bytes(), scale, zero), (&[0, 7][..], f32::from_bits(1), 0));
}

fn noise(seed: u64, len: usize) -> Vec<f32> {
    let rng = &mut rng(seed);
    (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()
}

fn gguf(x: &[f32], format: GgufFormat, importance: Option<&[f32]>) -> Result<Vec<u8>> {
    Ok(quantize_gguf(&x.into(), format, importance.map(TensorView::from).as_ref())?.as_bytes().into())
}

fn gguf_error(x: &[f32], format: GgufFormat, blocks: &[u8]) -> f64 {
    let back = dequantize_gguf(&blocks.into(), format, F32).unwrap();
    let found = difference(&x.into(), &back.view()).unwrap();
    assert_eq!(found.non_finite_count, 0, "{format}");
    found.relative_error()
}

#[test]
fn a_gguf_block_is_right_or_refused() {
    let (base, columns) = (noise(1, 512), [2f32; 512]);
    for (format, importance) in
        writable_formats().flat_map(|format| [(format, None), (format, Some(&columns[..]))])
    {
        // The formulas of two bits and less keep little more than signs.
        let worst = if format.block_bytes() * 8 < format.block_len() * 5 / 2 { 0.75 } else { 0.35 };
        for size in (0..256).map(|half| 2f32.powf(half as f32 / 2.0)).chain([1e9, f32::MAX]) {
            let x: Vec<f32> = base.iter().map(|x| x * size).collect();
            match gguf(&x, format, importance) {
                Ok(blocks) => assert!(gguf_error(&x, format, &blocks) < worst, "{format} at {size}"),
                Err(error) => {
                    assert!(matches!(error, Error::ValueTooLarge { .. }), "{error}");
                    let largest = match format {
                        GgufFormat::F8_E4M3 => 448.0,
                        GgufFormat::NVFP4 => 2688.0,
                        // The sum of its 32 values is an f16.
                        GgufFormat::Q8_1 => 2047.0,
                        _ => 6e4,
                    };
                    assert!(size > largest && format != GgufFormat::MXFP4, "{format} at {size}");
                }
            }
        }
    }
}

/// Where few columns matter, a search can fit a scale that is far larger than any value.
#[test]
fn a_gguf_search_that_overflows_on_modest_values_is_refused() {
    let x: Vec<f32> = (0..256).map(|index| ((index * 1170 + 1500) % 2001 - 1000) as f32).collect();
    let importance: Vec<f32> = (0..256).map(|column| f32::from(column % 32 == 0)).collect();
    for context in contexts_of_any_size() {
        let result = context.quantize_gguf(&x[..].into(), GgufFormat::Q4_K, Some(&importance[..].into()));
        assert!(matches!(result, Err(Error::ValueTooLarge { .. })));
    }
}

#[test]
fn a_gguf_block_that_overflows_is_named() {
    let (mut x, mut bytes) = ([1f32; 64], [7u8; 40]);
    for (value, words) in
        [(-70000.0, "a value in the block from element 32"), (1e9, "the magnitude 1000000000")]
    {
        x[40] = value;
        let out = &mut TensorViewMut::new(&mut bytes, &[40]).unwrap();
        let error = quantize_gguf_into(&x[..].into(), GgufFormat::Q4_1, None, out).unwrap_err().to_string();
        assert!(error.starts_with(&format!("{words} is too large for Q4_1; use")), "{error}");
    }
    // Only the minimum is an f16, so the same magnitude fits on the other side.
    x[40] = 70000.0;
    assert!(gguf_error(&x, GgufFormat::Q4_1, &gguf(&x, GgufFormat::Q4_1, None).unwrap()) < 1e-3);
}

#[test]
fn importances_of_zero_count_as_ones() {
    let (x, usual): (_, Vec<f32>) = (noise(2, 512), noise(3, 512).iter().map(|w| w.abs() * 9.0).collect());
    for (format, columns) in
        writable_formats().flat_map(|format| [0..512, 256..512, 32..64].map(|own| (format, own)))
    {
        let [zeros, ones] = [0.0, 1.0].map(|value| {
            let mut importance = usual.clone();
            importance[columns.clone()].fill(value);
            gguf(&x, format, Some(&importance)).unwrap()
        });
        assert_eq!(zeros, ones, "{format}: {columns:?}");
    }
}

#[test]
fn the_size_of_the_importances_does_no_harm() {
    for (format, size) in writable_formats().flat_map(|format| [0.01, 1.0, 5e4].map(|size| (format, size))) {
        let size = match format {
            GgufFormat::NVFP4 | GgufFormat::Q8_1 => f32::min(size, 2e3),
            GgufFormat::F8_E4M3 => f32::min(size, 400.0),
            _ => size,
        };
        let x: Vec<f32> = noise(4, 512).iter().map(|x| x * size).collect();
        let error = |importance: &[f32]| gguf_error(&x, format, &gguf(&x, format, Some(importance)).unwrap());
        let usual = error(&[1.0; 512]);
        for (exponent, len) in (-149..128).step_by(4).flat_map(|exponent| [(exponent, 512), (exponent, 32)]) {
            // Beside a sub-block that matters more, the others may rightly lose a little.
            let mut importance = [1f32; 512];
            importance[..len].fill(2f64.powi(exponent) as f32);
            assert!(error(&importance) < 1.5 * usual, "{format} at {size}: {len} of 2^{exponent}");
        }
    }
}
