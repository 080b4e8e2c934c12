//! What works on a `Quantized` of every scheme alike: its size, slices, rows, joins, plans and round trips.

use narrowcast::*;
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::random_layout::Layout;
use crate::support::*;

const PLAIN: QuantizeOptions = QuantizeOptions::new();

/// The named ones, and blocks that are odd or run along other axes.
fn schemes() -> impl Iterator<Item = Scheme> {
    let int4 = Scheme::INT4_GROUP.block(BlockShape::Group(3));
    let tiles = Scheme::MXFP6.block(BlockShape::Tile(2, 5));
    Scheme::named().chain([
        int4,
        int4.axis(0),
        int4.axis(1),
        tiles,
        Scheme::FP8_ROW.axis(0),
        Scheme::NVFP4.axis(-2),
    ])
}

fn values(rng: &mut Rng, shape: &[usize]) -> Tensor {
    let x = Vec::from_iter((0..shape.iter().product()).map(|_| rng.random_range(-9.0..9.0)));
    tensor_of(&x, shape, DType::F32)
}

fn quantized(seed: u64, shape: &[usize], scheme: Scheme) -> Quantized {
    in_scheme(&values(&mut rng(seed), shape), scheme)
}

fn bits(q: &QuantizedView<'_>) -> Tensor {
    dequantize(q, DType::F32).unwrap()
}

#[track_caller]
fn assert_equal(actual: &TensorView<'_>, expected: &TensorView<'_>, case: impl std::fmt::Debug) {
    assert_eq!(actual.shape(), expected.shape(), "{case:?}");
    let [actual, expected] = [actual, expected].map(|x| cast(x, x.dtype(), CastOptions::new()).unwrap());
    assert_same(actual.as_bytes(), expected.as_bytes(), |_| format!("{case:?}"));
}

