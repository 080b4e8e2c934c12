//! Products with a matrix that stays in the cache, in multiply-adds a second, and `prepare`, in bytes a second.

use std::cell::LazyCell;
use std::hint::black_box;

use criterion::{Criterion, Throughput};
use narrowcast::{Activations, Backend, Context, LinearOptions, TensorView, TensorViewMut};

use crate::weights::{FORMATS, Weights, values};

const ROWS: usize = 64;
const COLUMNS: usize = 2048;

pub fn bench(criterion: &mut Criterion) {
    for format in FORMATS {
        let w = Weights::new(format, [ROWS, COLUMNS]).prepare();
        let kinds = [Activations::Float, Activations::Int8].into_iter().filter(|&kind| w.takes(kind));
        for (activations, count) in kinds.flat_map(|kind| [(kind, 1), (kind, 64)]) {
            let name = format!("cache/linear/{format}, {} of {count} rows", activations.name());
            let mut group = criterion.benchmark_group(name);
            group.throughput(Throughput::Elements((count * ROWS * COLUMNS) as u64));
            let (x, mut y) = (values(count * COLUMNS), vec![0f32; count * ROWS]);
            let (x, options) = (
                TensorView::new(&x, &[count, COLUMNS]).unwrap(),
                LinearOptions::new().activations(activations),
            );
            let mut out = TensorViewMut::new(&mut y, &[count, ROWS]).unwrap();
            for backend in Backend::available().filter(|&backend| backend != Backend::SCALAR) {
                let context = Context::from(backend);
                group.bench_function(backend.name(), |bencher| {
                    bencher.iter(|| context.linear_into(black_box(&x), &w, None, options, &mut out).unwrap());
                });
            }
        }

        let large = LazyCell::new(|| Weights::new(format, [1024, 4096]));
        let mut group = criterion.benchmark_group("cache/prepare");
        group.throughput(Throughput::Bytes(Weights::new(format, [128, 4096]).nbytes() as u64 * 8));
        group.bench_function(format, |bencher| bencher.iter(|| large.prepare()));
    }
}
