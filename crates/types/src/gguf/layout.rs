//! Where each format keeps its bits.

use super::GgufFormat;
use super::codebooks::{self, Bits, Codebook};

/// The values of the codes of IQ4_NL and IQ4_XS.
pub const NON_LINEAR: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// Twice the values of E2M1, which makes them integers.
pub const DOUBLED_E2M1: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];
/// The values of the codes of Q1_0.
const SIGNS: [i8; 16] = [-1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];

/// One format's block.
///
/// An element is `scale * code + minimum`. With multipliers it is `(scale * a) * code - minimum * b`.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Its elements.
    pub len: usize,
    /// Its size.
    pub bytes: usize,
    /// The elements that share a scale.
    pub sub_len: usize,
    /// How it keeps its scale.
    pub scale: Scale,
    /// The offset of an f16, if it has a minimum.
    pub minimum: Option<usize>,
    /// One for each element.
    pub codes: Items,
    /// The multiplier of the scale for each sub-block, and then any of the minimum.
    pub multipliers: Option<Items>,
    /// How the bits of its codes are stored.
    pub coding: Coding,
    /// The offset of the sums of its codes, which only ggml's products read.
    pub sums: Option<usize>,
}

/// How a block stores the bits of its codes.
#[derive(Clone, Copy, Debug)]
pub enum Coding {
    /// In their fields.
    Fields,
    /// As digits of base 3, where [`trit_place`] says. A byte is a fraction of 256, and its first digit is the highest.
    Trits,
    /// By indices. The codebook also says where the multipliers are.
    Codebook(&'static Codebook),
    /// The block is one E4M3FN, which is its value.
    Element,
}

/// The byte that holds a code of TQ1_0, and which digit of that it is. Stretches of 32, 16 and 4 bytes each hold
/// neighbouring codes in their first digits, the next in their second, and so on.
#[inline(always)]
pub const fn trit_place(index: usize) -> (usize, u32) {
    let (first, offset, span) = match index {
        ..160 => (0, 0, 32),
        160..240 => (160, 32, 16),
        _ => (240, 48, 4),
    };
    (offset + (index - first) % span, ((index - first) / span) as u32)
}

/// How a block keeps its scale.
#[derive(Clone, Copy, Debug)]
pub enum Scale {
    /// It has none.
    None,
    /// As an f16 at this offset.
    Half(usize),
    /// As an f16 in these four nibbles, the lowest first.
    Nibbles(Bits),
    /// As an f32 at its start.
    Single,
    /// As its first byte `e`, which stands for 2^(e - 128).
    PowerOfTwo,
    /// As a byte for each sub-block, from its start. That stands for half of its magnitude as an E4M3.
    E4M3,
}

/// A list of small integers, whose bits may lie in several places.
#[derive(Clone, Copy, Debug)]
pub struct Items {
    /// The bits of one.
    pub bits: u32,
    /// The number that those stand for.
    pub meaning: Meaning,
    /// Where they lie.
    pub fields: &'static [Field],
}

/// The number that an item's bits stand for.
#[derive(Clone, Copy, Debug)]
pub enum Meaning {
    /// Their unsigned value, less this bias.
    Biased(i32),
    /// A signed byte.
    Signed,
    /// Their entry in this table.
    Table(&'static [i8; 16]),
}

/// Some bits of each of some items. Those fill the low bits of `span` bytes, then the next bits of the same bytes, and
/// when the bytes are full they go on to the next `span`.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// The first item.
    pub first: usize,
    /// How many items.
    pub count: usize,
    /// The lowest bit that it holds of each.
    pub low_bit: u32,
    /// How many bits it holds of each.
    pub bits: u32,
    /// The bit of the block at which the first item lies.
    start: usize,
    /// A power of two.
    pub span: usize,
}

impl Field {
    const fn new(count: usize, bits: u32, offset: usize, span: usize) -> Self {
        Self { first: 0, count, low_bit: 0, bits, start: 8 * offset, span }
    }

    const fn at_bit(self, low_bit: u32) -> Self {
        Self { low_bit, ..self }
    }

    const fn at_item(self, first: usize) -> Self {
        Self { first, ..self }
    }

    const fn shifted(self, bits: usize) -> Self {
        Self { start: self.start + bits, ..self }
    }

    /// The bit of the block at which the field's item `index` starts, counting from its first.
    #[inline(always)]
    pub const fn position(&self, index: usize) -> usize {
        let filled = (index >> self.span.trailing_zeros()) * self.bits as usize;
        self.start + 8 * (filled / 8 * self.span + (index & (self.span - 1))) + filled % 8
    }
}

impl Items {
    /// The lowest and the highest number, if they count in ones.
    #[inline(always)]
    pub const fn range(&self) -> [i32; 2] {
        let lowest = match self.meaning {
            Meaning::Biased(bias) => -bias,
            Meaning::Signed | Meaning::Table(_) => -128,
        };
        [lowest, lowest + (1 << self.bits) - 1]
    }

