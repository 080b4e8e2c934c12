//! The formats that store a few neighbouring codes as one index into a *codebook*.
//!
//! The codebooks were designed for ggml by its authors, and are part of these formats. Each text file here has an entry
//! for each index, as a digit for the *level* of each code. A code is its level, plus 8 if its sign is set.

/// What a code has added if its sign is set.
pub const SIGN: u8 = 8;

/// Where a block keeps its indices, its signs and its multipliers.
#[derive(Clone, Copy, Debug)]
pub struct Codebook {
    /// The levels of each entry, end to end.
    pub levels: &'static [u8],
    /// The codes in an entry: 4 or 8.
    pub entry_len: usize,
    /// The low bits of each index, and any further ones.
    pub indices: [Bits; 2],
    /// Those of each eight codes, as one bit for all, a bit for each, or seven bits. The eighth then makes the number of
    /// set ones even.
    pub signs: Bits,
    /// A number `m` for each sub-block, whose multiplier is `2 * m + 1`.
    pub multipliers: Bits,
    /// The power of two by which every multiplier is multiplied.
    pub unit: f32,
}

/// A list of small numbers, which lie in runs of four.
#[derive(Clone, Copy, Debug)]
pub struct Bits {
    /// The bits of one.
    pub bits: u32,
    /// The bit of the block at which the first starts.
    start: usize,
    /// The bits from one to the next, and from one run to the next.
    steps: [usize; 2],
}

impl Bits {
    const NONE: Self = Self::packed(0, 0);

    /// End to end, from a byte on.
    const fn packed(bits: u32, offset: usize) -> Self {
        Self::spaced(bits, 8 * offset, bits as usize)
    }

    pub(super) const fn spaced(bits: u32, start: usize, step: usize) -> Self {
        Self { bits, start, steps: [step, 4 * step] }
    }

    const fn in_runs(self, step: usize) -> Self {
        Self { steps: [self.steps[0], step], ..self }
    }

    /// The bit of the block at which number `index` starts.
    #[inline(always)]
    pub const fn position(&self, index: usize) -> usize {
        self.start + index % 4 * self.steps[0] + index / 4 * self.steps[1]
    }

    /// Number `index`, for the kernels. The reference reads it bit by bit.
    #[inline(always)]
    pub fn read(&self, block: &[u8], index: usize) -> usize {
        // Runs that are whole bytes apart give all numbers of a place the same shift, which is then a constant.
        let first = self.position(index % 4);
        let (byte, shift) = match self.steps[1] % 8 {
            0 => (first / 8 + index / 4 * (self.steps[1] / 8), first % 8),
            _ => (self.position(index) / 8, self.position(index) % 8),
        };
        let word = match shift + self.bits as usize {
            ..=8 => block[byte].into(),
            _ => u16::from_le_bytes([block[byte], block[byte + 1]]),
        };
        (usize::from(word) >> shift) & ((1 << self.bits) - 1)
    }
}

impl Codebook {
    /// The codes from `8 * index` on, a byte each, for the kernels.
    #[inline(always)]
    pub fn eight_codes(&self, block: &[u8], index: usize) -> u64 {
        let levels = match self.entry_len {
            8 => u64::from_le_bytes(self.entry(block, index)),
            _ => {
                let [low, high] = [self.entry(block, 2 * index), self.entry(block, 2 * index + 1)];
                u64::from(u32::from_le_bytes(low)) | u64::from(u32::from_le_bytes(high)) << 32
            }
        };
        let signs = self.signs.read(block, index);
        levels
            | match self.signs.bits {
                1 => signs as u64 * u64::from_le_bytes([SIGN; 8]),
                7 => EVEN_SIGNS[signs],
                _ => SIGNS[signs],
            }
    }

    #[inline(always)]
    fn entry<const LEN: usize>(&self, block: &[u8], index: usize) -> [u8; LEN] {
        let [low, high] = &self.indices;
        self.levels.as_chunks().0[low.read(block, index) | high.read(block, index) << low.bits]
    }

    /// The multiplier of a sub-block, for the kernels.
    #[inline(always)]
    pub fn multiplier(&self, block: &[u8], sub: usize) -> u8 {
        2 * self.multipliers.read(block, sub) as u8 + 1
    }
}

/// What each pattern of signs adds to eight codes.
static SIGNS: [u64; 256] = signs();
static EVEN_SIGNS: [u64; 128] = signs();

const fn signs<const N: usize>() -> [u64; N] {
    let (mut table, mut place) = ([0; N], 0);
    while place < 8 * N {
        let (index, code) = (place / 8, place % 8);
        let pattern = if N == 128 { index | (index.count_ones() as usize % 2) << 7 } else { index };
        table[index] |= ((pattern >> code) as u64 % 2 * SIGN as u64) << (8 * code);
        place += 1;
    }
    table
}

