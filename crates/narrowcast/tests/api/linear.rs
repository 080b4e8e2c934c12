//! QuantizeLinear and DequantizeLinear: the rules by example, and every layout against one element at a time.

use narrowcast::DType::{self, *};
use narrowcast::{
    CastOptions, Context, DequantizeLinearOptions, QuantizeLinearOptions, Tensor, TensorView, cast, infer,
};
use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};

use crate::random_layout::*;
use crate::support::*;

const VALUES: [DType; 3] = [F32, F16, BF16];
const DEFAULT: QuantizeLinearOptions = QuantizeLinearOptions::new();

fn code_types() -> impl Iterator<Item = DType> {
    numeric().filter(|dtype| dtype.is_quantized())
}

/// The values of the codes, on which all backends must agree.
#[track_caller]
fn quantized(x: &Tensor, scale: &Tensor, zero: Option<&Tensor>, options: QuantizeLinearOptions) -> Vec<f64> {
    let run = |context: Context| {
        context
            .with_checked(true)
            .quantize_linear(&x.view(), &scale.view(), zero.map(Tensor::view).as_ref(), options)
            .unwrap()
    };
    values_of(&contexts().map(run).reduce(|_, last| last).unwrap().view())
}

fn vector(values: &[f32], dtype: DType) -> Tensor {
    tensor_of(values, &[values.len()], dtype)
}

#[test]
fn integers_round_to_even_then_shift_then_clamp() {
    let (one, to_i8) = (vector(&[1.0], F32), DEFAULT.output_dtype(Some(I8)));
    let x = vector(&[0.5, 1.5, 2.5, -2.5, f32::INFINITY, 3e9, -3e9, f32::NAN, -f32::NAN], F32);
    assert_eq!(quantized(&x, &one, None, to_i8), [0., 2., 2., -2., 127., 127., -128., -128., -128.]);
    assert_eq!(quantized(&x, &one, None, DEFAULT), [0., 2., 2., 0., 255., 255., 0., 0., 0.]);
    assert_eq!(
        quantized(&x, &one, Some(&vector(&[1.0], I4)), DEFAULT),
        [1., 3., 3., -1., 7., 7., -8., -8., -8.]
    );
}

#[test]
fn division_is_true_and_in_the_precision() {
    let (x, scale) =
        (vector(&[f32::from_bits(0x41CD_3333)], F32), vector(&[f32::from_bits(0x3E99_999A)], F32));
    assert_eq!(quantized(&x, &scale, None, DEFAULT), [85.0]);

    // 1001 / 3 is 333.67, but in bf16 it is 1000 / 3, and then 334. 1030 / 3 is 343.3, or 1032 / 3.
    let (x, to_i16) = (vector(&[1001.0, 1030.0, 7000.0], F32), DEFAULT.output_dtype(Some(I16)));
    assert_eq!(quantized(&x, &vector(&[3.0], F32), None, to_i16), [334.0, 343.0, 2333.0]);
    assert_eq!(quantized(&x, &vector(&[3.0], BF16), None, to_i16), [334.0, 344.0, 2336.0]);
    assert_eq!(quantized(&x, &vector(&[3.0], F16), None, to_i16), [334.0, 343.0, 2334.0]);
    assert_eq!(
        quantized(&x, &vector(&[3.001], F32), None, to_i16.precision(Some(BF16))),
        [334.0, 344.0, 2336.0]
    );
    assert_eq!(quantized(&vector(&[1030.0], I32), &vector(&[4.0], F8E8M0), None, to_i16), [258.0]);
}

#[test]
fn computed_nans_are_plain_and_positive() {
    let (x, zero) = (vector(&[0.0, -0.0, -f32::NAN, 1.0], F32), vector(&[0.0], F32));
    for context in contexts_of_any_size() {
        let codes = |to, saturate| {
            let options = DEFAULT.output_dtype(Some(to)).saturate(saturate);
            context.quantize_linear(&x.view(), &zero.view(), None, options).unwrap().as_bytes().to_vec()
        };
        assert_eq!(codes(F8E4M3Fn, true), [0x7F, 0x7F, 0x7F, 0x7E]);
        assert_eq!(codes(F8E5M2, false), [0x7E, 0x7E, 0x7E, 0x7C]);
        assert_eq!(codes(F4E2M1, true), [0x88, 0x78]);

        let codes = TensorView::from_bytes(F8E5M2, &[0xFF, 0xFC, 0x80], &[3]).unwrap();
        let values =
            context.dequantize_linear(&codes, &zero.view(), None, DequantizeLinearOptions::new()).unwrap();
        assert_eq!(to_codes(F32, values.as_bytes()), [0x7FC0_0000, 0x7FC0_0000, 0x8000_0000]);
    }
}

