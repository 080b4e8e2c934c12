//! Between one code a byte and ONNX's bit stream, which fills the first `W::BITS` eighths of a register.

use super::width::Width;
use crate::block::Block;
use crate::isa::{Isa, MAX_BYTES, span};
use crate::lane::Lane;
use crate::vector::Vector;

/// Packs the low `W::BITS` of each byte. The rest of the result is unspecified.
#[inline(always)]
pub fn pack<S: Isa, W: Width>(codes: Block<S, u8>) -> Vector<S, u8> {
    let (mixed, sources) = codes.mixed();
    let isa = mixed.isa;
    if const { W::BITS == 4 } {
        Vector::new(isa, isa.pack_nibbles(mixed.reg, sources))
    } else if const { W::BITS == 1 } {
        Vector::splat(isa, (codes.get(0) & 1).eq(1).to_bits()).cast()
    } else if const { W::BITS == 2 } {
        squeeze::<S, 1>(fours(codes.get(0), 2))
    } else if const { S::BYTES == 32 } {
        squeeze_halves(fours(mixed, 6), sources)
    } else {
        squeeze::<S, 3>(fours(codes.get(0), 6))
    }
}

/// Packs each four codes of `bits` into the start of their own 32 bits, and clears the rest.
#[inline(always)]
fn fours<S: Isa>(codes: Vector<S, u8>, bits: u32) -> Vector<S, u8> {
    let (isa, codes) = (codes.isa, codes & (0xFF >> (8 - bits)));
    Vector::new(isa, isa.join_fields::<u32>(isa.join_fields::<u16>(codes.reg, bits), 2 * bits))
}

/// Packs two blocks of 4-bit codes into one, with half of the shuffles that each would take alone.
#[inline(always)]
pub fn pack_two_fours<S: Isa>([a, b]: [Block<S, u8>; 2]) -> Block<S, u8> {
    Block::join(a, b)
        .map(
            #[inline(always)]
            |pairs| Vector::<S, u16>::new(pairs.isa, pairs.isa.join_fields::<u16>((pairs & 0x0F0F).reg, 4)),
        )
        .resize_in_range()
}

/// Packs four registers of 2-bit codes into one, with a quarter of the shuffles that each would take alone.
#[inline(always)]
pub fn pack_four_twos<S: Isa>(codes: [Vector<S, u8>; 4]) -> Block<S, u8> {
    Block::<S, u32>::from_fn(
        #[inline(always)]
        |index| fours(codes[index], 2).cast(),
    )
    .resize_in_range()
}

/// The inverse of [`pack`], for 2, 4 and 6 bits.
#[inline(always)]
pub fn unpack<S: Isa, W: Width>(stream: Vector<S, u8>) -> Vector<S, u8> {
    let isa = stream.isa;
    if const { W::BITS == 6 } {
        // The first pair of codes in three bytes starts at bit 0 of its 16 bits, and the second at bit 4. A multiply
        // moves the first there too.
        let pairs =
            overlapping_pairs(stream).cast::<u16>().wrapping_mul(Vector::splat(isa, 0x0001_0010u32).cast());
        return (((pairs >> 4) & 0x003F) | ((pairs >> 2) & 0x3F00)).cast();
    }
    let pairs = if const { W::BITS == 4 } {
        Vector::new(isa, isa.widen::<u8>(stream.reg)[0])
    } else {
        split_fields(Vector::<S, u32>::new(isa, isa.widen::<u16>(isa.widen::<u8>(stream.reg)[0])[0]), 4)
            .cast()
    };
    split_fields::<S, u16>(pairs, W::BITS).cast()
}

