//! Bad input gives an error that names it, and writes nothing.

use narrowcast::*;

#[track_caller]
fn says<T: std::fmt::Debug>(result: Result<T>, message: &str) {
    assert_eq!(result.unwrap_err().to_string(), message);
}

#[test]
fn views_must_fit_their_buffers() {
    says(TensorView::new(&[0u8; 5], &[2, 3]), "expected 6 elements, got 5");
    says(TensorView::from_bytes(DType::I4, &[0; 3], &[3]), "expected 2 bytes, got 3");
    says(TensorViewMut::from_unpacked_bytes(DType::I4, &mut [0u8; 2], &[3]), "expected 3 bytes, got 2");
    says(
        TensorView::from_bytes(DType::String, &[], &[0]),
        "a view of bytes does not take string; it takes any other type",
    );
    says(TensorView::new(&[0u8], &[1; 65]), "rank 65 is above the limit of 64");
    for shape in [&[usize::MAX, 2][..], &[usize::MAX / 2, 3, 0], &[usize::MAX / 4]] {
        assert_eq!(
            TensorView::from_bytes(DType::F64, &[], shape).unwrap_err(),
            Error::SizeOverflow { shape: shape.into() }
        );
    }

    let x = TensorView::from(&[0i32; 6][..]);
    says(x.as_strided(&[2, 3], &[3], 0), "expected 2 strides, got 1");
    says(
        x.as_strided(&[2, 3], &[3, 1], 1),
        "shape [2, 3] with strides [3, 1] from offset 1 reaches outside a buffer of 6 elements",
    );
    for (stride, offset) in [(-1, 0), (isize::MIN, 5), (isize::MAX, 0), (1, usize::MAX)] {
        assert!(matches!(x.as_strided(&[2, 2], &[stride, stride], offset), Err(Error::OutOfBounds { .. })));
    }
    says(x.as_strided(&[2, 3], &[3, 1], 0).unwrap().transpose(&[0, -2]), "axis 0 is named twice");
    let packed = TensorView::from_bytes(DType::U2, &[0], &[4]).unwrap();
    assert!(matches!(packed.as_strided(&[2], &[2], 0), Err(Error::InvalidLayout { .. })));
}

#[test]
fn strides_that_reach_no_element_may_be_anything() {
    let x = TensorView::from(&[3i32, 4][..]);
    for (shape, strides) in
        [([1, 2], [isize::MIN, 1]), ([2, 1], [-0, isize::MAX]), ([0, 2], [isize::MAX, isize::MIN])]
    {
        let x = x.as_strided(&shape, &strides, 0).unwrap();
        assert_eq!(cast(&x, DType::F32, CastOptions::new()).unwrap().shape(), shape);
        for axis in [0, 1] {
            assert!(reduce_max(&x, &[axis], ReduceOptions::new()).is_ok());
            let parts = split_to_sequence_owned(&x, Split::Ones, SplitOptions::new().axis(axis)).unwrap();
            assert_eq!(parts.len(), shape[axis as usize]);
        }
    }
}

#[test]
fn elements_are_lent_only_where_that_is_sound() {
    let words = [0u32; 3];
    let unaligned = TensorView::from_bytes(DType::F32, &bytemuck::bytes_of(&words)[1..9], &[2]).unwrap();
    says(unaligned.as_slice::<f32>(), "unusable float32 tensor: it is not aligned; `to_vec` copies it");
    says(unaligned.as_slice::<i32>(), "expected dtype int32, got float32");
    assert_eq!(unaligned.to_vec::<f32>().unwrap(), [0.0; 2]);
    assert!(unaligned.as_strided(&[2], &[0], 0).unwrap().as_bytes().is_err());
}

