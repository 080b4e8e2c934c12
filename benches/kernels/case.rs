//! One benchmark case: its data, and the contenders that are checked and timed on it.

use std::cell::LazyCell;
use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode, Throughput};
use narrowcast::{Backend, CastOptions, Context, DType, Result, TensorSpec, TensorView, TensorViewMut};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::buffer::Buffer;
use crate::peers::Peer;
use crate::roofline;

pub struct Case {
    name: String,
    input: TensorSpec,
    /// They lie end to end in one buffer.
    outputs: Vec<TensorSpec>,
    has_infinities: bool,
}

impl Case {
    pub fn new(name: String, from: DType, shape: &[usize], to: DType, outputs: &[&[usize]]) -> Self {
        let outputs = outputs.iter().map(|shape| TensorSpec::new(to, shape).unwrap()).collect();
        Self { name, input: TensorSpec::new(from, shape).unwrap(), outputs, has_infinities: false }
    }

    /// With one more output, after the others.
    pub fn and_output(mut self, spec: TensorSpec) -> Self {
        self.outputs.push(spec);
        self
    }

    pub fn with_infinities(self) -> Self {
        Self { has_infinities: true, ..self }
    }

    fn random_input(&self) -> Buffer {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(7);
        let mut value = |index| {
            if self.has_infinities && index % 97 == 0 { f32::INFINITY } else { rng.random_range(-8.0..8.0) }
        };
        let values: Vec<f32> = (0..self.input.len()).map(&mut value).collect();
        let mut input = Buffer::new(self.input.byte_len());
        let out = TensorViewMut::from_bytes(self.input.dtype(), input.get_mut(), &[values.len()]);
        narrowcast::cast_into(&values[..].into(), CastOptions::new().saturate(false), &mut out.unwrap())
            .unwrap();
        input
    }

    fn views<'a>(&self, src: &'a [u8], mut dst: &'a mut [u8]) -> (TensorView<'a>, Vec<TensorViewMut<'a>>) {
        let view = |spec: &TensorSpec| {
            TensorViewMut::from_bytes(
                spec.dtype(),
                dst.split_off_mut(..spec.byte_len()).unwrap(),
                spec.shape(),
            )
            .unwrap()
        };
        let outs = self.outputs.iter().map(view).collect();
        (TensorView::from_bytes(self.input.dtype(), src, self.input.shape()).unwrap(), outs)
    }

    /// A backend whose answer is not the reference's stops the run. A peer's is reported, and still timed.
    pub fn bench(
        &self,
        criterion: &mut Criterion,
        peer: Option<Peer>,
        operator: impl Fn(&Context, &TensorView<'_>, &mut [TensorViewMut<'_>]) -> Result<()>,
    ) {
        let new_output = || Buffer::new(self.outputs.iter().map(TensorSpec::byte_len).sum());
        let answer = |backend: Backend, src: &[u8]| {
            let mut dst = new_output();
            let (x, mut outs) = self.views(src, dst.get_mut());
            operator(&backend.into(), &x, &mut outs).unwrap();
            drop(outs);
            dst
        };
        // Lazy, so that a case which the filter leaves out costs nothing.
        let src = LazyCell::new(|| self.random_input());
        let expected = LazyCell::new(|| answer(Backend::SCALAR, src.get()));

        let mut group = criterion.benchmark_group(&self.name);
        group.throughput(Throughput::Elements(self.input.len() as u64)).sampling_mode(SamplingMode::Flat);
        // From memory the reference would take most of the run, only to repeat its figure from the cache.
        for backend in
            Backend::available().filter(|&backend| backend != Backend::SCALAR || self.input.len() < 1 << 20)
        {
            let mut dst = None;
            group.bench_function(backend.name(), |bencher| {
                let dst = dst.get_or_insert_with(|| {
                    let dst = answer(backend, src.get());
                    assert!(dst.get() == expected.get(), "{backend} is wrong on {}", self.name);
                    dst
                });
                let (context, (x, mut outs)) = (backend.into(), self.views(src.get(), dst.get_mut()));
                bencher.iter(|| operator(&context, black_box(&x), &mut outs));
            });
        }
        if let Some(Peer { name, run }) = peer {
            let mut dst = None;
            group.bench_function(name, |bencher| {
                let dst = dst.get_or_insert_with(|| {
                    let mut dst = new_output();
                    run(src.get(), dst.get_mut());
                    if dst.get() != expected.get() {
                        eprintln!("\n{name} gives other bits than the reference on {}", self.name);
                    }
                    dst
                });
                bencher.iter(|| run(black_box(src.get()), dst.get_mut()));
            });
        }
        let mut ready = None;
        group.bench_function("roofline", |bencher| {
            let (dst, move_bytes) = ready.get_or_insert_with(|| {
                let mut dst = new_output();
                let loops = roofline::loops(src.get().len(), dst.get().len());
                let fastest = loops.into_iter().min_by_key(|move_bytes| {
                    (0..7).map(|_| time_roofline(move_bytes, (src.get(), dst.get_mut()), 1)).min()
                });
                (dst, fastest.unwrap())
            });
            bencher.iter_custom(|repeats| time_roofline(move_bytes, (src.get(), dst.get_mut()), repeats));
        });
    }
}

/// A loop may stop short of a buffer's end, so this is the time that it would take for all their bytes.
fn time_roofline(
    move_bytes: &impl Fn(&[u8], &mut [u8]) -> usize,
    (src, dst): (&[u8], &mut [u8]),
    repeats: u64,
) -> Duration {
    let start = Instant::now();
    let moved = (0..repeats).fold(0, |_, _| move_bytes(black_box(src), dst));
    start.elapsed().mul_f64((src.len() + dst.len()) as f64 / moved.max(1) as f64)
}
