//! Between one code a byte and ONNX's bit stream, which fills the first `W::BITS` eighths of a register.

use super::width::Width;
use crate::block::Block;
use crate::isa::{Isa, MAX_BYTES, span};
use crate::lane::Lane;
use crate::vector::Vector;

/// Packs the low `W::BITS` of each byte. The rest of the result is unspecified.
#[inline(always)]
pub fn pack<S: Isa, W: Width>(codes: Vector<S, u8>) -> Vector<S, u8> {
    let (isa, bits) = (codes.isa, W::BITS);
    if const { W::BITS == 4 } {
        return Vector::new(isa, isa.pack_nibbles(codes.reg));
    }
    let codes = codes & (0xFF >> (8 - bits));
    if const { W::BITS == 1 } {
        return Vector::splat(isa, codes.eq(1).to_bits()).cast();
    }
    let pairs = isa.join_fields::<u16>(codes.reg, bits);
    // Four codes now fill the first byte, or the first three bytes, of each 32 bits.
    let fours = Vector::new(isa, isa.join_fields::<u32>(pairs, 2 * bits));
    if const { W::BITS == 2 } { squeeze::<S, 1>(fours) } else { squeeze::<S, 3>(fours) }
}

/// Packs four registers of 2-bit codes into one, with a quarter of the shuffles that each would take alone.
#[inline(always)]
pub fn pack_four_twos<S: Isa>(codes: [Vector<S, u8>; 4]) -> Block<S, u8> {
    Block::<S, u32>::from_fn(
        #[inline(always)]
        |index| {
            let isa = codes[index].isa;
            Vector::new(isa, isa.join_fields::<u32>(isa.join_fields::<u16>((codes[index] & 3).reg, 2), 4))
        },
    )
    .resize_in_range()
}

/// The inverse of [`pack`], for 2, 4 and 6 bits.
#[inline(always)]
pub fn unpack<S: Isa, W: Width>(stream: Vector<S, u8>) -> Vector<S, u8> {
    let isa = stream.isa;
    let pairs = if const { W::BITS == 4 } {
        Vector::new(isa, isa.widen::<u8>(stream.reg)[0])
    } else if const { W::BITS == 2 } {
        split_fields(Vector::<S, u32>::new(isa, isa.widen::<u16>(isa.widen::<u8>(stream.reg)[0])[0]), 4)
            .cast()
    } else {
        split_fields(spread_threes(stream).cast::<u32>(), 12).cast()
    };
    split_fields::<S, u16>(pairs, W::BITS).cast()
}

/// Moves the second `bits`-bit field of each lane to the lane's upper half, and clears all else.
#[inline(always)]
fn split_fields<S: Isa, T: Lane>(x: Vector<S, T>, bits: u32) -> Vector<S, T> {
    let (field, half) = ((1 << bits) - 1, T::BITS / 2);
    let moved = x << (half - bits);
    if 2 * bits <= half {
        // The two copies do not overlap where it matters, so one mask serves both.
        (x | moved) & T::from_bits(field | field << half)
    } else {
        (x & T::from_bits(field)) | (moved & T::from_bits(field << half))
    }
}

/// Keeps the first `KEPT` of every four bytes, and closes the gaps.
#[inline(always)]
fn squeeze<S: Isa, const KEPT: usize>(x: Vector<S, u8>) -> Vector<S, u8> {
    const fn sources(kept: usize, piece: usize) -> [u8; MAX_BYTES] {
        byte_table!(MAX_BYTES, |to| (to / (kept * piece) * 4 * piece + to % (kept * piece)) as u8)
    }
    if const { span::<S, u8>() == S::BYTES } {
        return x.shuffle::<u8>(&const { sources(KEPT, 1) });
    }
    // Within each 16 bytes first. That leaves the same pattern in 32-bit lanes, which can go anywhere.
    let within = x.isa.splat_16(&const { *sources(KEPT, 1).first_chunk().unwrap() });
    Vector::new(x.isa, x.isa.shuffle_within_16(x.reg, within)).shuffle::<u32>(&const { sources(KEPT, 4) })
}

/// The inverse of `squeeze` for three bytes. The fourth is unspecified.
#[inline(always)]
fn spread_threes<S: Isa>(x: Vector<S, u8>) -> Vector<S, u8> {
    const fn sources(piece: usize) -> [u8; MAX_BYTES] {
        byte_table!(MAX_BYTES, |to| (to / (4 * piece) * 3 * piece + to % (4 * piece)) as u8)
    }
    if const { span::<S, u8>() == S::BYTES } {
        return x.shuffle::<u8>(&const { sources(1) });
    }
    let within = x.isa.splat_16(&const { *sources(1).first_chunk().unwrap() });

    Vector::new(x.isa, x.isa.shuffle_within_16(x.shuffle::<u32>(&const { sources(4) }).reg, within))
}
