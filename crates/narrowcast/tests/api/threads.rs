//! Any number of threads gives the bits that one gives, and every layout does use them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use narrowcast::{
    Backend, CastOptions, Context, DType, DType::*, Executor, GgufFormat, IsInfOptions,
    QuantizeLinearOptions, QuantizeOptions, ReduceOptions, ScaleRule, Scheme, Split, SplitOptions,
    TensorView,
};

use crate::support::*;

/// Counts its loops. It runs each job on a new thread, or if it is idle none at all.
#[derive(Default)]
struct Spawn {
    threads: usize,
    idle: bool,
    awake: bool,
    loops: AtomicUsize,
}

impl Executor for Spawn {
    fn threads(&self) -> usize {
        self.threads
    }

    fn wake(&self) -> bool {
        self.awake
    }

    fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
        assert!(count <= self.threads);
        self.loops.fetch_add(1, Relaxed);
        if !self.idle {
            std::thread::scope(|scope| (0..count).for_each(|index| _ = scope.spawn(move || job(index))));
        }
    }
}

const COUNT: usize = 3 * 7 * 11 * 13 * 1021;

/// Dense, transposed, stepped, reversed and broadcast views of `COUNT` elements.
fn layouts(dtype: DType, bytes: &[u8]) -> Vec<TensorView<'_>> {
    let dense = |shape: &[usize]| TensorView::from_bytes(dtype, bytes, shape).unwrap();
    let flat = dense(&[COUNT]);
    vec![
        dense(&[COUNT / 3, 3]),
        dense(&[3, COUNT / 3]),
        dense(&[21, 143, 1021]),
        dense(&[3003, 1021]).transpose(&[1, 0]).unwrap(),
        flat.as_strided(&[3003, 500], &[-1021, 2], COUNT - 1021).unwrap(),
        flat.as_strided(&[2, 3, COUNT / 3], &[0, 1, 3], 0).unwrap(),
        flat,
    ]
}

#[track_caller]
fn assert_parallel_and_equal(what: &dyn std::fmt::Debug, run: impl Fn(&Context) -> Vec<u8>) {
    assert_equal_in_loops(1, what, run);
}

#[track_caller]
fn assert_equal_in_loops(loops: usize, what: &dyn std::fmt::Debug, run: impl Fn(&Context) -> Vec<u8>) {
    let serial = Context::from(Backend::best());
    let expected = run(&serial);
    for (threads, idle) in [(2, false), (5, false), (3, true)] {
        let executor = Arc::new(Spawn { threads, idle, ..Spawn::default() });
        let actual = run(&serial.clone().with_executor(executor.clone()));
        assert_same(&actual, &expected, |_| format!("{threads} threads, {what:?}"));
        assert_eq!(executor.loops.load(Relaxed), loops, "{what:?}");
    }
}

#[test]
fn casts_and_masks() {
    let bytes = random_values(&mut rng(1), F32, COUNT);
    for x in layouts(F32, &bytes) {
        for to in [F32, BF16, F6E2M3, I2] {
            assert_parallel_and_equal(&(&x, to), |context| {
                context.cast(&x, to, CastOptions::new()).unwrap().as_bytes().into()
            });
        }
        assert_parallel_and_equal(&x, |context| context.is_inf_mask(&x, IsInfOptions::new()).unwrap());
    }
    let packed = TensorView::from_bytes(F6E3M2, &bytes[..F6E3M2.byte_len(COUNT).unwrap()], &[COUNT]).unwrap();
    assert_parallel_and_equal(&packed, |context| {
        context.cast(&packed, F64, CastOptions::new()).unwrap().as_bytes().into()
    });
}

