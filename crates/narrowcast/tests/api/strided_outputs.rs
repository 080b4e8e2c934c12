//! Outputs with strides: the elements get the results, and the gaps stay as they are.

use narrowcast::*;
use rand::RngExt;
use rand::seq::IteratorRandom;

use crate::random_layout::*;
use crate::support::*;

/// Has `operator` fill a view with random strides, and compares that with `expected`, which is not packed.
fn check(
    rng: &mut Rng,
    expected: &Tensor,
    operator: impl Fn(&Context, &mut TensorViewMut<'_>) -> narrowcast::Result<()>,
) {
    let (dtype, shape) = (expected.dtype(), expected.shape());
    let layout = loop {
        let layout = Layout::with_shape(rng, dtype, shape.into());
        if !layout.strides.contains(&0) {
            break layout;
        }
    };
    let before = random_bytes(rng, layout.buffer_len * size(dtype));
    let mut wanted = before.clone();
    for ((_, place), result) in layout.elements(&before).zip(expected.as_bytes().chunks(size(dtype))) {
        wanted[place.as_ptr().addr() - before.as_ptr().addr()..][..size(dtype)].copy_from_slice(result);
    }
    for context in contexts_of_any_size().chain([Context::without_environment().with_checked(true)]) {
        let mut buffer = before.clone();
        let mut whole = TensorViewMut::from_unpacked_bytes(dtype, &mut buffer, &[layout.buffer_len]).unwrap();
        operator(&context, &mut whole.as_strided(shape, &layout.strides, layout.offset).unwrap()).unwrap();
        drop(whole);
        assert_same(&buffer, &wanted, |_| format!("{context:?}: {layout:?}"));
    }
}

fn unpacked(tensor: Tensor) -> Tensor {
    if tensor.dtype().is_sub_byte() { unpack(&tensor.view()).unwrap() } else { tensor }
}

#[test]
fn casts_go_into_any_strides() {
    for seed in 0..600 {
        let rng = &mut rng(seed);
        let [from, to] = [(); 2].map(|()| numeric().choose(rng).unwrap());
        let to = if seed % 8 == 0 { from } else { to };
        let layout = Layout::random(rng, from);
        let buffer = random_bytes(rng, layout.buffer_len * size(from));
        let packed = (from.is_sub_byte() && rng.random()).then(|| pack(&layout.view(&buffer)).unwrap());
        let (x, options) = (packed.as_ref().map_or(layout.view(&buffer), Tensor::view), CastOptions::new());
        check(rng, &unpacked(cast(&x, to, options).unwrap()), |context, out| {
            context.cast_into(&x, options, out)
        });
        let bits = RandomBits::new(seed);
        if let Ok(expected) = cast_stochastic(&x, to, options, bits) {
            check(rng, &unpacked(expected), |context, out| {
                context.cast_stochastic_into(&x, options, bits, out)
            });
        }
    }
}

#[test]
fn the_other_operators_go_through_a_stand_in() {
    for seed in 0..60 {
        let rng = &mut rng(seed);
        let shape = [3, rng.random_range(2..40), rng.random_range(1..200)];
        let bytes = random_values(rng, DType::F32, shape.iter().product());
        let x = TensorView::from_bytes(DType::F32, &bytes, &shape).unwrap();
        let (reduce, arg, top) = (ReduceOptions::new(), ArgOptions::new(), TopKOptions::new().axis(1));
        check(rng, &reduce_max(&x, &[1], reduce).unwrap(), |context, out| {
            context.reduce_max_into(&x, &[1], reduce, out)
        });
        check(rng, &arg_max(&x, arg).unwrap(), |context, out| context.arg_max_into(&x, arg, out));
        let (values, indices) = top_k(&x, 2, top).unwrap();
        check(rng, &values, |context, out| {
            context.top_k_into(&x, 2, top, out, &mut indices.clone().view_mut())
        });
        let (parts, join) = ([x.clone(), x.clone()], ConcatOptions::new().axis(1));
        check(rng, &concat(&parts, join).unwrap(), |context, out| context.concat_into(&parts, join, out));
        let q = quantize(&x, Scheme::MXFP8, QuantizeOptions::new()).unwrap();
        check(rng, &q.scales, |context, out| {
            context
                .quantize_into(&x, q.scheme, QuantizeOptions::new(), &mut q.codes.clone().view_mut(), out)
                .map(drop)
        });
        check(rng, &dequantize(&q.view(), DType::F16).unwrap(), |context, out| {
            context.dequantize_into(&q.view(), out)
        });
    }
}

#[test]
fn a_packed_cache_is_filled_a_token_at_a_time() {
    for width in [32, 320] {
        let (shape, options) = ([3, 5, width], QuantizeOptions::new());
        let bytes = random_values(&mut rng(0), DType::F32, shape.iter().product());
        let keys = TensorView::from_bytes(DType::F32, &bytes, &shape).unwrap();
        for context in contexts_of_any_size() {
            let (expected, plain) = (
                quantize(&keys, Scheme::MXFP6, options).unwrap(),
                cast(&keys, DType::I4, CastOptions::new()).unwrap(),
            );
            let zeros = keys.as_strided(&shape, &[0; 3], 0).unwrap();
            let (mut cache, mut nibbles) = (
                quantize(&zeros, Scheme::MXFP6, options).unwrap(),
                cast(&zeros, DType::I4, CastOptions::new()).unwrap(),
            );
            for token in [3..5, 0..1, 1..3] {
                let [mut codes, mut scales, mut nibbles] =
                    [&mut cache.codes, &mut cache.scales, &mut nibbles].map(Tensor::view_mut);
                let [codes, scales, nibbles] = &mut [&mut codes, &mut scales, &mut nibbles]
                    .map(|all| all.slice_axis(1, token.clone()).unwrap());
                let x = keys.slice_axis(1, token).unwrap();
                context.quantize_into(&x, Scheme::MXFP6, options, codes, scales).unwrap();
                context.cast_into(&x, CastOptions::new(), nibbles).unwrap();
            }
            let bytes = |q: &Quantized| [q.codes.as_bytes(), q.scales.as_bytes()].concat();
            assert_eq!(
                (bytes(&cache), nibbles.as_bytes()),
                (bytes(&expected), plain.as_bytes()),
                "{context:?}"
            );
        }
    }
}

#[test]
fn a_slice_of_a_reversed_view_starts_before_its_first_element() {
    let mut buffer = [0u16; 6];
    let mut whole = TensorViewMut::new(&mut buffer, &[6]).unwrap();
    let mut reversed = whole.as_strided(&[2, 3], &[-3, 1], 3).unwrap();
    cast_into(
        &TensorView::new(&[1, 2, 3], &[1, 3]).unwrap(),
        CastOptions::new(),
        &mut reversed.slice_axis(0, 1..2).unwrap(),
    )
    .unwrap();
    drop(reversed);
    drop(whole);
    assert_eq!(buffer, [1, 2, 3, 0, 0, 0]);
}

#[test]
fn views_that_overlap_share_a_byte_or_reach_outside_are_refused() {
    let mut bytes = [0u8; 8];
    let mut whole = TensorViewMut::new(&mut bytes, &[8]).unwrap();
    for (shape, strides) in [([2, 3], [0, 1]), ([3, 3], [1, 1]), ([2, 4], [3, 1])] {
        assert!(whole.as_strided(&shape, &strides, 0).unwrap_err().to_string().contains("elements overlap"));
    }
    assert!(whole.as_strided(&[3, 2], &[2, 3], 0).is_ok());
    assert!(TensorViewMut::new(&mut [0u8; 9], &[9]).unwrap().as_strided(&[3, 2], &[2, 4], 0).is_err());
    assert!(matches!(whole.as_strided(&[2, 4], &[5, 1], 0), Err(Error::OutOfBounds { .. })));
    assert!(whole.as_strided(&[4], &[2], 0).unwrap().as_strided(&[2], &[1], 0).is_err());
    drop(whole);
    let mut nibbles = TensorViewMut::from_bytes(DType::I4, &mut bytes, &[4, 4]).unwrap();
    for (axis, range) in [(1, 0..3), (1, 1..3)] {
        assert!(nibbles.slice_axis(axis, range).unwrap_err().to_string().contains("share a byte"));
    }
    assert!(nibbles.as_strided(&[3], &[1], 0).is_err() && nibbles.as_strided(&[2, 2], &[-4, 1], 4).is_err());
    assert!(TensorViewMut::from_strings(&mut [String::new()], &[1]).unwrap().slice_axis(0, 0..1).is_err());
}

#[test]
fn the_end_of_a_packed_view_can_be_filled_but_not_passed() {
    let mut bytes = [0xFFu8; 3];
    let mut five = TensorViewMut::from_bytes(DType::I4, &mut bytes, &[5]).unwrap();
    assert!(matches!(five.as_strided(&[6], &[1], 0), Err(Error::OutOfBounds { .. })));
    assert!(five.slice_axis(0, 3..5).is_err());
    cast_into(&[1i8, 2, 3][..].into(), CastOptions::new(), &mut five.slice_axis(0, 2..5).unwrap()).unwrap();
    drop(five);
    assert_eq!(bytes, [0xFF, 0x21, 0x03]);
}
