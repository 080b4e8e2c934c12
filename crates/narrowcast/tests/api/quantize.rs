//! Block quantization: the scale rules by example, and every scheme and layout against its definition.

use narrowcast::BlockShape::{Group, Row, Tensor as Whole, Tile};
use narrowcast::DType::*;
use narrowcast::ScaleRule::*;
use narrowcast::{Context, QuantizeOptions, Quantized, QuantizedView, Scheme, TensorView, infer};
use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};

use crate::random_layout::*;
use crate::support::*;

const DEFAULT: QuantizeOptions = QuantizeOptions::new();

/// The result, on which all backends must agree.
#[track_caller]
fn quantized(values: &[f32], shape: &[usize], scheme: Scheme, options: QuantizeOptions) -> Quantized {
    let run = |context: Context| {
        context
            .with_checked(true)
            .quantize(&TensorView::new(values, shape).unwrap(), scheme, options)
            .unwrap()
    };
    contexts().map(run).reduce(|_, last| last).unwrap()
}

#[test]
fn the_mx_rules() {
    let amaxes = [6.0, -6.5, 7.0, 4.0, 0.0, 1e-40, f32::MAX];
    for (rule, bytes) in [
        (Floor, [127, 127, 127, 127, 0, 0, 252]),
        (Even, [127, 127, 128, 127, 0, 0, 253]),
        (RCeil, [127, 128, 128, 127, 0, 0, 253]),
        (Ceil, [128, 128, 128, 127, 0, 0, 253]),
    ] {
        assert_eq!(
            quantized(&amaxes, &[7, 1], Scheme::MXFP4.scale_rule(rule), DEFAULT).scales.as_bytes(),
            bytes
        );
    }
    for (name, emax) in [("mxfp4", 2), ("mxfp6", 2), ("mxfp6-e3m2", 4), ("mxfp8", 8), ("mxfp8-e5m2", 15)] {
        assert_eq!(quantized(&[1.0], &[1], name.parse().unwrap(), DEFAULT).scales.as_bytes(), [127 - emax]);
    }
    // Scale byte 0 stands for 2^-127, which is subnormal and not zero.
    let q = quantized(&[f32::MIN_POSITIVE], &[1], Scheme::MXFP4, DEFAULT);
    assert_eq!(values_of(&q.codes.view()), [2.0]);
    assert_eq!(narrowcast::dequantize(&q.view(), F32).unwrap().to_vec(), Ok(vec![f32::MIN_POSITIVE]));
}

#[test]
fn ratios_and_their_floors() {
    let scales =
        |scheme| values_of(&quantized(&[255.0, -1.0, 0.0, 0.0], &[2, 2], scheme, DEFAULT).scales.view());
    let smallest = f64::from(f32::MIN_POSITIVE);
    assert_eq!(scales(Scheme::FP8_ROW), [f64::from(255.0f32 / 448.0), smallest]);
    assert_eq!(scales(Scheme::INT8_ROW.scale_dtype(BF16)), [2.0, smallest]);
    assert_eq!(scales(Scheme::INT4_GROUP.scale_dtype(F16)), [34.0, 0.5f64.powi(24)]);
    assert_eq!(
        values_of(&quantized(&[7.5, -7.5, 0.5], &[3], Scheme::INT4_GROUP, DEFAULT).codes.view()),
        [7.0, -8.0, 0.0]
    );
}

#[test]
fn the_two_levels_of_nvfp4() {
    let x = [5376.0, 12.0, 0.0, f32::INFINITY];
    let q = quantized(&x, &[4, 1], Scheme::NVFP4, DEFAULT);
    assert_eq!((q.tensor_scale, q.scales.as_bytes()), (Some(2.0), &[0x7E, 0x38, 0x01, 0x7F][..]));
    let q = quantized(&x, &[4, 1], Scheme::NVFP4, DEFAULT.tensor_amax(Some(2688.0)));
    assert_eq!((q.tensor_scale, q.scales.as_bytes()), (Some(1.0), &[0x7E, 0x40, 0x01, 0x7F][..]));
    assert_eq!(quantized(&[0.0], &[1], Scheme::NVFP4, DEFAULT).tensor_scale, Some(0.5f32.powi(100)));
}

#[test]
fn a_given_tensor_scale_is_used_as_it_is() {
    // No magnitude need give this scale: going there and back changes its last bit.
    let round_trip = |scale: f32| narrowcast::tensor_scale(scale * 2688.0, Scheme::NVFP4).unwrap();
    let scale = (0x3A00_0000..).map(f32::from_bits).find(|&scale| round_trip(scale) != scale).unwrap();
    let q = quantized(&[6.0 * scale], &[1], Scheme::NVFP4, DEFAULT.tensor_scale(Some(scale)));
    assert_eq!(
        (q.tensor_scale, q.scales.as_bytes(), q.codes.as_bytes()),
        (Some(scale), &[0x38][..], &[7][..])
    );

    let refuses = |scheme, options| {
        let error = narrowcast::quantize(&[1f32][..].into(), scheme, options).unwrap_err();
        assert!(error.to_string().contains("tensor_scale"), "{error}");
    };
    for scale in [0.0, -1.0, 1e-40, f32::INFINITY, f32::NAN] {
        refuses(Scheme::NVFP4, DEFAULT.tensor_scale(Some(scale)));
    }
    refuses(Scheme::MXFP4, DEFAULT.tensor_scale(Some(1.0)));
    refuses(Scheme::NVFP4, DEFAULT.tensor_scale(Some(1.0)).tensor_amax(Some(1.0)));
}

