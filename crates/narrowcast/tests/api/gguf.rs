//! GGUF's block formats. `crates/python/tests/against_ggml.py` compares them with ggml itself.

use narrowcast::*;
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::random_layout::*;
use crate::support::*;

const VALUES: [DType; 3] = [DType::F32, DType::F16, DType::BF16];

/// Stretches of 16 values, each of one kind: ordinary, zeros, equal, ties, one sign, or with an outlier.
fn hard_values(rng: &mut Rng, count: usize, dtype: DType, format: GgufFormat) -> Vec<u8> {
    // Larger values would be refused.
    let top = match format {
        GgufFormat::MXFP4 => 118,
        GgufFormat::NVFP4 | GgufFormat::Q8_1 => 3,
        GgufFormat::F8_E4M3 => 0,
        _ => 7,
    };
    let exponents = if dtype == DType::F16 { -24..top.min(6) } else { -149..top };
    let usual = if format == GgufFormat::F8_E4M3 { 0.5 } else { 1.0 };
    let (mut values, mut size) = (Vec::new(), usual);
    while values.len() < count {
        if rng.random_ratio(1, 24) {
            size = if rng.random() { usual } else { 2f64.powi(rng.random_range(exponents.clone())) };
        }
        let (kind, shared) = (rng.random_range(0..12), rng.random_range(-1.0..1.0));
        values.extend((0..16 << rng.random_range(0..3)).map(|index| {
            let x: f64 = rng.random_range(-1.0..1.0);
            size * match kind {
                0 => 0.0 * x,
                1 => shared,
                2 => shared + x / 1e6,
                3 => (x * 16.0).round() / 16.0,
                4 => x.copysign(shared),
                5 if index == 3 => x * 500.0,
                _ => x,
            }
        }));
    }
    input_near(&values[..count], dtype)
}

#[test]
fn the_bytes_depend_on_no_backend_thread_or_stride() {
    for (format, seed) in writable_formats().flat_map(|format| (0..16).map(move |seed| (format, seed))) {
        let rng = &mut rng(seed + 100 * u64::from(format.to_ggml()));
        let row_len = format.block_len() * rng.random_range(1..2 + 768 / format.block_len());
        let (dtype, shape) =
            (*VALUES.choose(rng).unwrap(), vec![rng.random_range(0..3), 1 + seed as usize % 7, row_len]);
        let layout = Layout::with_shape(rng, dtype, shape);
        let buffer = hard_values(rng, layout.buffer_len, dtype, format);
        let columns: Vec<f32> = (0..row_len).map(|_| rng.random_range(-2f32..9.0).max(0.0).powi(4)).collect();
        let importance = (seed % 2 == 1).then(|| TensorView::from(&columns[..]));
        let dense = layout.dense(&buffer);
        let wide = cast(
            &TensorView::from_bytes(dtype, &dense, &layout.shape).unwrap(),
            DType::F32,
            CastOptions::new(),
        );
        let expected = scalar().quantize_gguf(&wide.unwrap().view(), format, importance.as_ref()).unwrap();
        for context in contexts_of_any_size() {
            let actual =
                context.quantize_gguf(&layout.raw_view(&buffer), format, importance.as_ref()).unwrap();
            assert_same(actual.as_bytes(), expected.as_bytes(), |_| {
                format!("{context:?}: {format}, seed {seed}")
            });
        }
    }
}

#[test]
fn a_value_just_past_a_midpoint_of_e2m1_gets_the_next_code() {
    const MIDPOINTS: [f32; 7] = [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0];
    const CODES: [f32; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];
    let mxfp4 = [-126, -20, 0, 100].map(|power| (GgufFormat::MXFP4, 2f32.powi(power)));
    let nvfp4 = (8..16).map(|eighths| (GgufFormat::NVFP4, eighths as f32 / 8.0));
    for ((format, scale), sign) in mxfp4.into_iter().chain(nvfp4).flat_map(|case| [(case, 1.0), (case, -1.0)])
    {
        // The two sixes settle the scale. A tie goes down.
        let (mut x, mut expected) = (vec![6.0 * scale; 2], vec![6.0 * scale; 2]);
        for (code, midpoint) in MIDPOINTS.into_iter().enumerate() {
            x.extend([sign * midpoint * scale, sign * (midpoint * scale).next_up()]);
            expected.extend([sign * CODES[code] * scale, sign * CODES[code + 1] * scale]);
        }
        for context in contexts() {
            let blocks = context.quantize_gguf(&x.repeat(4)[..].into(), format, None).unwrap();
            let values = context.dequantize_gguf(&blocks.view(), format, DType::F32).unwrap();
            assert_eq!(
                values.as_slice::<f32>().unwrap(),
                expected.repeat(4),
                "{context:?}: {format} under {scale}"
            );
        }
    }
}

