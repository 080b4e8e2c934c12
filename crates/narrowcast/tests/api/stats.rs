//! IsNaN and statistics, against the values that a cast to f64 shows.

use narrowcast::{DType, TensorView};

use crate::support::*;

fn floats() -> impl Iterator<Item = DType> {
    numeric().filter(|dtype| dtype.is_float())
}

#[track_caller]
fn check(x: &TensorView<'_>) {
    let values = values_of(x);
    let count = |wanted: fn(&&f64) -> bool| values.iter().filter(wanted).count() as u64;
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let expected = [
        count(|value| value.is_nan()),
        count(|&&value| value == f64::INFINITY),
        count(|&&value| value == f64::NEG_INFINITY),
        values.iter().position(|value| !value.is_finite()).map_or(u64::MAX, |index| index as u64),
        finite().min_by(f64::total_cmp).map_or(u64::MAX, f64::to_bits),
        finite().max_by(f64::total_cmp).map_or(u64::MAX, f64::to_bits),
    ];
    let nans: Vec<u8> = values.iter().map(|value| value.is_nan().into()).collect();
    for context in contexts() {
        let what = |_| format!("{context:?}: {x:?}");
        assert_same(&context.stats(x).unwrap().to_words(), &expected, what);
        assert_same(context.is_nan(x).unwrap().as_bytes(), &nans, what);
    }
}

#[test]
fn every_short_code_alone_and_together() {
    for dtype in floats().filter(|dtype| dtype.bits() <= 16) {
        let bytes = to_bytes(dtype, &(0..1 << dtype.bits().max(8)).collect::<Vec<_>>());
        check(&TensorView::from_unpacked_bytes(dtype, &bytes, &[bytes.len() / size(dtype)]).unwrap());
        for code in bytes.chunks(size(dtype)).step_by(if dtype.bits() == 16 { 64 } else { 1 }) {
            check(&TensorView::from_unpacked_bytes(dtype, &code.repeat(65), &[65]).unwrap());
        }
    }
}

#[test]
fn one_odd_value_is_found_at_every_position() {
    for dtype in floats() {
        for odd in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -0.0, 4.0] {
            for (len, at) in (0..200).map(|at| (200, at)).chain((1..70).map(|len| (len, len - 1))) {
                let mut values = vec![if odd == 0.0 { 0.0 } else { 1.0 }; len];
                values[at] = odd;
                check(&tensor_of(&values, &[len], dtype).view());
            }
        }
    }
}

#[test]
fn runs_long_enough_to_be_read_out_of_order() {
    for dtype in [DType::F64, DType::BF16, DType::F8E4M3Fn, DType::F6E2M3] {
        let count = (2 << 20) * 8 / dtype.bits() + 1001;
        let mut values = vec![1.0; count];
        // The later one lies at the start of a stream, and so is met first.
        (values[count / 5], values[count / 4 + 3000], values[count / 2], values[count - 1]) =
            (f32::NAN, f32::NAN, -6.0, 6.0);
        check(&tensor_of(&values, &[count], dtype).view());
    }
}

#[test]
fn nothing_has_no_range_and_integers_are_refused() {
    floats().for_each(|dtype| check(&TensorView::from_bytes(dtype, &[], &[3, 0]).unwrap()));
    let integers = TensorView::new(&[1], &[]).unwrap();
    assert!(narrowcast::stats(&integers).unwrap_err().to_string().contains("does not take int32"));
    assert!(narrowcast::is_nan(&integers).unwrap_err().to_string().starts_with("IsNaN does not take"));
}
