//! `prepare`, `linear` and `gather_prepared`, against dequantizing and the manual's formula.

use narrowcast::Activations::{Float, Int8};
use narrowcast::DType::*;
use narrowcast::*;
use rand::RngExt;

use crate::support::*;

fn with(activations: Activations) -> LinearOptions {
    LinearOptions::new().activations(activations)
}

/// The named ones, one for each other kernel and kind of header, and those that are irregular.
fn schemes() -> impl Iterator<Item = Scheme> {
    use BlockShape::*;
    let int4 = Scheme::INT4_GROUP;
    Scheme::named().chain([
        int4.block(Group(16)).scale_dtype(F16),
        int4.block(Group(96)).scale_dtype(BF16),
        int4.block(Group(512)),
        int4.element(I2),
        int4.element(I2).block(Group(48)),
        int4.element(I8).block(Group(16)),
        int4.element(I16),
        int4.element(F4E2M1).block(Tile(5, 32)),
        Scheme::FP8_ROW.element(F8E4M3Fnuz).scale_dtype(BF16),
        Scheme::NVFP4.block(Tile(32, 16)),
        Scheme::NVFP4.element(F6E2M3),
        Scheme::FP8_ROW.element(F8E5M2Fnuz),
        Scheme::MXFP4.axis(0),
        Scheme::MXFP6.block(Tile(2, 5)),
        Scheme::INT8_ROW.axis(0),
        int4.block(Group(3)),
        int4.element(I16).block(Group(24)),
    ])
}

fn random(rng: &mut Rng, shape: &[usize], dtype: DType) -> Tensor {
    let values =
        (0..shape.iter().product()).map(|at: usize| rng.random_range(-1.0..1.0) * (1 + at / 16 % 5) as f32);
    tensor_of(&Vec::from_iter(values), shape, dtype)
}

/// About so many columns, as the scheme allows.
fn columns_for(scheme: Scheme, columns: usize) -> usize {
    columns.next_multiple_of(scheme.gguf_format().map_or(1, GgufFormat::block_len))
}

fn quantized(rng: &mut Rng, [rows, columns]: [usize; 2], scheme: Scheme) -> Quantized {
    in_scheme(&random(rng, &[rows, columns_for(scheme, columns)], F32), scheme)
}

/// The same shapes, with any bits at all in the codes, and in the scales too if asked.
fn scrambled(rng: &mut Rng, mut q: Quantized, scales_too: bool) -> Quantized {
    let mut scramble = |part: &Tensor| {
        Tensor::from_bytes(part.dtype(), random_bytes(rng, part.as_bytes().len()), part.shape()).unwrap()
    };
    q.codes = scramble(&q.codes);
    q.scales = if scales_too { scramble(&q.scales) } else { q.scales };
    q
}

fn floats(x: &Tensor) -> Vec<f32> {
    cast(&x.view(), F32, CastOptions::new()).unwrap().into_vec().unwrap()
}

fn bits(y: Result<Tensor>) -> Vec<u32> {
    floats(&y.unwrap()).into_iter().map(f32::to_bits).collect()
}

/// The formula for float activations.
fn by_formula(x: &[f32], weights: &[f32], bias: &[f32], columns: usize) -> Vec<u32> {
    let output = |x: &[f32], (w, bias): (&[f32], &f32)| {
        let y = x.iter().zip(w).fold(0f32, |sum, (x, w)| x.mul_add(*w, sum)) + bias + 0.0;
        if y.is_nan() { 0x7FC0_0000 } else { y.to_bits() }
    };
    x.chunks(columns).flat_map(|x| weights.chunks(columns).zip(bias).map(move |row| output(x, row))).collect()
}

