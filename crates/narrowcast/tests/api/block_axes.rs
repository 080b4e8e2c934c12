//! Rows and groups along any axis give what they give along the last axis of the transposed tensor.

use narrowcast::*;
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::random_layout::*;
use crate::support::*;

/// The bytes of a tensor with two axes swapped, a sub-byte element to a byte.
fn swapped(x: &Tensor, perm: &[i64]) -> Vec<u8> {
    let x = if x.view().is_packed() { unpack(&x.view()).unwrap() } else { x.clone() };
    concat(&[x.view().transpose(perm).unwrap()], ConcatOptions::new()).unwrap().as_bytes().into()
}

#[test]
fn another_axis_is_the_last_axis_of_the_transpose() {
    let schemes = [
        Scheme::MXFP8,
        Scheme::MXFP6,
        Scheme::NVFP4,
        Scheme::INT8_ROW,
        Scheme::INT4_GROUP.block(BlockShape::Group(5)),
    ];
    for seed in 0..200 {
        let rng = &mut rng(seed);
        let (scheme, dtype) =
            (*schemes.choose(rng).unwrap(), *[DType::F32, DType::F16, DType::BF16].choose(rng).unwrap());
        let layout = match seed {
            ..10 => Layout::dense_of(dtype, vec![70, 1100]),
            _ => Layout::random(rng, dtype),
        };
        let (buffer, rank) = (random_values(rng, dtype, layout.buffer_len), layout.shape.len());
        if rank == 0 {
            continue;
        }
        let (x, axis, same) =
            (layout.view(&buffer), rng.random_range(0..rank), (0..rank as i64).collect::<Vec<_>>());
        let mut perm = same.clone();
        perm.swap(axis, rank - 1);
        let expected =
            scalar().quantize(&x.transpose(&perm).unwrap(), scheme, QuantizeOptions::new()).unwrap();
        let values = dequantize(&expected.view(), dtype).unwrap();
        let scheme = scheme.axis(signed_axis(rng, axis, rank));
        for context in contexts_of_any_size() {
            let q = context.quantize(&x, scheme, QuantizeOptions::new()).unwrap();
            let back = context.dequantize(&q.view(), dtype).unwrap();
            for (actual, expected) in
                [(&q.scales, &expected.scales), (&q.codes, &expected.codes), (&back, &values)]
            {
                assert_same(&swapped(actual, &perm), &swapped(expected, &same), |_| {
                    format!("{context:?}: {layout:?}, {scheme:?}")
                });
            }
        }
    }
}

#[test]
fn ranges_follow_the_axis_and_other_axes_are_refused() {
    let values: Vec<f32> = (0..64 * 4).map(|index| index as f32).collect();
    let (x, options) = (TensorView::new(&values, &[64, 4]).unwrap(), QuantizeOptions::new());
    let q = quantize(&x, Scheme::MXFP8.axis(0), options).unwrap();
    let part = q.view().slice_axis(0, 32..64).unwrap().slice_axis(1, 1..3).unwrap();
    let all = dequantize(&q.view(), DType::F32).unwrap();
    let expected = all.view().slice_axis(0, 32..64).unwrap().slice_axis(1, 1..3).unwrap();
    assert_eq!((q.scales.shape(), part.scales.shape()), (&[2, 4][..], &[1, 2][..]));
    assert_eq!(dequantize(&part, DType::F32).unwrap().to_vec::<f32>(), expected.to_vec());
    assert!(q.view().slice_axis(0, 16..48).is_err());

    assert_eq!(
        quantize(&x, Scheme::MXFP8.axis(2), options).unwrap_err(),
        Error::AxisOutOfRange { axis: 2, rank: 2 }
    );
    assert!(quantize(&x, Scheme::FP8_BLOCK.axis(0), options).unwrap_err().to_string().starts_with("axis is"));
    assert!(
        plan_quantize(Scheme::MXFP8.axis(0), DType::F32, 32, options)
            .unwrap_err()
            .to_string()
            .starts_with("axis is")
    );
}
