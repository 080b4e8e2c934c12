//! Sizes at which the kernels prefetch and stream, and counts past 2^32.

use narrowcast::{
    CastOptions, DType::*, IsInfOptions, ReduceOptions, Split, SplitOptions, TensorView, TensorViewMut,
};

use crate::support::*;

#[test]
fn streamed_casts_are_right_at_any_alignment() {
    const PERIOD: usize = 8 * 1021;
    let noise = random_bytes(&mut rng(8), 8 * PERIOD);
    let pairs = [
        (F32, F8E4M3Fn),
        (F32, F6E2M3),
        (F32, I4),
        (BF16, F4E2M1),
        (I8, I4),
        (I8, I2),
        (F4E2M1, F32),
        (F6E3M2, BF16),
        (F64, F16),
        (U8, I8),
    ];
    for (from, to) in pairs {
        // A repeating input lets the slow reference see just one period.
        let period =
            TensorView::from_bytes(from, &noise[..from.byte_len(PERIOD).unwrap()], &[PERIOD]).unwrap();
        let repeats = (20 << 23) / (from.bits() + to.bits()) / PERIOD;
        let expected = scalar().cast(&period, to, CastOptions::new()).unwrap().as_bytes().repeat(repeats);
        let src = period.as_bytes().unwrap().repeat(repeats);
        let x = TensorView::from_bytes(from, &src, &[repeats * PERIOD]).unwrap();
        for (context, offset) in
            simd_contexts().flat_map(|context| [0, 1, 4].map(|offset| (context.clone(), offset)))
        {
            let mut dst = vec![0xA5; offset + expected.len()];
            let out = TensorViewMut::from_bytes(to, &mut dst[offset..], x.shape());
            context.cast_into(&x, CastOptions::new(), &mut out.unwrap()).unwrap();
            assert_same(&dst[offset..], &expected, |_| format!("{context:?}: {from} to {to} at {offset}"));
        }
    }
}

#[test]
fn streamed_splits_masks_and_maxima_are_right() {
    let src = random_values(&mut rng(9), F16, 9 << 20);
    for columns in [3, 24, 3 * 1031] {
        let shape = [src.len() / 2 / columns, columns];
        let x = TensorView::from_bytes(F16, &src[..2 * shape[0] * columns], &shape).unwrap();
        let run = |context: narrowcast::Context| {
            let (every, options) = (Split::Every(columns as i64 / 3), SplitOptions::new().axis(1));
            let mut results = context.split_to_sequence_owned(&x, every, options).unwrap();
            results.extend([0, 1].map(|axis| context.reduce_max(&x, &[axis], ReduceOptions::new()).unwrap()));
            let mask = context.is_inf_mask(&x, IsInfOptions::new()).unwrap();
            results.iter().map(|result| result.as_bytes()).chain([&mask[..]]).collect::<Vec<_>>().concat()
        };
        let expected = run(scalar());
        simd_contexts().for_each(|context| {
            assert_same(&run(context.clone()), &expected, |_| format!("{context:?} {shape:?}"))
        });
    }
}

#[test]
fn long_parts_that_are_copied_by_turns_arrive_whole() {
    let src = random_bytes(&mut rng(10), 200_003);
    let lengths = [1024, 2111, 70_000, 126_868];
    for context in contexts_of_any_size() {
        let parts = context
            .split_to_sequence_owned(&src[..].into(), Split::Lengths(&lengths), SplitOptions::new())
            .unwrap();
        let joined = parts.iter().map(|part| part.as_bytes()).collect::<Vec<_>>().concat();
        assert_same(&joined, &src, |_| format!("{context:?}"));
    }
}

#[test]
fn column_maxima_of_tall_matrices_miss_no_row() {
    for (columns, extra) in
        [250, 1000, 8192].into_iter().flat_map(|columns| (0..9).map(move |extra| (columns, extra)))
    {
        let rows = (2 << 20) / columns + 1 + 5 * extra;
        let mut values = vec![0u8; rows * columns];
        // Each row in turn holds the only 1 of some column.
        for first in (0..rows).step_by(columns) {
            let planted = (0..columns).map(|column| (first + column) % rows * columns + column);
            planted.clone().for_each(|at| values[at] = 1);
            let x = TensorView::new(&values, &[rows, columns]).unwrap();
            for context in simd_contexts() {
                let found = context.reduce_max(&x, &[0], ReduceOptions::new()).unwrap();
                assert_same(found.as_bytes(), &vec![1; columns], |_| {
                    format!("{context:?}: {rows} by {columns} from {first}")
                });
            }
            planted.for_each(|at| values[at] = 0);
        }
    }
}

/// Untouched zero pages cost no memory, so this needs only the 1 GiB of its packed output.
#[test]
#[cfg(target_pointer_width = "64")]
fn counts_past_two_to_the_32_work() {
    const COUNT: usize = (1 << 32) + 70;
    let mut values = vec![0u8; COUNT];
    values[COUNT - 1] = 3;
    let x = TensorView::from(&values[..]);
    assert_eq!(narrowcast::reduce_max_slice(&values).unwrap(), 3);

    let packed = narrowcast::cast(&x, U2, CastOptions::new()).unwrap();
    assert_eq!(packed.as_bytes().len(), (1 << 30) + 18);
    assert_eq!(packed.as_bytes().last(), Some(&0b1100));
    assert_eq!(narrowcast::reduce_max_slice(&packed.as_bytes()[..(1 << 30) + 17]).unwrap(), 0);

    let pairs = TensorView::new(&values, &[COUNT / 2, 2]).unwrap();
    assert_eq!(narrowcast::reduce_max(&pairs, &[0], ReduceOptions::new()).unwrap().as_bytes(), [0, 3]);
    let parts = narrowcast::split_to_sequence(&x, Split::Every(1 << 32), SplitOptions::new()).unwrap();
    assert_eq!(parts[1].to_vec::<u8>().unwrap(), values[1 << 32..]);
}