#[test]
fn values_beside_the_midpoints_of_e2m1_under_every_scale() {
    let midpoints = [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0f32];
    // Each is a scale, and a largest magnitude that gives it or its neighbour.
    let powers = (-149..=125).map(|power| 2f64.powi(power) as f32);
    let mxfp4 =
        powers.flat_map(|scale| [4.0, 6.0, 8f32.next_down()].map(|top| (scale, top * scale))).collect();
    let e4m3s = (1..0x7F).map(|code| F8E4M3Fn::from_bits(code).to_f32());
    let nvfp4 =
        e4m3s.flat_map(|scale| [5.9, 6.0, 8.9].map(|top| (scale, (top * scale).min(2688.0)))).collect();
    for (format, cases) in [(GgufFormat::MXFP4, mxfp4), (GgufFormat::NVFP4, nvfp4)] as [(_, Vec<_>); 2] {
        let mut x = Vec::new();
        for ((scale, top), sign) in cases.into_iter().flat_map(|case| [(case, 1.0), (case, -1.0)]) {
            for nudge in [f32::next_down, f32::next_up] {
                let pairs = midpoints.map(|midpoint| [midpoint * scale, nudge(midpoint * scale)]);
                let values = pairs.as_flattened().iter().chain([&top, &0.0]).map(|x| sign * x.min(top));
                x.extend(values.collect::<Vec<_>>().repeat(2));
            }
        }
        let expected = scalar().quantize_gguf(&x[..].into(), format, None).unwrap();
        for context in simd_contexts() {
            let actual = context.quantize_gguf(&x[..].into(), format, None).unwrap();
            assert_same(actual.as_bytes(), expected.as_bytes(), |_| format!("{context:?}: {format}"));
        }
    }
}

#[test]
fn any_bytes_dequantize_alike_and_round_once() {
    for (format, seed) in GgufFormat::all().flat_map(|format| (0..8).map(move |seed| (format, seed))) {
        let rng = &mut rng(seed);
        let shape = vec![
            rng.random_range(1..12),
            format.block_bytes() * rng.random_range(1..3000 / format.block_len()),
        ];
        let layout = Layout::with_shape(rng, DType::U8, shape);
        let mut buffer = random_bytes(rng, layout.buffer_len);
        if seed > 1 {
            // Without this bit no f16 is infinite or NaN. Blocks that hold one are left to the reference.
            buffer.iter_mut().filter(|byte| **byte & 0x7C == 0x7C).for_each(|byte| *byte ^= 4);
        }
        let wide = scalar().dequantize_gguf(&layout.view(&buffer), format, DType::F32).unwrap();
        for to in VALUES {
            let expected = scalar().cast(&wide.view(), to, CastOptions::new()).unwrap();
            for context in contexts_of_any_size() {
                let actual = context.dequantize_gguf(&layout.raw_view(&buffer), format, to).unwrap();
                assert_same(actual.as_bytes(), expected.as_bytes(), |_| {
                    format!("{context:?}: {format} to {to}")
                });
            }
        }
    }
}

#[test]
fn every_scale_of_f16_rounds_to_bf16_and_keeps_the_sign_of_a_zero() {
    use GgufFormat::*;
    let rng = &mut rng(3);
    for format in [Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, IQ4_NL] {
        let mut blocks = random_bytes(rng, format.block_bytes() << 16);
        for (block, scale) in blocks.chunks_mut(format.block_bytes()).zip(0..=u16::MAX) {
            // The minimum, where there is one, is often a zero or cancels a product.
            let minimum = [0, 0x8000, scale ^ 0x8000, rng.random::<u16>() & 0xFBFF][rng.random_range(0..4)];
            block[..4].copy_from_slice(&[scale.to_le_bytes(), minimum.to_le_bytes()].concat());
        }
        let dequantize =
            |context: Context| context.dequantize_gguf(&blocks[..].into(), format, DType::BF16).unwrap();
        let expected = dequantize(scalar());
        for context in simd_contexts() {
            assert_same(dequantize(context.clone()).as_bytes(), expected.as_bytes(), |_| {
                format!("{context:?}: {format}")
            });
        }
    }
}

