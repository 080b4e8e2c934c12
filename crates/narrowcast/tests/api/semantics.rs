//! The manual's rules and examples as literal values, on every backend.

use narrowcast::{
    CastOptions, DType, DType::*, ReduceOptions, RoundMode, Split, SplitOptions, TensorView, TensorViewMut,
};

use crate::support::*;

const DEFAULT: CastOptions = CastOptions::new();
const NO_SATURATE: CastOptions = DEFAULT.saturate(false);
const INF: f32 = f32::INFINITY;
const NAN: f32 = f32::from_bits(0x7FC0_0000);

#[track_caller]
fn check(from: DType, codes: &[u64], to: DType, options: CastOptions, expected: &[u64]) {
    for context in contexts() {
        let what = |at: usize| format!("{context:?}: {from} {:X} to {to}", codes[at]);
        assert_same(&cast_codes(&context, codes, from, to, options), expected, what);
    }
}

#[track_caller]
fn from_f32(values: &[f32], to: DType, options: CastOptions, expected: &[u64]) {
    check(F32, &bits(values), to, options, expected);
}

fn bits(values: &[f32]) -> Vec<u64> {
    values.iter().map(|value| value.to_bits().into()).collect()
}

#[test]
fn packing() {
    let examples: [(DType, &[u8], &[u8]); 3] = [
        (I4, &[1, 0xE, 3], &[0xE1, 0x03]),
        (I2, &[3; 5], &[0xFF, 0x03]),
        (F6E2M3, &[1, 2, 3, 4, 0x3F], &[0x81, 0x30, 0x10, 0x3F]),
    ];
    for (context, (dtype, codes, packed)) in
        contexts().flat_map(|context| examples.map(|e| (context.clone(), e)))
    {
        let shape = [codes.len()];
        // Neither the unused bits of a byte nor the spare bits of the stream count.
        let noisy_codes: Vec<u8> = codes.iter().map(|code| code | 0xFF << dtype.bits()).collect();
        let mut noisy_packed = packed.to_vec();
        *noisy_packed.last_mut().unwrap() |= 0xC0;
        let unpacked = TensorView::from_unpacked_bytes(dtype, &noisy_codes, &shape).unwrap();
        let stream = TensorView::from_bytes(dtype, &noisy_packed, &shape).unwrap();
        assert_eq!(context.pack(&unpacked).unwrap().as_bytes(), packed);
        assert_eq!(context.unpack(&stream).unwrap().as_bytes(), codes);
        assert_eq!(context.cast_like(&stream, &unpacked, DEFAULT).unwrap().as_bytes(), packed);
    }
}

#[test]
fn the_small_floats_at_their_limits() {
    // The last value in range, the first that overflows, ±Inf, ±NaN, -0, and a negative that underflows.
    let inputs = |last: f32| [last, last.next_up(), INF, -INF, NAN, -NAN, -0.0, -1e-7];
    let (e4m3uz, e5m2) = (248f32.next_down(), 61440f32.next_down());
    from_f32(&inputs(464.0), F8E4M3Fn, DEFAULT, &[0x7E, 0x7E, 0x7E, 0xFE, 0x7F, 0xFF, 0x80, 0x80]);
    from_f32(&inputs(464.0), F8E4M3Fn, NO_SATURATE, &[0x7E, 0x7F, 0x7F, 0xFF, 0x7F, 0xFF, 0x80, 0x80]);
    from_f32(&inputs(e5m2), F8E5M2, DEFAULT, &[0x7B, 0x7B, 0x7B, 0xFB, 0x7E, 0xFE, 0x80, 0x80]);
    from_f32(&inputs(e5m2), F8E5M2, NO_SATURATE, &[0x7B, 0x7C, 0x7C, 0xFC, 0x7E, 0xFE, 0x80, 0x80]);
    for (to, last) in [(F8E4M3Fnuz, e4m3uz), (F8E5M2Fnuz, e5m2)] {
        from_f32(&inputs(last), to, DEFAULT, &[0x7F, 0x7F, 0x7F, 0xFF, 0x80, 0x80, 0, 0]);
        from_f32(&inputs(last), to, NO_SATURATE, &[0x7F, 0x80, 0x80, 0x80, 0x80, 0x80, 0, 0]);
    }
    for options in [DEFAULT, NO_SATURATE] {
        from_f32(&inputs(7.5), F6E2M3, options, &[0x1F, 0x1F, 0x1F, 0x3F, 0x20, 0, 0x20, 0x20]);
        from_f32(&inputs(28.0), F6E3M2, options, &[0x1F, 0x1F, 0x1F, 0x3F, 0x20, 0, 0x20, 0x20]);
        from_f32(&inputs(6.0), F4E2M1, options, &[7, 7, 7, 0xF, 8, 0, 8, 8]);
    }
}