    /// What is added to a number to give its bits, if they count in ones.
    #[inline(always)]
    pub const fn bias(&self) -> i32 {
        if let Meaning::Biased(bias) = self.meaning { bias } else { 0 }
    }

    /// The bits that ggml keeps when it writes to `field` at `position`. It does not cut an item that is too large,
    /// so that item's top field spills over the rest of its byte.
    #[inline(always)]
    pub const fn written_bits(&self, field: &Field, position: usize) -> u32 {
        if field.low_bit + field.bits == self.bits { 8 - position as u32 % 8 } else { field.bits }
    }
}

impl Layout {
    /// That of a format.
    pub const fn of(format: GgufFormat) -> &'static Self {
        use GgufFormat::*;
        use Meaning::*;
        /// Items of so many bits, in the given fields.
        macro_rules! items {
            ($bits:literal, $meaning:expr, $($field:expr),+) => {
                Items { bits: $bits, meaning: $meaning, fields: const { &[$($field),+] } }
            };
        }
        const fn nibbles(offset: usize) -> Field {
            Field::new(32, 4, offset, 16)
        }
        const fn fifth_bits(offset: usize) -> Field {
            Field::new(32, 1, offset, 1).at_bit(4)
        }
        /// Eight of the scale and eight of the minimum. The first four of each have a byte to themselves, and lend its
        /// two spare bits to the last four.
        const SIX_BITS: Items = items!(
            6,
            Biased(0),
            Field::new(4, 6, 4, 4),
            Field::new(4, 6, 8, 4).at_item(8),
            Field::new(4, 4, 12, 4).at_item(4),
            Field::new(4, 4, 12, 4).at_item(12).shifted(4),
            Field::new(4, 2, 4, 4).at_item(4).at_bit(4).shifted(6),
            Field::new(4, 2, 8, 4).at_item(12).at_bit(4).shifted(6)
        );
        const fn small(bytes: usize, minimum: Option<usize>, codes: Items) -> Layout {
            Layout { minimum, ..plain(32, bytes, Scale::Half(0), codes) }
        }
        const fn plain(len: usize, bytes: usize, scale: Scale, codes: Items) -> Layout {
            let (minimum, multipliers, sums) = (None, None, None);
            Layout {
                len,
                bytes,
                sub_len: len,
                scale,
                minimum,
                codes,
                multipliers,
                coding: Coding::Fields,
                sums,
            }
        }
        const fn indexed(
            bytes: usize,
            sub_len: usize,
            book: &'static Codebook,
            values: &'static [i8; 16],
        ) -> Layout {
            let codes = Items { bits: 4, meaning: Table(values), fields: &[] };
            Layout { sub_len, coding: Coding::Codebook(book), ..plain(256, bytes, Scale::Half(0), codes) }
        }
        const fn large(
            bytes: usize,
            sub_len: usize,
            (scale, minimum): (usize, Option<usize>),
            [codes, multipliers]: [Items; 2],
        ) -> Layout {
            Layout {
                sub_len,
                minimum,
                multipliers: Some(multipliers),
                ..plain(256, bytes, Scale::Half(scale), codes)
            }
        }
        match format {
            Q4_0 => &const { small(18, None, items!(4, Biased(8), nibbles(2))) },
            Q4_1 => &const { small(20, Some(2), items!(4, Biased(0), nibbles(4))) },
            Q5_0 => &const { small(22, None, items!(5, Biased(16), nibbles(6), fifth_bits(2))) },
            Q5_1 => &const { small(24, Some(2), items!(5, Biased(0), nibbles(8), fifth_bits(4))) },
            Q8_0 => &const { small(34, None, items!(8, Signed, Field::new(32, 8, 2, 32))) },
            IQ4_NL => &const { small(18, None, items!(4, Table(&NON_LINEAR), nibbles(2))) },
            MXFP4 => {
                &const {
                    Self {
                        scale: Scale::PowerOfTwo,
                        ..small(17, None, items!(4, Table(&DOUBLED_E2M1), nibbles(1)))
                    }
                }
            }
            NVFP4 => {
                &const {
                    let codes = items!(4, Table(&DOUBLED_E2M1), Field::new(64, 4, 4, 8));
                    Self { len: 64, sub_len: 16, scale: Scale::E4M3, ..small(36, None, codes) }
                }
            }
            Q2_K => {
                &const {
                    let codes = items!(2, Biased(0), Field::new(256, 2, 16, 32));
                    large(84, 16, (80, Some(82)), [codes, items!(4, Biased(0), Field::new(32, 4, 0, 16))])
                }
            }
            Q3_K => {
                &const {
                    let codes =
                        items!(3, Biased(4), Field::new(256, 2, 32, 32), Field::new(256, 1, 0, 32).at_bit(2));
                    let multipliers =
                        items!(6, Biased(32), Field::new(16, 4, 96, 8), Field::new(16, 2, 104, 4).at_bit(4));
                    large(110, 16, (108, None), [codes, multipliers])
                }
            }
            Q4_K => {
                &const {
                    large(144, 32, (0, Some(2)), [items!(4, Biased(0), Field::new(256, 4, 16, 32)), SIX_BITS])
                }
            }
            Q5_K => {
                &const {
                    let codes = items!(
                        5,
                        Biased(0),
                        Field::new(256, 4, 48, 32),
                        Field::new(256, 1, 16, 32).at_bit(4)
                    );
                    large(176, 32, (0, Some(2)), [codes, SIX_BITS])
                }
            }
            Q6_K => {
                &const {
                    let codes = items!(
                        6,
                        Biased(32),
                        Field::new(256, 4, 0, 64),
                        Field::new(256, 2, 128, 32).at_bit(4)
                    );
                    large(210, 16, (208, None), [codes, items!(8, Signed, Field::new(16, 8, 192, 16))])
                }
            }
            IQ4_XS => {
                &const {
                    let codes = items!(4, Table(&NON_LINEAR), Field::new(256, 4, 8, 16));
                    let multipliers =
                        items!(6, Biased(32), Field::new(8, 4, 4, 1), Field::new(8, 2, 2, 1).at_bit(4));
                    large(136, 32, (0, None), [codes, multipliers])
                }
            }
            Q8_1 => {
                &const { Self { sums: Some(2), ..small(36, None, items!(8, Signed, Field::new(32, 8, 4, 32))) } }
            }
            Q8_K => {
                &const {
                    Self {
                        sums: Some(260),
                        ..plain(256, 292, Scale::Single, items!(8, Signed, Field::new(256, 8, 4, 32)))
                    }
                }
            }
            Q1_0 => {
                &const { plain(128, 18, Scale::Half(0), items!(1, Table(&SIGNS), Field::new(128, 1, 2, 1))) }
            }
            Q2_0 => &const { plain(64, 18, Scale::Half(0), items!(2, Biased(1), Field::new(64, 2, 2, 1))) },
            TQ1_0 => {
                &const {
                    let codes = Items { bits: 2, meaning: Biased(1), fields: &[] };
                    Self { coding: Coding::Trits, ..plain(256, 54, Scale::Half(52), codes) }
                }
            }
            TQ2_0 => {
                &const { plain(256, 66, Scale::Half(64), items!(2, Biased(1), Field::new(256, 2, 0, 32))) }
            }
            IQ1_S => &const { indexed(50, 32, &codebooks::IQ1_S, &codebooks::IQ1_VALUES) },
            IQ1_M => {
                &const {
                    let scale = Scale::Nibbles(Bits::spaced(4, 8 * 48 + 12, 16));
                    Self { scale, ..indexed(56, 16, &codebooks::IQ1_M, &codebooks::IQ1_VALUES) }
                }
            }
            IQ2_XXS => &const { indexed(66, 32, &codebooks::IQ2_XXS, &codebooks::IQ2_VALUES) },
            IQ2_XS => &const { indexed(74, 16, &codebooks::IQ2_XS, &codebooks::IQ2_VALUES) },
            IQ2_S => &const { indexed(82, 16, &codebooks::IQ2_S, &codebooks::IQ2_VALUES) },
            IQ3_XXS => &const { indexed(98, 32, &codebooks::IQ3_XXS, &codebooks::IQ3_XXS_VALUES) },
            IQ3_S => &const { indexed(110, 32, &codebooks::IQ3_S, &codebooks::IQ3_S_VALUES) },
            F8_E4M3 => {
                &const {
                    let codes = Items { bits: 8, meaning: Signed, fields: &[] };
                    Self { coding: Coding::Element, ..plain(1, 1, Scale::None, codes) }
                }
            }
        }
    }

    /// The bits of a block's scale if that is an f16, for the kernels.
    #[inline(always)]
    pub fn half_scale(&self, block: &[u8]) -> u16 {
        match self.scale {
            Scale::Half(offset) => u16::from_le_bytes([block[offset], block[offset + 1]]),
            Scale::Nibbles(nibbles) => {
                let nibble = |index: usize| (nibbles.read(block, index) as u16) << (4 * index);
                nibble(0) | nibble(1) | nibble(2) | nibble(3)
            }
            _ => panic!("the scale is not an f16"),
        }
    }

    /// The sub-blocks in a block.
    #[inline(always)]
    pub const fn subs(&self) -> usize {
        self.len / self.sub_len
    }
}
