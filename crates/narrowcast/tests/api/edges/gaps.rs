//! The gaps of a view of raw memory are not ours. Here each row ends at a page that cannot be touched.

#![expect(unsafe_code, reason = "guard pages, and views of raw memory")]

use memmap2::MmapMut;
use narrowcast::*;
use rand::RngExt;
use region::Protection;

use crate::support::*;

const ROWS: usize = 19;

fn every_operator(context: &Context, x: &TensorView<'_>) -> Vec<Vec<u8>> {
    let mut results = vec![context.cast(x, DType::I16, CastOptions::new()).unwrap()];
    for (axis, x) in
        [0, 1].into_iter().flat_map(|axis| [(axis, x.clone()), (axis, x.transpose(&[1, 0]).unwrap())])
    {
        results.push(context.reduce_max(&x, &[axis], ReduceOptions::new()).unwrap());
        results.extend(
            context.split_to_sequence_owned(&x, Split::Every(3), SplitOptions::new().axis(axis)).unwrap(),
        );
    }
    results.extend(context.quantize(x, Scheme::MXFP8, QuantizeOptions::new()).map(|q| q.codes));
    let stats = context.stats(x).map(|stats| bytemuck::bytes_of(&stats.to_words()).to_vec());
    results.iter().map(|result| result.as_bytes().to_vec()).chain(stats).collect()
}

#[test]
fn rows_are_read_and_nothing_after_them() {
    let (page, mut rng) = (region::page::size(), rng(9));
    // Each row has three pages, and then one that is guarded.
    let mut map = MmapMut::map_anon(4 * page * ROWS).unwrap();
    let (start, stride) = (map.as_mut_ptr(), 4 * page);
    for row in 0..ROWS {
        // SAFETY: the page belongs to `map`, which is used only through `start`.
        unsafe { region::protect(start.add(row * stride + 3 * page), page, Protection::NONE) }.unwrap();
    }
    for dtype in [DType::U8, DType::BF16, DType::F32, DType::F64] {
        for columns in (1..70).chain([130, 4096 / size(dtype) + 1, 8192 / size(dtype) + 1]) {
            let (shape, width) = ([ROWS, columns], columns * size(dtype));
            let dense = random_values(&mut rng, dtype, ROWS * columns);
            let expected = every_operator(&scalar(), &TensorView::from_bytes(dtype, &dense, &shape).unwrap());
            // SAFETY: the rows lie in the pages that can be written. The gaps cannot be read, which is more than
            // the view allows; but it reads a gap only if that is within a few elements of the next row.
            let x = unsafe {
                let first = start.add(3 * page - width);
                for (row, bytes) in dense.chunks(width).enumerate() {
                    first.add(row * stride).copy_from_nonoverlapping(bytes.as_ptr(), width);
                }
                let buffer = std::ptr::slice_from_raw_parts(first, (ROWS - 1) * stride + width);
                TensorView::from_raw_strided(dtype, buffer, &shape, &[(stride / size(dtype)) as isize, 1], 0)
                    .unwrap()
            };
            for context in contexts_of_any_size() {
                assert!(every_operator(&context, &x) == expected, "{context:?}: {dtype} {shape:?}");
            }
        }
    }
}