#[test]
fn wide_floats_overflow_to_infinity_and_keep_nan_payloads() {
    from_f32(&[65519.0, 65520.0, -1e9], F16, DEFAULT, &[0x7BFF, 0x7C00, 0xFC00]);
    check(F32, &[0xFF81_2345, 0x7F80_0001], BF16, DEFAULT, &[0xFFC1, 0x7FC0]);
    check(F32, &[0xFF81_2345, 0x7F80_0001], F16, DEFAULT, &[0xFE09, 0x7E00]);
    check(F32, &[0x7F80_0001], F64, DEFAULT, &[0x7FF8_0000_2000_0000]);
    check(F32, &[0x7F80_0001], F32, DEFAULT, &[0x7F80_0001]);
    check(F16, &[0x7C01], F32, DEFAULT, &[0x7FC0_2000]);
    check(BF16, &[0x7F81], F32, DEFAULT, &[0x7F81_0000]);
    check(BF16, &[0x7F81], F16, DEFAULT, &[0x7E08]);
    for (to, nan, sign) in [(F32, 0x7FC0_0000, 1 << 31), (F16, 0x7E00, 1 << 15), (BF16, 0x7FC0, 1 << 15)] {
        check(F8E4M3Fn, &[0x7F, 0xFF], to, DEFAULT, &[nan, sign | nan]);
        check(F8E5M2, &[0x7D, 0xFF], to, DEFAULT, &[nan, sign | nan]);
        check(F8E4M3Fnuz, &[0x80], to, DEFAULT, &[sign | nan]);
        check(F8E8M0, &[0xFF], to, DEFAULT, &[nan]);
    }
}

#[test]
fn e8m0() {
    let (least, most) = (f32::from_bits(0x0040_0000), 2f32.powi(127));
    check(F8E8M0, &[0, 127, 254], F32, DEFAULT, &bits(&[least, 1.0, most]));
    let values = [1.0, 1.125, 1.25, 1.5, 5.0];
    from_f32(&values, F8E8M0, DEFAULT, &[127, 128, 128, 128, 130]);
    from_f32(&values, F8E8M0, DEFAULT.round_mode(RoundMode::Down), &[127, 127, 127, 127, 129]);
    from_f32(&values, F8E8M0, DEFAULT.round_mode(RoundMode::Nearest), &[127, 127, 127, 128, 129]);
    let edges = [least, most, least.next_down(), 0.0, -1.0, most.next_up(), INF, NAN];
    for mode in [RoundMode::Up, RoundMode::Down, RoundMode::Nearest] {
        from_f32(&edges, F8E8M0, DEFAULT.round_mode(mode), &[0, 0xFE, 0, 0, 0, 0xFE, 0xFE, 0xFF]);
        from_f32(
            &edges,
            F8E8M0,
            NO_SATURATE.round_mode(mode),
            &[0, 0xFE, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF],
        );
    }
}

#[test]
fn integers_and_bools() {
    from_f32(&[1.9, -1.9, 300.0, -INF, NAN], I8, DEFAULT, &[1, 0xFF, 0x7F, 0x80, 0]);
    from_f32(&[-1.0, 1e30, NAN], U64, DEFAULT, &[0, u64::MAX, 0]);
    from_f32(&[0.5, 1.5, 2.5, -2.5, 8.0, NAN, INF], I4, DEFAULT, &[0, 2, 2, 0xE, 8, 0, 0]);
    check(I32, &[0x1234, 0xFFFF_FFFF], U8, DEFAULT, &[0x34, 0xFF]);
    check(I4, &[0xE], U16, DEFAULT, &[0xFFFE]);
    from_f32(&[0.0, -0.0, 1e-45, NAN], Bool, DEFAULT, &[0, 0, 1, 1]);
    check(Bool, &[0, 1, 2, 0xFF], Bool, DEFAULT, &[0, 1, 1, 1]);
    check(Bool, &[0, 2], F32, DEFAULT, &bits(&[0.0, 1.0]));
}

#[test]
fn inputs_on_which_other_libraries_have_gone_wrong() {
    check(F64, &[(1.0 + 2f64.powi(-11) + 2f64.powi(-40)).to_bits()], F16, DEFAULT, &[0x3C01]);
    check(I32, &[16_842_753], BF16, DEFAULT, &[0x4B81]);
    from_f32(&[1.0625 + 2f32.powi(-20)], F8E4M3Fn, DEFAULT, &[0x39]);
    check(F32, &[0x0040_0000], BF16, DEFAULT, &[0x0040]);
    from_f32(&[464.0, 465.0, 490.0], F8E4M3Fn, NO_SATURATE, &[0x7E, 0x7F, 0x7F]);
    from_f32(&[62000.0], F8E5M2, NO_SATURATE, &[0x7C]);
    check(F8E4M3Fn, &[0x80], Bool, DEFAULT, &[0]);
    check(F8E8M0, &[0], Bool, DEFAULT, &[1]);
}