#[track_caller]
fn says<T>(result: Result<T>, words: &str) {
    let message = result.err().expect("it is refused").to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_name_parses_back_and_a_gguf_scheme_is_fixed() {
    Scheme::named().for_each(|scheme| assert_eq!(scheme.to_string().parse(), Ok(scheme)));
    let scheme = Scheme::gguf(GgufFormat::Q4_K);
    assert_eq!((scheme.to_string(), "gguf:Q4_K".parse()), ("gguf:q4_k".into(), Ok(scheme)));
    says(scheme.axis(0).validate(), "parts are fixed");
    says(block_scale(1.0, scheme, None), "gguf:q4_k");
    let x = TensorView::from(&[1f32; 256][..]);
    says(quantize_stochastic(&x, scheme, PLAIN, RandomBits::new(0)), "stochastic");
    says(quantize_weighted(&x, Scheme::MXFP4, PLAIN, Some(&x)), "importance");
    says(quantize(&x, scheme, PLAIN.tensor_amax(Some(1.0))), "tensor_amax");
}

#[test]
fn every_way_to_quantize_to_gguf_gives_the_same_bytes() {
    let (x, importance) =
        (values(&mut rng(0), &[3, 512]), Vec::from_iter((0..512).map(|at| (at % 7) as f32)));
    let (x, row, importance) = (&x.view(), x.as_slice::<f32>().unwrap(), &TensorView::from(&importance[..]));
    for (format, context) in writable_formats().zip(contexts_of_any_size().collect::<Vec<_>>().iter().cycle())
    {
        for importance in [None, Some(importance)] {
            let q = context.quantize_weighted(x, format.into(), PLAIN, importance).unwrap();
            let blocks = quantize_gguf(x, format, importance).unwrap();
            assert_equal(&q.codes.view(), &blocks.view(), format);
            assert_eq!((q.shape(), q.len(), q.nbytes()), (vec![3, 512], 1536, blocks.as_bytes().len()));
            let fake = context.fake_quantize_weighted(x, format.into(), PLAIN, importance).unwrap();
            assert_equal(
                &fake.view(),
                &bits(&QuantizedView::from_gguf(format, blocks.view())).view(),
                format,
            );
        }
        let q = quantize(x, format.into(), PLAIN).unwrap();
        let plan = context.plan_quantize(format.into(), DType::F32, 512, PLAIN).unwrap();
        assert_eq!(plan.byte_lens(3), Ok((q.nbytes(), 0)));
        let (mut codes, mut back, none) = (vec![0u8; q.nbytes()], vec![0f32; 1536], &mut [0u8; 0]);
        assert_eq!(plan.quantize(row, &mut codes, none).unwrap().0, q.codes.as_bytes());
        assert_eq!(
            plan.dequantize(&codes, none, &mut back).unwrap(),
            bits(&q.view()).as_slice::<f32>().unwrap()
        );
        assert_eq!(
            context.quantize_slice(row, q.scheme, PLAIN, &mut vec![0u8; q.nbytes()], none).unwrap().0,
            codes
        );
        assert_eq!(
            context.dequantize_slice(&codes, none, q.scheme, None, &mut vec![0f32; 1536]).unwrap(),
            back
        );
    }
}

#[test]
fn a_vector_becomes_a_tensor_without_a_copy() {
    let bytes = vec![7u8; 34 * 4];
    let start = bytes.as_ptr();
    let codes = Tensor::from_bytes(DType::U8, bytes, &[4, 34]).unwrap();
    assert_eq!(codes.as_bytes().as_ptr(), start);
    let mut roomy = Vec::with_capacity(100);
    roomy.extend([0, 0x3C]);
    assert_eq!(Tensor::from_bytes(DType::F16, roomy, &[]).unwrap().into_vec(), Ok(vec![f16::ONE]));
    says(Tensor::from_bytes(DType::F32, vec![0; 3], &[1]), "expected 4 bytes, got 3");
}

#[test]
fn a_global_scale_divides() {
    let q = quantized(1, &[70, 1024], Scheme::NVFP4);
    let quotients = Vec::from_iter(values_of(&q.scales.view()).iter().map(|&scale| scale as f32 / 2777.7));
    let plain = Scheme::NVFP4.scale_rule(ScaleRule::Ratio).scale_dtype(DType::F32);
    let plain = QuantizedView::new(plain, q.codes.view(), TensorView::new(&quotients, &[70, 64]).unwrap());
    let divided = q.view().with_tensor_scale(None).with_global_scale(Some(2777.7));
    for (context, to) in
        contexts().flat_map(|context| [(context.clone(), DType::F32), (context, DType::BF16)])
    {
        let [actual, expected] = [&divided, &plain].map(|q| context.dequantize(q, to).unwrap());
        assert_equal(&actual.view(), &expected.view(), (&context, to));
    }
    assert_ne!(bits(&divided).as_bytes(), bits(&q.view().with_tensor_scale(Some(1.0 / 2777.7))).as_bytes());
    says(q.view().with_global_scale(Some(2.0)).validate(), "global_scale");
    says(plain.with_global_scale(Some(2.0)).validate(), "global_scale");
}

#[test]
fn gguf_is_sliced_by_whole_blocks() {
    for format in GgufFormat::all() {
        let (q, len) = (quantized(2, &[2, 3, 768], format.into()), format.block_len());
        let all = bits(&q.view());
        for (axis, range) in [(0, 1..2), (1, 1..3), (-1, len..3 * len), (2, 5..5)] {
            let part = q.view().slice_axis(axis, range.clone()).unwrap();
            assert_equal(&bits(&part).view(), &all.view().slice_axis(axis, range).unwrap(), (format, axis));
        }
        if len > 1 {
            says(q.view().slice_axis(2, 0..8), "whole blocks");
        }
        says(q.view().slice_axis(2, 0..1024), "axis of length 768");
    }
}

#[test]
fn gather_gives_the_rows_of_dequantize() {
    for (scheme, seed) in schemes().flat_map(|scheme| (0..6).map(move |seed| (scheme, seed))) {
        let rng = &mut rng(seed);
        let row = match scheme.gguf_format() {
            Some(format) => format.block_len() * rng.random_range(1..4),
            None => *[1, 7, 36, 64, 333, 2048].choose(rng).unwrap(),
        };
        let shape = if seed % 2 == 0 { vec![150, row] } else { vec![9, 4, row] };
        let whole = quantized(seed, &shape, scheme);
        // A range along the second axis leaves gaps, where it does not cut a byte or a block.
        let q = whole.view().slice_axis(1, 0..shape[1] / 2).ok().filter(|_| seed > 3).unwrap_or(whole.view());
        let to = *[DType::F32, DType::F16, DType::BF16].choose(rng).unwrap();
        let (all, len) = (dequantize(&q, to).unwrap(), shape[0] as i16);
        let layout = Layout::with_shape(rng, DType::I16, vec![2, 1 + 8 * seed as usize]);
        let ids = Vec::from_iter((0..layout.buffer_len).map(|_| rng.random_range(-len..len)));
        let ids = layout.view(bytemuck::cast_slice(&ids));
        let width = all.as_bytes().len() / shape[0];
        let row = |id: i16| &all.as_bytes()[id.rem_euclid(len) as usize * width..][..width];
        let expected = Vec::from_iter(ids.to_vec().unwrap().into_iter().flat_map(row).copied());
        for context in contexts_of_any_size() {
            let rows = context.gather(&q, &ids, to).unwrap();
            assert_eq!(rows.shape(), [ids.shape(), &all.shape()[1..]].concat());
            assert_same(rows.as_bytes(), &expected, |_| format!("{context:?}: {scheme} {shape:?} to {to}"));
        }
    }
}

#[test]
fn gather_names_what_is_wrong_and_writes_nothing() {
    let (q, mut bytes) = (quantized(0, &[4, 32], Scheme::MXFP4), [7f32; 64]);
    let mut refused = |ids: TensorView<'_>| {
        gather_into(&q.view(), &ids, &mut TensorViewMut::new(&mut bytes, &[2, 32]).unwrap())
    };
    says(refused([0, 4][..].into()), "index 4, which is element 1 of `ids`, is out of range for 4 rows");
    says(refused([-5i8, 0][..].into()), "index -5");
    says(refused([0, u64::MAX][..].into()), "index 18446744073709551615");
    says(refused([0f32, 1.0][..].into()), "float32");
    says(refused([true, false][..].into()), "bool");
    says(refused([0][..].into()), "shape");
    assert_eq!(bytes, [7.0; 64]);
    says(gather(&quantized(0, &[32], Scheme::MXFP4).view(), &[0][..].into(), DType::F32), "two axes");
    assert_eq!(gather(&q.view(), &[0u8; 0][..].into(), DType::F32).unwrap().shape(), [0, 32]);
    assert_eq!(gather(&q.view(), &TensorView::new(&[3], &[]).unwrap(), DType::F32).unwrap().shape(), [32]);
}

