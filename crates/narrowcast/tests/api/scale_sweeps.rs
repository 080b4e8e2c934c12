//! Every bf16 under every scale of a byte, and values beside every midpoint under a dense sample of other scales.
//!
//! The expected codes come from the definition: a true f32 division, and then a cast or a rounding. The casts have
//! their own exhaustive tests, so the fastest one stands in for the reference, which would take minutes here.

use narrowcast::BlockShape::Group;
use narrowcast::DType::{self, *};
use narrowcast::{
    Backend, CastOptions, Context, QuantizeLinearOptions, QuantizeOptions, ScaleRule, Scheme, TensorView,
    bf16,
};
use rand::RngExt;

use crate::support::*;

const FLOAT_CODES: [DType; 5] = [F8E4M3Fn, F8E5M2, F6E2M3, F6E3M2, F4E2M1];

/// The baseline has none of the kernels that this is about.
fn backends() -> impl Iterator<Item = Context> {
    simd_contexts().filter(|context| context.backend().name() != "baseline")
}

fn cast(x: &TensorView<'_>, to: DType) -> narrowcast::Tensor {
    Context::from(Backend::best()).cast(x, to, CastOptions::new()).unwrap()
}

/// The packed codes of `values`, each group of which has one of the `scales`.
fn by_definition(values: &[f32], scales: &[f32], element: DType) -> Vec<u8> {
    let groups = values.chunks(values.len() / scales.len()).zip(scales);
    let mut quotients: Vec<f32> =
        groups.flat_map(|(group, scale)| group.iter().map(move |x| x / scale)).collect();
    if !element.is_float() {
        let top = (1 << (element.bits() - 1)) as f32;
        quotients.iter_mut().for_each(|x| *x = x.round_ties_even().clamp(-top, top - 1.0));
    }
    cast(&quotients[..].into(), element).as_bytes().into()
}

/// Quantizes `values` as the type `from`, checks the codes against the scales that were stored, and returns those.
#[track_caller]
fn check(values: &[f32], from: DType, scheme: Scheme, options: QuantizeOptions) -> Vec<f32> {
    let x = cast(&values.into(), from);
    let values: Vec<f32> = cast(&x.view(), F32).to_vec().unwrap();
    let mut scales = Vec::new();
    // A long run of bf16 to E2M1 has a kernel of its own.
    let as_long = backends().map(as_if_large).filter(|_| (from, scheme.element) == (BF16, F4E2M1));
    for context in backends().chain(as_long) {
        let q = context.quantize(&x.view(), scheme, options).unwrap();
        scales = cast(&q.scales.view(), F32).to_vec().unwrap();
        let applied: Vec<f32> = scales.iter().map(|scale| scale * q.tensor_scale.unwrap_or(1.0)).collect();
        let expected = by_definition(&values, &applied, scheme.element);
        assert_same(q.codes.as_bytes(), &expected, |_| {
            format!("{context:?}: {from} by {scheme:?} from {}", scales[0])
        });
    }
    scales
}

/// Groups of `group` that start with `amax`, and between them hold every bf16 of no greater magnitude.
fn all_up_to(amax: bf16, group: usize) -> Vec<f32> {
    let all: Vec<f32> =
        (0..=amax.to_bits()).map(|bits| bf16::from_bits(bits).to_f32()).flat_map(|x| [x, -x]).collect();
    let mut values: Vec<f32> =
        all.chunks(group - 1).flat_map(|rest| [&[amax.to_f32()], rest].concat()).collect();
    values.resize(values.len().next_multiple_of(group), 0.0);
    values
}

#[test]
fn every_bfloat16_under_every_power_of_two() {
    for element in FLOAT_CODES {
        // The largest value of each binade gives each scale that the rule can reach, and lets in all that it can meet.
        for amax in (0..255).map(|field| bf16::from_bits(field << 7 | 0x7F)) {
            check(&all_up_to(amax, 32), BF16, Scheme::MXFP8.element(element), QuantizeOptions::new());
        }
    }
}

#[test]
fn every_bfloat16_under_every_scale_of_nvfp4() {
    for tensor_scale in [1.0, 0.000_372, 2f32.powi(-100), 3.3e30] {
        let options = QuantizeOptions::new().tensor_scale(Some(tensor_scale));
        for code in 1..0x7F {
            let scale = narrowcast::F8E4M3Fn::from_bits(code).to_f32();
            // The top scale also takes all that it must clamp.
            let amax = if code == 0x7E { bf16::MAX } else { bf16::from_f32(6.0 * scale * tensor_scale) };
            let stored = check(&all_up_to(amax, 16), BF16, Scheme::NVFP4, options);
            assert!(stored.iter().all(|&stored| stored == scale), "{code} under {tensor_scale}");
        }
    }
}