#[test]
fn gguf_blocks_and_searched_scales() {
    let values: Vec<f32> = (0..1 << 20).map(|index| (index as f32).sin()).collect();
    let (x, format) = (TensorView::new(&values[..1 << 17], &[512, 256]).unwrap(), GgufFormat::Q4_K);
    assert_parallel_and_equal(&format, |context| {
        context.quantize_gguf(&x, format, None).unwrap().as_bytes().into()
    });
    let blocks = narrowcast::quantize_gguf(&values[..].into(), format, None).unwrap().as_bytes().repeat(4);
    assert_parallel_and_equal(&format, |context| {
        context.dequantize_gguf(&blocks[..].into(), format, BF16).unwrap().as_bytes().into()
    });
    let (x, scheme) = (values[..1 << 18].into(), Scheme::INT4_GROUP.scale_rule(ScaleRule::Search));
    assert_parallel_and_equal(&scheme, |context| {
        context.quantize(&x, scheme, QuantizeOptions::new()).unwrap().scales.as_bytes().into()
    });
}

#[test]
fn maxima_over_every_set_of_axes() {
    let bytes = random_bytes(&mut rng(2), 4 * COUNT);
    for x in layouts(I32, &bytes) {
        let rank = x.shape().len() as i64;
        for set in 1..1 << rank {
            let axes: Vec<i64> = (0..rank).filter(|axis| set >> axis & 1 == 1).collect();
            assert_parallel_and_equal(&(&x, &axes), |context| {
                context.reduce_max(&x, &axes, ReduceOptions::new()).unwrap().as_bytes().into()
            });
        }
    }
}

#[test]
fn quantizing_and_statistics() {
    let bytes = random_values(&mut rng(4), F32, COUNT);
    for x in layouts(F32, &bytes) {
        assert_parallel_and_equal(&x, |context| {
            bytemuck::bytes_of(&context.stats(&x).unwrap().to_words()).into()
        });
        let halved = narrowcast::cast(&x, BF16, CastOptions::new()).unwrap();
        assert_parallel_and_equal(&x, |context| {
            bytemuck::bytes_of(&context.difference(&halved.view(), &x).unwrap().to_words()).into()
        });
        for (scheme, loops) in [(Scheme::FP8_TENSOR, 2), (Scheme::MXFP4, 1)] {
            assert_equal_in_loops(loops, &(&x, scheme), |context| {
                context.fake_quantize(&x, scheme, QuantizeOptions::new()).unwrap().as_bytes().into()
            });
        }
        let scales: Vec<f32> = (1..=x.shape()[0]).map(|index| (index % 7) as f32).collect();
        assert_parallel_and_equal(&x, |context| {
            let options = QuantizeLinearOptions::new().axis(0).output_dtype(Some(I4));
            context.quantize_linear(&x, &scales[..].into(), None, options).unwrap().as_bytes().into()
        });
        // Finding a scale for the whole tensor takes a loop of its own.
        let one_row = if x.shape().len() == 1 { 2 } else { 1 };
        for (scheme, loops) in [
            (Scheme::FP8_TENSOR, 2),
            (Scheme::INT8_ROW, one_row),
            (Scheme::FP8_BLOCK, 1),
            (Scheme::MXFP6, 1),
            (Scheme::NVFP4, 2),
        ] {
            if scheme == Scheme::FP8_BLOCK && x.shape().len() == 1 {
                continue;
            }
            assert_equal_in_loops(loops + 1, &(&x, scheme), |context| {
                let q = context.quantize(&x, scheme, QuantizeOptions::new()).unwrap();
                [
                    q.codes.as_bytes(),
                    q.scales.as_bytes(),
                    context.dequantize(&q.view(), F32).unwrap().as_bytes(),
                ]
                .concat()
            });
        }
    }
}

#[test]
fn splits_along_every_axis() {
    let bytes = random_bytes(&mut rng(3), 2 * COUNT);
    for x in layouts(F16, &bytes) {
        for (axis, len) in x.shape().iter().enumerate() {
            let (split, options) =
                (Split::Every(len.div_ceil(3) as i64), SplitOptions::new().axis(axis as i64));
            assert_parallel_and_equal(&(&x, axis), |context| {
                let parts = context.split_to_sequence_owned(&x, split, options).unwrap();
                parts.iter().map(|part| part.as_bytes()).collect::<Vec<_>>().concat()
            });
        }
    }
}

