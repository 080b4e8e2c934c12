//! ArgMax, ArgMin and TopK, against comparisons of the values as f64 or as integers.

use std::cmp::Ordering;

use narrowcast::{
    ArgOptions, CastOptions, Context, DType, Tensor, TensorView, TensorViewMut, TopKOptions, infer,
};
use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};

use crate::random_layout::*;
use crate::support::*;

/// Each element's value, as a float and as an integer. One of the two is exact.
fn values(dtype: DType, dense: &[u8]) -> Vec<(f64, i128)> {
    let cast = |to| cast_bytes(&scalar(), dense, dtype, to, CastOptions::new());
    let wide = if dtype == DType::U64 { DType::U64 } else { DType::I64 };
    let integer = |code: u64| if wide == DType::U64 { i128::from(code) } else { i128::from(code as i64) };
    let floats = to_codes(DType::F64, &cast(DType::F64)).into_iter().map(f64::from_bits);
    floats.zip(to_codes(wide, &cast(wide)).into_iter().map(integer)).collect()
}

/// NaN is the largest.
fn compare(a: (f64, i128), b: (f64, i128)) -> Ordering {
    a.partial_cmp(&b).unwrap_or(a.0.is_nan().cmp(&b.0.is_nan()))
}

fn indices(tensor: &Tensor) -> Vec<u64> {
    to_codes(tensor.dtype(), tensor.as_bytes())
}

/// Checks all three operators along `axis`.
fn check(rng: &mut Rng, layout: &Layout, buffer: &[u8], axis: usize) {
    let (dtype, x, dense) = (layout.dtype, layout.view(buffer), layout.dense(buffer));
    let (len, inner) = (layout.shape[axis], layout.shape[axis + 1..].iter().product::<usize>());
    let (values, codes) = (values(dtype, &dense), to_codes(dtype, &dense));
    let lines = layout.shape[..axis].iter().product::<usize>() * inner;
    let place = |line: usize, index: usize| (line / inner * len + index) * inner + line % inner;
    let fitting = [(DType::I64, usize::MAX), (DType::I32, usize::MAX), (DType::U16, 65536), (DType::U8, 256)];
    let index_dtype = fitting.into_iter().filter(|fit| len <= fit.1).choose(rng).map(|fit| fit.0);
    let signed = signed_axis(rng, axis, layout.shape.len());

    if len > 0 {
        let (is_max, last) = (rng.random(), rng.random());
        let options = ArgOptions::new()
            .axis(signed)
            .select_last_index(last)
            .index_dtype(index_dtype)
            .keepdims(rng.random());
        let winner = |line| {
            let beats = |a: (f64, i128), b: (f64, i128)| match is_max || a.0.is_nan() || b.0.is_nan() {
                true => compare(a, b),
                false => compare(b, a),
            };
            let by_index = |a: &usize, b: &usize| if last { a.cmp(b) } else { b.cmp(a) };
            (0..len)
                .max_by(|a, b| beats(values[place(line, *a)], values[place(line, *b)]).then(by_index(a, b)))
                .unwrap() as u64
        };
        let (expected, spec) = (
            (0..lines).map(winner).collect::<Vec<_>>(),
            infer::arg_max(dtype, &layout.shape, options).unwrap(),
        );
        for context in contexts_of_any_size() {
            let found =
                if is_max { context.arg_max(&x, options) } else { context.arg_min(&x, options) }.unwrap();
            assert_eq!((found.dtype(), found.shape()), (index_dtype.unwrap(), spec.shape()));
            assert_same(&indices(&found), &expected, |_| {
                format!("{context:?}: {layout:?}, {options:?}, {is_max}")
            });
        }
    }

    let k = len.min(*[0, 1, 2, 10, 50, 300, len].choose(rng).unwrap());
    let options = TopKOptions::new().axis(signed).largest(rng.random()).index_dtype(index_dtype);
    let (mut expected, mut elements) = (vec![0; lines * k], vec![0; lines * k]);
    for line in 0..lines {
        let mut order: Vec<usize> = (0..len).collect();
        order.sort_by(|&a, &b| {
            let ascending = compare(values[place(line, a)], values[place(line, b)]);
            if options.largest { ascending.reverse() } else { ascending }
        });
        for (rank, &index) in order[..k].iter().enumerate() {
            let at = (line / inner * k + rank) * inner + line % inner;
            (expected[at], elements[at]) = (index as u64, codes[place(line, index)]);
        }
    }
    for context in contexts_of_any_size() {
        let (values, found) = context.top_k(&x, k, options).unwrap();
        let what = |_| format!("{context:?}: {layout:?}, {k}, {options:?}");
        assert_eq!(values.shape(), infer::top_k(dtype, &layout.shape, k, options).unwrap().0.shape());
        assert_same(&indices(&found), &expected, what);
        assert_same(&to_codes(dtype, values.as_bytes()), &elements, what);
    }
}

