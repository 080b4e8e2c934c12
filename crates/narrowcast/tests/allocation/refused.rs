//! Every operator, under an allocator that refuses its first request, then its second, and so on.
//! An allocation that cannot fail aborts this binary.

use std::sync::Arc;

use narrowcast::*;

use crate::{REFUSED, REQUESTS};

/// Shapes are allocated above rank 8.
const SHAPES: [&[usize]; 2] = [&[180, 256], &[2, 3, 2, 3, 2, 3, 2, 3, 2, 32]];
const FILLER: u8 = 0xC3;

/// Runs jobs on the calling thread, where the allocator sees their requests.
struct InTurn;

impl Executor for InTurn {
    fn threads(&self) -> usize {
        2
    }

    fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
        (0..count).for_each(job);
    }
}

fn contexts() -> [Context; 3] {
    let serial = Context::without_environment();
    let threaded = serial.clone().with_executor(Arc::new(InTurn)).with_size_multiplier(1 << 20);
    [serial.clone(), threaded, serial.with_checked(true)]
}

/// Each refusal must give `OutOfMemory` and leave `output` as it was. Returns how many requests there were.
#[track_caller]
fn refuse_each_into<O: Clone + PartialEq, T>(output: &O, call: impl Fn(&mut O) -> Result<T>) -> usize {
    for request in 0.. {
        let (mut written, refused) = (output.clone(), REQUESTS.get() + 1_000_000);
        REQUESTS.set(refused - request);
        REFUSED.set(Some(refused));
        let result = call(&mut written).map(drop);
        REFUSED.set(None);
        if REQUESTS.get() <= refused {
            assert_eq!(result, Ok(()));
            return request;
        }
        assert!(matches!(result, Err(Error::OutOfMemory { bytes: 1.. })), "request {request}: {result:?}");
        assert!(written == *output, "request {request} was refused after the output had been written");
    }
    unreachable!()
}

#[track_caller]
fn refuse_each<T>(call: impl Fn() -> Result<T>) {
    assert!(refuse_each_into(&(), |()| call()) > 0, "it allocates its result");
}

