//! From bf16 to E2M1, which has so few values that counting the midpoints below each beats rounding it.
//!
//! All of it runs in byte lanes. A bf16's high byte picks two binades, which hold at most three midpoints,
//! and its low byte is compared with those.

use crate::isa::Isa;
use crate::vector::Vector;

/// The last bf16 that rounds to each code: a midpoint where the tie goes down to an even code, and the one
/// before it where it goes up. The midpoints are 0.25, 0.75, 1.25, 1.75, 2.5, 3.5 and 5. Past Inf comes NaN,
/// whose code is 8.
const LAST: [u16; 8] = [0x3E80, 0x3F3F, 0x3FA0, 0x3FDF, 0x4020, 0x405F, 0x40A0, 0x7F80];
/// A high byte that stands for all below the midpoints, the three with some, one for all above, and Inf's.
const ROWS: [u8; 6] = [0x3D, 0x3E, 0x3F, 0x40, 0x41, 0x7F];

/// For each row, the code at its start; and three low bytes, or 0xFF, above each of which the code is one more.
/// Their top bits are flipped, because comparisons are signed.
const TABLES: ([u8; 16], [[u8; 16]; 3]) = {
    let (mut first, mut steps) = ([0; 16], [[0xFF ^ 0x80; 16]; 3]);
    let mut entry = 0;
    while entry < ROWS.len() * LAST.len() {
        let (row, code) = (entry / LAST.len(), entry % LAST.len());
        let [low, high] = LAST[code].to_le_bytes();
        if high < ROWS[row] {
            first[row] += 1;
        } else if high == ROWS[row] {
            steps[code % 3][row] = low ^ 0x80;
        }
        entry += 1;
    }
    (first, steps)
};

/// The codes of `a` and then `b`, mixed. With `nan`, every NaN gives that code.
#[inline(always)]
pub fn codes<S: Isa>(a: Vector<S, u16>, b: Vector<S, u16>, nan: Option<u8>) -> Vector<S, u8> {
    let [low, high] = a.halves_mixed(b);
    let (low, binades) = ((low ^ 0x80).signed(), high.without_sign());
    let row = binades.saturating_sub(ROWS[0]).min(ROWS[4] - ROWS[0]).increment_where(binades.eq(ROWS[5]));
    let (first, steps) = &TABLES;
    let mut code = row.lookup(first);
    for step in steps {
        code = code.increment_where(low.gt(row.lookup(step).signed()));
    }
    // NaN's code is the sign bit, so this flips its sign as ONNX does.
    let signed = code ^ ((high >> 4) & 8);
    match nan {
        Some(nan) => code.eq(8).select(nan, signed),
        None => signed,
    }
}
