//! Reductions with the answer planted at every position, and over every pair of small codes.

use narrowcast::{CastOptions, Context, DType, F8E4M3Fn, F8E8M0, ReduceOptions, TensorView};
use narrowcast_types::Extremum;
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::support::*;

fn reduce(context: &Context, dtype: DType, codes: &[u8], shape: &[usize], axes: &[i64]) -> Vec<u64> {
    let x = TensorView::from_bytes(dtype, codes, shape).unwrap();
    to_codes(dtype, context.reduce_max(&x, axes, ReduceOptions::new()).unwrap().as_bytes())
}

/// A background, a code that must beat it, and the result.
fn contests(dtype: DType) -> Vec<[u64; 3]> {
    let code = |value| codes_of(&[value], dtype)[0];
    let wins = |low, high| [code(low), code(high), code(high)];
    let mut contests = vec![wins(0.0, 1.0)];
    if cast_codes(&scalar(), &[code(-2.0)], dtype, DType::I8, CastOptions::new()) == [0xFE] {
        contests.extend([wins(-2.0, -1.0), wins(-2.0, 0.0), wins(-0.0, 0.0)]);
    }
    if dtype == DType::F8E8M0 {
        contests = vec![wins(1.0, 2.0)];
    }
    if dtype.is_float() {
        let nan = code(f64::NAN);
        contests.extend([[code(2.0), nan, nan], [code(2.0), code(-f64::NAN), nan]]);
        if code(f64::INFINITY) != nan {
            // The NaNs next to the infinities, and at the very ends.
            let (inf, minus_inf, all) =
                (code(f64::INFINITY), code(f64::NEG_INFINITY), u64::MAX >> (64 - dtype.bits()));
            contests.extend([
                [inf, inf + 1, nan],
                [minus_inf, minus_inf + 1, nan],
                [inf, all, nan],
                [minus_inf, all >> 1, nan],
            ]);
            contests.push([minus_inf, minus_inf - 1, minus_inf - 1]);
        }
    }
    contests
}

#[test]
fn the_maximum_and_nan_are_found_at_every_position() {
    for dtype in reducible() {
        for [background, planted, result] in contests(dtype) {
            for len in (1..=70).chain([96, 127, 128, 129, 257]) {
                // On the diagonal, every row and every column has it at another position.
                let diagonal = |at| if at / len == at % len { planted } else { background };
                let square = to_bytes(dtype, &(0..len * len).map(diagonal).collect::<Vec<_>>());
                for context in contexts() {
                    let what = |_| format!("{context:?}: {dtype} {planted:X} among {len} of {background:X}");
                    assert_same(
                        &reduce(&context, dtype, &square, &[len, len], &[1]),
                        &vec![result; len],
                        what,
                    );
                    assert_same(
                        &reduce(&context, dtype, &square, &[len, len], &[0]),
                        &vec![result; len],
                        what,
                    );
                    for row in square.chunks(len * size(dtype)) {
                        assert_same(&reduce(&context, dtype, row, &[len], &[]), &[result], what);
                    }
                }
            }
        }
    }
}

/// Each row has one of two results, so a result in the wrong row shows too.
#[test]
fn rows_that_are_read_side_by_side_find_it_at_every_position() {
    for dtype in [DType::F32, DType::F16, DType::BF16, DType::I8] {
        for ([background, planted, result], len) in
            contests(dtype).into_iter().flat_map(|contest| [256, 257, 390].map(|len| (contest, len)))
        {
            let (rows, is_planted) = (3 * len + 2, |row: usize| row.is_multiple_of(3));
            let code = |at| {
                if is_planted(at / len) && at / len / 3 % len == at % len { planted } else { background }
            };
            let bytes = to_bytes(dtype, &Vec::from_iter((0..rows * len).map(code)));
            let expected =
                Vec::from_iter((0..rows).map(|row| if is_planted(row) { result } else { background }));
            for (context, rows) in simd_contexts()
                .map(as_if_large)
                .flat_map(|context| [3, 4, 9, rows].map(|rows| (context.clone(), rows)))
            {
                let found = reduce(&context, dtype, &bytes[..rows * len * size(dtype)], &[rows, len], &[1]);
                assert_same(&found, &expected[..rows], |_| {
                    format!("{context:?}: {dtype} {planted:X}, {rows} by {len}")
                });
            }
        }
    }
}

#[test]
fn long_runs_and_narrow_columns_find_it_at_every_position() {
    const ROWS: usize = 443;
    for dtype in reducible() {
        for [background, planted, result] in contests(dtype).into_iter().step_by(2) {
            let mut bytes = to_bytes(dtype, &[background; ROWS * 3]);
            for at in 0..ROWS * 3 {
                let place = at * size(dtype)..(at + 1) * size(dtype);
                bytes[place.clone()].copy_from_slice(&to_bytes(dtype, &[planted]));
                let columns = [0, 1, 2].map(|column| if column == at % 3 { result } else { background });
                for context in simd_contexts() {
                    let what = |_| format!("{context:?}: {dtype} {planted:X} at {at}");
                    assert_same(&reduce(&context, dtype, &bytes, &[ROWS * 3], &[]), &[result], what);
                    assert_same(&reduce(&context, dtype, &bytes, &[ROWS, 3], &[0]), &columns, what);
                }
                bytes[place].copy_from_slice(&to_bytes(dtype, &[background]));
            }
        }
    }
}

