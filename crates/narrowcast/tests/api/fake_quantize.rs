//! One call gives the bits of quantizing and then dequantizing.

use narrowcast::{BlockShape, DType, QuantizeOptions, ScaleRule, Scheme, TensorView, TensorViewMut};

use crate::support::*;

const SCHEMES: [Scheme; 14] = [
    Scheme::FP8_TENSOR,
    Scheme::FP8_ROW,
    Scheme::FP8_BLOCK,
    Scheme::INT8_ROW.scale_dtype(DType::BF16),
    Scheme::INT4_GROUP,
    Scheme::MXFP8,
    Scheme::MXFP6,
    Scheme::MXFP4,
    Scheme::NVFP4,
    Scheme::NVFP4.scale_rule(ScaleRule::Search),
    Scheme::MXFP4.axis(-2),
    Scheme::INT4_GROUP.block(BlockShape::Group(3)),
    Scheme::INT4_GROUP.block(BlockShape::Tile(3, 5)),
    Scheme::INT4_GROUP.block(BlockShape::Tile(5, 1000)),
];

#[track_caller]
fn check(x: &TensorView<'_>, scheme: Scheme) {
    let options = QuantizeOptions::new();
    let parts = narrowcast::quantize(x, scheme, options).unwrap();
    let expected = narrowcast::dequantize(&parts.view(), x.dtype()).unwrap();
    for context in simd_contexts().flat_map(|context| [context.clone(), as_if_large(context)]) {
        let found = context.fake_quantize(x, scheme, options).unwrap();
        assert_eq!(found.shape(), x.shape());
        assert_same(found.as_bytes(), expected.as_bytes(), |_| format!("{context:?}, {scheme}: {x:?}"));
    }
}

#[test]
fn shapes_that_span_several_stripes() {
    let mut values: Vec<f32> = (0..75_000).map(|index| (index as f32).sin() * (index / 700) as f32).collect();
    let shapes: [&[usize]; 5] = [&[290, 256], &[3, 131, 187], &[2, 35_001], &[5, 7], &[4, 0]];
    for (shape, dtype) in shapes.into_iter().zip([DType::BF16, DType::F32, DType::F16].into_iter().cycle()) {
        let x = tensor_of(&values[..shape.iter().product()], shape, dtype);
        SCHEMES.into_iter().for_each(|scheme| check(&x.view(), scheme));
    }
    (values[40_000], values[9]) = (f32::NAN, f32::INFINITY);
    let x = tensor_of(&values, &[250, 300], DType::BF16);
    SCHEMES.into_iter().for_each(|scheme| check(&x.view().transpose(&[1, 0]).unwrap(), scheme));
}

#[test]
fn it_takes_the_options_and_checks_its_output() {
    let (x, mut y) = ([1f32, 100.0], [0f32; 2]);
    let (x, options) = (x[..].into(), QuantizeOptions::new().tensor_amax(Some(21.0)));
    let checked = scalar().with_checked(true);
    checked
        .fake_quantize_into(&x, Scheme::NVFP4, options, &mut TensorViewMut::new(&mut y, &[2]).unwrap())
        .unwrap();
    assert_eq!(y, [1.75, 21.0]);
    let out = &mut TensorViewMut::new(&mut y, &[1, 2]).unwrap();
    assert!(checked.fake_quantize_into(&x, Scheme::NVFP4, options, out).is_err());
    let error =
        narrowcast::fake_quantize(&[1][..].into(), Scheme::MXFP4, QuantizeOptions::new()).unwrap_err();
    assert!(error.to_string().starts_with("FakeQuantize does not take int32"), "{error}");
}
