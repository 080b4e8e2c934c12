//! QuantizeLinear under powers of two, and dequantizing by lookup tables or straight to bf16, on both sides of the limits of each.

use narrowcast::BlockShape::{Group, Row, Tensor as Whole, Tile};
use narrowcast::DType::*;
use narrowcast::{
    Context, DType, DequantizeLinearOptions, QuantizeLinearOptions, QuantizedView, ScaleRule, Scheme, Tensor,
    TensorView, infer,
};
use rand::RngExt;

use crate::support::*;

const LOOKED_UP: [DType; 5] = [F8E4M3Fn, F6E2M3, F6E3M2, F4E2M1, I4];

#[track_caller]
fn agree(what: impl Fn() -> std::string::String, run: impl Fn(&Context) -> Tensor) {
    let expected = run(&scalar());
    for context in simd_contexts() {
        assert_same(run(&context).as_bytes(), expected.as_bytes(), |_| format!("{context:?}: {}", what()));
    }
}

fn random_codes(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Vec<u8> {
    random_bytes(rng, (shape.iter().product::<usize>() * dtype.bits()).div_ceil(8))
}

#[test]
fn every_bfloat16_under_powers_of_two() {
    let bytes = to_bytes(BF16, &(0..1 << 16).collect::<Vec<_>>());
    let x = TensorView::from_bytes(BF16, &bytes, &[1 << 16]).unwrap();
    let alone = [0u8, 26, 27, 28, 120, 127, 226, 227, 255].map(|scale| (vec![scale], 0));
    let by_turns =
        [32, 64].map(|block| ((0..65536 / block).map(|at| (27 + at * 37 % 200) as u8).collect(), block));
    for to in numeric().filter(|dtype| dtype.is_float() && dtype.is_quantized()) {
        for (index, (scales, block)) in alone.iter().chain(&by_turns).enumerate() {
            let scale = TensorView::from_bytes(F8E8M0, scales, &[scales.len()]).unwrap();
            for saturate in [true, false] {
                let options = QuantizeLinearOptions::new()
                    .axis(0)
                    .block_size(*block)
                    .output_dtype(Some(to))
                    .precision(Some([F32, BF16][index % 2]))
                    .saturate(saturate);
                agree(
                    || format!("scales from {}, {options:?}", scales[0]),
                    |context| context.quantize_linear(&x, &scale, None, options).unwrap(),
                );
            }
        }
    }
}

#[test]
fn every_code_under_every_scale_byte() {
    let rng = &mut rng(1);
    for element in LOOKED_UP.into_iter().filter(|dtype| dtype.is_float()) {
        for (rule, group, tensor_scale) in
            [(ScaleRule::Floor, 32usize, None), (ScaleRule::TwoLevel, 16, Some(0.37))]
        {
            // Each row has one scale byte, so that a scale which needs the general kernel spoils no other.
            let (scheme, shape) = (Scheme::new(element, Group(group), rule), [256usize, 2056]);
            let across = shape[1].div_ceil(group);
            let (codes, scales): (_, Vec<u8>) =
                (random_codes(rng, element, &shape), (0..=255).flat_map(|byte| vec![byte; across]).collect());
            let q = QuantizedView::new(
                scheme,
                TensorView::from_bytes(element, &codes, &shape).unwrap(),
                TensorView::from_bytes(scheme.scale_dtype, &scales, &[256, across]).unwrap(),
            )
            .with_tensor_scale(tensor_scale);
            for to in [BF16, F16] {
                agree(|| format!("{scheme:?} to {to}"), |context| context.dequantize(&q, to).unwrap());
            }
        }
    }
}

#[test]
fn lookup_tables_of_blocks_under_any_scales() {
    let rng = &mut rng(2);
    let odd = [0.0, -0.0, f32::NAN, f32::INFINITY, 1e-38, 1e38, 2f32.powi(-100), 2f32.powi(100).next_down()];
    for element in LOOKED_UP {
        for block in [Whole, Row, Group(128), Group(200), Tile(16, 16), Tile(128, 128)] {
            for (shape, one_in) in [([300, 515], u32::MAX), ([3, 40_000], 300), ([300, 512], 5)] {
                let scheme = Scheme::new(element, block, ScaleRule::Ratio);
                let (_, spec) = infer::quantize(F32, &shape, scheme).unwrap();
                let mut scale = |_| match rng.random_ratio(1, one_in) {
                    true => odd[rng.random_range(0..odd.len())],
                    false => rng.random_range(-3.0f32..3.0).powi(5),
                };
                let scales: Vec<f32> = (0..spec.len()).map(&mut scale).collect();
                let codes = random_codes(rng, element, &shape);
                let q = QuantizedView::new(
                    scheme,
                    TensorView::from_bytes(element, &codes, &shape).unwrap(),
                    TensorView::new(&scales, spec.shape()).unwrap(),
                );
                for to in [BF16, F16] {
                    agree(
                        || format!("{scheme:?} on {shape:?}"),
                        |context| context.dequantize(&q, to).unwrap(),
                    );
                }
            }
        }
    }
}

#[test]
fn lookup_tables_with_zero_points() {
    let (rng, shape, blocks) = (&mut rng(3), [301, 256], [301, 2]);
    let scales: Vec<f32> = (0..602).map(|_| rng.random_range(0.01..2.0)).collect();
    for dtype in [U4, I4, F8E4M3Fn] {
        let (codes, zeros) = (random_codes(rng, dtype, &shape), random_codes(rng, dtype, &blocks));
        let x = TensorView::from_bytes(dtype, &codes, &shape).unwrap();
        let zero = TensorView::from_bytes(dtype, &zeros, &blocks).unwrap();
        for to in [BF16, F16] {
            let (scale, options) =
                (tensor_of(&scales, &blocks, to), DequantizeLinearOptions::new().block_size(128));
            agree(
                || format!("{dtype} to {to}"),
                |context| context.dequantize_linear(&x, &scale.view(), Some(&zero), options).unwrap(),
            );
        }
    }
}

#[test]
fn every_int8_under_scales_that_put_it_on_ties_and_at_the_ends_of_a_binade() {
    let rng = &mut rng(4);
    let (low, high) = (2f32.powi(-100), 2f32.powi(100));
    let limits = [low.next_down(), low, high.next_down(), high, 0.0, -1.5, 1e-40, f32::INFINITY, f32::NAN];
    // Mantissas of few bits give ties. The code 1 leaves the others at the ends of a binade.
    let mantissas = (0..512).flat_map(|step| [step << 14, step, (1 << 23) - 1 - step]);
    let ordinary =
        mantissas.map(|mantissa| f32::from_bits(rng.random_range(27..227) << 23 | mantissa)).collect();
    for scales in [ordinary].into_iter().chain(limits.map(|scale| vec![scale])) {
        let (shape, codes) =
            ([scales.len(), 256], (i8::MIN..=i8::MAX).collect::<Vec<_>>().repeat(scales.len()));
        for group in [16, 32, 64, 256] {
            // A row's groups take the scales that follow its own.
            let of_row = |row| scales.iter().cycle().skip(row).take(256 / group);
            let scales: Vec<f32> = (0..shape[0]).flat_map(of_row).copied().collect();
            let q = QuantizedView::new(
                Scheme::new(I8, Group(group), ScaleRule::Ratio),
                TensorView::new(&codes, &shape).unwrap(),
                TensorView::new(&scales, &[shape[0], 256 / group]).unwrap(),
            );
            agree(
                || format!("groups of {group} from {}", scales[0]),
                |context| context.dequantize(&q, BF16).unwrap(),
            );
        }
    }
}

#[test]
fn every_int4_under_any_scale_in_groups_that_make_their_own_tables() {
    let rng = &mut rng(5);
    // Mantissas of few bits give ties. Exponents at both ends give subnormals, zeros and overflow.
    let finite =
        (0..4096).map(|step| (rng.random_range(0..2) << 31) | ((step % 255) << 23) | ((step % 512) << 14));
    let finite: Vec<f32> = finite.map(f32::from_bits).chain([0.0, -0.0, f32::MAX, 1e-45]).collect();
    for scales in [finite, vec![1.5, f32::INFINITY, -2.0], vec![f32::NAN, 3.0]] {
        for group in [32, 64, 128, 208] {
            let (shape, codes) = ([scales.len(), group], 0xFEDC_BA98_7654_3210u64.to_le_bytes());
            let codes = codes.repeat(scales.len() * group / 16);
            let q = QuantizedView::new(
                Scheme::new(I4, Group(group), ScaleRule::Ratio),
                TensorView::from_bytes(I4, &codes, &shape).unwrap(),
                TensorView::new(&scales, &[scales.len(), 1]).unwrap(),
            );
            agree(
                || format!("groups of {group} from {}", scales[0]),
                |context| context.dequantize(&q, BF16).unwrap(),
            );
        }
    }
}

#[test]
fn the_rows_of_a_band_of_tiles_share_their_tables() {
    let rng = &mut rng(6);
    // The last band is short, a band has more keys than one call takes, and threads cut rows.
    for (element, shape, block) in [
        (F8E4M3Fn, [2, 203, 384], Tile(128, 128)),
        (F6E2M3, [1, 150, 1280], Tile(64, 32)),
        (F4E2M1, [1, 37, 4800], Tile(16, 16)),
        (I4, [3, 50, 1024], Tile(8, 32)),
    ] {
        let scheme = Scheme::new(element, block, ScaleRule::Ratio);
        let (_, spec) = infer::quantize(F32, &shape, scheme).unwrap();
        let scales: Vec<f32> = (0..spec.len()).map(|_| rng.random_range(0.01..9.0)).collect();
        let codes = random_codes(rng, element, &shape);
        let q = QuantizedView::new(
            scheme,
            TensorView::from_bytes(element, &codes, &shape).unwrap(),
            TensorView::new(&scales, spec.shape()).unwrap(),
        );
        let expected = scalar().dequantize(&q, BF16).unwrap();
        for context in contexts_of_any_size() {
            let found = context.dequantize(&q, BF16).unwrap();
            assert_same(found.as_bytes(), expected.as_bytes(), |_| format!("{context:?}: {scheme:?}"));
        }
    }
}
