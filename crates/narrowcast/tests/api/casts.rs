//! All 625 pairs against the reference, on the inputs where rounding is decided.

use narrowcast::{CastOptions, DType, DType::*, IsInfOptions, TensorView};
use rand::RngExt;

use crate::support::*;

fn check_all_targets(from: DType, codes: &[u64]) {
    let src = to_bytes(from, codes);
    for to in numeric() {
        for options in modes(to) {
            let expected = cast_bytes(&scalar(), &src, from, to, options);
            for context in simd_contexts() {
                let actual = cast_bytes(&context, &src, from, to, options);
                assert_same(&actual, &expected, |byte| {
                    format!("{context:?}: {from} {:X} to {to}, {options:?}", codes[byte / size(to)])
                });
            }
        }
    }
}

#[test]
fn every_code_of_every_narrow_source() {
    for from in numeric().filter(|dtype| dtype.bits() <= 16) {
        // Whole bytes, so that the unused bits of sub-byte elements are covered too.
        let codes = Vec::from_iter(0..1 << (8 * size(from)));
        check_all_targets(from, &codes);
        if size(from) == 1 {
            // A long run of them may go by a table.
            check_all_targets(from, &codes.repeat(17)[3..]);
        }
    }
}

/// For each place in a `bits`-bit field: a tie there above an even and an odd, a carry, and their neighbours.
fn ties(bits: usize) -> impl Iterator<Item = u64> + Clone {
    let all = u64::MAX >> (64 - bits);
    (0..bits)
        .flat_map(move |place| [1 << place, 3 << place, all << place, all << place << 2 | 1 << place])
        .flat_map(move |tie: u64| [tie.wrapping_sub(1), tie, tie.wrapping_add(1)].map(|near| near & all))
}

#[test]
fn ties_and_their_neighbours_from_f32() {
    let codes: Vec<u64> =
        (0..512).flat_map(|top| ties(23).map(move |mantissa| top << 23 | mantissa)).collect();
    check_all_targets(F32, &codes);
}

#[test]
fn ties_and_their_neighbours_from_f64() {
    // Around f32's subnormals and its overflow, and through every other target's range.
    let binades =
        [-1023, -1022, -300, 300, 1023, 1024].into_iter().chain(-152..-124).chain(-27..67).chain(125..130);
    let tops = binades.flat_map(|binade: i64| [0, 2048].map(|sign| (sign + 1023 + binade) as u64));
    check_all_targets(
        F64,
        &tops.flat_map(|top| ties(52).map(move |mantissa| top << 52 | mantissa)).collect::<Vec<_>>(),
    );
}

#[test]
fn every_midpoint_of_the_narrow_floats() {
    for to in numeric().filter(|dtype| dtype.is_float() && dtype.bits() <= 16) {
        let values =
            cast_codes(&scalar(), &(0..1 << to.bits()).collect::<Vec<_>>(), to, F64, CastOptions::new());
        let middles: Vec<f64> =
            values.windows(2).map(|pair| f64::from_bits(pair[0]).midpoint(f64::from_bits(pair[1]))).collect();
        for from in [F32, F64] {
            let near = |code: u64| [code.wrapping_sub(1), code, code.wrapping_add(1)];
            let codes: Vec<u64> = codes_of(&middles, from).into_iter().flat_map(near).collect();
            let expected = cast_codes(&scalar(), &codes, from, to, CastOptions::new());
            for context in simd_contexts() {
                let actual = cast_codes(&context, &codes, from, to, CastOptions::new());
                assert_same(&actual, &expected, |at| format!("{context:?}: {from} {:X} to {to}", codes[at]));
            }
        }
    }
}

#[test]
fn ties_and_their_neighbours_from_wide_integers() {
    for from in [I32, U32, I64, U64] {
        let codes = (1..from.bits()).flat_map(|top| ties(top).map(move |below| 1 << top | below));
        check_all_targets(
            from,
            &codes.flat_map(|code| [code, code.wrapping_neg()]).chain([0, 1]).collect::<Vec<_>>(),
        );
    }
}

#[test]
fn one_long_integer_at_the_edge_of_32_bits_among_small_ones() {
    for edge in [1i64 << 31, -(1 << 31), 1 << 32, -(1 << 32), 0] {
        // Every place in a block, and then blocks with nothing large.
        let code = |index: i64| if index % 129 == 0 { edge - 1 + index / 129 / 64 } else { index } as u64;
        let codes: Vec<u64> = (0..129 * 128).map(code).collect();
        check_all_targets(I64, &codes);
        check_all_targets(U64, &codes);
    }
}

#[test]
fn random_bits_from_wide_sources() {
    let mut rng = rng(2);
    for from in numeric().filter(|dtype| dtype.bits() > 16) {
        check_all_targets(from, &(0..10_000).map(|_| rng.random()).collect::<Vec<_>>());
    }
}

#[test]
fn is_inf_finds_exactly_the_codes_whose_value_is_infinite() {
    for dtype in numeric().filter(|dtype| dtype.is_float()) {
        let shift = dtype.bits().saturating_sub(16);
        let tops = 0..1u64 << dtype.bits().min(16);
        let codes: Vec<u64> = tops.flat_map(|top| [top << shift, top << shift | 1]).collect();
        let values = cast_codes(&scalar(), &codes, dtype, F64, CastOptions::new());
        let bytes = to_bytes(dtype, &codes);
        let x = TensorView::from_unpacked_bytes(dtype, &bytes, &[codes.len()]).unwrap();
        for (negative, positive) in [(true, true), (true, false), (false, true), (false, false)] {
            let options = IsInfOptions::new().detect_negative(negative).detect_positive(positive);
            let wanted =
                |value| (negative && value == f64::NEG_INFINITY) || (positive && value == f64::INFINITY);
            let expected: Vec<u8> = values.iter().map(|&bits| wanted(f64::from_bits(bits)).into()).collect();
            let mask: Vec<u8> = expected
                .chunks(8)
                .map(|bits| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit))
                .collect();
            for context in contexts() {
                let what = |_| format!("{context:?}: {dtype}, {options:?}");
                assert_same(context.is_inf(&x, options).unwrap().as_bytes(), &expected, what);
                assert_same(&context.is_inf_mask(&x, options).unwrap(), &mask, what);
            }
        }
    }
}
