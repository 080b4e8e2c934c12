//! Runs of calls that take tens of microseconds, as a decoding step makes: on one thread, and on each kind of pool.

use std::hint::black_box;

use criterion::Criterion;
use narrowcast::{Activations, Context, F8E4M3Fn, LinearOptions};

use crate::weights::{Weights, values};

pub fn bench(criterion: &mut Criterion) {
    let serial = Context::without_environment();
    let contexts = [
        ("one thread", serial.clone()),
        ("two threads", serial.clone().with_threads(2).unwrap()),
        ("two awake threads", serial.with_awake_threads(2).unwrap()),
    ];
    for count in [1 << 17, 1 << 18, 1 << 19] {
        let x: Vec<f32> = (0..count).map(|index| (index as f32).sin()).collect();
        let mut y = vec![F8E4M3Fn::from_bits(0); count];
        let mut group = criterion.benchmark_group(format!("short_calls/cast of {count}"));
        for (name, context) in &contexts {
            group.bench_function(*name, |bencher| {
                bencher.iter(|| context.cast_slice(black_box(&x), &mut y).map(drop))
            });
        }
    }

    // The matrices take turns, so that none stays in a core's own caches.
    let (x, options) = (values(960), LinearOptions::new().activations(Activations::Int8));
    let matrices = std::cell::LazyCell::new(|| vec![Weights::new("gguf:q4_0", [1024, 960]).prepare(); 128]);
    let (mut group, mut turn) = (criterion.benchmark_group("short_calls/linear of 1024 by 960"), 0);
    for (name, context) in &contexts {
        group.bench_function(*name, |bencher| {
            bencher.iter(|| {
                turn = (turn + 1) % matrices.len();
                context.linear(&x[..].into(), &matrices[turn], None, options).unwrap()
            })
        });
    }
}