/// Ordinary values, any bits at all, or a few values that tie often.
fn elements(rng: &mut Rng, dtype: DType, count: usize) -> Vec<u8> {
    let pool = match rng.random_range(0..4) {
        0 => return random_values(rng, dtype, count),
        1 => return random_bytes(rng, count * size(dtype)),
        2 => input_near(&[0.0, -0.0, if rng.random() { -1.0 } else { 1.0 }], dtype),
        _ => {
            let ends = [0, 1, u64::MAX, u64::MAX >> (65 - dtype.bits()), 1 << (dtype.bits() - 1)];
            let pool =
                [to_bytes(dtype, &ends), input_near(&[f64::INFINITY, f64::NEG_INFINITY, f64::NAN], dtype)]
                    .concat();
            pool.chunks(size(dtype)).sample(rng, 3).concat()
        }
    };
    (0..count).flat_map(|_| &pool[rng.random_range(0..3) * size(dtype)..][..size(dtype)]).copied().collect()
}

#[test]
fn any_layout_gives_the_indices_that_comparing_its_values_does() {
    for seed in 0..1500 {
        let rng = &mut rng(seed);
        let dtype = numeric().choose(rng).unwrap();
        let layout = Layout::random(rng, dtype);
        let buffer = elements(rng, dtype, layout.buffer_len);
        if let Some(axis) = (0..layout.shape.len()).choose(rng) {
            check(rng, &layout, &buffer, axis);
        }
    }
}

#[test]
fn long_lines_and_wide_columns_of_every_type() {
    let rng = &mut rng(1);
    for dtype in numeric() {
        for (shape, axis) in
            [(vec![2, 40_001], 1), (vec![2, 5, 4163], 1), (vec![256, 70], 0), (vec![257, 64], 0)]
        {
            let layout = Layout::dense_of(dtype, shape);
            let buffer = elements(rng, dtype, layout.buffer_len);
            check(rng, &layout, &buffer, axis);
        }
    }
}

#[test]
fn a_single_winner_is_found_at_every_position() {
    for dtype in [DType::I8, DType::BF16, DType::F32, DType::F64] {
        for len in (1..=70).chain([127, 128, 129, 200, 256, 257, 300]) {
            let diagonal: Vec<f64> = (0..len * len).map(|at| f64::from(at / len == at % len)).collect();
            let (bytes, expected) = (input_near(&diagonal, dtype), (0..len as u64).collect::<Vec<_>>());
            let x = TensorView::from_bytes(dtype, &bytes, &[len, len]).unwrap();
            for (context, axis) in simd_contexts().flat_map(|context| [(context.clone(), 0), (context, 1)]) {
                for options in [false, true].map(|last| ArgOptions::new().axis(axis).select_last_index(last))
                {
                    assert_eq!(
                        indices(&context.arg_max(&x, options).unwrap()),
                        expected,
                        "{context:?} {dtype} {options:?}"
                    );
                }
                assert_eq!(
                    indices(&context.top_k(&x, 1, TopKOptions::new().axis(axis)).unwrap().1),
                    expected
                );
            }
        }
    }
}

/// The lengths lie on both sides of each at which the search along a row changes its way, for registers of any width.
#[test]
fn the_first_of_two_winners_is_found_in_rows_of_any_length() {
    let rng = &mut rng(2);
    let lengths = (4..18)
        .flat_map(|power| [1 << power, 3 << (power - 1)])
        .flat_map(|len| [len - 1, len, len + 1])
        .chain(1..260);
    for (len, dtype) in lengths.flat_map(|len| [DType::I8, DType::F16, DType::F32].map(|dtype| (len, dtype)))
    {
        // The winner of a maximum, and what the others are drawn from.
        let kinds = [
            (9.0, [-9.0, 8.0]),
            (-1.0, [-2.0, -9.0]),
            (0.0, [-1.0, -2.0]),
            (f64::NAN, [f64::INFINITY, -1.0]),
        ];
        let (winner, others) = *kinds[..if dtype.is_float() { 4 } else { 3 }].choose(rng).unwrap();
        let sign = *[1.0, -1.0].choose(rng).unwrap();
        let mut values: Vec<f64> = (0..4 * len).map(|_| sign * others.choose(rng).unwrap()).collect();
        let plant = |row: &mut [f64]| {
            let first = *[rng.random_range(0..len), len - 1].choose(rng).unwrap();
            // The zeros are equal, and so are NaNs of either sign.
            row[rng.random_range(first..len)] =
                if winner.abs() > 0.0 { sign * winner } else { -sign * winner };
            row[first] = sign * winner;
            first as u64
        };
        let expected: Vec<_> = values.chunks_mut(len).map(plant).collect();
        let bytes = input_near(&values, dtype);
        let x = TensorView::from_bytes(dtype, &bytes, &[4, len]).unwrap();
        for context in simd_contexts().flat_map(|context| [as_if_large(context.clone()), context]) {
            let operator = if sign > 0.0 { Context::arg_max } else { Context::arg_min };
            let found = operator(&context, &x, ArgOptions::new().axis(1)).unwrap();
            assert_eq!(indices(&found), expected, "{context:?} {dtype} {len} {winner} {sign}");
        }
    }
}