#[test]
fn joining_changes_no_value() {
    let mut joined_count = 0;
    for scheme in schemes() {
        let q = quantized(3, &[6, 12, 512], scheme);
        let halves = |axis, len| [0..len, len..2 * len].map(|range| q.view().slice_axis(axis, range));
        let stack = |axis| ([Ok(q.view()), Ok(q.view())], ConcatOptions::new().axis(axis).new_axis(true));
        let along = [(0, 3), (1, 6), (-1, 256)]
            .map(|(axis, len)| (halves(axis, len), ConcatOptions::new().axis(axis)));
        for (parts, options) in along.into_iter().chain([0, 1, -1].map(stack)) {
            let [Ok(a), Ok(b)] = parts else { continue };
            let expected = concat(&[bits(&a).view(), bits(&b).view()], options).unwrap();
            let parts = [a, b];
            let Ok(joined) = concat_quantized(&parts, options) else { continue };
            assert_equal(&bits(&joined.view()).view(), &expected.view(), (scheme, options));
            let (_, codes, scales) = infer::concat_quantized(&parts, options).unwrap();
            let zeros = |spec: TensorSpec| {
                Tensor::from_bytes(spec.dtype(), vec![0; spec.byte_len()], spec.shape()).unwrap()
            };
            let [mut codes, mut scales] = [codes, scales].map(zeros);
            concat_quantized_into(&parts, options, &mut codes.view_mut(), &mut scales.view_mut()).unwrap();
            assert_eq!(
                (codes.as_bytes(), scales.as_bytes()),
                (joined.codes.as_bytes(), joined.scales.as_bytes())
            );
            joined_count += 1;
        }
    }
    // Only a new last axis, and cuts through the taller blocks, are refused.
    assert!(joined_count >= 5 * Scheme::named().count(), "{joined_count}");
}

#[test]
fn a_join_that_would_change_values_is_refused() {
    let join = |schemes: [Scheme; 2], cols, options| {
        let [a, b] = [0, 1].map(|seed| quantized(seed, &[2, cols], schemes[seed as usize]));
        concat_quantized(&[a.view(), b.view()], options)
    };
    let (down, across) = (ConcatOptions::new(), ConcatOptions::new().axis(1));
    says(join([Scheme::MXFP4, Scheme::MXFP8], 32, down), "part 1 has the scheme mxfp8, and part 0 has mxfp4");
    says(join([Scheme::NVFP4; 2], 32, down), "part 1 has another tensor scale");
    says(join([Scheme::FP8_TENSOR; 2], 32, down), "part 1 has other scales");
    says(join([Scheme::FP8_ROW; 2], 32, across), "part 1 has other scales");
    says(
        join([Scheme::MXFP4; 2], 40, across),
        "part 0 has 40 along the axis, and so ends within a block of 32",
    );
    says(join([Scheme::FP8_BLOCK; 2], 32, down), "block of 128");
    says(join([Scheme::MXFP4; 2], 32, down.axis(2).new_axis(true)), "a new one before");
    says(concat_quantized(&[], down), "no parts");
}
