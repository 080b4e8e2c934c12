//! Reads and writes the parts of a block.

use narrowcast_types::DType;
use narrowcast_types::gguf::{Field, Items, Layout, Meaning, Scale};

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
    let bits: i32 = places(items, index).map(part).sum();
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

pub fn read_half(block: &[u8], offset: usize) -> f32 {
    to_f32(u16::from_le_bytes([block[offset], block[offset + 1]]).into(), DType::F16)
}

/// Stores the scale as f16, and the minimum too if the block has one.
pub fn write_halves(block: &mut [u8], layout: &Layout, scale: f32, minimum: f32) {
    let Scale::Half(offset) = layout.scale else { panic!("the scale is not an f16") };
    for (offset, value) in [(offset, scale)].into_iter().chain(layout.minimum.zip(Some(minimum))) {
        block[offset..offset + 2].copy_from_slice(&from_f32(value, DType::F16, false).to_le_bytes()[..2]);
    }
}
