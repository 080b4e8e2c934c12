//! Each method against what plain ndarray code gives, on random shapes and layouts.

use narrowcast_ndarray::narrowcast::{self, GgufFormat, I4, QuantizeOptions, Scheme, TensorView, bf16, f16};
use narrowcast_ndarray::{ArrayExt, dequantize, into_array, view};
use ndarray::{Array, Array1, Array2, ArrayD, ArrayView1, ArrayViewD, Axis, Ix3, Slice, s};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

/// Calls `check` on arrays that are stepped, reversed, permuted and broadcast, with an axis of each.
fn for_each_array(check: impl Fn(ArrayViewD<'_, f32>, Axis)) {
    for seed in 0..400 {
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let rank = rng.random_range(1..5);
        let shape: Vec<usize> = (0..rank).map(|_| rng.random_range(1..[300, 70, 20, 9][rank - 1])).collect();
        // Few values give ties, and none is a zero of either sign.
        let whole = ArrayD::from_shape_simple_fn(shape, || match rng.random_range(-150..150) {
            0 => f32::INFINITY,
            number => number as f32 * 1.37,
        });
        let (mut x, mut order) = (whole.view(), Vec::from_iter(0..rank));
        for axis in (0..rank).map(Axis) {
            let start = rng.random_range(0..x.len_of(axis).div_ceil(4)) as isize;
            x.slice_axis_inplace(
                axis,
                Slice::new(start, None, [1, 1, -1, 2, -3, 1000][rng.random_range(0..6)]),
            );
        }
        order.shuffle(rng);
        let x = x.permuted_axes(order);
        let wider: Vec<usize> =
            x.shape().iter().map(|&len| if len == 1 { rng.random_range(1..5) } else { len }).collect();
        check(x.broadcast(wider).unwrap(), Axis(rng.random_range(0..rank)));
    }
}

/// The indices from the largest element down. Of equals, the first comes first.
fn descending(line: ArrayView1<'_, f32>) -> Vec<usize> {
    let mut order = Vec::from_iter(0..line.len());
    order.sort_by(|&a, &b| line[b].total_cmp(&line[a]));
    order
}

#[test]
fn casts_and_tests() {
    for_each_array(|x, _| {
        assert_eq!(x.cast::<f64>().unwrap(), x.mapv(f64::from));
        assert_eq!(x.cast::<i8>().unwrap(), x.mapv(|value| value as i8));
        assert_eq!(x.cast::<f16>().unwrap(), x.mapv(f16::from_f32));
        assert_eq!(x.cast::<bf16>().unwrap(), x.mapv(bf16::from_f32));
        let small = x.mapv(|value| value as i32 % 8);
        assert_eq!(small.t().cast::<I4>().unwrap(), small.t().mapv(|value| I4::new(value as i8).unwrap()));
        assert_eq!(x.is_inf().unwrap(), x.is_infinite());
    });
}

#[test]
fn reductions() {
    for_each_array(|x, axis| {
        assert_eq!(x.reduce_max(axis).unwrap(), x.fold_axis(axis, f32::NEG_INFINITY, |a, &b| a.max(b)));
        assert_eq!(x.reduce_min(axis).unwrap(), x.fold_axis(axis, f32::INFINITY, |a, &b| a.min(b)));
        assert_eq!(x.reduce_max_abs(axis).unwrap(), x.abs().fold_axis(axis, 0f32, |a, &b| a.max(b)));
        assert_eq!(x.reduce_max_all().ok(), x.iter().copied().reduce(f32::max));
        assert_eq!(x.reduce_min_all().ok(), x.iter().copied().reduce(f32::min));
    });
}

#[test]
fn searches() {
    for_each_array(|x, axis| {
        assert_eq!(x.arg_max::<u16>(axis).unwrap(), x.map_axis(axis, |line| descending(line)[0] as u16));
        assert_eq!(x.arg_min::<i64>(axis).unwrap(), (-&x).map_axis(axis, |line| descending(line)[0] as i64));
        let k = x.len_of(axis).div_ceil(3);
        let (values, indices) = x.top_k::<u32>(k, axis).unwrap();
        for ((line, values), indices) in
            x.lanes(axis).into_iter().zip(values.lanes(axis)).zip(indices.lanes(axis))
        {
            let best = &descending(line)[..k];
            assert_eq!(indices.mapv(|index| index as usize).to_vec(), best);
            assert_eq!(values, line.select(Axis(0), best));
        }
    });
}

#[test]
fn quantization_does_not_depend_on_the_layout() {
    for_each_array(|x, _| {
        let (dense, options) = (Vec::from_iter(x.iter().copied()), QuantizeOptions::new());
        let expected =
            narrowcast::quantize(&TensorView::new(&dense, x.shape()).unwrap(), Scheme::NVFP4, options)
                .unwrap();
        let values: ArrayD<bf16> = dequantize(&x.quantize(Scheme::NVFP4, options).unwrap().view()).unwrap();
        let expected: ArrayD<bf16> = dequantize(&expected.view()).unwrap();
        assert_eq!(values.mapv(bf16::to_bits), expected.mapv(bf16::to_bits));
    });
    let x = Array2::from_shape_fn([64, 3], |(row, column)| ((row + column) % 16) as f32 - 8.0);
    let blocks = x.t().quantize_gguf(GgufFormat::Q4_0, None).unwrap();
    assert_eq!(
        (blocks.dim(), blocks.dequantize_gguf::<f32>(GgufFormat::Q4_0).unwrap()),
        ((3, 36), x.t().to_owned())
    );
}

#[test]
fn gaps_are_left_to_their_owner() {
    let mut x = Array1::from_iter((0..10_000).map(|index| index as f32));
    let (evens, mut odds) = x.multi_slice_mut((s![..;2], s![1..;2]));
    let tensor = view(&evens).unwrap();
    odds.fill(f32::NAN);
    assert_eq!(narrowcast::stats(&tensor).unwrap().nan_count, 0);
}

#[test]
fn empty_arrays_nans_and_errors() {
    let (empty, x) = (Array2::<f32>::zeros([0, 3]), Array::from_elem([2, 300], 1f32));
    assert_eq!(empty.cast::<u8>().unwrap().dim(), (0, 3));
    assert_eq!(empty.reduce_max_all().unwrap(), f32::NEG_INFINITY);
    assert!(ndarray::array![1.0, f32::NAN].reduce_max_all().unwrap().is_nan());
    let tensor = narrowcast::is_nan(&view(&x).unwrap()).unwrap();
    for (error, words) in [
        (x.reduce_max(Axis(2)).unwrap_err(), "axis 2"),
        (x.reduce_max(Axis(usize::MAX)).unwrap_err(), "axis"),
        (x.arg_max::<u8>(Axis(1)).unwrap_err(), "300"),
        (empty.arg_max::<u8>(Axis(0)).unwrap_err(), "axis 0"),
        (x.top_k::<u32>(3, Axis(0)).unwrap_err(), "3"),
        (into_array::<bool, Ix3>(tensor).unwrap_err(), "expected 3 axes, got 2"),
    ] {
        assert!(error.to_string().contains(words), "{error}");
    }
}
