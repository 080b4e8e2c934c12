//! Reads codes. Each 16 bytes of a register take the same 16 codes of another block, so one shift serves them all.

use narrowcast_simd::isa::Isa;
use narrowcast_simd::vector::Vector;
use narrowcast_types::gguf::{Field, Layout, Meaning};

/// The bits of the codes from `start` on, in each of the `blocks`.
#[inline(always)]
pub fn sixteen_codes<S: Isa>(isa: S, layout: &Layout, blocks: &[u8], start: usize) -> Vector<S, u8> {
    let mut bits = Vector::splat(isa, 0u8);
    for field @ &Field { low_bit, span, .. } in layout.codes.fields {
        // Where 16 codes fill only 8 bytes, a load takes those of 32, and so never reaches past the block.
        let position = field.position(if span == 8 { start / 32 * 32 } else { start });
        let (offset, shift) = (position / 8, position as u32 % 8);
        let bytes = Vector::<S, u8>::new(isa, isa.load_16s(&blocks[offset..], layout.bytes));
        bits = bits
            | if span == 1 {
                // The codes have a bit each in two bytes. Each lane takes its byte, and tests its own bit of that.
                let spread = Vector::<S, u8>::new(
                    isa,
                    isa.splat_16(&[0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1]),
                )
                .lookup_in(bytes.reg);
                let own = Vector::splat(isa, 0x8040_2010_0804_0201u64).cast::<u8>();
                (spread & own).eq(own).keep(1u8 << low_bit)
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

/// The signed bytes that such `bits` stand for.
#[inline(always)]
pub fn numbers<S: Isa>(layout: &Layout, bits: Vector<S, u8>) -> Vector<S, u8> {
    match layout.codes.meaning {
        Meaning::Table(values) => bits.lookup(bytemuck::cast_ref(values)),
        _ => bits - layout.codes.bias() as u8,
    }
}
