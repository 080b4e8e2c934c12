//! What a call costs when there is next to nothing to do.

use std::hint::black_box;

use criterion::Criterion;
use narrowcast::{DType, F8E4M3Fn, QuantizeOptions, ScaleRule, Scheme, bf16, f16};

use crate::weights::SCHEMES;

pub fn bench(criterion: &mut Criterion) {
    slices(criterion);
    plans(criterion);
}

/// One token's keys for one head, beside the plain casts of as many elements.
fn plans(criterion: &mut Criterion) {
    let x: [bf16; 128] = std::array::from_fn(|index| bf16::from_f32((index as f32).sin()));
    let (mut back, mut float8) = (x, [F8E4M3Fn::MIN; 128]);
    let mut group = criterion.benchmark_group("128 elements");
    group.bench_function("quantize/cast_slice", |b| {
        b.iter(|| narrowcast::cast_slice(black_box(&x[..]), black_box(&mut float8[..])).is_ok())
    });
    group.bench_function("dequantize/cast_slice", |b| {
        b.iter(|| narrowcast::cast_slice(black_box(&float8[..]), black_box(&mut back[..])).is_ok())
    });
    for name in SCHEMES {
        let scheme: Scheme = name.parse().unwrap();
        let options =
            QuantizeOptions::new().tensor_amax((scheme.scale_rule == ScaleRule::TwoLevel).then_some(1.0));
        let plan = narrowcast::plan_quantize(scheme, DType::BF16, x.len(), options).unwrap();
        let (codes, scales) = plan.byte_lens(1).unwrap();
        let (mut codes, mut scales) = (vec![0u8; codes], vec![0u8; scales]);
        plan.quantize(&x, &mut codes, &mut scales).unwrap();
        let restored = plan.dequantize(&codes, &scales, &mut back).unwrap();
        assert!(restored.iter().zip(x).all(|(&y, x)| (y - x).to_f32().abs() <= 0.25), "{name}");
        group.bench_function(format!("quantize/{name}"), |b| {
            b.iter(|| plan.quantize(black_box(&x[..]), black_box(&mut codes[..]), &mut scales).is_ok())
        });
        group.bench_function(format!("dequantize/{name}"), |b| {
            b.iter(|| plan.dequantize(black_box(&codes[..]), &scales, black_box(&mut back[..])).is_ok())
        });
    }
}

fn slices(criterion: &mut Criterion) {
    let x: [f32; 16] = std::array::from_fn(|index| index as f32);
    let (mut copy, mut halves, mut codes, mut flags) =
        ([0f32; 16], [f16::ZERO; 16], [F8E4M3Fn::MIN; 16], [true; 16]);
    assert_eq!(narrowcast::cast_slice(&x, &mut halves).unwrap(), x.map(f16::from_f32));
    assert_eq!(narrowcast::cast_slice(&x, &mut codes).unwrap(), x.map(F8E4M3Fn::from_f32));
    assert_eq!(narrowcast::is_inf_slice(&x, &mut flags).unwrap(), [false; 16]);
    assert_eq!(narrowcast::reduce_max_slice(&x).unwrap(), 15.0);

    // Hiding the length makes each of these a real call.
    let x = || black_box(&x[..]);
    let mut group = criterion.benchmark_group("16 elements");
    group.bench_function("memcpy", |b| b.iter(|| black_box(&mut copy[..]).copy_from_slice(x())));
    group.bench_function("f32 to f16", |b| {
        b.iter(|| narrowcast::cast_slice(x(), black_box(&mut halves[..])).is_ok())
    });
    group.bench_function("f32 to float8", |b| {
        b.iter(|| narrowcast::cast_slice(x(), black_box(&mut codes[..])).is_ok())
    });
    group.bench_function("is_inf", |b| {
        b.iter(|| narrowcast::is_inf_slice(x(), black_box(&mut flags[..])).is_ok())
    });
    group.bench_function("reduce_max", |b| b.iter(|| narrowcast::reduce_max_slice(x()).ok()));
}
