//! Seeded property tests over shapes, strides and axes.

use narrowcast::{CastOptions, DType, IsInfOptions, ReduceOptions, Split, SplitOptions, TensorView, infer};
use rand::RngExt;
use rand::seq::{IteratorRandom, SliceRandom};

use crate::random_layout::*;
use crate::support::*;

const CASES: u64 = 1500;

#[test]
fn casts_and_tests_see_the_elements_in_row_major_order() {
    for seed in 0..CASES {
        let rng = &mut rng(seed);
        let [from, to] = [(); 2].map(|()| numeric().choose(rng).unwrap());
        let to = if seed % 8 == 0 { from } else { to };
        let layout = Layout::random(rng, from);
        let buffer = random_bytes(rng, layout.buffer_len * size(from));
        let (x, dense) = (layout.view(&buffer), layout.dense(&buffer));
        let dense = TensorView::from_unpacked_bytes(from, &dense, &layout.shape).unwrap();
        let expected = scalar().cast(&dense, to, CastOptions::new()).unwrap();
        for context in contexts_of_any_size() {
            let what = |_| format!("{context:?}, seed {seed}: {layout:?} to {to}");
            let actual = context.cast(&x, to, CastOptions::new()).unwrap();
            assert_eq!(actual.shape(), layout.shape);
            assert_same(actual.as_bytes(), expected.as_bytes(), what);
            if from.is_float() {
                let [actual, expected] =
                    [&x, &dense].map(|x| context.is_inf_mask(x, IsInfOptions::new()).unwrap());
                assert_same(&actual, &expected, what);
                assert_same(&context.is_nan_mask(&x).unwrap(), &scalar().is_nan_mask(&dense).unwrap(), what);
                assert_same(
                    &context.stats(&x).unwrap().to_words(),
                    &scalar().stats(&dense).unwrap().to_words(),
                    what,
                );
            }
        }
    }
}

#[test]
fn each_extremum_is_that_of_the_elements_which_share_its_kept_indices() {
    for seed in 0..3 * CASES {
        let rng = &mut rng(seed);
        let (extremum, reduce) = REDUCTIONS[seed as usize % 3];
        let dtype = numeric().filter(|&dtype| extremum.takes(dtype)).choose(rng).unwrap();
        let layout = Layout::random(rng, dtype);
        let (buffer, rank) = (random_values(rng, dtype, layout.buffer_len), layout.shape.len());
        let named: Vec<usize> = (0..rank).filter(|_| rng.random()).collect();
        let mut axes: Vec<i64> = named.iter().map(|&axis| signed_axis(rng, axis, rank)).collect();
        axes.shuffle(rng);
        let options = ReduceOptions::new().keepdims(rng.random());
        let is_kept = |axis: &usize| !named.is_empty() && !named.contains(axis);

        let mut groups = vec![Vec::new(); (0..rank).filter(is_kept).map(|axis| layout.shape[axis]).product()];
        for (index, bytes) in layout.elements(&buffer) {
            groups[(0..rank).filter(is_kept).fold(0, |flat, axis| flat * layout.shape[axis] + index[axis])]
                .extend(bytes);
        }
        let maxima: Vec<u64> =
            groups.iter().map(|group| narrowcast_scalar::max_all(extremum.of(dtype), group)).collect();
        let len =
            |axis| if is_kept(&axis) { Some(layout.shape[axis]) } else { options.keepdims.then_some(1) };
        let shape: Vec<usize> = (0..rank).filter_map(len).collect();

        assert_eq!(infer::reduce_max(dtype, &layout.shape, &axes, options).unwrap().shape(), shape);
        for context in contexts_of_any_size() {
            let actual = reduce(&context, &layout.view(&buffer), &axes, options).unwrap();
            assert_eq!(actual.shape(), shape);
            let what = |_| format!("{context:?}, seed {seed}: {layout:?} over {axes:?}");
            assert_same(&to_codes(dtype, actual.as_bytes()), &maxima, what);
        }
        let copy =
            narrowcast::reduce_max(&layout.view(&buffer), &[], options.noop_with_empty_axes(true)).unwrap();
        assert_eq!((copy.shape(), copy.as_bytes()), (&layout.shape[..], &layout.dense(&buffer)[..]));
    }
}

