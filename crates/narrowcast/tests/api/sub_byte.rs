//! Operators that keep the type, on packed tensors. Each must agree with the same call on unpacked elements.

use narrowcast::*;
use rand::RngExt;
use rand::seq::IteratorRandom;

use crate::support::*;

#[track_caller]
fn assert_packs_to(packed: &Tensor, unpacked: &Tensor) {
    let expected = pack(&unpacked.view()).unwrap();
    assert!(packed.view().is_packed() && !unpacked.view().is_packed());
    assert_eq!((packed.shape(), packed.as_bytes()), (expected.shape(), expected.as_bytes()));
}

#[test]
fn packing_commutes_with_reductions_searches_splits_and_joins() {
    for seed in 0..300 {
        let rng = &mut rng(seed);
        let dtype = numeric().filter(|dtype| dtype.is_sub_byte()).choose(rng).unwrap();
        let shape: Vec<usize> =
            (0..rng.random_range(1..4)).map(|_| rng.random_range(1..9) << rng.random_range(0..3)).collect();
        let (bytes, axis) = (random_bytes(rng, shape.iter().product()), rng.random_range(0..shape.len()));
        let (plain, len, axis) =
            (TensorView::from_unpacked_bytes(dtype, &bytes, &shape).unwrap(), shape[axis], axis as i64);
        let packed = pack(&plain).unwrap();
        let (both, split) = ([packed.view(), plain], Split::Every(rng.random_range(1..=len as i64)));
        for context in contexts_of_any_size().chain([Context::without_environment().with_checked(true)]) {
            for (_, reduce) in REDUCTIONS.into_iter().filter(|(extremum, _)| extremum.takes(dtype)) {
                let [a, b] =
                    both.each_ref().map(|x| reduce(&context, x, &[axis], ReduceOptions::new()).unwrap());
                assert_packs_to(&a, &b);
            }
            let [a, b] = both.each_ref().map(|x| context.arg_min(x, ArgOptions::new().axis(axis)).unwrap());
            assert_eq!(a.as_bytes(), b.as_bytes());
            let [a, b] =
                both.each_ref().map(|x| context.top_k(x, len.min(3), TopKOptions::new().axis(axis)).unwrap());
            assert_packs_to(&a.0, &b.0);
            let (mut bytes, mut indices) = (vec![0xA5u8; a.0.as_bytes().len()], b.1);
            let values = &mut TensorViewMut::from_bytes(dtype, &mut bytes, a.0.shape()).unwrap();
            context
                .top_k_into(
                    &both[0],
                    len.min(3),
                    TopKOptions::new().axis(axis),
                    values,
                    &mut indices.view_mut(),
                )
                .unwrap();
            assert_eq!((&bytes[..], indices.as_bytes()), (a.0.as_bytes(), a.1.as_bytes()));

            let [a, b] = both
                .each_ref()
                .map(|x| context.split_to_sequence_owned(x, split, SplitOptions::new().axis(axis)).unwrap());
            a.iter().zip(&b).for_each(|(a, b)| assert_packs_to(a, b));
            // Packed and unpacked parts by turns, and then packed ones alone.
            for period in [2, 1] {
                let parts: Vec<_> =
                    (0..a.len()).map(|index| [&a, &b][index % period][index].view()).collect();
                assert_eq!(
                    context.concat(&parts, ConcatOptions::new().axis(axis)).unwrap().as_bytes(),
                    packed.as_bytes()
                );
            }
        }
    }
}

#[test]
fn every_pair_of_codes_has_the_extremes_of_its_values() {
    for dtype in numeric().filter(|dtype| dtype.is_sub_byte()) {
        let pairs: Vec<u8> = (0..64 * 64).flat_map(|index| [(index / 64) as u8, index as u8]).collect();
        let x = TensorView::from_unpacked_bytes(dtype, &pairs, &[64 * 64, 2]).unwrap();
        for context in contexts() {
            for (reduce, pick) in [(REDUCTIONS[0].1, 1), (REDUCTIONS[1].1, 0)] {
                let found = values_of(&reduce(&context, &x, &[1], ReduceOptions::new()).unwrap().view());
                for (found, pair) in found.iter().zip(values_of(&x).chunks_mut(2)) {
                    pair.sort_by(f64::total_cmp);
                    assert_eq!(found.to_bits(), pair[pick].to_bits(), "{context:?}: {dtype} {pair:?}");
                }
            }
        }
    }
}

#[test]
fn only_parts_that_keep_to_bytes_are_views() {
    let x = TensorView::from_bytes(DType::U4, &[0x10, 0x32, 0x54, 0x76], &[2, 4]).unwrap();
    let views = |every| split_to_sequence(&x, Split::Every(every), SplitOptions::new().axis(1));
    assert_eq!(values_of(&views(2).unwrap()[1]), [2.0, 3.0, 6.0, 7.0]);
    assert!(matches!(views(3), Err(Error::InvalidLayout { .. })));
}
