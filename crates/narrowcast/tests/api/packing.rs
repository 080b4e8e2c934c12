//! Pack, Unpack and BitCast, against their definitions. The Python tests compare them with ONNX's reference too.

use narrowcast::DType::{U8, U32};
use narrowcast::*;
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::random_layout::Layout;
use crate::support::*;

/// Each width, and then radices whose groups take part of a byte, a whole one, and more. With what codes are below.
fn forms() -> impl Iterator<Item = (PackOptions, u64)> {
    let radices = [
        (3, 5),
        (3, 1),
        (3, 2),
        (5, 3),
        (2, 8),
        (2, 3),
        (16, 2),
        (11, 2),
        (256, 1),
        (6, 12),
        (3, 39),
        (255, 7),
    ];
    (1..=8).map(|bits| (PackOptions::new().bits(Some(bits)), 1 << bits)).chain(
        radices.map(|(radix, group)| {
            (PackOptions::new().radix(Some(radix)).group_size(Some(group)), radix as u64)
        }),
    )
}

/// Bit by bit, for dense codes.
fn by_definition(codes: &[u8], shape: &[usize], options: PackOptions, radix: u64) -> Vec<u8> {
    let (axis, group) = (options.axis as usize, options.group_size.unwrap_or(1) as usize);
    let (count, inner, word) =
        (shape[axis], shape[axis + 1..].iter().product::<usize>(), size(options.output_type));
    let width = (0..64).find(|bits| 1u64 << bits >= radix.pow(group as u32)).unwrap();
    let (words, slabs) =
        ((count.div_ceil(group) * width).div_ceil(8 * word), shape[..axis].iter().product::<usize>());
    let mut bytes = vec![0; slabs * words * inner * word];
    for (slab, column) in (0..slabs).flat_map(|slab| (0..inner).map(move |column| (slab, column))) {
        let line =
            Vec::from_iter((0..count).map(|row| u64::from(codes[(slab * count + row) * inner + column])));
        let numbers =
            line.chunks(group).map(|digits| digits.iter().rfold(0, |number, digit| number * radix + digit));
        for (at, bit) in
            numbers.flat_map(|number| (0..width).map(move |bit| (number >> bit) as u8 & 1)).enumerate()
        {
            bytes[((slab * words + at / 8 / word) * inner + column) * word + at / 8 % word] |=
                bit << (at % 8);
        }
    }
    bytes
}

#[test]
fn every_form_gives_its_definition_and_unpacks_again() {
    for ((options, radix), seed) in forms().flat_map(|form| (0..24).map(move |seed| (form, seed))) {
        let rng = &mut rng(seed + 100 * radix);
        let (shape, axis) = match seed % 3 {
            0 => (vec![rng.random_range(0..4), *[0, 1, 7, 64, 257, 2049, 5000].choose(rng).unwrap()], 1),
            1 => (vec![rng.random_range(1..70), *[1, 3, 16, 129, 300].choose(rng).unwrap()], 0),
            _ => (vec![3, rng.random_range(1..40), rng.random_range(1..6), 8], rng.random_range(0..4)),
        };
        let options = options.axis(axis).output_type(*[U8, U32].choose(rng).unwrap());
        let layout = Layout::with_shape(rng, U8, shape);
        let buffer = Vec::from_iter((0..layout.buffer_len).map(|_| rng.random_range(0..radix) as u8));
        let (codes, count) = (layout.dense(&buffer), layout.shape[axis as usize]);
        let expected = by_definition(&codes, &layout.shape, options, radix);
        for context in contexts_of_any_size() {
            let case = |_| format!("{context:?}: {options:?} of {layout:?}");
            let words = context.pack_codes(&layout.raw_view(&buffer), options).unwrap();
            assert_same(words.as_bytes(), &expected, case);
            let back = context.unpack_codes(&words.view(), count, options).unwrap();
            assert_eq!(back.shape(), layout.shape);
            assert_same(back.as_bytes(), &codes, case);
        }
    }
}

