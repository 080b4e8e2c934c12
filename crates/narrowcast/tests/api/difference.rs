//! The difference between two tensors, against sums over the values that a cast to f64 shows.

use narrowcast::{DType, Difference, TensorView};

use crate::support::*;

#[track_caller]
fn check(reference: &TensorView<'_>, x: &TensorView<'_>) -> Difference {
    let (mut sums, mut largest, mut unequal) = ([0.0; 2], 0f64, 0);
    for (was, is) in values_of(reference).into_iter().zip(values_of(x)) {
        if was.is_finite() && is.is_finite() {
            sums = [sums[0] + (is - was).powi(2), sums[1] + was * was];
            largest = largest.max((is - was).abs());
        } else {
            unequal += usize::from(was != is && !(was.is_nan() && is.is_nan()));
        }
    }
    let expected = scalar().difference(reference, x).unwrap();
    for (found, sum) in [expected.squared_error, expected.squared_reference].into_iter().zip(sums) {
        assert!(
            found == sum || (found - sum).abs() <= 1e-11 * sum,
            "{found} for {sum}: {reference:?}, {x:?}"
        );
    }
    assert_eq!((expected.max_abs_error, expected.non_finite_count), (largest, unequal));
    for context in contexts() {
        let found = context.difference(reference, x).unwrap();
        assert_same(&found.to_words(), &expected.to_words(), |_| {
            format!("{context:?}: {reference:?}, {x:?}")
        });
    }
    expected
}

fn wave(len: usize, step: f32) -> Vec<f32> {
    (0..len).map(|index| 5.0 * (step * index as f32).sin()).collect()
}

#[test]
fn every_type_against_floats_of_each_width() {
    for (dtype, other) in numeric().flat_map(|dtype| [DType::BF16, DType::F64].map(|other| (dtype, other))) {
        let [a, b] = [(dtype, 1.0), (other, 1.1)].map(|(to, step)| tensor_of(&wave(2100, step), &[2100], to));
        assert!(check(&a.view(), &b.view()).squared_error > 0.0);
        check(&b.view(), &a.view());
        let bytes = random_values(&mut rng(1), dtype, 2100);
        check(&TensorView::from_unpacked_bytes(dtype, &bytes, &[2100]).unwrap(), &b.view());
    }
}

#[test]
fn one_odd_pair_is_found_at_every_position() {
    let (nan, inf) = (f32::NAN, f32::INFINITY);
    for (pair, unequal) in [
        ([1.0, 3.0], 0),
        ([nan, 1.0], 1),
        ([1.0, -inf], 1),
        ([inf, inf], 0),
        ([inf, -inf], 1),
        ([nan, -nan], 0),
    ] {
        for (len, at) in (0..50).map(|at| (50, at)).chain((1..50).map(|len| (len, len - 1))) {
            let [a, b] =
                pair.map(|odd| (0..len).map(|index| if index == at { odd } else { 2.0 }).collect::<Vec<_>>());
            assert_eq!(check(&a[..].into(), &b[..].into()).non_finite_count, unequal);
        }
    }
}

#[test]
fn squares_of_the_largest_and_smallest_f32_are_kept() {
    for value in [f32::MAX, f32::from_bits(1)] {
        let found = check(&[value][..].into(), &[-value][..].into());
        assert_eq!(found.squared_error, 4.0 * f64::from(value).powi(2));
    }
}

#[test]
fn strides_do_not_change_the_bits() {
    let [a, b] = [1.0, 1.1].map(|step| tensor_of(&wave(400 * 333, step), &[400, 333], DType::F16));
    let [a, b] = [&a, &b].map(|side| side.view().transpose(&[1, 0]).unwrap());
    let dense = narrowcast::cast(&b, DType::F32, Default::default()).unwrap();
    assert_eq!(check(&a, &b), check(&a, &dense.view()));
}

#[test]
fn nothing_has_no_difference_and_other_shapes_are_refused() {
    let empty = TensorView::from_bytes(DType::F32, &[], &[3, 0]).unwrap();
    assert_eq!(check(&empty, &empty), Difference::default());
    let error = narrowcast::difference(&empty, &[1f32][..].into()).unwrap_err();
    assert!(error.to_string().contains("[3, 0] and [1]"), "{error}");
}

#[test]
fn integers_of_64_bits_lose_nothing() {
    const EDGE: i64 = 1 << 53;
    let largest = |reference: TensorView<'_>, x: TensorView<'_>| {
        let found = scalar().difference(&reference, &x).unwrap();
        assert!(contexts().all(|context| context.difference(&reference, &x).unwrap() == found));
        assert_eq!(found.squared_error, found.max_abs_error.powi(2));
        found.max_abs_error
    };
    assert_eq!(largest([5, EDGE][..].into(), [5, EDGE + 1][..].into()), 1.0);
    assert_eq!(largest([i64::MIN][..].into(), [i64::MIN + 3][..].into()), 3.0);
    assert_eq!(largest([u64::MAX][..].into(), [u64::MAX - 2][..].into()), 2.0);
    assert_eq!(largest([i64::MAX][..].into(), [1u64 << 63][..].into()), 1.0);
    assert_eq!(largest([i64::MIN][..].into(), [u64::MAX][..].into()), 1.5 * 2f64.powi(64));
    assert_eq!(largest([EDGE as f64][..].into(), [EDGE + 1][..].into()), 1.0);
    assert_eq!(largest([u64::MAX][..].into(), [2f32.powi(64)][..].into()), 1.0);
    let strided = TensorView::new(&[EDGE + 1, 9, 0, 9], &[2, 2]).unwrap().slice_axis(1, 0..1).unwrap();
    assert_eq!(largest(strided, TensorView::new(&[EDGE, 0], &[2, 1]).unwrap()), 1.0);
}

#[test]
fn errors_are_true_over_the_whole_range_of_f64() {
    let near =
        |found: f64, expected: f64| assert!((found / expected - 1.0).abs() < 1e-12, "{found} for {expected}");
    let of = |reference: &[f64], x: &[f64]| {
        let found = scalar().difference(&reference.into(), &x.into()).unwrap();
        assert!(contexts().all(|context| context.difference(&reference.into(), &x.into()).unwrap() == found));
        found
    };
    for size in [1e200, 1e-200, 1e307, 1e153, 1e-136, 1e-160, f64::from_bits(4), 1.0] {
        let found = of(&[4.0 * size; 5000], &[5.0 * size; 5000]);
        near(found.relative_error(), 0.25);
        near(found.rms_error(5000), size);
        // Pieces that are each in range can leave it together.
        let mut merged = Difference::default();
        (0..400).for_each(|_| merged.merge(of(&[4.0 * size, 0.0], &[5.0 * size, 0.0])));
        near(merged.relative_error(), 0.25);
        near(merged.rms_error(400), size);
    }
    near(of(&[f64::MAX], &[f64::MIN]).relative_error(), 2.0);
    near(of(&[1e100, 0.0], &[1e100, 1e-100]).relative_error(), 1e-200);
    near(of(&[1e200, 0.0], &[1e200, 1e-200]).rms_error(1), 1e-200);
    assert_eq!(
        [of(&[0.0], &[1e-200]), of(&[0.0], &[0.0])].map(|found| found.relative_error()),
        [f64::INFINITY, 0.0]
    );
    for len in 1..2000 {
        assert_eq!(of(&[0.0], &[3.0]).rms_error(len), (9.0 / len as f64).sqrt());
    }
}