#[test]
fn every_short_input_agrees_with_the_reference() {
    let all = to_bytes(U16, &(0..1 << 16).collect::<Vec<_>>());
    let scales = vector(&[1.0, 0.3, -1e-3, 1e-39], F32);
    for context in simd_contexts().map(|context| context.with_checked(true)) {
        for (codes, values) in code_types().flat_map(|codes| VALUES.map(|values| (codes, values))) {
            let spread = |dtype: DType, len: usize| {
                let row = TensorView::from_unpacked_bytes(dtype, &all, &[all.len() / size(dtype)]).unwrap();
                row.as_strided(&[4, len], &[0, 1], 0).unwrap()
            };
            let x = spread(values, all.len() / size(values));
            context
                .quantize_linear(&x, &scales.view(), None, DEFAULT.axis(0).output_dtype(Some(codes)))
                .unwrap();
            let options = DequantizeLinearOptions::new().axis(0).output_dtype(Some(values));
            context
                .dequantize_linear(&spread(codes, 1 << codes.bits().max(9)), &scales.view(), None, options)
                .unwrap();
        }
    }
}

/// A scale's shape, the axis, the block size, and the scale's index for each index of the tensor.
fn random_grid(rng: &mut Rng, shape: &[usize]) -> (Vec<usize>, i64, i64, impl Fn(&[usize]) -> usize + use<>) {
    let axis = rng.random_range(0..shape.len().max(1));
    let block = *[0, 0, 1, 3, 16, 32, 48, 100, 2048].choose(rng).unwrap();
    let mut scale_shape = shape.to_vec();
    match block {
        _ if shape.is_empty() || rng.random_ratio(1, 8) => scale_shape.clear(),
        0 => scale_shape = vec![shape[axis]],
        _ => scale_shape[axis] = shape[axis].div_ceil(block),
    }
    let (lens, axis_number) = (scale_shape.clone(), signed_axis(rng, axis, shape.len()));
    let owner = move |index: &[usize]| match block {
        0 if !lens.is_empty() => index[axis],
        _ => (0..lens.len())
            .fold(0, |flat, at| flat * lens[at] + index[at] / if at == axis { block } else { 1 }),
    };
    (scale_shape, axis_number, block as i64, owner)
}

#[test]
fn each_element_meets_its_own_scale_and_zero_point() {
    for seed in 0..2000 {
        let (rng, forwards) = (&mut rng(seed), seed % 2 == 0);
        let (code_type, value_type) = (code_types().choose(rng).unwrap(), *VALUES.choose(rng).unwrap());
        let [from, to] = if forwards { [value_type, code_type] } else { [code_type, value_type] };
        let layout = Layout::random(rng, if seed % 50 < 2 && code_type == I8 { I32 } else { from });
        let (scale_shape, axis, block_size, owner) = random_grid(rng, &layout.shape);
        let scale_type = *[F32, F32, F16, BF16, F8E8M0].choose(rng).unwrap();
        let parts = [
            layout,
            Layout::with_shape(rng, scale_type, scale_shape.clone()),
            Layout::with_shape(rng, code_type, scale_shape),
        ];
        let buffers = parts.each_ref().map(|part| random_values(rng, part.dtype, part.buffer_len));
        let has_zeros = rng.random() && parts[0].dtype != I32;

        let run = |context: &Context, [x, scale, zero]: &[TensorView<'_>; 3], axis, block_size| {
            let zero = has_zeros.then_some(zero);
            if forwards {
                context.quantize_linear(
                    x,
                    scale,
                    zero,
                    DEFAULT.axis(axis).block_size(block_size).output_dtype(Some(to)),
                )
            } else {
                let options = DequantizeLinearOptions::new().axis(axis).block_size(block_size);
                context.dequantize_linear(x, scale, zero, options.output_dtype(Some(to)))
            }
            .unwrap()
        };
        // The same call on flat tensors, with a scale for each element.
        let owners: Vec<usize> = parts[0].elements(&buffers[0]).map(|(index, _)| owner(&index)).collect();
        let flat: [Vec<u8>; 3] = std::array::from_fn(|part| {
            let (dense, size) = (parts[part].dense(&buffers[part]), size(parts[part].dtype));
            if part == 0 {
                dense
            } else {
                owners.iter().flat_map(|at| &dense[at * size..][..size]).copied().collect()
            }
        });
        let flat = [0, 1, 2].map(|part| {
            TensorView::from_unpacked_bytes(parts[part].dtype, &flat[part], &[owners.len()]).unwrap()
        });
        let expected = run(&scalar(), &flat, 0, 0);

        let views = [0, 1, 2].map(|part| parts[part].view(&buffers[part]));
        let packed = views.each_ref().map(|view| cast(view, view.dtype(), CastOptions::new()).unwrap());
        for context in contexts_of_any_size() {
            for views in [&views, &packed.each_ref().map(Tensor::view)] {
                let what =
                    |_| format!("{context:?}, seed {seed}: {views:?}, axis {axis}, blocks of {block_size}");
                assert_same(run(&context, views, axis, block_size).as_bytes(), expected.as_bytes(), what);
            }
        }
    }
}