#[test]
fn operators_name_the_types_that_they_take() {
    let of = |dtype| TensorView::from_bytes(dtype, &[], &[0]).unwrap();
    says(
        cast(&of(DType::F32), DType::Complex64, CastOptions::new()),
        "Cast does not take complex64; it takes any type but the complex ones",
    );
    says(is_inf(&of(DType::I8), IsInfOptions::new()), "IsInf does not take int8; it takes the float types");
    says(
        reduce_max(&of(DType::I4), &[], ReduceOptions::new()),
        "ReduceMax does not take int4; it takes numeric types of a byte or more",
    );
    says(
        split_to_sequence(&of(DType::U2), Split::Ones, SplitOptions::new()),
        "SplitToSequence does not take uint2; it takes types of a byte or more",
    );
    says(pack(&of(DType::U8)), "pack does not take uint8; it takes the 6-, 4- and 2-bit types");
    assert!("fp8".parse::<DType>().unwrap_err().to_string().contains("float8_e4m3fn (FLOAT8E4M3FN, 17)"));
    says("UP".parse::<RoundMode>(), r#"round_mode is "UP"; expected up, down or nearest"#);
}

#[test]
fn axes_and_splits_are_checked() {
    let x = TensorView::new(&[0f32; 8], &[4, 2]).unwrap();
    let reduce = |axes: &[i64]| reduce_max(&x, axes, ReduceOptions::new());
    says(reduce(&[2]), "axis 2 is out of range for rank 2");
    says(reduce(&[i64::MIN]), "axis -9223372036854775808 is out of range for rank 2");
    says(reduce(&[1, -1]), "axis 1 is named twice");

    let split = |split| split_to_sequence(&x, split, SplitOptions::new()).unwrap_err();
    assert_eq!(split(Split::Every(0)), Error::InvalidSplitLength { length: 0 });
    assert_eq!(split(Split::Lengths(&[6, -2])), Error::InvalidSplitLength { length: -2 });
    assert_eq!(split(Split::Lengths(&[2])), Error::SplitSumMismatch { sum: 2, axis_len: 4 });
    assert_eq!(
        split(Split::Lengths(&[i64::MAX, i64::MAX, 6])),
        Error::SplitSumMismatch { sum: (1 << 64) + 4, axis_len: 4 }
    );
    says(
        split_to_sequence(&TensorView::new(&[0u8], &[]).unwrap(), Split::Ones, SplitOptions::new()),
        "axis 0 is out of range for rank 0",
    );
}

#[test]
fn a_wrong_output_stays_untouched() {
    let x = TensorView::new(&[1f32; 6], &[2, 3]).unwrap();
    let (mut a, mut b) = ([9f32; 3], [9f32; 3]);
    says(cast_slice(&[1u8; 2], &mut a), "expected 2 output elements, got 3");
    let mut outs = [TensorViewMut::new(&mut a, &[1, 3]).unwrap(), TensorViewMut::new(&mut b, &[3]).unwrap()];
    says(
        cast_into(&x, CastOptions::new(), &mut outs[0]),
        "the output has shape [1, 3], but the result has shape [2, 3]",
    );
    says(is_inf_into(&x, IsInfOptions::new(), &mut outs[0]), "expected dtype bool, got float32");
    says(
        reduce_max_into(&x, &[0], ReduceOptions::new(), &mut outs[1]),
        "the output has shape [3], but the result has shape [1, 3]",
    );
    says(
        split_to_sequence_into(&x, Split::Every(2), SplitOptions::new(), &mut outs),
        "expected 1 outputs, got 2",
    );
    // The first part would fit, and must not be written either.
    assert!(split_to_sequence_into(&x, Split::Ones, SplitOptions::new(), &mut outs).is_err());
    drop(outs);
    assert_eq!([a, b], [[9.0; 3]; 2]);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn absurd_sizes_are_errors_and_not_aborts() {
    let huge = TensorView::from(&[1u8][..]).as_strided(&[1 << 20, 1 << 39], &[0, 0], 0).unwrap();
    assert_eq!(
        cast(&huge, DType::I8, CastOptions::new()).unwrap_err(),
        Error::OutOfMemory { bytes: 1 << 59 }
    );
    assert!(matches!(cast(&huge, DType::String, CastOptions::new()), Err(Error::OutOfMemory { .. })));
    assert!(matches!(huge.to_vec::<u8>(), Err(Error::OutOfMemory { .. })));
    assert!(matches!(
        split_to_sequence_owned(&huge, Split::Ones, SplitOptions::new()),
        Err(Error::OutOfMemory { .. })
    ));
    says(
        split_to_sequence(&huge, Split::Ones, SplitOptions::new().axis(1)),
        "a split into 549755813888 parts is above the limit of 16777216",
    );
    assert_eq!(reduce_max(&huge, &[], ReduceOptions::new()).unwrap().as_bytes(), [1]);

    let empty = TensorView::from_bytes(DType::F64, &[], &[1 << 61, 0]).unwrap();
    assert!(matches!(reduce_max(&empty, &[1], ReduceOptions::new()), Err(Error::SizeOverflow { .. })));
}