#[test]
fn a_block_of_q4_0_is_a_scale_and_two_codes_to_a_byte() {
    let x: Vec<f32> = (0..32).map(|index| if index < 16 { index as f32 / 2.0 - 4.0 } else { 0.5 }).collect();
    let blocks = quantize_gguf(&x[..].into(), GgufFormat::Q4_0, None).unwrap();
    assert_eq!(blocks.as_bytes()[..2], f16::from_f32(0.5).to_le_bytes());
    assert_eq!(blocks.as_bytes()[2..], Vec::from_iter(0x90..=0x9F));
}

#[test]
fn each_bit_halves_the_error_and_importance_moves_it() {
    let rng = &mut rng(1);
    let x: Vec<f32> = (0..1 << 14).map(|_| (0..4).map(|_| rng.random_range(-1.0..1.0)).sum()).collect();
    let view = TensorView::new(&x, &[64, 256]).unwrap();
    let columns: Vec<f32> = (0..256).map(|column| if column % 16 == 0 { 100.0 } else { 1.0 }).collect();
    let error = |format, importance: Option<&TensorView<'_>>, step| {
        let blocks = quantize_gguf(&view, format, importance).unwrap();
        let back = values_of(&dequantize_gguf(&blocks.view(), format, DType::F32).unwrap().view());
        back.iter().zip(&x).step_by(step).map(|(back, &x)| (back - f64::from(x)).powi(2)).sum::<f64>().sqrt()
    };
    let ladder = [GgufFormat::Q2_K, GgufFormat::Q3_K, GgufFormat::Q4_K, GgufFormat::Q5_K, GgufFormat::Q6_K];
    for pair in ladder.windows(2) {
        assert!((1.7..2.4).contains(&(error(pair[0], None, 1) / error(pair[1], None, 1))), "{pair:?}");
    }
    let others = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "IQ4_NL", "IQ4_XS"].map(|name| name.parse().unwrap());
    for format in ladder.into_iter().chain(others) {
        assert!(error(format, Some(&columns[..].into()), 16) < 0.9 * error(format, None, 16), "{format}");
    }
}

#[test]
fn bad_input_is_named_and_nothing_is_written() {
    let refusal = |x: &[f32], importance: &[f32]| {
        let (mut bytes, importance) = ([7u8; 288], (!importance.is_empty()).then(|| importance.into()));
        let out = &mut TensorViewMut::new(&mut bytes, &[2, 144]).unwrap();
        let x = TensorView::new(x, &[2, x.len() / 2]).unwrap();
        let error = quantize_gguf_into(&x, GgufFormat::Q4_K, importance.as_ref(), out).unwrap_err();
        assert_eq!(bytes, [7; 288]);
        error.to_string()
    };
    let with_last = |value| [&[1f32; 511][..], &[value]].concat();
    let blocks =
        |len, to| dequantize_gguf(&[0u8; 64][..len].into(), GgufFormat::Q8_0, to).unwrap_err().to_string();
    for (message, words) in [
        (refusal(&[1.0; 576], &[]), "[2, 288] must be a multiple of 256, the elements in a block of Q4_K"),
        (refusal(&[1.0; 1024], &[]), "[2, 288]"),
        (refusal(&with_last(f32::NAN), &[]), "element 511 is NaN or infinite"),
        (refusal(&with_last(f32::NEG_INFINITY), &[]), "element 511"),
        (refusal(&[1.0; 512], &[1.0; 255]), "importance"),
        (refusal(&[1.0; 512], &with_last(-1.0)[256..]), "-1 for column 255"),
        (refusal(&[1.0; 512], &with_last(f32::NAN)[256..]), "NaN for column 255"),
        (blocks(35, DType::F32), "[35] must be a multiple of 34, the bytes in a block of Q8_0"),
        (blocks(34, DType::F64), "float64"),
        (quantize_gguf(&[0i8; 32][..].into(), GgufFormat::Q8_0, None).unwrap_err().to_string(), "int8"),
        (
            quantize_gguf(&[0f32; 256][..].into(), GgufFormat::IQ2_XS, None).unwrap_err().to_string(),
            "reads IQ2_XS, but cannot",
        ),
        ("Q4_K_M".parse::<GgufFormat>().unwrap_err().to_string(), "Q4_K_M"),
    ] {
        assert!(message.contains(words), "{message}");
    }
}

