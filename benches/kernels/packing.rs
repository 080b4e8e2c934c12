//! Pack and Unpack, along both axes of a matrix with rows of 4096.

use std::cell::LazyCell;

use criterion::Criterion;
use narrowcast::DType::{U8, U32};
use narrowcast::{PackOptions, TensorView, infer};

use crate::case::Case;

pub fn bench(criterion: &mut Criterion, size: &str, count: usize) {
    let (shape, new) = ([count / 4096, 4096], PackOptions::new());
    let widths = (1..=7).map(|bits| (format!("{bits} bits"), new.bits(Some(bits))));
    let others = [
        ("4 bits, columns of words", new.bits(Some(4)).axis(0).output_type(U32)),
        ("five trits", new.radix(Some(3)).group_size(Some(5))),
    ];
    for (form, options) in widths.chain(others.map(|(form, options)| (form.into(), options))) {
        let (name, words) =
            (|family| format!("{size}/{family}/{form}"), infer::pack_codes(U8, &shape, options).unwrap());
        // Random bytes would not fit, so these take their place.
        let codes = LazyCell::new(|| Vec::from_iter((0..count).map(|index| index.count_ones() as u8 & 1)));
        let codes = || TensorView::new(&codes, &shape);
        let packed = LazyCell::new(|| narrowcast::pack_codes(&codes().unwrap(), options).unwrap());
        Case::new(name("pack"), U8, &shape, words.dtype(), &[words.shape()]).bench(
            criterion,
            None,
            |context, _, outs| context.pack_codes_into(&codes()?, options, &mut outs[0]),
        );
        Case::new(name("unpack"), words.dtype(), words.shape(), U8, &[&shape]).bench(
            criterion,
            None,
            |context, _, outs| context.unpack_codes_into(&packed.view(), options, &mut outs[0]),
        );
    }
}
