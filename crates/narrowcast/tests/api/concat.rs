//! Concat, ConcatFromSequence and ONNX's Split.

use narrowcast::{ConcatOptions, DType, Split, SplitOptions, TensorView, TensorViewMut, infer};
use rand::RngExt;
use rand::seq::IteratorRandom;

use crate::random_layout::*;
use crate::support::*;

/// `rows` is the product of the axes before the joined one.
fn check(rng: &mut Rng, layouts: &[Layout], options: ConcatOptions, rows: usize) {
    let buffers: Vec<_> =
        layouts.iter().map(|part| random_bytes(rng, part.buffer_len * size(part.dtype))).collect();
    let (views, dense): (Vec<_>, Vec<_>) =
        layouts.iter().zip(&buffers).map(|(part, buffer)| (part.view(buffer), part.dense(buffer))).unzip();
    let pieces = (0..rows).flat_map(|row| {
        dense.iter().map(move |part| &part[row * (part.len() / rows)..][..part.len() / rows])
    });
    let expected = pieces.collect::<Vec<_>>().concat();
    let described: Vec<_> = layouts.iter().map(|part| (part.dtype, &part.shape[..])).collect();
    for context in contexts_of_any_size() {
        let joined = context.concat(&views, options).unwrap();
        assert_eq!(joined.shape(), infer::concat(&described, options).unwrap().shape());
        assert_same(joined.as_bytes(), &expected, |_| format!("{context:?}: {layouts:?}, {options:?}"));
    }
}

#[test]
fn each_part_fills_its_stretch_of_the_axis() {
    for seed in 0..800 {
        let rng = &mut rng(seed);
        let dtype = DType::all().filter(|dtype| dtype.bits() > 0).choose(rng).unwrap();
        let shape = Layout::random(rng, dtype).shape;
        let (new_axis, are_dense) = (shape.is_empty() || rng.random_ratio(1, 3), rng.random());
        let rank = shape.len() + usize::from(new_axis);
        let axis = rng.random_range(0..rank);
        let part = |rng: &mut Rng| {
            let mut shape = shape.clone();
            if !new_axis {
                shape[axis] = rng.random_range(0..=shape[axis]);
            }
            if are_dense { Layout::dense_of(dtype, shape) } else { Layout::with_shape(rng, dtype, shape) }
        };
        let layouts: Vec<_> = (0..rng.random_range(1..6)).map(|_| part(rng)).collect();
        let options = ConcatOptions::new().axis(signed_axis(rng, axis, rank)).new_axis(new_axis);
        check(rng, &layouts, options, shape[..axis].iter().product());
    }
}

#[test]
fn channels_of_every_width_and_length_are_interleaved() {
    for dtype in [DType::U8, DType::F16, DType::F32, DType::I64] {
        for (channels, len) in
            (2..=5).flat_map(|channels| (1..=130).chain([4099]).map(move |len| (channels, len)))
        {
            let layouts: Vec<_> = (0..channels).map(|_| Layout::dense_of(dtype, vec![len])).collect();
            check(&mut rng(len as u64), &layouts, ConcatOptions::new().axis(1).new_axis(true), len);
        }
    }
}

#[test]
fn wide_parts_beside_narrow_and_empty_ones_are_split_and_joined() {
    let rng = &mut rng(1);
    for (rows, count) in
        [1, 2, 7].into_iter().flat_map(|rows| [2, 7, 8, 9, 16, 40].map(|count| (rows, count)))
    {
        let mut length = |index| match index % 4 {
            1 => [0, 1, 128, 129][rng.random_range(0..4)],
            _ => rng.random_range(2048..2500),
        };
        let lengths: Vec<usize> = (0..count).map(&mut length).collect();
        let layouts: Vec<_> =
            lengths.iter().map(|&len| Layout::dense_of(DType::U8, vec![rows, len])).collect();
        check(rng, &layouts, ConcatOptions::new().axis(1), rows);

        let width = lengths.iter().sum();
        let (bytes, split) =
            (random_bytes(rng, rows * width), lengths.iter().map(|&len| len as i64).collect::<Vec<_>>());
        let x = TensorView::new(&bytes, &[rows, width]).unwrap();
        for context in contexts_of_any_size() {
            let parts =
                context.split_to_sequence_owned(&x, Split::Lengths(&split), SplitOptions::new().axis(1));
            let mut start = 0;
            for (part, len) in parts.unwrap().iter().zip(&lengths) {
                let expected: Vec<_> =
                    bytes.chunks(width).flat_map(|row| &row[start..start + len]).copied().collect();
                assert_same(part.as_bytes(), &expected, |_| {
                    format!("{context:?}: {rows} rows of {lengths:?}")
                });
                start += len;
            }
        }
    }
}

#[test]
fn strings_and_bools_are_joined() {
    let parts = [
        TensorView::from_strs(&["a", "b"], &[2, 1]).unwrap(),
        TensorView::from_strs(&["c", "d", "e", "f"], &[2, 2]).unwrap(),
    ];
    let joined = narrowcast::concat(&parts, ConcatOptions::new().axis(1)).unwrap();
    assert_eq!(joined.as_strings().unwrap(), ["a", "c", "d", "b", "e", "f"]);

    let (part, mut out) = (TensorView::from_bytes(DType::Bool, &[0, 9], &[2]).unwrap(), [false; 4]);
    let options = ConcatOptions::new().axis(1).new_axis(true);
    narrowcast::concat_into(
        &[part.clone(), part],
        options,
        &mut TensorViewMut::new(&mut out, &[2, 2]).unwrap(),
    )
    .unwrap();
    assert_eq!(bytemuck::cast_slice::<_, u8>(&out), [0, 0, 1, 1]);
}

#[test]
fn a_number_of_parts_gives_equal_ones_until_the_axis_runs_out() {
    for (len, lengths) in
        [(6, &[2, 2, 2][..]), (7, &[2, 2, 2, 1]), (5, &[2, 2, 1, 0]), (0, &[0, 0]), (3, &[3])]
    {
        let parts =
            infer::split_to_sequence(DType::F32, &[len], Split::Parts(lengths.len()), SplitOptions::new())
                .unwrap();
        assert!(parts.iter().map(|part| &part.shape()[0]).eq(lengths));
    }
}