/// [`unpack`] of six bits for a register of two halves, straight from the `stream` in memory. Both halves load the same 16
/// bytes, so that nothing has to cross between them. The result is mixed.
#[inline(always)]
pub fn unpack_sixes<S: Isa>(isa: S, stream: &[u8; 24]) -> Block<S, u8> {
    /// The two bytes in which each of 16 codes lies. The last code needs no second.
    const fn pairs(skipped: usize) -> [u8; MAX_BYTES] {
        byte_table!(MAX_BYTES, |to| ((skipped + to / 2 * 6 / 8 + to % 2) % 16) as u8)
    }
    const PAIRS: [[u8; MAX_BYTES]; 2] = [pairs(0), pairs(4)];
    // The codes start at bits 0, 6, 4 and 2 of their lanes, and these factors raise them to the top. Knowing them or the
    // indices, LLVM takes twice the instructions.
    let raise =
        Vector::splat(isa, bytemuck::cast::<_, u64>([1u16 << 10, 1 << 4, 1 << 6, 1 << 8])).opaque().cast();
    Block::<S, u16>::from_fn(
        #[inline(always)]
        |half| {
            let window = isa.splat_16(stream[8 * half..].first_chunk().expect("it has 16 bytes"));
            let pairs = Vector::<S, u8>::load(isa, &PAIRS[half], 0).opaque().lookup_in(window);
            pairs.cast::<u16>().wrapping_mul(raise) >> 10
        },
    )
    .resize_in_range()
}

/// Moves the second `bits`-bit field of each lane to the lane's upper half, and clears all else. Both fields lie in
/// the lower half, so the two copies do not overlap where it matters and one mask serves both.
#[inline(always)]
fn split_fields<S: Isa, T: Lane>(x: Vector<S, T>, bits: u32) -> Vector<S, T> {
    let (field, half) = ((1 << bits) - 1, T::BITS / 2);
    (x | (x << (half - bits))) & T::from_bits(field | field << half)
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

/// `squeeze` for three bytes, in a register of two halves that is mixed from `sources`. Two permutes across the
/// halves would take 15 cycles on AMD. Instead, each half puts what it has of a result in place, and they are joined.
#[inline(always)]
fn squeeze_halves<S: Isa>(x: Vector<S, u8>, sources: usize) -> Vector<S, u8> {
    /// For the 16 bytes of the result from `first` on. Byte 3 of each half is zero.
    const fn picks(first: usize, sources: usize) -> [u8; MAX_BYTES] {
        byte_table!(MAX_BYTES, |to| {
            // Mixing deals runs of 32-bit lanes to the halves in turn.
            let (byte, run) = (first + to % 16, 4 / sources);
            let (turn, lane) = (byte / 3 / run, byte / 3 % run);
            if byte < 24 && turn % 2 == to / 16 { (4 * (turn / 2 * run + lane) + byte % 3) as u8 } else { 3 }
        })
    }
    const PICKS: [[[u8; MAX_BYTES]; 2]; 3] =
        [[picks(0, 1), picks(16, 1)], [picks(0, 2), picks(16, 2)], [picks(0, 4), picks(16, 4)]];
    let [front, back] = &PICKS[sources / 2];
    x.shuffle::<u8>(front).fold_pieces(
        x.shuffle::<u8>(back),
        16,
        #[inline(always)]
        |low, high| low | high,
    )
}

/// Turns each three bytes into four, by repeating the middle one.
#[inline(always)]
fn overlapping_pairs<S: Isa>(x: Vector<S, u8>) -> Vector<S, u8> {
    const BYTES: [u8; MAX_BYTES] = byte_table!(MAX_BYTES, |to| (to / 4 * 3 + (to % 4).div_ceil(2)) as u8);
    if const { span::<S, u8>() == S::BYTES } {
        return x.shuffle::<u8>(&BYTES);
    }
    // Each 16 bytes first get their own 12, as 32-bit lanes, which can go anywhere.
    let twelves = x.shuffle::<u32>(&const { byte_table!(MAX_BYTES, |to| (to / 16 * 12 + to % 16) as u8) });
    Vector::new(
        x.isa,
        x.isa.shuffle_within_16(twelves.reg, x.isa.splat_16(&const { *BYTES.first_chunk().unwrap() })),
    )
}