#[test]
fn every_nth_element_is_read_and_nothing_after_the_buffer() {
    let (page, mut rng) = (region::page::size(), rng(10));
    let mut map = MmapMut::map_anon(9 * page).unwrap();
    map[..8 * page].copy_from_slice(&random_bytes(&mut rng, 8 * page));
    let (bytes, guard) = map.split_at(8 * page);
    // SAFETY: the page belongs to `map`, and nothing reads it.
    unsafe { region::protect(guard.as_ptr(), page, Protection::NONE) }.unwrap();
    for (dtype, step) in [DType::U8, DType::U16, DType::U32, DType::U64]
        .into_iter()
        .flat_map(|dtype| (2..=9).map(move |step| (dtype, step)))
    {
        // The buffer ends with the last element, or with the gap after it.
        for (count, gap) in
            [127, 128, 129, 256, 300].into_iter().flat_map(|count| [(count, 0), (count, step - 1)])
        {
            let buffer = &bytes[bytes.len() - ((count - 1) * step + 1 + gap) * size(dtype)..];
            let expected: Vec<_> = buffer.chunks(size(dtype)).step_by(step).flatten().copied().collect();
            // SAFETY: `map` outlives the view, and nothing writes to it.
            let x = unsafe { TensorView::from_raw_strided(dtype, buffer, &[count], &[step as isize], 0) }
                .unwrap();
            for context in contexts_of_any_size() {
                let copy = context.cast(&x, dtype, CastOptions::new()).unwrap();
                assert_same(copy.as_bytes(), &expected, |_| {
                    format!("{context:?}: {count} of {dtype}, {step} apart")
                });
            }
        }
    }
}

#[test]
fn every_other_element_is_tested_in_place_and_nothing_after_the_buffer() {
    let (page, mut rng) = (region::page::size(), rng(11));
    let mut map = MmapMut::map_anon(9 * page).unwrap();
    let (bytes, guard) = map.split_at_mut(8 * page);
    // SAFETY: the page belongs to `map`, and nothing reads it.
    unsafe { region::protect(guard.as_ptr(), page, Protection::NONE) }.unwrap();
    let tests = |context: &Context, x: &TensorView<'_>| {
        [context.is_inf(x, IsInfOptions::new()), context.is_nan(x)].map(|y| y.unwrap().into_bytes())
    };
    for dtype in [DType::F8E5M2, DType::F16, DType::F32, DType::F64] {
        let values =
            (0..8 * page / size(dtype)).map(|_| [1.0, f64::INFINITY, f64::NAN][rng.random_range(0..3)]);
        bytes.copy_from_slice(&input_near(&values.collect::<Vec<_>>(), dtype));
        // An odd stride keeps the rows apart. The buffer ends with the last element, or with the gap after it.
        for (rows, len, gap) in [(1, 128, 0), (1, 128, 1), (1, 129, 0), (1, 300, 1), (3, 193, 0), (3, 256, 1)]
        {
            let stride = 2 * len + 1;
            let buffer = &bytes[bytes.len() - (rows * stride - 2 + gap) * size(dtype)..];
            // SAFETY: `map` outlives the view, and nothing writes to it meanwhile.
            let x = unsafe {
                TensorView::from_raw_strided(dtype, buffer, &[rows, len], &[stride as isize, 2], 0)
            }
            .unwrap();
            for context in contexts_of_any_size() {
                assert!(
                    tests(&context, &x) == tests(&scalar(), &x),
                    "{context:?}: {rows} by {len} of {dtype}"
                );
            }
        }
    }
}

#[test]
fn gaps_cannot_be_viewed() {
    let bytes = [0u8; 6];
    // SAFETY: `bytes` outlives the views.
    let view = |shape: &[usize], strides: &[isize], offset| unsafe {
        TensorView::from_raw_strided(DType::U8, &bytes[..], shape, strides, offset).unwrap()
    };
    for with_gaps in [view(&[3], &[2], 0), view(&[5], &[1], 0), view(&[2, 2, 9], &[4, 1, 0], 0)] {
        let error = with_gaps.as_strided(&[6], &[1], 0).unwrap_err();
        assert_eq!(
            error.to_string(),
            "unusable uint8 tensor: the gaps between its elements cannot be viewed"
        );
    }
    for solid in [view(&[3, 2], &[1, 3], 0), view(&[6, 4], &[-1, 0], 5), view(&[4, 3], &[1, 1], 0)] {
        assert_eq!(solid.as_strided(&[6], &[1], 0).unwrap().as_bytes().unwrap(), bytes);
    }
}
