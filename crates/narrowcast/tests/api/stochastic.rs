//! Stochastic rounding: the same bits everywhere, only ever a neighbour, no bias and no correlation.

use narrowcast::*;
use narrowcast_types::Kind;
use rand::RngExt;
use rand::seq::IteratorRandom;

use crate::random_layout::*;
use crate::support::*;

const PLAIN: CastOptions = CastOptions::new();

fn targets() -> impl Iterator<Item = DType> {
    numeric().filter(|&dtype| matches!(Kind::of(dtype), Kind::Float(_)) && dtype.bits() <= 16)
}

#[test]
fn the_bits_follow_the_index_and_not_the_backend_threads_or_strides() {
    for seed in 0..600 {
        let rng = &mut rng(seed);
        let from = if seed % 2 == 0 { DType::F32 } else { numeric().choose(rng).unwrap() };
        let (to, layout) = (targets().choose(rng).unwrap(), Layout::random(rng, from));
        let buffer = if rng.random() {
            random_values(rng, from, layout.buffer_len)
        } else {
            random_bytes(rng, layout.buffer_len * size(from))
        };
        // Just before the keys change, or the offset wraps.
        let offset = (rng.random_range(0..3u64) << 32).wrapping_sub(rng.random_range(0..2000));
        let (bits, options) = (RandomBits::new(rng.random()).skip(offset), PLAIN.saturate(rng.random()));
        let dense = layout.dense(&buffer);
        let dense = TensorView::from_unpacked_bytes(from, &dense, &layout.shape).unwrap();
        let expected = scalar().cast_stochastic(&dense, to, options, bits).unwrap();
        for context in contexts_of_any_size() {
            let actual = context.cast_stochastic(&layout.view(&buffer), to, options, bits).unwrap();
            assert_same(actual.as_bytes(), expected.as_bytes(), |_| {
                format!("{context:?}: {layout:?} to {to}, {bits:?}")
            });
        }
    }
}

#[test]
fn pieces_with_their_offsets_give_the_bits_of_one_call() {
    let (x, bits) = ([0.3f32; 3000], RandomBits::new(7));
    let round =
        |x: &[f32], bits| cast_stochastic(&x.into(), DType::BF16, PLAIN, bits).unwrap().as_bytes().to_vec();
    assert_eq!([round(&x[..1025], bits), round(&x[1025..], bits.skip(1025))].concat(), round(&x, bits));
}

/// Every bf16, with lower halves that put it on, just past and half way to its neighbour.
#[test]
fn results_are_neighbours_and_the_plain_rules_hold_beyond_them() {
    let x: Vec<f32> = (0..1 << 16)
        .flat_map(|top: u32| [0, 1, 0x8000, 0xF000].map(|low| f32::from_bits(top << 16 | low)))
        .collect();
    for (to, options) in targets().flat_map(|to| [(to, PLAIN), (to, PLAIN.saturate(false))]) {
        let codes: Vec<u64> = (0..1 << to.bits()).collect();
        let all = cast_codes(&scalar(), &codes, to, DType::F64, PLAIN);
        let mut held: Vec<f64> =
            all.into_iter().map(f64::from_bits).filter(|value| value.is_finite()).collect();
        held.sort_by(f64::total_cmp);
        let expected = scalar().cast_stochastic(&x[..].into(), to, options, RandomBits::new(1)).unwrap();
        let (rounded, plain) =
            (values_of(&expected.view()), values_of(&cast(&x[..].into(), to, options).unwrap().view()));
        for ((x, rounded), plain) in x.iter().map(|&x| f64::from(x)).zip(rounded).zip(plain) {
            let above = held.partition_point(|&value| value < x);
            if x.is_nan() || above == 0 || above == held.len() || held[above] == x {
                assert_eq!(rounded.to_bits(), plain.to_bits(), "{x:e} to {to}");
            } else {
                assert!(held[above - 1..=above].contains(&rounded), "{x:e} to {to} gave {rounded:e}");
            }
        }
        for context in simd_contexts() {
            let actual = context.cast_stochastic(&x[..].into(), to, options, RandomBits::new(1)).unwrap();
            assert_same(actual.as_bytes(), expected.as_bytes(), |_| format!("{context:?} to {to}"));
        }
    }
}

const DRAWS: usize = 1 << 18;
/// How many standard deviations a sum may be off. The tests make about 400 comparisons, of which chance alone would
/// fail one for one seed in 4,000.
const TOLERANCE: f64 = 5.0;

/// Whether each of `DRAWS` copies of a value was rounded away from zero, given a seed.
type Rounder<'a> = &'a dyn Fn(u64) -> Vec<bool>;

/// Names the first fault of a rounder that should go up with the probability `share`.
fn fault_of(round: Rounder<'_>, share: f64) -> Option<String> {
    let centred = |seed| -> Vec<f64> {
        round(seed).into_iter().map(|up| (f64::from(up) - share) / (share * (1.0 - share)).sqrt()).collect()
    };
    let is_off = |sum: f64| sum.abs() > TOLERANCE * (DRAWS as f64).sqrt();
    let are_related = |a: &[f64], b: &[f64]| is_off(a.iter().zip(b).map(|(a, b)| a * b).sum());
    let first = centred(7);
    if is_off(first.iter().sum()) {
        return Some("a bias".into());
    }
    if let Some(lag) =
        [1, 2, 3, 4, 8, 16, 32, 1024, 4096].into_iter().find(|&lag| are_related(&first, &first[lag..]))
    {
        return Some(format!("elements {lag} apart are correlated"));
    }
    let is_related = |&seed: &u64| {
        let other = centred(seed);
        (0..3).any(|lag| are_related(&first[lag..], &other))
    };
    [8, 6, 7 + (1 << 32)]
        .into_iter()
        .find(is_related)
        .map(|seed| format!("the seeds 7 and {seed} are correlated"))
}