/// Checks the values that `w` holds, and its products on every backend.
fn check(rng: &mut Rng, w: &Prepared, dequantize: impl Fn(DType) -> Result<Tensor>) {
    let [rows, columns] = w.shape();
    let ids = Vec::from_iter(0..rows as i64);
    for to in [F32, F16, BF16] {
        let found = gather_prepared(w, &ids[..].into(), to).unwrap();
        assert_same(found.as_bytes(), dequantize(to).unwrap().as_bytes(), |_| format!("{w:?} to {to}"));
    }
    let (x, bias) = (random(rng, &[9, columns], F32), random(rng, &[rows], F32));
    let product = |context: &Context, count, activations| {
        bits(context.linear(
            &x.view().slice_axis(0, 0..count).unwrap(),
            w,
            Some(&bias.view()),
            with(activations),
        ))
    };
    let exact = by_formula(&floats(&x), &floats(&dequantize(F32).unwrap()), &floats(&bias), columns);
    assert_same(&product(&scalar(), 1, Float), &exact[..rows], |_| format!("{w:?} by the reference"));
    let rounded = w.takes(Int8).then(|| (Int8, product(&scalar(), 9, Int8)));
    for (activations, expected) in rounded.into_iter().chain([(Float, exact)]) {
        for (context, count) in simd_contexts().flat_map(|context| {
            [
                (context.clone().with_policy(Policy::Plain), 1),
                (as_if_large(context.clone()), 1),
                (as_if_large(context.clone()), 3),
                (context, 9),
            ]
        }) {
            let case = |_| format!("{w:?}, {activations:?}, {count} rows, {context:?}");
            assert_same(&product(&context, count, activations), &expected[..count * rows], case);
        }
    }
}

fn check_quantized(rng: &mut Rng, q: &Quantized) {
    check(rng, &prepare(&q.view()).unwrap(), |to| dequantize(&q.view(), to));
}

#[test]
fn every_scheme_keeps_its_values_and_gives_the_formula() {
    let rng = &mut rng(1);
    for (scheme, shape) in
        schemes().flat_map(|scheme| [[33, 320], [163, 7], [3, 531]].map(|shape| (scheme, shape)))
    {
        let q = quantized(rng, shape, scheme);
        check_quantized(rng, &q);
    }
    for (dtype, shape) in
        [F32, F16, BF16].into_iter().flat_map(|dtype| [(dtype, [33, 320]), (dtype, [3, 531])])
    {
        let w = random(rng, &shape, dtype);
        check(rng, &prepare_plain(&w.view()).unwrap(), |to| cast(&w.view(), to, CastOptions::new()));
    }
}

#[test]
fn any_bits_give_what_dequantizing_does() {
    let rng = &mut rng(2);
    for (scheme, scales_too) in schemes().flat_map(|scheme| [(scheme, false), (scheme, true)]) {
        // Short rows leave some outputs finite.
        let q = quantized(rng, [40, 33], scheme);
        let q = scrambled(rng, q, scales_too);
        check_quantized(rng, &q);
    }
}

#[test]
fn every_tensor_scale_and_global_scale_is_applied_exactly() {
    let rng = &mut rng(3);
    let mut q = quantized(rng, [32, 256], Scheme::NVFP4);
    let finite = Vec::from_iter((0..512).map(|code| if code % 128 == 127 { 0 } else { code as u8 }));
    q.scales = Tensor::from_bytes(F8E4M3Fn, finite, q.scales.shape()).unwrap();
    for scale in [0.3, -2688.1, 1e-17, 1e17, 1e-40, 3e38, 0.0, f32::NAN] {
        for parts in [(Some(scale), None), (None, Some(scale))] {
            (q.tensor_scale, q.global_scale) = parts;
            check_quantized(rng, &q);
        }
    }
}

/// Equal codes of the largest magnitude come nearest to overflowing sums of 16 bits.
#[test]
fn the_largest_integer_sums_are_exact() {
    let rng = &mut rng(4);
    for (scheme, byte) in
        schemes().flat_map(|scheme| [0x00, 0x77, 0x80, 0x88, 0xAA, 0xFF].map(|byte| (scheme, byte)))
    {
        let mut q = quantized(rng, [1, 32], scheme);
        let mut codes = vec![byte; q.codes.as_bytes().len()];
        // A GGUF block keeps the bytes that make its scales finite.
        if scheme.gguf_format().is_some() {
            let layout = narrowcast_types::gguf::Layout::of(scheme.gguf_format().unwrap());
            let scale = if let narrowcast_types::gguf::Scale::Half(offset) = layout.scale {
                Some(offset)
            } else {
                None
            };
            scale.into_iter().chain(layout.minimum).for_each(|offset| codes[offset + 1] = 0x3C);
        }
        q.codes = Tensor::from_bytes(q.codes.dtype(), codes, q.codes.shape()).unwrap();
        let w = prepare(&q.view()).unwrap();
        let x = [127f32, -127.0, 127.0, -127.0, 127.0].map(|x| vec![x; w.shape()[1]]).concat();
        let x = TensorView::new(&x, &[5, w.shape()[1]]).unwrap();
        for context in simd_contexts().filter(|_| w.takes(Int8)) {
            context.with_checked(true).linear(&x, &w, None, with(Int8)).unwrap();
        }
    }
}