#[test]
fn a_code_that_does_not_fit_is_named_wherever_it_lies() {
    for ((options, limit), axis) in
        forms().filter(|form| form.1 < 256).flat_map(|form| [(form, 0), (form, 1)])
    {
        for index in [0, 299, 300, 1234, 2699] {
            let mut codes = [1u8; 2700];
            codes[index] = limit as u8;
            let x = TensorView::new(&codes, &[9, 300]).unwrap();
            for context in contexts_of_any_size() {
                let error = context.pack_codes(&x, options.axis(axis)).unwrap_err();
                assert_eq!(
                    error,
                    Error::CodeOutOfRange { what: "code", index, value: limit, limit },
                    "{context:?}"
                );
            }
        }
    }
}

#[test]
fn unpacking_ignores_padding_and_refuses_a_group_that_no_digits_give() {
    let trits = PackOptions::new().radix(Some(3)).group_size(Some(5));
    for context in contexts_of_any_size() {
        let found = context.unpack_codes(&[0xFFu8][..].into(), 2, PackOptions::new().bits(Some(3))).unwrap();
        assert_eq!(found.as_bytes(), [7, 7]);
        let mut bytes = [242u8; 700];
        assert_eq!(context.unpack_codes(&bytes[..].into(), 3500, trits).unwrap().as_bytes(), [2; 3500]);
        bytes[699] = 243;
        let error = context.unpack_codes(&bytes[..].into(), 3500, trits).unwrap_err();
        assert_eq!(error.to_string(), "group 699 is 243; expected less than 243");
    }
}

#[test]
fn bad_arguments_are_named() {
    let (x, new) = (&TensorView::from(&[0u8; 8][..]), PackOptions::new());
    let four = new.bits(Some(4));
    for (result, words) in [
        (pack_codes(x, new), "either bits, or both radix and group_size"),
        (pack_codes(x, four.radix(Some(3))), "either bits"),
        (pack_codes(x, new.bits(Some(9))), "1 to 8"),
        (pack_codes(x, new.radix(Some(257)).group_size(Some(1))), "2 to 256"),
        (pack_codes(x, new.radix(Some(3)).group_size(Some(40))), "below 2^63"),
        (pack_codes(x, four.axis(1)), "axis 1"),
        (pack_codes(x, four.output_type(DType::U16)), "uint8 or uint32"),
        (pack_codes(&[0i8; 8][..].into(), four), "int8"),
        (unpack_codes(x, 17, four), "expected 9"),
        (bit_cast(x, DType::F16), "uint8 has 8 bits and float16 has 16"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_bit_cast_keeps_every_bit() {
    let pairs = numeric().flat_map(|from| numeric().map(move |to| (from, to)));
    for (from, to) in pairs.filter(|(from, to)| from.bits() == to.bits() && *from != DType::Bool) {
        let bytes = random_bytes(&mut rng(0), 600 * from.bits() / 8);
        let x = TensorView::from_bytes(from, &bytes, &[25, 24]).unwrap();
        for context in contexts_of_any_size() {
            let y = context.bit_cast(&x, to).unwrap();
            assert_eq!((y.dtype(), y.shape(), y.as_bytes()), (to, x.shape(), &bytes[..]), "{from}");
        }
    }
    let x = TensorView::new(&[1f32, 2.0, -0.0, 4.0], &[2, 2]).unwrap().transpose(&[1, 0]).unwrap();
    assert_eq!(
        bit_cast(&x, U32).unwrap().into_vec(),
        Ok(vec![0x3F80_0000u32, 1 << 31, 0x4000_0000, 0x4080_0000])
    );
    let mut truths = [false; 2];
    bit_cast_into(&[0u8, 7][..].into(), &mut TensorViewMut::new(&mut truths, &[2]).unwrap()).unwrap();
    assert_eq!(truths.map(u8::from), [0, 1]);
}
