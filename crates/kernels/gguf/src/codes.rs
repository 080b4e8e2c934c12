//! Reads codes. Each 16 bytes of a register take the same 16 codes of another block, so one shift serves them all.

use narrowcast_simd::isa::Isa;
use narrowcast_simd::vector::Vector;
use narrowcast_types::gguf::{Coding, Field, Layout, Meaning, trit_place};

/// The bits of the codes from `start` on, in each of the `blocks`.
#[inline(always)]
pub fn sixteen_codes<S: Isa>(isa: S, layout: &Layout, blocks: &[u8], start: usize) -> Vector<S, u8> {
    if let Coding::Trits = layout.coding {
        return sixteen_trits(isa, layout, blocks, start);
    }
    let mut bits = Vector::splat(isa, 0u8);
    for field @ &Field { low_bit, span, .. } in layout.codes.fields {
        // Where 16 codes fill under 16 bytes, a load starts with earlier ones, and so never reaches past the block.
        let position = field.position(match span {
            1 => 0,
            8 => start / 32 * 32,
            _ => start,
        });
        let (offset, shift) = (position / 8, position as u32 % 8);
        let bytes = Vector::<S, u8>::new(isa, isa.load_16s(&blocks[offset..], layout.bytes));
        bits = bits
            | if span == 1 {
                side_by_side(bytes, field, start)
            } else if span == 8 {
                Vector::new(isa, isa.zip_mixed((bytes & 15).reg, (bytes >> 4).reg, 8)[start / 16 % 2])
            } else {
                // Bytes shift in pairs, and the mask drops what crossed over.
                let pairs = bytes.cast::<u16>();
                let moved =
                    if shift > low_bit { pairs >> (shift - low_bit) } else { pairs << (low_bit - shift) };
                moved.cast::<u8>() & ((u8::MAX >> (8 - field.bits)) << low_bit)
            };
    }
    bits
}

/// For a field whose neighbouring codes share a byte. Each lane takes its byte, and keeps its own bits of that.
#[inline(always)]
fn side_by_side<S: Isa>(bytes: Vector<S, u8>, field: &Field, start: usize) -> Vector<S, u8> {
    const PLACES: [[u8; 16]; 2] =
        [[0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1], [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3]];
    let (isa, bits) = (bytes.isa, field.bits as usize);
    let spread = (Vector::<S, u8>::new(isa, isa.splat_16(&PLACES[bits - 1])) + (start * bits / 8) as u8)
        .lookup_in(bytes.reg);
    if bits == 1 {
        let own = Vector::splat(isa, 0x8040_2010_0804_0201u64).cast::<u8>();
        return (spread & own).eq(own).keep(1u8 << field.low_bit);
    }
    // Folding the nibbles leaves the code at bit 0 or at bit 2, and a lookup takes either.
    let own = spread & Vector::splat(isa, 0xC030_0C03u32).cast::<u8>();
    ((own | (own.cast::<u16>() >> 4).cast()) & 15).lookup(&[0, 1, 2, 3, 1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0])
}

/// Each multiplication by 3 pushes a digit out of a byte. The first digit of what is left says in which third of its
/// range that lies.
#[inline(always)]
fn sixteen_trits<S: Isa>(isa: S, layout: &Layout, blocks: &[u8], start: usize) -> Vector<S, u8> {
    let (first, digit) = trit_place(start);
    let offset = first.min(layout.bytes - 16);
    let mut bytes = Vector::<S, u8>::new(isa, isa.load_16s(&blocks[offset..], layout.bytes));
    let mut powers = Vector::splat(isa, 3u16.pow(digit));
    if offset < first {
        // The last 16 codes are the first four digits of four bytes.
        bytes =
            (Vector::splat(isa, 0x0302_0100u32).cast::<u8>() + (first - offset) as u8).lookup_in(bytes.reg);
        powers = Vector::new(isa, isa.splat_16(&bytemuck::cast([1u16, 1, 3, 3, 9, 9, 27, 27])));
    }
    // Bytes are multiplied in pairs, so the even ones must not carry into the odd.
    let pairs = bytes.cast::<u16>();
    let rest = ((pairs.wrapping_mul(powers) & 0x00FF) | (pairs & 0xFF00).wrapping_mul(powers)).cast::<u8>();
    rest.saturating_sub(85).signum() + rest.saturating_sub(170).signum()
}

/// The signed bytes that such `bits` stand for.
#[inline(always)]
pub fn numbers<S: Isa>(layout: &Layout, bits: Vector<S, u8>) -> Vector<S, u8> {
    match layout.codes.meaning {
        Meaning::Table(values) => bits.lookup(bytemuck::cast_ref(values)),
        _ => bits - layout.codes.bias() as u8,
    }
}
