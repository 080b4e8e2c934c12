//! The search rule. `crates/python/tests/test_scale_search.py` checks its choices against their definition.

use narrowcast::*;
use rand::RngExt;

use crate::random_layout::*;
use crate::support::*;

const OPTIONS: QuantizeOptions = QuantizeOptions::new();

#[test]
fn the_choice_depends_on_no_backend_thread_or_stride() {
    for seed in 0..120 {
        let (rng, dtype) = (&mut rng(seed), [DType::F32, DType::F16, DType::BF16][seed as usize % 3]);
        let plain = if rng.random() { Scheme::NVFP4 } else { Scheme::INT4_GROUP.scale_dtype(dtype) };
        let group = [1, 7, 16, 16, 20, 64, 128, 1024][rng.random_range(0..8)];
        let scheme = plain.block(BlockShape::Group(group)).scale_rule(ScaleRule::Search);
        let shape = vec![rng.random_range(0..5), if seed % 8 == 0 { 9000 } else { rng.random_range(1..700) }];
        let layout = Layout::with_shape(rng, dtype, shape);
        let buffer = random_values(rng, dtype, layout.buffer_len);
        let dense = layout.dense(&buffer);
        let expected = scalar()
            .quantize(&TensorView::from_bytes(dtype, &dense, &layout.shape).unwrap(), scheme, OPTIONS)
            .unwrap();
        for context in contexts_of_any_size() {
            let q = context.quantize(&layout.raw_view(&buffer), scheme, OPTIONS).unwrap();
            for (actual, expected) in [(&q.scales, &expected.scales), (&q.codes, &expected.codes)] {
                assert_same(actual.as_bytes(), expected.as_bytes(), |_| {
                    format!("{context:?}: {scheme:?}, {layout:?}")
                });
            }
        }
    }
}

#[test]
fn no_group_loses_and_the_plain_rule_reads_the_result() {
    let rng = &mut rng(1);
    let x: Vec<f32> = (0..1 << 14).map(|_| (0..6).map(|_| rng.random_range(-1.0..1.0)).sum()).collect();
    for (plain, group) in [(Scheme::NVFP4, 16), (Scheme::INT4_GROUP, 128)] {
        let found = quantize(&x[..].into(), plain.scale_rule(ScaleRule::Search), OPTIONS).unwrap();
        let usual = quantize(&x[..].into(), plain, OPTIONS.tensor_scale(found.tensor_scale)).unwrap();
        let [searched, usual] = [found, usual].map(|q| {
            let parts =
                QuantizedView::new(plain, q.codes.view(), q.scales.view()).with_tensor_scale(q.tensor_scale);
            let back = values_of(&dequantize(&parts, DType::F32).unwrap().view());
            let squares: Vec<f64> =
                back.iter().zip(&x).map(|(back, &x)| (back - f64::from(x)).powi(2)).collect();
            squares.chunks(group).map(|group| group.iter().sum()).collect::<Vec<f64>>()
        });
        // The search sums in f32.
        assert!(searched.iter().zip(&usual).all(|(searched, usual)| *searched <= usual * (1.0 + 1e-5)));
        assert!(searched.iter().sum::<f64>() < 0.9 * usual.iter().sum::<f64>(), "{plain:?}");
    }
}

#[test]
fn other_schemes_are_refused_by_name() {
    let searching = Scheme::INT4_GROUP.scale_rule(ScaleRule::Search);
    for (error, words) in [
        (searching.element(DType::I8).validate().unwrap_err(), "int8"),
        (searching.block(BlockShape::Row).validate().unwrap_err(), "Row"),
        (searching.block(BlockShape::Group(1025)).validate().unwrap_err(), "at most 1024"),
        (searching.axis(-2).validate().unwrap_err(), "axis -2"),
        (infer::quantize(DType::F32, &[4, 4], searching.axis(0)).unwrap_err(), "the last axis"),
        (plan_quantize(searching, DType::F32, 128, OPTIONS).unwrap_err(), "search"),
        (block_scale(1.0, searching, None).unwrap_err(), "search"),
    ] {
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn the_last_axis_may_be_counted_from_the_front() {
    let values: Vec<f32> = (0..4 * 48).map(|index| (index as f32).sin()).collect();
    for (shape, axis) in [(&[4, 48][..], 1), (&[192], 0), (&[2, 2, 48], 2)] {
        let (x, scheme) =
            (TensorView::new(&values, shape).unwrap(), Scheme::NVFP4.scale_rule(ScaleRule::Search));
        let [front, back] = [axis, -1].map(|axis| fake_quantize(&x, scheme.axis(axis), OPTIONS).unwrap());
        assert_eq!(front.as_bytes(), back.as_bytes());
    }
    assert_eq!(
        plan_quantize(Scheme::MXFP4.axis(1), DType::F32, 64, OPTIONS).unwrap().byte_lens(1),
        Ok((32, 2))
    );
}
