//! Between bf16 and E8M0, whose code is bf16's exponent field.

use narrowcast_types::RoundMode;

use super::{Attributes, Step};
use crate::block::Block;
use crate::isa::Isa;

/// 2^-127, the value of code 0, is subnormal in bf16.
const SMALLEST: u16 = 0x0040;
const SMALLEST_NORMAL: u16 = 0x0080;
/// 2^127.
const LARGEST: u16 = 0x7F00;
const NAN_CODE: u16 = 0xFF;

pub struct Bf16ToE8M0;

impl Step for Bf16ToE8M0 {
    type In = u16;
    type Out = u8;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, u16>, attributes: Attributes) -> Block<S, u8> {
        // Added to the seven mantissa bits, this carries into the exponent when the value goes up.
        let nudge = match attributes.cast.round_mode {
            RoundMode::Down => 0x00,
            RoundMode::Nearest => 0x40,
            _ => 0x7F,
        };
        // What a value out of range has ORed into its code.
        let penalty = if attributes.cast.saturate { 0 } else { NAN_CODE };
        x.map(
            #[inline(always)]
            |x| {
                // As signed integers, all negative floats are below the range.
                let clamped = x.signed().max(SMALLEST as i16).min(LARGEST as i16).unsigned();
                // Stretch the subnormal binade, 0x40..0x80, over 0x00..0x80 like a normal one.
                let stretched = clamped.min(clamped + clamped - SMALLEST_NORMAL);
                let code = (stretched + nudge) >> 7;
                let code = clamped.eq(x).select(code, code | penalty);
                x.without_sign().signed().gt(0x7F80).select(NAN_CODE, code)
            },
        )
        .resize_in_range()
    }
}

pub struct E8M0ToBf16;

impl Step for E8M0ToBf16 {
    type In = u8;
    type Out = u16;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, u8>, _: Attributes) -> Block<S, u16> {
        x.resize::<u16>().map(
            #[inline(always)]
            |code| {
                let value = (code << 7).max(SMALLEST);
                code.eq(NAN_CODE).select(0x7FC0, value)
            },
        )
    }
}