#[test]
fn each_part_holds_its_stretch_of_the_axis() {
    for seed in 0..CASES {
        let rng = &mut rng(seed);
        let dtype = DType::all().filter(|dtype| dtype.bits() >= 8).choose(rng).unwrap();
        let layout = Layout::random(rng, dtype);
        let Some(axis) = (0..layout.shape.len()).choose(rng) else { continue };
        let (buffer, axis_len) =
            (random_bytes(rng, layout.buffer_len * size(dtype)), layout.shape[axis] as i64);
        let options =
            SplitOptions::new().axis(signed_axis(rng, axis, layout.shape.len())).keepdims(rng.random());
        let mut ends: Vec<i64> =
            (0..3).map(|_| rng.random_range(0..=axis_len)).chain([0, axis_len]).collect();
        ends.sort();
        let list: Vec<i64> = ends.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let every =
            |len| (0..axis_len).step_by(len as usize).map(|start| (axis_len - start).min(len)).collect();
        let (split, lengths): (_, Vec<i64>) = match rng.random_range(0..axis_len.max(1) + 6) {
            0..3 => (Split::Ones, every(1)),
            3..6 => (Split::Lengths(&list), list.clone()),
            len => (Split::Every(len - 5), every(len - 5)),
        };

        let owners: Vec<usize> =
            lengths.iter().enumerate().flat_map(|(part, &len)| vec![part; len as usize]).collect();
        let mut expected = vec![Vec::new(); lengths.len()];
        layout.elements(&buffer).for_each(|(index, bytes)| expected[owners[index[axis]]].extend(bytes));
        let shape_of = |len: &i64| {
            let mut shape = layout.shape.clone();
            shape.splice(axis..=axis, (split != Split::Ones || options.keepdims).then_some(*len as usize));
            shape
        };
        let shapes: Vec<Vec<usize>> = lengths.iter().map(shape_of).collect();

        let x = layout.view(&buffer);
        let specs = infer::split_to_sequence(dtype, &layout.shape, split, options).unwrap();
        assert!(specs.iter().map(|spec| spec.shape()).eq(&shapes));
        let views = narrowcast::split_to_sequence(&x, split, options).unwrap();
        assert!(views.iter().map(|view| view.shape()).eq(&shapes));
        for (view, expected) in views.iter().zip(&expected) {
            let part = Layout {
                shape: view.shape().into(),
                strides: view.strides().into(),
                offset: view.offset(),
                ..layout
            };
            assert_eq!(&part.dense(&buffer), expected, "seed {seed}");
        }
        for context in contexts_of_any_size() {
            let parts = context.split_to_sequence_owned(&x, split, options).unwrap();
            assert!(parts.iter().map(|part| part.shape()).eq(&shapes));
            for (part, expected) in parts.iter().zip(&expected) {
                assert_same(part.as_bytes(), expected, |_| {
                    format!("{context:?}, seed {seed}: {layout:?}, {split:?}")
                });
            }
        }
    }
}

/// Random layouts seldom have both the long rows and the exact strides that these loops need.
#[test]
fn transposes_reversals_and_small_steps_of_every_width() {
    for dtype in [DType::U8, DType::BF16, DType::F32, DType::I64] {
        let transposes = [(2, 130), (5, 33), (16, 128), (67, 300), (131, 515)];
        let transposes = transposes.map(|(rows, columns)| (vec![rows, columns], vec![1, rows as isize], 0));
        let reversals = [127, 128, 333, 5000].map(|len| (vec![len], vec![-1], len - 1));
        let steps = (2..10).flat_map(|step| [201, 2049].map(|len| (vec![len], vec![step], 0)));
        for (shape, strides, offset) in transposes.into_iter().chain(reversals).chain(steps) {
            let reach = shape.iter().zip(&strides).map(|(len, stride)| (len - 1) * stride.unsigned_abs());
            let layout = Layout { dtype, buffer_len: reach.sum::<usize>() + 1, shape, strides, offset };
            let buffer = random_bytes(&mut rng(0), layout.buffer_len * size(dtype));
            let views = [layout.sliced_view(&buffer), layout.raw_view(&buffer)];
            for (context, x) in
                contexts_of_any_size().flat_map(|context| views.iter().map(move |x| (context.clone(), x)))
            {
                let copy = context.cast(x, dtype, CastOptions::new()).unwrap();
                assert_same(copy.as_bytes(), &layout.dense(&buffer), |_| format!("{context:?}: {layout:?}"));
            }
        }
    }
}