#[test]
fn reduce_max() {
    for context in contexts() {
        let max = |values: &[f32]| context.reduce_max_slice(values).unwrap().to_bits();
        assert_eq!(max(&[1.0, -NAN, 2.0]), 0x7FC0_0000);
        assert_eq!(max(&[-INF, -INF]), (-INF).to_bits());
        assert_eq!(max(&[-2.0, -1.0]), (-1f32).to_bits());
        assert_eq!([max(&[0.0, -0.0]), max(&[-0.0, 0.0])], [0, 0]);

        let odd_nan = [f32::from_bits(0xFFC0_0001)];
        let reduce = |shape: &[usize], axes: &[i64], options| {
            let y = context.reduce_max(&TensorView::new(&odd_nan, shape).unwrap(), axes, options).unwrap();
            (y.shape().to_vec(), y.as_slice::<f32>().unwrap()[0].to_bits())
        };
        assert_eq!(reduce(&[1], &[-1], ReduceOptions::new()), (vec![1], 0x7FC0_0000));
        assert_eq!(reduce(&[], &[], ReduceOptions::new()), (vec![], 0x7FC0_0000));
        assert_eq!(
            reduce(&[1], &[], ReduceOptions::new().noop_with_empty_axes(true)),
            (vec![1], 0xFFC0_0001)
        );

        let lowest = [(F16, 0xFC00), (F8E5M2, 0xFC), (F8E4M3Fn, 0xFE), (F8E5M2Fnuz, 0xFF), (F8E8M0, 0)];
        for (dtype, code) in lowest.into_iter().chain([(I16, 0x8000), (U64, 0), (Bool, 0)]) {
            let x = TensorView::from_bytes(dtype, &[], &[5, 0]).unwrap();
            assert_eq!(
                to_codes(dtype, context.reduce_max(&x, &[1], ReduceOptions::new()).unwrap().as_bytes()),
                [code; 5]
            );
        }
    }
}

#[test]
fn split_to_sequence() {
    let shapes = |shape: &[usize], split, options| -> Vec<Vec<usize>> {
        let parts = narrowcast::infer::split_to_sequence(F32, shape, split, options).unwrap();
        parts.iter().map(|part| part.shape().to_vec()).collect()
    };
    let (default, dropping) = (SplitOptions::new(), SplitOptions::new().keepdims(false));
    assert_eq!(shapes(&[2, 3], Split::Ones, default), [[1, 3], [1, 3]]);
    assert_eq!(shapes(&[2, 3], Split::Ones, dropping.axis(-1)), [[2], [2], [2]]);
    assert_eq!(shapes(&[2, 3], Split::Every(1), dropping), [[1, 3], [1, 3]]);
    assert_eq!(shapes(&[5], Split::Every(2), default), [[2], [2], [1]]);
    assert_eq!(shapes(&[5], Split::Every(i64::MAX), default), [[5]]);
    assert_eq!(shapes(&[2], Split::Lengths(&[0, 2, 0]), default), [[0], [2], [0]]);
    assert!(
        shapes(&[0], Split::Ones, default).is_empty() && shapes(&[0], Split::Every(2), default).is_empty()
    );
    assert_eq!(shapes(&[0], Split::Lengths(&[0, 0]), default), [[0], [0]]);
}

#[test]
fn foreign_bool_bytes_are_copied_as_they_are_but_never_become_rust_bools() {
    let x = TensorView::from_bytes(Bool, &[0, 2, 0xFF, 1], &[4]).unwrap();
    let noop = ReduceOptions::new().noop_with_empty_axes(true);
    for context in contexts().flat_map(|context| [context.clone(), context.with_checked(true)]) {
        assert_eq!(context.reduce_max(&x, &[], noop).unwrap().as_bytes(), [0, 2, 0xFF, 1]);
        assert_eq!(context.reduce_max(&x, &[], ReduceOptions::new()).unwrap().as_bytes(), [1]);
        let parts = context.split_to_sequence_owned(&x, Split::Every(2), SplitOptions::new()).unwrap();
        assert_eq!(parts[1].as_bytes(), [0xFF, 1]);
        assert!(parts[1].as_slice::<bool>().is_err());

        let mut bools = [[false; 4]; 2];
        let [mut copied, split] = bools.each_mut().map(|bools| TensorViewMut::new(bools, &[4]).unwrap());
        context.reduce_max_into(&x, &[], noop, &mut copied).unwrap();
        context.split_to_sequence_into(&x, Split::Every(4), SplitOptions::new(), &mut [split]).unwrap();
        drop(copied);
        assert_eq!(bytemuck::cast_slice::<bool, u8>(bools.as_flattened()), [0, 1, 1, 1, 0, 1, 1, 1]);
    }
    assert_eq!(x.to_vec::<bool>().unwrap(), [false, true, true, true]);
}