/// The digits of a text.
const fn digits<const N: usize>(mut text: &[u8]) -> [u8; N] {
    let (mut digits, mut count) = ([0; N], 0);
    while let [letter, rest @ ..] = text {
        if letter.is_ascii_digit() {
            digits[count] = *letter - b'0';
            count += 1;
        }
        text = rest;
    }
    assert!(count == N);
    digits
}

/// The values of the codes whose levels have these magnitudes.
const fn signed(magnitudes: &[i8]) -> [i8; 16] {
    let (mut values, mut level) = ([0; 16], 0);
    while level < magnitudes.len() {
        (values[level], values[level + SIGN as usize]) = (magnitudes[level], -magnitudes[level]);
        level += 1;
    }
    values
}

/// In eighths, IQ1's levels are -8, 0 and 8. Its sign says whether 1 is added to that or taken from it.
pub const IQ1_VALUES: [i8; 16] = [-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7, 0, 0, 0, 0, 0];
pub const IQ2_VALUES: [i8; 16] = signed(&[8, 25, 43]);
pub const IQ3_XXS_VALUES: [i8; 16] = signed(&[4, 12, 20, 28, 36, 44, 52, 62]);
pub const IQ3_S_VALUES: [i8; 16] = signed(&[1, 3, 5, 7, 9, 11, 13, 15]);

static IQ1_LEVELS: [u8; 8 * 2048] = digits(include_bytes!("iq1.txt"));
static IQ2_XXS_LEVELS: [u8; 8 * 256] = digits(include_bytes!("iq2_xxs.txt"));
static IQ2_XS_LEVELS: [u8; 8 * 512] = digits(include_bytes!("iq2_xs.txt"));
static IQ2_S_LEVELS: [u8; 8 * 1024] = digits(include_bytes!("iq2_s.txt"));
static IQ3_XXS_LEVELS: [u8; 4 * 256] = digits(include_bytes!("iq3_xxs.txt"));
static IQ3_S_LEVELS: [u8; 4 * 512] = digits(include_bytes!("iq3_s.txt"));

/// Each sub-block has 16 bits from byte 34 on: the high bits of four indices, its multiplier, and one sign for all.
pub const IQ1_S: Codebook = Codebook {
    levels: &IQ1_LEVELS,
    entry_len: 8,
    indices: [Bits::packed(8, 2), Bits::packed(3, 34).in_runs(16)],
    signs: Bits::spaced(1, 8 * 34 + 15, 0).in_runs(16),
    multipliers: Bits::spaced(3, 8 * 34 + 12, 16),
    unit: 0.125,
};

/// Each index has a nibble for its high bits and its sign. Four multipliers leave a nibble of 16 bits for the scale.
pub const IQ1_M: Codebook = Codebook {
    indices: [Bits::packed(8, 0), Bits::spaced(3, 8 * 32, 4)],
    signs: Bits::spaced(1, 8 * 32 + 3, 4),
    multipliers: Bits::packed(3, 48).in_runs(16),
    ..IQ1_S
};

/// Each sub-block has 64 bits: four indices, their signs, and its multiplier.
pub const IQ2_XXS: Codebook = Codebook {
    levels: &IQ2_XXS_LEVELS,
    entry_len: 8,
    indices: [Bits::packed(8, 2).in_runs(64), Bits::NONE],
    signs: Bits::packed(7, 6).in_runs(64),
    multipliers: Bits::spaced(4, 8 * 6 + 28, 64),
    unit: 0.125,
};

/// An index and its signs share 16 bits.
pub const IQ2_XS: Codebook = Codebook {
    levels: &IQ2_XS_LEVELS,
    indices: [Bits::spaced(9, 8 * 2, 16), Bits::NONE],
    signs: Bits::spaced(7, 8 * 2 + 9, 16),
    multipliers: Bits::packed(4, 66),
    ..IQ2_XXS
};

pub const IQ2_S: Codebook = Codebook {
    levels: &IQ2_S_LEVELS,
    indices: [Bits::packed(8, 2), Bits::packed(2, 66)],
    signs: Bits::packed(8, 34),
    multipliers: Bits::packed(4, 74),
    ..IQ2_XXS
};

/// Each sub-block has 32 bits from byte 66 on: its signs and its multiplier.
pub const IQ3_XXS: Codebook = Codebook {
    levels: &IQ3_XXS_LEVELS,
    entry_len: 4,
    indices: [Bits::packed(8, 2), Bits::NONE],
    signs: Bits::packed(7, 66).in_runs(32),
    multipliers: Bits::spaced(4, 8 * 66 + 28, 32),
    unit: 0.25,
};

pub const IQ3_S: Codebook = Codebook {
    levels: &IQ3_S_LEVELS,
    entry_len: 4,
    indices: [Bits::packed(8, 2), Bits::packed(1, 66)],
    signs: Bits::packed(8, 74),
    multipliers: Bits::packed(4, 106),
    unit: 1.0,
};
