//! Views of ranges of packed and quantized tensors.

use narrowcast::BlockShape::{Group, Tile};
use narrowcast::DType::{self, *};
use narrowcast::{CastOptions, Error, QuantizeOptions, Scheme, Tensor, TensorView};
use rand::RngExt;

use crate::support::*;

fn copy_of(x: &TensorView<'_>, to: DType) -> Tensor {
    scalar().cast(x, to, CastOptions::new()).unwrap()
}

#[test]
fn ranges_of_packed_tensors_read_as_those_of_unpacked_ones() {
    let rng = &mut rng(6);
    for dtype in numeric().filter(|dtype| dtype.is_sub_byte()) {
        for _ in 0..30 {
            let shape = [rng.random_range(1..4), rng.random_range(1..40), 4 * rng.random_range(1..200)];
            let bytes = random_bytes(rng, shape.iter().product::<usize>() * dtype.bits() / 8);
            let mut packed = TensorView::from_bytes(dtype, &bytes, &shape).unwrap();
            let unpacked = narrowcast::unpack(&packed).unwrap();
            let mut unpacked = unpacked.view();
            for (axis, unit) in [1, 1, 4].into_iter().enumerate() {
                let start = rng.random_range(0..shape[axis] / unit);
                let range = unit * start..unit * rng.random_range(start + 1..=shape[axis] / unit);
                if rng.random() {
                    packed = packed.slice_axis(axis as i64, range.clone()).unwrap();
                    unpacked = unpacked.slice_axis(axis as i64, range).unwrap();
                }
            }
            let expected = [dtype, F32, I4].map(|to| copy_of(&unpacked, to));
            for context in contexts_of_any_size() {
                for expected in &expected {
                    let found = context.cast(&packed, expected.dtype(), CastOptions::new()).unwrap();
                    assert_same(found.as_bytes(), expected.as_bytes(), |_| {
                        format!("{context:?}: {packed:?}")
                    });
                }
                assert_eq!(context.stats(&packed), scalar().stats(&unpacked), "{packed:?}");
            }
        }
    }
}

#[test]
fn ranges_of_quantized_tensors_are_ranges_of_their_values() {
    let (rng, shape) = (&mut rng(7), [2, 130, 516]);
    let values = random_values(rng, BF16, shape.iter().product());
    let named = [
        Scheme::FP8_TENSOR,
        Scheme::INT8_ROW,
        Scheme::FP8_BLOCK,
        Scheme::INT4_GROUP,
        Scheme::MXFP6,
        Scheme::NVFP4,
    ];
    for scheme in named.into_iter().chain([Scheme::MXFP4.block(Tile(32, 64)), Scheme::MXFP6.block(Group(4))])
    {
        let q = narrowcast::quantize(
            &TensorView::from_bytes(BF16, &values, &shape).unwrap(),
            scheme,
            QuantizeOptions::new(),
        )
        .unwrap();
        let all = narrowcast::dequantize(&q.view(), BF16).unwrap();
        for (axis, range) in [
            (0, 1..2),
            (1, 0..100),
            (1, 128..130),
            (1, 3..9),
            (2, 128..516),
            (-1, 0..256),
            (2, 4..12),
            (2, 8..8),
        ] {
            let part = q.view().slice_axis(axis, range.clone()).unwrap();
            let expected = copy_of(&all.view().slice_axis(axis, range).unwrap(), BF16);
            for context in contexts_of_any_size() {
                let found = context.dequantize(&part, BF16).unwrap();
                assert_same(found.as_bytes(), expected.as_bytes(), |_| format!("{context:?}: {part:?}"));
            }
        }
    }
}

#[test]
fn a_range_may_cut_neither_a_byte_nor_a_block() -> Result<(), Error> {
    let odd = TensorView::from_bytes(I4, &[0x10, 0x32, 0x54, 0x76, 0x08], &[3, 3])?;
    assert_eq!(values_of(&odd.slice_axis(0, 2..3)?), [6.0, 7.0, -8.0]);
    assert_eq!(narrowcast::pack(&odd.slice_axis(0, 0..1)?)?.as_bytes(), [0x10, 0x02]);
    let q = narrowcast::quantize(
        &TensorView::new(&[1f32; 256], &[2, 128])?,
        Scheme::MXFP4,
        QuantizeOptions::new(),
    )?;
    for (found, wanted) in [
        (odd.slice_axis(0, 1..2).map(drop), "cut a byte"),
        (odd.slice_axis(1, 0..2).map(drop), "cut a byte"),
        (odd.slice_axis(0, 2..4).map(drop), "2..4 on an axis of length 3"),
        (odd.slice_axis(2, 0..1).map(drop), "axis 2"),
        (q.view().slice_axis(1, 16..48).map(drop), "16..48 among blocks of 32"),
        (q.view().slice_axis(1, 128..160).map(drop), "128..160"),
    ] {
        let found = found.unwrap_err().to_string();
        assert!(found.contains(wanted), "{found}");
    }
    Ok(())
}