/// The formulas find these in the pass that quantizes, and the reference in a pass of its own.
#[test]
fn every_backend_refuses_the_same_values_wherever_they_lie() {
    use GgufFormat::*;
    const LEN: usize = 9 * 256;
    for format in [Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, MXFP4, NVFP4, Q8_1, Q8_K, Q1_0, Q2_0, TQ1_0, TQ2_0, F8_E4M3]
    {
        // The shorter blocks end in a part of a register.
        let len = LEN + 64 / format.block_len() * format.block_len();
        for value in [f32::NAN, f32::INFINITY, f32::MAX, 1e9, 70_000.0, 2689.0] {
            for (index, value) in
                (0..len).step_by(67).chain([len - 1]).zip([value, -value].into_iter().cycle())
            {
                let mut x = vec![0.5f32; len];
                x[index] = value;
                let on = |context: Context| {
                    context
                        .quantize_gguf(&x[..].into(), format, None)
                        .map(|blocks| blocks.as_bytes().to_vec())
                };
                let expected = on(Backend::SCALAR.into());
                assert!(value.is_finite() || expected == Err(Error::NotFinite { index }));
                assert!(
                    contexts_of_any_size().all(|context| on(context) == expected),
                    "{format}: {value} at {index}"
                );
            }
        }
    }
}

#[test]
fn dequantize_packed_takes_a_list_of_bytes_and_a_shape() {
    for format in GgufFormat::all() {
        let q =
            in_scheme(&tensor_of(&[0.25, -1.0, 3.0].repeat(1024), &[2, 3, 512], DType::F32), format.into());
        let (list, values) = (&q.codes.as_bytes().into(), dequantize(&q.view(), DType::F32).unwrap());
        for (context, to) in
            contexts_of_any_size().flat_map(|on| [(on.clone(), DType::BF16), (on, DType::F64)])
        {
            let found = context.dequantize_packed(list, format, &[2, 3, 512], to).unwrap();
            assert_eq!(found.shape(), [2, 3, 512]);
            let expected = cast(&values.view(), to, CastOptions::new()).unwrap();
            assert_same(found.as_bytes(), expected.as_bytes(), |_| format!("{context:?}: {format} to {to}"));
        }
    }
    let refusal = |shape: &[usize], to| {
        dequantize_packed(&[0u8; 36][..].into(), GgufFormat::Q4_0, shape, to).unwrap_err().to_string()
    };
    for (message, words) in [
        (refusal(&[3, 32], DType::F32), "expected 54"),
        (refusal(&[4, 16], DType::F32), "multiple of 32"),
        (refusal(&[2, 32], DType::I8), "int8"),
    ] {
        assert!(message.contains(words), "{message}");
    }
}

/// The fit follows the few values that matter, and leaves the outlier millions of steps below it.
#[test]
fn an_outlier_of_no_importance_gets_the_lowest_code() {
    for seed in 0..200 {
        let rng = &mut rng(seed);
        let mut x: [f32; 32] = std::array::from_fn(|_| rng.random_range(-0.02..0.02));
        x[0] = rng.random_range(-9000.0..-1000.0);
        let importance: [f32; 32] = std::array::from_fn(|at| if at % 7 == 3 { rng.random() } else { 0.0 });
        for context in contexts() {
            let blocks =
                context.quantize_gguf(&x[..].into(), GgufFormat::Q5_1, Some(&importance[..].into())).unwrap();
            // The first code's fifth bit follows the scale and the minimum, and its low bits follow all the fifth bits.
            assert_eq!(
                (blocks.as_bytes()[4] & 1, blocks.as_bytes()[8] & 15),
                (0, 0),
                "{context:?}: seed {seed}"
            );
        }
    }
}
