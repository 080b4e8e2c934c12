//! What a call costs when there is next to nothing to do.

use std::hint::black_box;

use criterion::Criterion;
use narrowcast::{F8E4M3Fn, f16};

pub fn bench(criterion: &mut Criterion) {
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