#[test]
fn columns_from_memory_keep_their_places_across_wide_tiles() {
    let (rng, shape @ [rows, columns]) = (&mut rng(4), [6, 33_000]);
    let values: Vec<f64> = (0..rows * columns).map(|_| rng.random_range(0..9).into()).collect();
    let first_largest =
        |column: usize| (0..rows).min_by_key(|row| -values[row * columns + column] as i32).unwrap() as u64;
    let expected: Vec<_> = (0..columns).map(first_largest).collect();
    for dtype in [DType::U8, DType::BF16, DType::F32] {
        let bytes = input_near(&values, dtype);
        let x = TensorView::from_bytes(dtype, &bytes, &shape).unwrap();
        for context in contexts_of_any_size().skip(1) {
            let found = context.arg_max(&x, ArgOptions::new().axis(0)).unwrap();
            assert_same(&indices(&found), &expected, |_| format!("{context:?} {dtype}"));
        }
    }
}

/// Only so many rows are read from the quarters of a batch, and have their indices streamed.
#[test]
fn many_rows_that_are_read_by_turns_keep_their_order() {
    let rng = &mut rng(3);
    for (shape, dtype) in [[531, 80], [301, 3100], [9, 70_001]]
        .into_iter()
        .flat_map(|shape| [DType::U8, DType::BF16, DType::F32].map(|dtype| (shape, dtype)))
    {
        let values: Vec<f64> = (0..shape[0] * shape[1]).map(|_| rng.random_range(0..200).into()).collect();
        let first_largest = |row: &[f64]| (0..row.len()).min_by_key(|&at| -row[at] as i32).unwrap() as u64;
        let expected: Vec<_> = values.chunks(shape[1]).map(first_largest).collect();
        let bytes = input_near(&values, dtype);
        let x = TensorView::from_bytes(dtype, &bytes, &shape).unwrap();
        for context in contexts_of_any_size().skip(1) {
            let found = context.arg_max(&x, ArgOptions::new().axis(1)).unwrap();
            assert_eq!(indices(&found), expected, "{context:?} {dtype} {shape:?}");
        }
    }
}

#[test]
fn rising_input_and_a_line_of_chunks_of_chunks() {
    let rising: Vec<i32> = (0..600_000).collect();
    for context in simd_contexts() {
        assert_eq!((context.arg_max_slice(&rising), context.arg_min_slice(&rising)), (Ok(599_999), Ok(0)));
        let (values, found) = context.top_k(&rising[..].into(), 3, TopKOptions::new()).unwrap();
        assert_eq!(
            (values.as_slice(), indices(&found)),
            (Ok(&[599_999, 599_998, 599_997][..]), vec![599_999, 599_998, 599_997])
        );
    }
}

#[test]
fn the_examples_of_the_manual() {
    let x = [1.0, f32::NAN, 2.0, -f32::NAN];
    for context in contexts() {
        for operator in [Context::arg_max, Context::arg_min] {
            let find = |x: &[f32], last| {
                indices(&operator(&context, &x.into(), ArgOptions::new().select_last_index(last)).unwrap())
            };
            assert_eq!([find(&x, false), find(&x, true)], [[1], [3]]);
            assert_eq!([find(&[-0.0, 0.0], false), find(&[0.0, -0.0], false)], [[0], [0]]);
        }
        let top = |largest| {
            indices(&context.top_k(&x[..].into(), 4, TopKOptions::new().largest(largest)).unwrap().1)
        };
        assert_eq!([top(true), top(false)], [[1, 3, 2, 0], [0, 2, 1, 3]]);

        // Rust's `bool` gets only 0 and 1.
        let (x, mut values, mut found) =
            (TensorView::from_bytes(DType::Bool, &[0, 7, 9], &[3]).unwrap(), [false; 2], [0u8; 2]);
        let outs = (
            &mut TensorViewMut::new(&mut values, &[2]).unwrap(),
            &mut TensorViewMut::new(&mut found, &[2]).unwrap(),
        );
        context.top_k_into(&x, 2, TopKOptions::new(), outs.0, outs.1).unwrap();
        assert_eq!((bytemuck::cast_slice(&values), found), (&[1u8, 1][..], [1, 2]));
    }
}