/// For an operator with one output, of this type and shape.
#[track_caller]
fn refuse_each_for(dtype: DType, shape: &[usize], call: impl Fn(&mut TensorViewMut<'_>) -> Result<()>) {
    let bytes = vec![FILLER; TensorSpec::new(dtype, shape).unwrap().byte_len()];
    refuse_each_into(&bytes, |bytes| call(&mut TensorViewMut::from_bytes(dtype, bytes, shape)?));
}

/// Calls `test` with each context, and each shape both dense and with its axes reversed.
fn for_each_input(test: impl Fn(&Context, &TensorView<'_>)) {
    for shape in SHAPES {
        let values: Vec<f32> = (0..shape.iter().product()).map(|index: usize| (index % 97) as f32).collect();
        let (dense, reversed) = (TensorView::new(&values, shape).unwrap(), (0..shape.len() as i64).rev());
        for x in [dense.transpose(&reversed.collect::<Vec<_>>()).unwrap(), dense] {
            contexts().iter().for_each(|context| test(context, &x));
        }
    }
}

#[test]
fn casts_and_tests() {
    for_each_input(|context, x| {
        let (options, infinities) = (CastOptions::new(), IsInfOptions::new());
        let nibbles = context.cast(x, DType::I4, options).unwrap();
        let view = nibbles.view();
        refuse_each(|| context.cast(x, DType::F16, options));
        refuse_each(|| context.cast_like(x, x, options));
        refuse_each(|| context.pack(&view));
        refuse_each(|| context.unpack(&view));
        refuse_each(|| nibbles.to_vec::<I4>());
        refuse_each(|| context.is_inf(x, infinities));
        refuse_each(|| context.is_nan(x));
        refuse_each(|| context.is_inf_mask(x, infinities));
        refuse_each(|| context.is_nan_mask(x));
        refuse_each_for(DType::F4E2M1, x.shape(), |out| context.cast_into(x, options, out));
        refuse_each_for(DType::Bool, x.shape(), |out| context.is_nan_into(x, out));
        refuse_each_into(&(), |()| context.stats(x));
        refuse_each_into(&[0u8; 5000], |out| context.cast_slice(&[1f32; 5000], out).map(drop));
        refuse_each_into(&(), |()| x.transpose(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9][..x.shape().len()]));
        refuse_each_into(&(), |()| x.as_strided(x.shape(), x.strides(), 0));
    });
}

#[test]
fn reductions() {
    for_each_input(|context, x| {
        for axes in [&[][..], &[0], &[-1], &[0, -1]] {
            let options = ReduceOptions::new();
            refuse_each(|| context.reduce_max(x, axes, options));
            refuse_each(|| context.reduce_max_abs(x, axes, options.noop_with_empty_axes(true)));
            refuse_each_into(&(), |()| infer::reduce_max(x.dtype(), x.shape(), axes, options));
            let spec = infer::reduce_min(x.dtype(), x.shape(), axes, options).unwrap();
            refuse_each_for(x.dtype(), spec.shape(), |out| context.reduce_min_into(x, axes, options, out));
        }
        refuse_each_into(&(), |()| context.reduce_max_slice(&[1f32; 5000]));
    });
}

#[test]
fn gguf() {
    for_each_input(|context, x| {
        let (format, columns) = (GgufFormat::Q4_0, vec![1f32; x.shape()[x.shape().len() - 1]]);
        let Ok(blocks) = context.quantize_gguf(x, format, None) else {
            return assert!(columns.len() % 32 > 0);
        };
        refuse_each(|| context.quantize_gguf(x, format, None));
        refuse_each_for(DType::U8, blocks.shape(), |out| {
            context.quantize_gguf_into(x, format, Some(&columns[..].into()), out)
        });
        let blocks = blocks.view();
        refuse_each_for(DType::F16, x.shape(), |out| context.dequantize_gguf_into(&blocks, format, out));
    });
}

#[test]
fn quantization() {
    for_each_input(|context, x| {
        let (scale, options) = (TensorView::from(&[f16::PI][..]), QuantizeLinearOptions::new());
        refuse_each(|| context.quantize_linear(x, &scale, None, options));
        refuse_each_for(DType::I4, x.shape(), |out| {
            context.quantize_linear_into(x, &scale, None, options, out)
        });
        let codes = context.quantize_linear(x, &scale, None, options).unwrap();
        let codes = codes.view().as_strided(x.shape(), x.strides(), 0).unwrap();
        refuse_each(|| context.dequantize_linear(&codes, &scale, None, DequantizeLinearOptions::new()));

        for scheme in [Scheme::FP8_TENSOR, Scheme::NVFP4] {
            let q = context.quantize(x, scheme, QuantizeOptions::new()).unwrap();
            let parts = q.view();
            refuse_each(|| context.quantize(x, scheme, QuantizeOptions::new()));
            refuse_each(|| context.dequantize(&parts, DType::BF16));
            refuse_each_for(DType::BF16, x.shape(), |out| context.dequantize_into(&parts, out));
            let outputs = [&q.codes, &q.scales].map(|part| vec![FILLER; part.as_bytes().len()]);
            refuse_each_into(&outputs, |[codes, scales]| {
                let codes = &mut TensorViewMut::from_bytes(scheme.element, codes, x.shape())?;
                let scales = &mut TensorViewMut::from_bytes(scheme.scale_dtype, scales, q.scales.shape())?;
                context.quantize_into(x, scheme, QuantizeOptions::new(), codes, scales)
            });
        }
    });
}

#[test]
fn splits() {
    for_each_input(|context, x| {
        for axis in [0, x.shape().len() - 1] {
            let (halves, options) =
                (Split::Every(x.shape()[axis] as i64 / 2), SplitOptions::new().axis(axis as i64));
            refuse_each(|| context.split_to_sequence(x, halves, options));
            refuse_each(|| context.split_to_sequence_owned(x, halves, options));
            refuse_each(|| infer::split_to_sequence(x.dtype(), x.shape(), halves, options));
            let half = &infer::split_to_sequence(x.dtype(), x.shape(), halves, options).unwrap()[0];
            refuse_each_into(&[vec![-1f32; half.len()], vec![-1f32; half.len()]], |[a, b]| {
                let outs = &mut [TensorViewMut::new(a, half.shape())?, TensorViewMut::new(b, half.shape())?];
                context.split_to_sequence_into(x, halves, options, outs)
            });
        }
    });
}

#[test]
fn strings() {
    let (shape, options) = (&[2, 1, 1, 1, 1, 1, 1, 1, 2], CastOptions::new());
    let texts = TensorView::from_strs(&["1.25", "-2e3", "0.001", "1234"], shape).unwrap();
    let numbers = TensorView::new(&[1.25, -f64::MIN_POSITIVE, f64::MAX, 0.125], shape).unwrap();
    for context in contexts() {
        refuse_each(|| context.cast(&texts, DType::F32, options));
        refuse_each(|| context.split_to_sequence_owned(&texts, Split::Ones, SplitOptions::new()));
        for x in [&texts, &numbers] {
            refuse_each(|| context.cast(x, DType::String, options));
            for before in ["", "x"] {
                let requests = refuse_each_into(&[before; 4].map(String::from), |out| {
                    context.cast_into(x, options, &mut TensorViewMut::from_strings(out, shape)?)
                });
                assert!(requests >= 4, "each string has to grow");
            }
        }
        refuse_each_into(&[["x"; 2].map(String::from), ["y"; 2].map(String::from)], |[a, b]| {
            let outs = &mut [
                TensorViewMut::from_strings(a, &shape[1..])?,
                TensorViewMut::from_strings(b, &shape[1..])?,
            ];
            context.split_to_sequence_into(&texts, Split::Ones, SplitOptions::new().keepdims(false), outs)
        });
    }
}

#[test]
fn products() {
    for_each_input(|context, x| {
        let values = vec![1f32; 40 * x.shape()[x.shape().len() - 1]];
        let matrix = TensorView::new(&values, &[40, values.len() / 40]).unwrap();
        refuse_each(|| context.prepare_plain(&matrix));
        for scheme in [Scheme::NVFP4, Scheme::MXFP4.axis(0)] {
            let q = quantize(&matrix, scheme, QuantizeOptions::new()).unwrap();
            let (q, w) = (q.view(), prepare(&q.view()).unwrap());
            let options = LinearOptions::new().activations(w.fastest_activations());
            refuse_each(|| context.prepare(&q));
            refuse_each(|| context.gather_prepared(&w, &[3, 39][..].into(), DType::BF16));
            // The reference is slow, and a few rows show all that it allocates.
            let x = if context.is_checked() { x.slice_axis(0, 0..1).unwrap() } else { x.clone() };
            let spec = infer::linear((x.dtype(), x.shape()), &w, None, options).unwrap();
            refuse_each_for(DType::F16, spec.shape(), |out| context.linear_into(&x, &w, None, options, out));
        }
    });
}