#[test]
fn small_inputs_stay_on_the_calling_thread() {
    let executor = Arc::new(Spawn { threads: 8, ..Spawn::default() });
    let context = Context::from(Backend::best()).with_executor(executor.clone());
    assert_eq!(context.reduce_max_slice(&vec![3.0f32; 1 << 17]), Ok(3.0));
    assert_eq!(executor.loops.load(Relaxed), 0);
}

#[test]
fn short_calls_use_threads_that_are_awake() {
    let executor = Arc::new(Spawn { threads: 8, awake: true, ..Spawn::default() });
    let context = Context::from(Backend::best()).with_executor(executor.clone());
    for (count, loops) in [(1 << 16, 0), (1 << 17, 1)] {
        let values: Vec<u32> = (1..=count).collect();
        assert_eq!(context.reduce_max_slice(&values), Ok(count));
        assert_eq!(executor.loops.load(Relaxed), loops);
    }
}

#[test]
#[cfg(feature = "rayon")]
fn the_awake_pool_serves_several_callers_through_sleeping_and_waking() {
    let context = &Context::from(Backend::best()).with_awake_threads(3).unwrap();
    std::thread::scope(|scope| {
        for caller in 0..2 {
            scope.spawn(move || {
                let (x, mut y) = (Vec::from_iter(caller..caller + (1 << 17)), vec![0u32; 1 << 17]);
                for call in 0..60 {
                    y.fill(0);
                    assert!(context.cast_slice(&x, &mut y).unwrap() == x);
                    std::thread::sleep(std::time::Duration::from_millis(if call % 20 == 0 { 5 } else { 0 }));
                }
            });
        }
    });
}

#[test]
fn costly_work_uses_threads_from_fewer_bytes() {
    let executor = Arc::new(Spawn { threads: 2, ..Spawn::default() });
    let context = Context::from(Backend::best()).with_executor(executor.clone());
    let x = vec![narrowcast::bf16::PI; 1 << 19];
    context.reduce_max_slice(&x).unwrap();
    assert_eq!(executor.loops.load(Relaxed), 0);
    context.quantize(&x[..].into(), narrowcast::Scheme::NVFP4, narrowcast::QuantizeOptions::new()).unwrap();
    assert_eq!(executor.loops.load(Relaxed), 1);
}

#[test]
fn a_cast_by_a_table_does_not_count_as_costly() {
    const LEN: usize = 1 << 20;
    let (codes, options) = (vec![0; LEN], CastOptions::new());
    for backend in Backend::available().filter(|&backend| backend != Backend::SCALAR) {
        let loops = |from: DType| {
            let executor = Arc::new(Spawn { threads: 2, ..Spawn::default() });
            let x = TensorView::from_bytes(from, &codes[..LEN * from.bits() / 8], &[LEN]).unwrap();
            Context::from(backend).with_executor(executor.clone()).cast(&x, F8E5M2, options).unwrap();
            executor.loops.load(Relaxed)
        };
        assert_eq!(loops(F8E4M3Fn), usize::from(backend.name() != "avx512vbmi"), "{backend}");
        assert!(loops(F4E2M1) == 0 || backend.name() == "baseline", "{backend}");
    }
}

#[test]
#[cfg(feature = "rayon")]
fn the_own_pool_serves_several_callers_at_once() {
    let context = Context::from(Backend::best()).with_threads(3).unwrap();
    assert!(format!("{context:?}").contains("threads: 3"));
    std::thread::scope(|scope| {
        for caller in 0..4 {
            let context = &context;
            scope.spawn(move || {
                let values: Vec<u32> = (caller..caller + (1 << 22)).collect();
                assert_eq!(context.reduce_max_slice(&values), Ok(caller + (1 << 22) - 1));
            });
        }
    });
}