#[test]
fn errors_say_what_was_expected() {
    let error = |scale: (DType, &[usize]), zero, options| {
        infer::quantize_linear((F32, &[4, 10]), scale, zero, options).unwrap_err().to_string()
    };
    assert!(
        error((F32, &[4]), None, DEFAULT)
            .starts_with("the scale has shape [4]; expected [10], one for each index")
    );
    assert!(
        error((F32, &[4, 2]), None, DEFAULT.block_size(4)).contains("expected [4, 3], one for each block")
    );
    assert!(error((F32, &[4, 2]), None, DEFAULT.block_size(-5)).contains("expected a positive length"));
    assert!(
        error((F32, &[10]), Some((U8, &[])), DEFAULT)
            .starts_with("the zero point has shape []; expected [10]")
    );
    assert!(error((F32, &[10]), None, DEFAULT.axis(2)).contains("axis 2 is out of range"));
    assert_eq!(
        error((F32, &[]), Some((U8, &[])), DEFAULT.output_dtype(Some(I8))),
        "expected dtype int8 for `zero_point`, got uint8"
    );
    assert!(error((F64, &[]), None, DEFAULT).contains("does not take float64; it takes scales of"));
    assert!(error((F32, &[]), None, DEFAULT.output_dtype(Some(I32))).contains("integers of up to 16 bits"));
    assert!(error((F32, &[]), None, DEFAULT.precision(Some(F64))).contains("a precision of"));
    let no_type = infer::dequantize_linear((I8, &[4]), (F8E8M0, &[]), None, DequantizeLinearOptions::new());
    assert!(no_type.unwrap_err().to_string().ends_with("with an output_dtype"));
}

#[test]
fn dynamic_factors_cover_the_finite_range_and_zero() {
    let (inf, nan) = (f32::INFINITY, f32::NAN);
    for (x, codes, scale, zero) in [
        (&[0.0, 2.0, -3.0, -2.5, 1.34, 0.5][..], &[153u8, 255, 0, 26, 221, 179][..], 5.0 / 255.0, 153),
        (&[510.0, 3.0], &[255, 2], 2.0, 0),
        (&[-510.0, -3.0], &[0, 253], 2.0, 255),
        (&[inf, -inf, nan, 255.0, -255.0], &[255, 0, 0, 255, 0], 2.0, 128),
        (&[0.0, -0.0, nan], &[0, 0, 0], 1.0, 0),
        (&[], &[], 1.0, 0),
    ] {
        for context in contexts_of_any_size() {
            let (actual, found_scale, found_zero) = context.dynamic_quantize_linear(&x.into()).unwrap();
            assert_eq!(
                (actual.as_bytes(), found_scale, found_zero),
                (codes, scale, zero),
                "{context:?}: {x:?}"
            );
        }
    }
}
