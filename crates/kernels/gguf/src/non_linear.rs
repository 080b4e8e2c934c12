//! The nearest of the sixteen uneven values of the IQ formats.
//!
//! They lie about 14 apart. So a straight line names two neighbours, one of which is the nearest, and their midpoint
//! decides. Byte shuffles look the midpoint and the value up. The other bytes of each lane are zero, and so is the first
//! entry of each table.

use narrowcast_simd::isa::Isa;
use narrowcast_types::gguf::NON_LINEAR;

use crate::arithmetic::{Floats, Ints, to_float};

/// The line is `(x + INTERCEPT) / SPACING`, rounded. It reaches each place while the value before is the nearest.
const SPACING: f32 = 14.0;
const INTERCEPT: f32 = 118.0;

/// One byte of the midpoint below each value. They have eight significant bits, so the top two bytes are all of them.
const fn midpoints(byte: usize) -> [u8; 16] {
    let (mut table, mut place) = ([0; 16], 1);
    while place < 16 {
        table[place] = ((NON_LINEAR[place - 1] as f32 + NON_LINEAR[place] as f32) / 2.0).to_le_bytes()[byte];
        place += 1;
    }
    table
}

/// The place of the nearest value. Ties and NaN go up.
#[inline(always)]
pub fn code<S: Isa>(x: Floats<S>) -> Ints<S> {
    let [second, second_last] = [f32::from(NON_LINEAR[1]), f32::from(NON_LINEAR[14])];
    let inside = x.lt(second_last).select(x, second_last).max(second);
    let upper = (inside * (1.0 / SPACING) + INTERCEPT / SPACING).round_to_int();
    let midpoint = (upper << 16).cast::<u8>().lookup(&const { midpoints(2) })
        | (upper << 24).cast::<u8>().lookup(&const { midpoints(3) });
    upper.decrement_where(x.lt(midpoint.cast::<f32>()))
}

#[inline(always)]
pub fn value<S: Isa>(code: Ints<S>) -> Floats<S> {
    const ABOVE_LOWEST: [u8; 16] = {
        let (mut table, mut place) = ([0; 16], 0);
        while place < 16 {
            table[place] = NON_LINEAR[place].abs_diff(NON_LINEAR[0]);
            place += 1;
        }
        table
    };
    to_float(code.cast::<u8>().lookup(&ABOVE_LOWEST).cast::<i32>() + i32::from(NON_LINEAR[0]))
}