#[test]
fn rows_of_several_pages_and_rows_that_share_a_result_find_it_anywhere() {
    let rng = &mut rng(3);
    let cases: [([usize; 3], &[i64]); 4] =
        [([1, 23, 4096], &[1]), ([2, 14, 4133], &[1]), ([3, 9, 300], &[0, 2]), ([5, 40, 256], &[0, 2])];
    for (dtype, (shape @ [outer, middle, inner], axes)) in
        reducible().flat_map(|dtype| cases.map(|case| (dtype, case)))
    {
        let [background, planted, result] = *contests(dtype).choose(rng).unwrap();
        let mut codes = vec![background; outer * middle * inner];
        let mut expected = vec![background; if axes == [1] { outer * inner } else { middle }];
        for _ in 0..expected.len() / 2 {
            let [matrix, row, column] = shape.map(|len| rng.random_range(0..len));
            codes[(matrix * middle + row) * inner + column] = planted;
            expected[if axes == [1] { matrix * inner + column } else { row }] = result;
        }
        for context in contexts_of_any_size() {
            let found = reduce(&context, dtype, &to_bytes(dtype, &codes), &shape, axes);
            assert_same(&found, &expected, |_| format!("{context:?}: {dtype} {shape:?}"));
        }
    }
}

#[test]
fn every_pair_of_byte_codes_is_ranked_by_value() {
    let pairs: Vec<[u8; 2]> = (0..=u16::MAX).map(u16::to_le_bytes).collect();
    let columns: Vec<u8> = [0, 1].iter().flat_map(|&row| pairs.iter().map(move |pair| pair[row])).collect();
    for (extremum, reduce) in REDUCTIONS {
        for dtype in numeric().filter(|&dtype| extremum.takes(dtype) && dtype.bits() == 8) {
            let values =
                cast_codes(&scalar(), &(0..256).collect::<Vec<_>>(), dtype, DType::F64, CastOptions::new());
            let winner =
                |pair: &[u8; 2]| match (extremum, pair.map(|code| f64::from_bits(values[usize::from(code)])))
                {
                    (_, [a, b]) if a.is_nan() || b.is_nan() => f64::NAN,
                    (Extremum::Max, [a, b]) => std::cmp::max_by(a, b, f64::total_cmp),
                    (Extremum::Min, [a, b]) => std::cmp::min_by(a, b, f64::total_cmp),
                    (Extremum::MaxAbs, [a, b]) => a.abs().max(b.abs()),
                };
            let expected = codes_of(&pairs.iter().map(winner).collect::<Vec<_>>(), dtype);
            for context in contexts() {
                for (bytes, shape, axis) in
                    [(pairs.as_flattened(), [pairs.len(), 2], 1), (&columns, [2, pairs.len()], 0)]
                {
                    let x = TensorView::from_bytes(dtype, bytes, &shape).unwrap();
                    let actual = reduce(&context, &x, &[axis], ReduceOptions::new()).unwrap();
                    assert_same(&to_codes(dtype, actual.as_bytes()), &expected, |at| {
                        format!("{context:?}: {extremum:?} of {dtype} {:X?}", pairs[at])
                    });
                }
            }
        }
    }
}

#[test]
fn minima_and_magnitudes_mirror_the_rules_of_the_maximum() {
    let signed_nan = f32::from_bits(0xFFC0_0001);
    for context in contexts() {
        let min = |x: &[f32]| context.reduce_min_slice(x).unwrap().to_bits();
        assert_eq!(
            [min(&[0.0, -0.0]), min(&[]), min(&[1.0, signed_nan, -2.0])],
            [0x8000_0000, 0x7F80_0000, 0x7FC0_0000]
        );
        assert_eq!(context.reduce_min_slice::<i8>(&[]), Ok(127));
        assert_eq!(context.reduce_min_slice::<bool>(&[]), Ok(true));
        assert_eq!(context.reduce_min_slice::<F8E4M3Fn>(&[]).unwrap().to_bits(), 0x7E);
        assert_eq!(context.reduce_min_slice::<F8E8M0>(&[]).unwrap().to_bits(), 0xFE);

        let magnitude = |x: &[f32]| context.reduce_max_abs_slice(x).unwrap().to_bits();
        assert_eq!([magnitude(&[-0.0]), magnitude(&[]), magnitude(&[signed_nan])], [0, 0, 0x7FC0_0000]);
        let (x, noop) = ([-1.0f32, 2.0], ReduceOptions::new().noop_with_empty_axes(true));
        assert_eq!(
            context.reduce_max_abs(&x[..].into(), &[], noop).unwrap().as_slice(),
            Ok(&[1.0f32, 2.0][..])
        );
        assert!(context.reduce_max_abs_slice(&[1i8]).unwrap_err().to_string().contains("float types"));
    }
}