#[test]
fn the_scale_rules_alone_give_the_scales_of_quantize() {
    let schemes =
        [Scheme::FP8_ROW, Scheme::INT4_GROUP.scale_dtype(F16), Scheme::MXFP4.scale_rule(Even), Scheme::NVFP4];
    for (scheme, amax) in
        schemes.into_iter().flat_map(|s| [0.0, 1e-40, 0.3, 7.0, 1e30, f32::INFINITY].map(|a| (s, a)))
    {
        let tensor_amax = (scheme.scale_rule == TwoLevel).then_some(9.0);
        if scheme.scale_dtype == F16 && amax == 1e30 {
            let refusal = narrowcast::block_scale(amax, scheme, None).unwrap_err();
            assert_eq!(narrowcast::quantize(&[-amax][..].into(), scheme, DEFAULT).unwrap_err(), refusal);
            continue;
        }
        let whole = quantized(&[-amax; 128], &[1, 128], scheme, DEFAULT.tensor_amax(tensor_amax));
        assert_eq!(
            tensor_amax.map(|amax| narrowcast::tensor_scale(amax, scheme).unwrap()),
            whole.tensor_scale
        );
        let stored = narrowcast::cast(&whole.scales.view(), F32, narrowcast::CastOptions::new()).unwrap();
        let (stored, alone) = (
            stored.as_slice::<f32>().unwrap()[0],
            narrowcast::block_scale(amax, scheme, whole.tensor_scale).unwrap(),
        );
        assert!(
            alone == stored || (alone.is_nan() && stored.is_nan()),
            "{scheme:?} {amax}: {alone}, {stored}"
        );
    }
    assert!(narrowcast::block_scale(-1.0, Scheme::FP8_ROW, None).is_err());
    assert!(narrowcast::block_scale(1.0, Scheme::NVFP4, None).is_err());
    assert!(narrowcast::tensor_scale(1.0, Scheme::FP8_ROW).is_err());
}

#[test]
fn nan_and_inf_never_come_out_finite() {
    for name in ["fp8-row", "int8-row", "int4-group", "mxfp8", "mxfp6", "mxfp4", "nvfp4"] {
        let q = quantized(
            &[-1.0, f32::NAN, f32::NEG_INFINITY, 1.0, 1.0, 2.0],
            &[3, 2],
            name.parse().unwrap(),
            DEFAULT,
        );
        assert!(values_of(&q.codes.view())[..4].iter().all(|code| code.to_bits() == 0), "{name}");
        let values = values_of(&narrowcast::dequantize(&q.view(), BF16).unwrap().view());
        assert_eq!(
            values.iter().map(|value| value.is_nan()).collect::<Vec<_>>(),
            [true, true, true, true, false, false]
        );
    }
}

fn random_scheme(rng: &mut Rng, rank: usize) -> Scheme {
    loop {
        let mut len = || *[1, 2, 5, 16, 32, 48, 128, 200, usize::MAX].choose(rng).unwrap();
        let blocks = [Whole, Row, Group(len()), Group(len()), Tile(len(), len()), Tile(len(), len())];
        let block = *blocks[..[1, 4, 6][rank.min(2)]].choose(rng).unwrap();
        let rule = *[Ratio, Ratio, TwoLevel, TwoLevel, Floor, Even, Ceil, RCeil].choose(rng).unwrap();
        let mut scheme = Scheme::new(numeric().choose(rng).unwrap(), block, rule);
        if rule == Ratio {
            scheme.scale_dtype = *[F32, F16, BF16].choose(rng).unwrap();
        }
        if scheme.validate().is_ok() {
            return scheme;
        }
    }
}

