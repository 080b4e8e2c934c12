//! Where a block keeps its codes, and what they stand for.

use super::{LINE, PANEL};
use crate::DType;
use crate::gguf::{self, DOUBLED_E2M1, Items};

/// The codes of a prepared matrix.
///
/// Think of a block first as codes of whole bytes. Integers lie with four columns of a row together, which is what a
/// dot product of bytes takes. All others lie column by column.
///
/// Codes of under eight bits are then cut into *planes* of 4, 2 and 1 bits, from their lowest bit on. A plane of `b`
/// bits has `b` lines, and holds line `j` of the bytes in its own line `j % b`, from bit `j / b * b`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Codes {
    /// The bits of one.
    pub bits: usize,
    /// The number that those stand for.
    pub meaning: Meaning,
}

/// The number that a code stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    /// Its unsigned value, less this bias.
    Biased(u8),
    /// Its entry in this table.
    Table(&'static [i8; 16]),
    /// Its value as an element of this type.
    Element(DType),
}

impl Codes {
    /// Those for elements of a type. int4 and int2 get their top bit flipped, which biases them.
    pub const fn of(element: DType) -> Self {
        let bits = element.bits();
        match element {
            DType::I4 | DType::I2 => Self { bits, meaning: Meaning::Biased(1 << (bits - 1)) },
            _ => Self { bits, meaning: Meaning::Element(element) },
        }
    }

    pub(super) const fn of_gguf(items: &Items) -> Self {
        let meaning = match items.meaning {
            // No kernel takes single bits, so a sign becomes the code 0 or 2.
            _ if items.bits == 1 => return Self { bits: 2, meaning: Meaning::Biased(1) },
            gguf::Meaning::Biased(bias) => Meaning::Biased(bias as u8),
            gguf::Meaning::Signed => Meaning::Element(DType::I8),
            gguf::Meaning::Table(table) => Meaning::Table(table),
        };
        Self { bits: items.bits as usize, meaning }
    }

    /// Whether each stands for an integer of a byte, times [`unit`](Self::unit).
    #[inline]
    pub const fn are_integers(self) -> bool {
        matches!(
            self.meaning,
            Meaning::Biased(_) | Meaning::Table(_) | Meaning::Element(DType::I8 | DType::F4E2M1)
        )
    }

    /// What 1 stands for among those integers. E2M1 counts in halves.
    #[inline]
    pub const fn unit(self) -> f32 {
        if matches!(self.meaning, Meaning::Element(DType::F4E2M1)) { 0.5 } else { 1.0 }
    }

    /// Those integers, if they have to be looked up.
    #[inline]
    pub const fn table(self) -> Option<&'static [i8; 16]> {
        match self.meaning {
            Meaning::Table(table) => Some(table),
            Meaning::Element(DType::F4E2M1) => Some(&DOUBLED_E2M1),
            _ => None,
        }
    }

    /// The bytes of a block.
    #[inline(always)]
    pub const fn block_bytes(self) -> usize {
        self.bits * LINE
    }

    /// How many columns of a row lie together.
    #[inline(always)]
    pub const fn depth(self) -> usize {
        if self.are_integers() { 4 } else { 1 }
    }

    /// How many codes come before that of a row and a column, in a span whose codes are whole bytes.
    #[inline(always)]
    pub const fn place(self, row: usize, column: usize) -> usize {
        if self.are_integers() { column / 4 * LINE + 4 * row + column % 4 } else { column * PANEL + row }
    }

    /// The first bit of a code that its plane of `width` holds, which is also that plane's first line. Codes have such
    /// a plane if their `bits` have `width` set.
    #[inline(always)]
    pub const fn plane_start(bits: usize, width: usize) -> usize {
        bits & !(2 * width - 1)
    }
}