/// QuantizeLinear runs on the same kernels, and so brings them the values that a rule would keep from a scale.
#[test]
fn every_finite_bfloat16_under_every_given_scale_of_a_byte() {
    let values: Vec<f32> =
        (0..=u16::MAX).map(|bits| bf16::from_bits(bits).to_f32()).filter(|x| x.is_finite()).collect();
    let x = cast(&values[..].into(), BF16);
    let powers = (0..255).map(|code| narrowcast::F8E8M0::from_bits(code).to_f32());
    for scale in powers.chain((1..0x7F).map(|code| narrowcast::F8E4M3Fn::from_bits(code).to_f32())) {
        for element in FLOAT_CODES {
            let (expected, options) = (
                by_definition(&values, &[scale], element),
                QuantizeLinearOptions::new().output_dtype(Some(element)),
            );
            for context in backends() {
                let codes = context.quantize_linear(&x.view(), &[scale][..].into(), None, options).unwrap();
                assert_same(codes.as_bytes(), &expected, |_| format!("{context:?}: {element} under {scale}"));
            }
        }
    }
}

#[test]
fn every_mantissa_under_every_ratio_that_bfloat16_gives() {
    // Scales that differ by a power of two differ in nothing else, so one binade has them all. The values reach down
    // to those that vanish in the format with the widest range.
    const BINADES: u16 = 36;
    let row = |amax: u16| {
        (0..BINADES << 7).map(move |below| bf16::from_bits((amax - below) | (below / 3) << 15).to_f32())
    };
    let values: Vec<f32> = (0x3F80..0x4000).flat_map(row).collect();
    for element in FLOAT_CODES.into_iter().chain([I8, I4]) {
        for stored in [F32, BF16, F16] {
            let scheme =
                Scheme::new(element, Group(usize::from(BINADES) << 7), ScaleRule::Ratio).scale_dtype(stored);
            check(&values, BF16, scheme, QuantizeOptions::new());
        }
    }
}

#[test]
fn values_beside_every_midpoint_under_random_ratios() {
    const GROUP: usize = 1024;
    let rng = &mut rng(4);
    for element in FLOAT_CODES.into_iter().chain([I8, I4]) {
        let codes: Vec<u8> = (0..1 << (element.bits() - 1)).collect();
        let mut levels =
            values_of(&TensorView::from_unpacked_bytes(element, &codes, &[codes.len()]).unwrap());
        levels.retain(|level| level.is_finite());
        let scheme = Scheme::new(element, Group(GROUP), ScaleRule::Ratio);
        for from in [F32, F16] {
            let mut values = Vec::new();
            for _ in 0..2000 {
                let power = if from == F32 { rng.random_range(-110..110) } else { rng.random_range(-12..14) };
                let amax = rng.random_range(1.0f32..2.0) * 2f32.powi(power);
                let scale = f64::from(narrowcast::block_scale(amax, scheme, None).unwrap());
                let midpoints = levels.windows(2).map(|pair| ((pair[0] + pair[1]) / 2.0 * scale) as f32);
                let near = midpoints.flat_map(|x| [x.next_down(), x, x.next_up()]).flat_map(|x| [x, -x]);
                values.extend([amax].into_iter().chain(near.cycle()).take(GROUP));
            }
            check(&values, from, scheme, QuantizeOptions::new());
        }
    }
}

/// The kernels for bf16 multiply by a reciprocal. Only a scale that puts a quotient beside a midpoint could show that.
#[test]
fn every_mantissa_of_bfloat16_under_the_scales_that_put_it_beside_a_midpoint() {
    const GROUP: usize = 32;
    let codes: Vec<u8> = (0..0x7F).collect();
    let levels = values_of(&TensorView::from_bytes(F8E4M3Fn, &codes, &[codes.len()]).unwrap());
    // The two lowest binades have every kind of midpoint. The powers reach past the scales that those kernels take.
    for power in [-99, 0, 50, 80] {
        let (mut values, mut scales) = (Vec::new(), Vec::new());
        for (mantissa, pair) in
            (128..256).flat_map(|mantissa| levels[..17].windows(2).map(move |pair| (mantissa, pair)))
        {
            let x = mantissa as f32 * 2f32.powi(power - 12);
            let nearest = (f64::from(x) / ((pair[0] + pair[1]) / 2.0)) as f32;
            for step in -3..=3 {
                values.extend([[x, -x]; GROUP / 2].as_flattened());
                scales.push(f32::from_bits(nearest.to_bits().wrapping_add_signed(step)));
            }
        }
        let (x, expected) = (cast(&values[..].into(), BF16), by_definition(&values, &scales, F8E4M3Fn));
        let options =
            QuantizeLinearOptions::new().axis(0).block_size(GROUP as _).output_dtype(Some(F8E4M3Fn));
        for context in backends() {
            let codes = context.quantize_linear(&x.view(), &scales[..].into(), None, options).unwrap();
            assert_same(codes.as_bytes(), &expected, |at| {
                format!("{context:?}: {} / {:e}", values[at], scales[at / GROUP])
            });
        }
    }
}
