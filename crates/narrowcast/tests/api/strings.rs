//! Casts from and to strings, and splits of them.

use narrowcast::{
    CastOptions, DType, DType::*, Element, Error, Split, SplitOptions, TensorView, TensorViewMut,
};
use rand::RngExt;

use crate::support::*;

fn spell<T: Element>(values: &[T]) -> Vec<std::string::String> {
    narrowcast::cast(&values.into(), String, CastOptions::new()).unwrap().as_strings().unwrap().into()
}

fn read(texts: &[&str], to: DType) -> Result<Vec<u64>, Error> {
    let x = TensorView::from_strs(texts, &[texts.len()])?;
    let y = narrowcast::cast(&x, to, CastOptions::new())?;
    let y = if to.is_sub_byte() { narrowcast::unpack(&y.view())? } else { y };
    Ok(to_codes(to, y.as_bytes()))
}

#[test]
fn numbers_are_spelled_in_plain_decimal() {
    let floats = [1.0, -0.0, 0.00001, 1e20, f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY];
    assert_eq!(spell(&floats), ["1", "-0", "0.00001", "100000000000000000000", "NaN", "NaN", "INF", "-INF"]);
    assert_eq!(spell(&[0.1f64, f64::from(0.1f32)]), ["0.1", "0.10000000149011612"]);
    assert_eq!(spell(&[narrowcast::f16::from_f32(0.1)]), ["0.099975586"]);
    assert_eq!(spell(&[i64::MIN]), ["-9223372036854775808"]);
    assert_eq!(spell(&[u64::MAX]), ["18446744073709551615"]);
    assert_eq!(spell(&[narrowcast::I4::MIN]), ["-8"]);
    assert_eq!(spell(&[true, false]), ["1", "0"]);
}

#[test]
fn floats_are_read_in_any_usual_form() {
    let texts = [" +1.5\t", "\x0B-2E-1\r\n", ".5", "5.", "1e999", "-INF", "Infinity", "nAn"];
    let values = [1.5, -0.2, 0.5, 5.0, f64::INFINITY, f64::NEG_INFINITY, f64::INFINITY, f64::NAN];
    assert_eq!(read(&texts, F64).unwrap(), values.map(f64::to_bits));
    // Just above a tie of f32, by less than f64 can show; and just above a tie of f16, by less than f32 can.
    assert_eq!(read(&["1.00000005960464477539062500001"], F32).unwrap(), [0x3F80_0001]);
    assert_eq!(read(&["1.000488281251"], F16).unwrap(), [0x3C01]);
    assert_eq!(read(&["1e9"], F8E4M3Fn).unwrap(), [0x7E]);
}

#[test]
fn integers_are_read_exactly_or_truncated() {
    assert_eq!(read(&["101.5", "-0.5", "1e3", "+7", "-0"], U16).unwrap(), [101, 0, 1000, 7, 0]);
    assert_eq!(read(&["9007199254740993", "-9223372036854775808"], I64).unwrap(), [(1 << 53) + 1, 1 << 63]);
    assert_eq!(read(&["18446744073709551615"], U64).unwrap(), [u64::MAX]);
    assert_eq!(read(&["7.9", "-8.9"], I4).unwrap(), [7, 8]);
    assert_eq!(read(&["TRUE", " false ", "0", "-0.0", "0.5", "nan"], Bool).unwrap(), [1, 0, 0, 0, 1, 1]);
}

#[test]
fn other_text_is_an_error_that_names_it() {
    for text in ["", " ", "1 2", "1,5", "0x10", "1_000", "1e", "--1", "\u{a0}1", "١", "1\0", "true"] {
        for to in [F32, BF16, I32] {
            assert_eq!(read(&["1", text], to), Err(Error::NotANumber { index: 1, text: text.into() }));
        }
    }
    let huge = "9".repeat(60);
    let misfits = [("256", U8), ("-1", U8), ("8", I4), ("-3", I2), ("nan", I32), ("inf", I64), (&huge, U64)];
    for (text, dtype) in misfits.into_iter().chain([("9223372036854775808", I64)]) {
        assert_eq!(read(&[text], dtype), Err(Error::NumberOutOfRange { index: 0, text: text.into(), dtype }));
    }
    let message = read(&["\x1b[2J"], F32).unwrap_err().to_string();
    assert_eq!(message, r#"string "\u{1b}[2J" at index 0 is not a number"#);
}

#[test]
fn a_late_error_leaves_the_output_untouched() {
    let mut texts = vec!["1"; 1000];
    texts[999] = "x";
    let mut values = [7u8; 1000];
    let (x, out) = (TensorView::from_strs(&texts, &[1000]), TensorViewMut::new(&mut values, &[1000]));
    assert!(narrowcast::cast_into(&x.unwrap(), CastOptions::new(), &mut out.unwrap()).is_err());
    assert_eq!(values, [7; 1000]);
}

#[test]
fn every_number_survives_the_trip_through_text() {
    let mut rng = rng(6);
    for dtype in numeric() {
        let bytes = random_bytes(&mut rng, dtype.byte_len(777).unwrap());
        let x = TensorView::from_bytes(dtype, &bytes, &[777]).unwrap();
        for context in contexts().map(|context| context.with_checked(rng.random())) {
            // The shortest decimal for an f32 is only near a power of two, so E8M0 must take the nearest.
            let options =
                CastOptions::new().saturate(dtype == F8E8M0).round_mode(narrowcast::RoundMode::Nearest);
            let text = context.cast(&x, String, options).unwrap();
            let back = context.cast(&text.view(), dtype, options).unwrap();
            assert_eq!(
                context.cast(&back.view(), String, options).unwrap().as_strings().unwrap(),
                text.as_strings().unwrap(),
                "{dtype}"
            );
        }
    }
}

#[test]
fn strings_can_be_strided_copied_and_split() {
    let texts = ["1", "2", "3", "4", "5", "6"].map(std::string::String::from);
    let x = TensorView::from_strings(&texts, &[2, 3]).unwrap().transpose(&[1, 0]).unwrap();
    assert_eq!(narrowcast::cast(&x, U8, CastOptions::new()).unwrap().as_bytes(), [1, 4, 2, 5, 3, 6]);
    assert_eq!(
        narrowcast::cast(&x, String, CastOptions::new()).unwrap().as_strings().unwrap(),
        ["1", "4", "2", "5", "3", "6"]
    );
    let views = narrowcast::split_to_sequence(&x, Split::Every(2), SplitOptions::new()).unwrap();
    assert!(views[1].strings().unwrap().eq(["3", "6"]));
    let parts = narrowcast::split_to_sequence_owned(&x, Split::Ones, SplitOptions::new().axis(1)).unwrap();
    assert_eq!(parts[1].as_strings().unwrap(), ["4", "5", "6"]);
}
