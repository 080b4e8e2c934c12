//! ReduceMax with the answer planted at every position, and over every pair of small codes.

use narrowcast::{CastOptions, Context, DType, ReduceOptions, TensorView};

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
fn every_pair_of_byte_codes_is_ranked_by_value() {
    for dtype in reducible().filter(|dtype| dtype.bits() == 8) {
        let values =
            cast_codes(&scalar(), &(0..256).collect::<Vec<_>>(), dtype, DType::F64, CastOptions::new());
        let pairs: Vec<[u8; 2]> = (0..=u16::MAX).map(u16::to_le_bytes).collect();
        let larger = |pair: &[u8; 2]| match pair.map(|code| f64::from_bits(values[usize::from(code)])) {
            [a, b] if a.is_nan() || b.is_nan() => f64::NAN,
            [a, b] => std::cmp::max_by(a, b, f64::total_cmp),
        };
        let expected = codes_of(&pairs.iter().map(larger).collect::<Vec<_>>(), dtype);
        let columns: Vec<u8> =
            [0, 1].iter().flat_map(|&row| pairs.iter().map(move |pair| pair[row])).collect();
        for context in contexts() {
            let what = |at: usize| format!("{context:?}: {dtype} {:X?}", pairs[at]);
            assert_same(
                &reduce(&context, dtype, pairs.as_flattened(), &[pairs.len(), 2], &[1]),
                &expected,
                what,
            );
            assert_same(&reduce(&context, dtype, &columns, &[2, pairs.len()], &[0]), &expected, what);
        }
    }
}
