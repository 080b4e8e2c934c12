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
    says(unaligned.as_slice::<i32>(), "expected dtype int32 for `self`, got float32");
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
        reduce_max(&of(DType::Complex64), &[], ReduceOptions::new()),
        "ReduceMax does not take complex64; it takes the numeric types",
    );
    says(
        arg_min(&of(DType::Complex64), ArgOptions::new()),
        "ArgMin does not take complex64; it takes the numeric types",
    );
    says(
        cast_stochastic(&of(DType::F32), DType::I8, CastOptions::new(), RandomBits::new(0)),
        "stochastic rounding does not take int8; it takes targets of float16, bfloat16, signed float8, FP6 or FP4",
    );
    says(
        dynamic_quantize_linear(&of(DType::F64)),
        "DynamicQuantizeLinear does not take float64; it takes float32, float16 or bfloat16",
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
    says(is_inf_into(&x, IsInfOptions::new(), &mut outs[0]), "expected dtype bool for `out`, got float32");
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

#[test]
fn searches_and_joins_name_the_values_at_fault() {
    let zeros = [0f32; 600];
    let of = |shape: &[usize]| TensorView::new(&zeros[..shape.iter().product()], shape).unwrap();
    let as_type = |dtype| ArgOptions::new().index_dtype(Some(dtype));
    says(arg_max(&of(&[2, 3]), ArgOptions::new().axis(-3)), "axis -3 is out of range for rank 2");
    says(arg_max(&of(&[]), ArgOptions::new()), "axis 0 is out of range for rank 0");
    says(
        arg_max(&of(&[0, 3]), ArgOptions::new()),
        "axis 0 of shape [0, 3] is empty, so it has no index to give",
    );
    says(arg_min_slice::<u8>(&[]), "axis 0 of shape [0] is empty, so it has no index to give");
    says(arg_max(&of(&[257]), as_type(DType::U8)), "uint8 cannot hold the indices of an axis of length 257");
    says(arg_max(&of(&[129]), as_type(DType::I8)), "int8 cannot hold the indices of an axis of length 129");
    assert!(
        arg_max(&of(&[256]), as_type(DType::U8)).is_ok() && arg_max(&of(&[128]), as_type(DType::I8)).is_ok()
    );
    says(
        arg_max(&of(&[2]), as_type(DType::Bool)),
        "ArgMax does not take bool; it takes indices that are integers of 8 to 64 bits",
    );
    says(top_k(&of(&[2, 3]), 4, TopKOptions::new()), "k is 4, but the axis has length 3");

    let (joined, stacked) = (ConcatOptions::new().axis(-1), ConcatOptions::new().new_axis(true));
    says(concat(&[], joined), "there are no parts; expected at least one");
    says(
        split_to_sequence(&of(&[3]), Split::Parts(0), SplitOptions::new()),
        "there are no parts; expected at least one",
    );
    says(
        concat(&[of(&[2, 3]), of(&[2, 0]), of(&[1, 3])], joined),
        "part 2 has shape [1, 3], but part 0 has shape [2, 3]; they may differ only along axis 1",
    );
    says(
        concat(&[of(&[2]), of(&[3])], stacked),
        "part 1 has shape [3], but part 0 has shape [2]; stacked parts must have one shape",
    );
    says(
        concat(&[of(&[2]), [1u8][..].into()], joined),
        "part 1 has dtype uint8, but part 0 has dtype float32",
    );
    says(concat(&[of(&[1; MAX_RANK])], stacked), "rank 65 is above the limit of 64");
    let huge = of(&[1]).as_strided(&[isize::MAX as usize], &[0], 0).unwrap();
    let (parts, out) =
        ([huge.clone(), huge.clone(), huge], &mut TensorViewMut::new(&mut [0u8; 0], &[0]).unwrap());
    assert!(matches!(concat(&parts, joined), Err(Error::SizeOverflow { .. })));
    assert!(matches!(concat_into(&parts, joined, out), Err(Error::SizeOverflow { .. })));

    let (mut values, mut indices) = ([7f32; 2], [7u8; 3]);
    let outs = (
        &mut TensorViewMut::new(&mut values, &[2]).unwrap(),
        &mut TensorViewMut::new(&mut indices, &[3]).unwrap(),
    );
    says(
        top_k_into(&of(&[5]), 2, TopKOptions::new(), outs.0, outs.1),
        "the output has shape [3], but the result has shape [2]",
    );
    assert_eq!((values, indices), ([7.0; 2], [7; 3]));
}
