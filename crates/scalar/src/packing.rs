//! Pack and Unpack. Their tensors are whole slabs, and not empty.

use narrowcast_types::{Output, Packing, Slab};

/// Fills `dst` with words, and returns whether every code is below the radix.
pub fn pack(packing: &Packing, slab: Slab, src: &[u8], dst: Output<'_>) -> bool {
    let [code_bytes, word_bytes] = packing.bytes(slab);
    for (codes, words) in src.chunks(code_bytes).zip(dst.into_zeroed().chunks_mut(word_bytes)) {
        for group in groups(packing, slab) {
            let digits =
                group.codes().rev().map(|place| u128::from(codes[place]) % u128::from(packing.radix));
            let number = digits.fold(0, |number, digit| number * u128::from(packing.radix) + digit);
            for (place, byte) in group.bytes().zip((number << group.shift()).to_le_bytes()) {
                words[place] |= byte;
            }
        }
    }
    first_bad_code(packing, src).is_none()
}

/// Fills `dst` with codes, and returns whether the number of every group is below the limit.
pub fn unpack(packing: &Packing, slab: Slab, src: &[u8], dst: Output<'_>) -> bool {
    let ([code_bytes, word_bytes], mut is_sound) = (packing.bytes(slab), true);
    for (words, codes) in src.chunks(word_bytes).zip(dst.into_zeroed().chunks_mut(code_bytes)) {
        for group in groups(packing, slab) {
            let mut number = group.number(words);
            is_sound &= number < packing.limit;
            for place in group.codes() {
                (codes[place], number) = ((number % packing.radix) as u8, number / packing.radix);
            }
        }
    }
    is_sound
}

/// The place and the value of the first code that is not below the radix.
pub fn first_bad_code(packing: &Packing, codes: &[u8]) -> Option<(usize, u64)> {
    codes.iter().map(|&code| u64::from(code)).enumerate().find(|&(_, code)| code >= packing.radix)
}

/// The same for the numbers of groups, which are counted along the axis first.
pub fn first_bad_group(packing: &Packing, slab: Slab, words: &[u8]) -> Option<(usize, u64)> {
    let slabs = words.chunks(packing.bytes(slab)[1]);
    let numbers = slabs.flat_map(|words| groups(packing, slab).map(|group| group.number(words)));
    numbers.enumerate().find(|&(_, number)| number >= packing.limit)
}

/// One group of a slab.
struct Group<'a> {
    packing: &'a Packing,
    slab: Slab,
    column: usize,
    /// Along the axis.
    index: usize,
}

fn groups(packing: &Packing, slab: Slab) -> impl Iterator<Item = Group<'_>> {
    let down = 0..slab.codes.div_ceil(packing.group);
    (0..slab.inner)
        .flat_map(move |column| down.clone().map(move |index| Group { packing, slab, column, index }))
}

impl Group<'_> {
    /// The places of its codes, from the lowest digit on.
    fn codes(&self) -> impl DoubleEndedIterator<Item = usize> {
        let first = self.index * self.packing.group;
        (first..self.slab.codes.min(first + self.packing.group))
            .map(|row| row * self.slab.inner + self.column)
    }

    /// The bit of its first byte at which it starts.
    fn shift(&self) -> usize {
        self.index % 8 * self.packing.width % 8
    }

    /// The places of the bytes that hold some of it.
    fn bytes(&self) -> impl DoubleEndedIterator<Item = usize> {
        let Packing { width, word, .. } = *self.packing;
        let first = self.index / 8 * width + self.index % 8 * width / 8;
        let bytes = first..first + (self.shift() + width).div_ceil(8);
        bytes.map(move |byte| {
            ((byte >> word.ilog2()) * self.slab.inner + self.column) * word + (byte & (word - 1))
        })
    }

    fn number(&self, words: &[u8]) -> u64 {
        let bits = self.bytes().rev().fold(0, |bits, place| bits << 8 | u128::from(words[place]));
        (bits >> self.shift()) as u64 & (u64::MAX >> (64 - self.packing.width))
    }
}