/// Rounds the value that lies `share` of the way from `low` to `high`.
fn between(to: DType, [low, high]: [f32; 2], share: f64) -> impl Fn(u64) -> Vec<bool> {
    let x = vec![low + (high - low) * share as f32; DRAWS];
    move |seed| {
        let codes = cast_stochastic(&x[..].into(), to, PLAIN, RandomBits::new(seed)).unwrap();
        cast(&codes.view(), DType::F32, PLAIN)
            .unwrap()
            .as_slice::<f32>()
            .unwrap()
            .iter()
            .map(|&value| value == high)
            .collect()
    }
}

#[test]
fn rounding_is_unbiased_and_neighbouring_elements_and_seeds_are_uncorrelated() {
    let gaps = [
        (DType::BF16, [1.0, 1.0078125]),
        (DType::F16, [-2048.0, -2050.0]),
        (DType::F8E4M3Fn, [15.0, 16.0]),
        (DType::F8E4M3Fnuz, [0.0, -0.0009765625]),
        (DType::F4E2M1, [4.0, 6.0]),
    ];
    for (to, gap) in gaps {
        for share in [1.0 / 64.0, 0.3125, 0.5, 0.875] {
            assert_eq!(fault_of(&between(to, gap, share), share), None, "{to} {gap:?} {share}");
        }
    }
}

#[test]
fn that_test_fails_on_planted_faults() {
    let (to, gap) = (DType::F8E4M3Fn, [15.0, 16.0]);
    // One of the 16 random bits that is stuck would shift the probability as much.
    assert_eq!(fault_of(&between(to, gap, 0.5 + 1.0 / 128.0), 0.5).unwrap(), "a bias");
    let fair = between(to, gap, 0.5);
    let repeating = |seed| {
        let mut ups = fair(seed);
        (16..DRAWS).step_by(32).for_each(|index| ups[index] = ups[index - 16]);
        ups
    };
    assert_eq!(fault_of(&repeating, 0.5).unwrap(), "elements 16 apart are correlated");
    assert_eq!(
        fault_of(&|seed| fair(seed & 0xFFFF_FFFF), 0.5).unwrap(),
        "the seeds 7 and 4294967303 are correlated"
    );
}

#[test]
fn block_quantization_keeps_its_scales_and_its_mean() {
    let named = ["mxfp8", "mxfp6", "mxfp4", "nvfp4", "fp8-tensor", "fp8-block", "int8-row", "int4-group"]
        .map(|name| name.parse().unwrap());
    let others =
        [Scheme::INT8_ROW.element(DType::I16), Scheme::INT8_ROW.element(DType::I2), Scheme::MXFP4.axis(0)];
    for (scheme, seed) in named.into_iter().chain(others).zip(0..) {
        let (rng, options, bits) = (&mut rng(seed), QuantizeOptions::new(), RandomBits::new(seed).skip(5));
        for dtype in [DType::F32, DType::BF16] {
            let layout = Layout::with_shape(rng, dtype, vec![37, 300]);
            let buffer = random_values(rng, dtype, layout.buffer_len);
            let clean = input_near(
                &(0..layout.buffer_len).map(|_| rng.random_range(-3.0..3.0)).collect::<Vec<_>>(),
                dtype,
            );
            for x in [layout.view(&buffer), layout.view(&clean)] {
                let expected = scalar().quantize_stochastic(&x, scheme, options, bits).unwrap();
                assert_eq!(
                    expected.scales.as_bytes(),
                    quantize(&x, scheme, options).unwrap().scales.as_bytes()
                );
                for context in contexts_of_any_size() {
                    let q = context.quantize_stochastic(&x, scheme, options, bits).unwrap();
                    assert_same(q.codes.as_bytes(), expected.codes.as_bytes(), |_| {
                        format!("{context:?}: {layout:?}, {scheme:?}")
                    });
                }
            }
        }
        // Every block has the largest value 1, and the rest round the same way unless they do so at random.
        let value = |index: usize| if (index / 512 + index).is_multiple_of(16) { 1.0 } else { -0.3f32 };
        let x: Vec<f32> = (0..512 * 512).map(value).collect();
        let q =
            quantize_stochastic(&TensorView::new(&x, &[512, 512]).unwrap(), scheme, options, bits).unwrap();
        let back = values_of(&dequantize(&q.view(), DType::F32).unwrap().view());
        let errors: Vec<f64> =
            back.iter().zip(&x).filter(|pair| *pair.1 < 0.0).map(|(back, &x)| back - f64::from(x)).collect();
        let spread = errors.iter().map(|error| error * error).sum::<f64>().sqrt();
        assert!(errors.iter().sum::<f64>().abs() <= TOLERANCE * spread, "{scheme:?}");
    }
}