#[test]
fn int8_rounds_each_32_under_one_scale_with_ties_to_even() {
    let identity = Vec::from_iter((0..64 * 64).map(|at| i8::from(at % 65 == 0)));
    let (codes, scales) =
        (TensorView::new(&identity, &[64, 64]).unwrap(), TensorView::new(&[1f32; 64], &[64, 1]).unwrap());
    let w = prepare(&QuantizedView::new(Scheme::INT8_ROW, codes, scales)).unwrap();
    let (mut x, mut expected) = ([0f32; 64], [0f32; 64]);
    x[..5].copy_from_slice(&[-254.0, 1.0, 3.0, 5.0, -1.1]);
    expected[..5].copy_from_slice(&[-254.0, 0.0, 4.0, 4.0, -2.0]);
    x[62..].copy_from_slice(&[0.3, 31.75]);
    expected[62..].copy_from_slice(&[0.25, 31.75]);
    for context in contexts() {
        assert_eq!(floats(&context.linear(&x[..].into(), &w, None, with(Int8)).unwrap()), expected);
    }
}

#[test]
fn a_row_has_the_same_bits_in_any_batch_on_any_threads() {
    let rng = &mut rng(5);
    for scheme in [Scheme::NVFP4, Scheme::FP8_ROW, GgufFormat::Q4_1.into()] {
        // There are more panels than one call of the kernels takes, and more rows than a batch has.
        let w = prepare(&quantized(rng, [1061, 40], scheme).view()).unwrap();
        let (x, bias) = (random(rng, &[150, w.shape()[1]], BF16), random(rng, &[1061], F16));
        let product = |context: &Context, rows| {
            let x = x.view().slice_axis(0, rows).unwrap();
            bits(context.linear(&x, &w, Some(&bias.view()), with(w.fastest_activations())))
        };
        let best = &Context::without_environment();
        let whole = product(best, 0..150);
        assert_eq!(product(&scalar(), 148..150), whole[148 * 1061..]);
        for size in (1..=13).chain([133]) {
            let cut = (0..150).step_by(size).flat_map(|first| product(best, first..150.min(first + size)));
            assert_same(&Vec::from_iter(cut), &whole, |_| format!("{scheme} in batches of {size}"));
        }
        let pools = [2, 3, 7]
            .map(|threads| as_if_large(best.clone()).with_executor(std::sync::Arc::new(Spawn(threads))));
        for context in contexts_of_any_size().skip(1).chain(pools) {
            assert_same(&product(&context, 0..150), &whole, |_| format!("{scheme}, {context:?}"));
            assert_same(&product(&context, 0..1), &whole[..1061], |_| format!("{scheme}, {context:?}"));
        }
    }
}

struct Spawn(usize);

impl Executor for Spawn {
    fn threads(&self) -> usize {
        self.0
    }

    fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
        std::thread::scope(|scope| (0..count).for_each(|index| _ = scope.spawn(move || job(index))));
    }
}

#[test]
fn a_nan_or_an_infinity_reaches_only_the_outputs_that_it_feeds() {
    let rng = &mut rng(6);
    for (scheme, odd) in [Scheme::MXFP4, Scheme::FP8_ROW]
        .into_iter()
        .flat_map(|scheme| [(scheme, f32::NAN), (scheme, f32::INFINITY)])
    {
        let mut q = quantized(rng, [5, 64], scheme);
        let mut x = floats(&random(rng, &[6, 64], F32));
        let product = |context: &Context, x: &[f32], q: &Quantized| {
            let w = prepare(&q.view()).unwrap();
            bits(context.linear(
                &TensorView::new(x, &[6, 64]).unwrap(),
                &w,
                None,
                with(w.fastest_activations()),
            ))
        };
        let clean = product(&scalar(), &x, &q);
        x[2 * 64 + 40] = -odd;
        // Row 3 gets a NaN: among its scales in one scheme, and among its codes in the other.
        let part = if scheme == Scheme::MXFP4 { &mut q.scales } else { &mut q.codes };
        let mut bytes = part.as_bytes().to_vec();
        bytes[3 * part.shape()[1] + 1] = 0xFF;
        *part = Tensor::from_bytes(part.dtype(), bytes, part.shape()).unwrap();
        for context in contexts() {
            for (index, y) in product(&context, &x, &q).into_iter().enumerate() {
                match (index / 5 == 2, index % 5 == 3) {
                    (false, false) => assert_eq!(y, clean[index]),
                    (true, false) if !odd.is_nan() => assert!(!f32::from_bits(y).is_finite()),
                    _ => assert_eq!(y, 0x7FC0_0000),
                }
            }
        }
    }
}