#[test]
fn each_block_gets_the_scale_of_its_own_elements() {
    for seed in 0..1500 {
        let rng = &mut rng(seed);
        let [dtype, to] = [(); 2].map(|()| *[F32, F16, BF16].choose(rng).unwrap());
        let layout = match seed % 100 {
            // More than a strided tensor is read at a time.
            0 | 1 => {
                Layout::with_shape(rng, dtype, [vec![3, 70_001], vec![300, 700]][seed as usize % 2].clone())
            }
            _ => Layout::random(rng, dtype),
        };
        let (rank, scheme) = (layout.shape.len(), random_scheme(rng, layout.shape.len()));
        let values: Vec<f64> =
            (0..layout.buffer_len)
                .map(|_| {
                    if rng.random_ratio(1, 50_000) {
                        f64::NAN
                    } else {
                        rng.random_range(-9.0f64..9.0).powi(3)
                    }
                })
                .collect();
        let buffer = input_near(&values, dtype);
        let x = layout.view(&buffer);
        let values = values_of(&x);

        let (_, spec) = infer::quantize(dtype, &layout.shape, scheme).unwrap();
        let block_len = |axis| match (scheme.block, rank - axis) {
            (Row, 1) => usize::MAX,
            (Group(len) | Tile(_, len), 1) | (Tile(len, _), 2) => len,
            _ => 1,
        };
        let owner = |(index, _): (Index, _)| {
            spec.shape()
                .iter()
                .enumerate()
                .fold(0, |flat, (axis, len)| flat * len + index[axis] / block_len(axis))
        };
        let owners: Vec<usize> = layout.elements(&buffer).map(owner).collect();
        let mut amaxes = vec![0f32; spec.len()];
        for (&owner, value) in owners.iter().zip(&values) {
            amaxes[owner] = std::cmp::max_by(amaxes[owner], value.abs() as f32, f32::total_cmp);
        }
        // Blocks of one element show the rule alone.
        let amax = values.iter().fold(0.0, |amax, value| value.abs().max(amax)) as f32;
        let options = DEFAULT.tensor_amax((scheme.scale_rule == TwoLevel).then_some(amax));
        let alone = scalar().quantize(&amaxes[..].into(), scheme.block(Group(1)), options).unwrap();
        let scales = values_of(&alone.scales.view());
        let scale = |at: usize| scales[owners[at]] as f32 * alone.tensor_scale.unwrap_or(1.0);

        let limit = 2f32.powi(scheme.element.bits() as i32 - 1);
        let quotient = |at| match values[at] as f32 / scale(at) {
            quotient if quotient.is_nan() => 0.0,
            quotient if scheme.element.is_float() => quotient,
            quotient => quotient.round_ties_even().clamp(-limit, limit - 1.0),
        };
        let codes =
            tensor_of(&(0..values.len()).map(quotient).collect::<Vec<_>>(), &layout.shape, scheme.element);
        let product =
            |(at, &code): (usize, &f64)| if scale(at).is_nan() { f32::NAN } else { code as f32 * scale(at) };
        let back = tensor_of(
            &values_of(&codes.view()).iter().enumerate().map(product).collect::<Vec<_>>(),
            &layout.shape,
            to,
        );

        for context in contexts_of_any_size() {
            let what = |_| format!("{context:?}, seed {seed}: {scheme:?} on {layout:?}");
            let q = context.quantize(&x, scheme, DEFAULT).unwrap();
            assert_eq!((q.scales.shape(), q.tensor_scale), (spec.shape(), alone.tensor_scale));
            assert_same(q.scales.as_bytes(), alone.scales.as_bytes(), what);
            assert_same(q.codes.as_bytes(), codes.as_bytes(), what);
            assert_same(context.dequantize(&q.view(), to).unwrap().as_bytes(), back.as_bytes(), what);
        }
    }
}

#[test]
fn errors_say_what_was_expected() {
    let error = |shape: &[usize], scheme| infer::quantize(F32, shape, scheme).unwrap_err().to_string();
    assert!("mxfp5".parse::<Scheme>().unwrap_err().to_string().contains("mxfp4, nvfp4, or a GGUF format"));
    assert!(error(&[8], Scheme::MXFP4.block(Group(0))).contains("lengths of 1 or more"));
    assert!(error(&[8], Scheme::FP8_BLOCK).contains("two for tiles"));
    assert!(error(&[8], Scheme::FP8_ROW.scale_rule(Even)).contains("scales of float8_e8m0fnu"));
    assert!(error(&[8], Scheme::INT8_ROW.element(U8)).contains("does not take uint8"));

    let x = TensorView::new(&[1f32; 40], &[40]).unwrap();
    for (scheme, amax) in [(Scheme::MXFP4, 1.0), (Scheme::NVFP4, f32::NAN), (Scheme::NVFP4, -1.0)] {
        let error = narrowcast::quantize(&x, scheme, DEFAULT.tensor_amax(Some(amax))).unwrap_err();
        assert!(error.to_string().starts_with("tensor_amax is"));
    }
    let q = narrowcast::quantize(&x, Scheme::NVFP4, DEFAULT).unwrap();
    let error = |scheme, tensor_scale| {
        let parts =
            QuantizedView::new(scheme, q.codes.view(), q.scales.view()).with_tensor_scale(tensor_scale);
        narrowcast::dequantize(&parts, F32).unwrap_err().to_string()
    };
    assert!(error(Scheme::NVFP4, None).starts_with("tensor_scale is"));
    assert!(
        error(Scheme::NVFP4.block(Group(32)), Some(1.0)).starts_with("the scale has shape [3]; expected [2]")
    );
    assert_eq!(error(Scheme::MXFP4, None), "expected dtype float8_e8m0fnu for `scales`, got float8_e4m3fn");
}
