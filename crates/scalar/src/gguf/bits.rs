//! Reads and writes the parts of a block.

use narrowcast_types::DType;
use narrowcast_types::gguf::{
    Bits, Codebook, Coding, Field, Items, Layout, Meaning, SIGN, Scale, trit_place,
};

use crate::quantize::{from_f32, to_f32};

/// The fields that hold some of an item, each with the bit of the block at which that lies.
fn places(items: &Items, index: usize) -> impl Iterator<Item = (&'static Field, usize)> {
    let holders =
        items.fields.iter().filter(move |field| (field.first..field.first + field.count).contains(&index));
    holders.map(move |field| (field, field.position(index - field.first)))
}

/// The number that an item stands for.
pub fn read(block: &[u8], items: &Items, index: usize) -> i32 {
    let part = |(field, position): (&Field, usize)| {
        (i32::from(block[position / 8] >> (position % 8)) % (1 << field.bits)) << field.low_bit
    };
    number(items, places(items, index).map(part).sum())
}

/// The number that a code stands for.
pub fn read_code(block: &[u8], layout: &Layout, index: usize) -> i32 {
    match layout.coding {
        Coding::Trits => {
            let (byte, digit) = trit_place(index);
            number(&layout.codes, i32::from(block[byte]) * 3i32.pow(digit + 1) / 256 % 3)
        }
        Coding::Codebook(book) => number(&layout.codes, look_up(block, book, index)),
        Coding::Fields | Coding::Element => read(block, &layout.codes, index),
    }
}

fn look_up(block: &[u8], book: &Codebook, index: usize) -> i32 {
    let [low, high] = book.indices.map(|bits| read_bits(block, &bits, index / book.entry_len));
    let entry = (low + (high << book.indices[0].bits)) as usize;
    let signs = read_bits(block, &book.signs, index / 8);
    let sign = match (book.signs.bits, index % 8) {
        (1, _) => signs,
        (7, 7) => signs.count_ones(),
        (_, place) => signs >> place,
    };
    (book.levels[entry * book.entry_len + index % book.entry_len] + sign as u8 % 2 * SIGN).into()
}

pub fn read_bits(block: &[u8], list: &Bits, index: usize) -> u32 {
    let bit = |position: usize| u32::from(block[position / 8] >> (position % 8)) % 2;
    (0..list.bits).map(|place| bit(list.position(index) + place as usize) << place).sum()
}

fn number(items: &Items, bits: i32) -> i32 {
    match items.meaning {
        Meaning::Biased(bias) => bits - bias,
        Meaning::Signed => (bits as i8).into(),
        Meaning::Table(values) => values[bits as usize].into(),
    }
}

/// Sets the bits of all the items from the low byte of each of `values`. They are zero before.
pub fn write(block: &mut [u8], items: &Items, values: impl IntoIterator<Item = i32>) {
    for (index, value) in values.into_iter().enumerate() {
        for (field, position) in places(items, index) {
            let part = (u32::from(value as u8) >> field.low_bit) % (1 << items.written_bits(field, position));
            block[position / 8] |= (part << (position % 8)) as u8;
        }
    }
}

/// Like [`write`], for the codes of a block.
pub fn write_codes(block: &mut [u8], layout: &Layout, codes: impl IntoIterator<Item = i32>) {
    let (Coding::Trits, Scale::Half(end)) = (layout.coding, layout.scale) else {
        return write(block, &layout.codes, codes);
    };
    for (index, code) in codes.into_iter().enumerate() {
        let (byte, digit) = trit_place(index);
        block[byte] += code as u8 * 3u8.pow(4 - digit);
    }
    // Five digits count in 243rds. Rounding up to 256ths changes none of them.
    block[..end].iter_mut().for_each(|byte| *byte = (u32::from(*byte) * 256).div_ceil(243) as u8);
}

pub fn write_half(block: &mut [u8], offset: usize, value: f32) {
    block[offset..offset + 2].copy_from_slice(&from_f32(value, DType::F16, false).to_le_bytes()[..2]);
}

pub fn read_half(block: &[u8], offset: usize) -> f32 {
    to_f32(u16::from_le_bytes([block[offset], block[offset + 1]]).into(), DType::F16)
}

/// Stores the scale as f16, and the minimum too if the block has one.
pub fn write_halves(block: &mut [u8], layout: &Layout, scale: f32, minimum: f32) {
    let Scale::Half(offset) = layout.scale else { panic!("the scale is not an f16") };
    for (offset, value) in [(offset, scale)].into_iter().chain(layout.minimum.zip(Some(minimum))) {
        write_half(block, offset, value);
    }
}