#[test]
fn any_axis_may_be_empty_and_any_tensor_strided() {
    let (rng, bias) = (&mut rng(7), TensorView::from(&[1f32, -2.0, 3.0][..]));
    for context in contexts_of_any_size() {
        for scheme in [Scheme::INT8_ROW, Scheme::MXFP4.axis(0), GgufFormat::Q4_K.into()] {
            let product = |rng: &mut Rng, x: &[usize], shape, bias| {
                let w = context.prepare(&quantized(rng, shape, scheme).view()).unwrap();
                context.linear(&random(rng, x, F32).view(), &w, bias, with(w.fastest_activations())).unwrap()
            };
            assert_eq!(floats(&product(rng, &[2, 0], [3, 0], Some(&bias))), [1.0, -2.0, 3.0, 1.0, -2.0, 3.0]);
            assert_eq!(product(rng, &[2, 0, 256], [3, 256], None).shape(), [2, 0, 3]);
            assert_eq!(product(rng, &[256], [0, 256], None).shape(), [0]);
        }
        let (w, x) = (random(rng, &[50, 37], BF16), random(rng, &[50, 2, 3], F16));
        let (w, x) = (w.view().transpose(&[1, 0]).unwrap(), x.view().transpose(&[2, 1, 0]).unwrap());
        let dense = |x: &TensorView<'_>| floats(&cast(x, F32, CastOptions::new()).unwrap());
        let mut y = [0f32; 6 * 37];
        let (prepared, mut out) =
            (context.prepare_plain(&w).unwrap(), TensorViewMut::new(&mut y, &[3, 2, 37]).unwrap());
        context.linear_into(&x, &prepared, None, with(Float), &mut out).unwrap();
        assert_eq!(y.map(f32::to_bits)[..], by_formula(&dense(&x), &dense(&w), &[0.0; 37], 50));
        let halves = context.linear(&x, &prepared, None, with(Float)).unwrap();
        assert_eq!(halves.as_bytes(), tensor_of(&y, &[3, 2, 37], F16).as_bytes());
    }
}

#[test]
fn a_named_scheme_grows_by_at_most_eight_percent() {
    let x = random(&mut rng(8), &[128, 1024], F32);
    for scheme in Scheme::named() {
        let q = in_scheme(&x, scheme);
        let bits = |bytes| bytes as f64 * 8.0 / x.view().len() as f64;
        // These have no layout of their own: the manual gives the bits of the ones that they are widened to.
        let most = match scheme.gguf_format() {
            Some(format) if !format.can_quantize() => 4.7,
            Some(GgufFormat::Q1_0 | GgufFormat::TQ1_0) => 2.2,
            _ => 1.08 * bits(q.nbytes()),
        };
        let found = bits(prepare(&q.view()).unwrap().nbytes());
        assert!(found <= most, "{scheme}: {found} bits");
    }
}

#[test]
fn errors_name_the_values() {
    let rng = &mut rng(9);
    let w = prepare(&quantized(rng, [3, 64], Scheme::FP8_ROW).view()).unwrap();
    let (x, short) = (random(rng, &[2, 64], F32), random(rng, &[2, 5], F32));
    let says = |result: Result<Tensor>, words: &str| {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    };
    says(
        linear(&short.view(), &w, None, with(Float)),
        "[2, 5], but weights of shape [3, 64] need a last axis of 64",
    );
    says(linear(&x.view(), &w, Some(&short.view()), with(Float)), "need the shape [3]");
    says(linear(&x.view(), &w, None, with(Int8)), "weights of fp8-row take only float");
    says(linear(&[0i32; 64][..].into(), &w, None, with(Float)), "does not take int32");
    says(gather_prepared(&w, &[3][..].into(), F32), "index 3");
    assert!(prepare_plain(&[1f32][..].into()).unwrap_err().to_string().contains("[1]"));
    assert!(
        prepare_plain(&TensorView::new(&[1i8], &[1, 1]).unwrap()).unwrap_err().to_string().contains("int8")
    );
}
