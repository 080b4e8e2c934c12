//! Between the codes of a group and its number, where that fits a byte. A group then has at most eight codes, so these
//! work on all of one as a 64-bit word.

use narrowcast_types::Packing;

use crate::ends::at_least;

/// Fills `numbers` from `codes`, whose last group may be short.
#[inline(never)]
pub fn join(packing: &Packing, codes: &[u8], numbers: &mut [u8]) {
    // The powers of the radix, from the top byte down. In the product, the top byte is then the sum of each digit
    // times its power. The lower bytes are parts of such a sum, so none carries.
    let powers =
        (0..packing.group as u32).map(|place| packing.radix.pow(place) << (56 - 8 * place)).sum::<u64>();
    let spare = &mut [0; 8];
    for (number, first) in numbers.iter_mut().zip((0..codes.len()).step_by(packing.group)) {
        let digits: u64 = bytemuck::pod_read_unaligned(at_least(&codes[first..], 8, spare));
        *number = (digits.wrapping_mul(powers) >> 56) as u8;
    }
}

/// The digits of every number.
pub struct Digits([[u8; 8]; 256]);

impl Digits {
    #[inline(never)]
    pub fn new(packing: &Packing) -> Self {
        let (mut table, radix) = ([0u64; 256], packing.radix as usize);
        for high in 0..256usize.div_ceil(radix) {
            let shifted = table[high] << 8;
            (0..)
                .zip(table[high * radix..].iter_mut().take(radix))
                .for_each(|(low, digits)| *digits = shifted | low);
        }
        Self(table.map(u64::to_le_bytes))
    }

    /// The inverse of [`join`]. Each store writes eight bytes, and the next overwrites those that are too many.
    #[inline(never)]
    pub fn split(&self, group: usize, numbers: &[u8], codes: &mut [u8]) {
        for (index, &number) in numbers.iter().enumerate() {
            codes[index * group..][..8].copy_from_slice(&self.0[usize::from(number)]);
        }
    }
}
