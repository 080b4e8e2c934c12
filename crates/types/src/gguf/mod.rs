//! GGUF's block formats, as data: where each keeps its bits, and how ggml chooses them.
//!
//! A *block* is the unit of storage. In the larger formats it is made of *sub-blocks*, each of which has a small integer
//! *multiplier* of the block's scale, and perhaps another of its minimum.

mod layout;
mod recipe;

use core::fmt;
use core::str::FromStr;

pub use self::layout::{DOUBLED_E2M1, Field, Items, Layout, Meaning, NON_LINEAR, Scale};
pub use self::recipe::{Direct, Recipe, Search, Searched, Sharing, Spread, Steps, Weights};
use crate::Error;

/// One of the block formats in which GGUF files store weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(non_camel_case_types, reason = "these are the names by which everyone knows them")]
pub enum GgufFormat {
    /// 32 codes of 4 bits under an f16 scale.
    Q4_0,
    /// 32 codes of 4 bits under an f16 scale and an f16 minimum.
    Q4_1,
    /// 32 codes of 5 bits under an f16 scale.
    Q5_0,
    /// 32 codes of 5 bits under an f16 scale and an f16 minimum.
    Q5_1,
    /// 32 codes of 8 bits under an f16 scale.
    Q8_0,
    /// 256 codes of 2 bits, with a scale and a minimum for each 16.
    Q2_K,
    /// 256 codes of 3 bits, with a scale for each 16.
    Q3_K,
    /// 256 codes of 4 bits, with a scale and a minimum for each 32.
    Q4_K,
    /// 256 codes of 5 bits, with a scale and a minimum for each 32.
    Q5_K,
    /// 256 codes of 6 bits, with a scale for each 16.
    Q6_K,
    /// 32 codes of 4 bits, whose values lie closer together near zero, under an f16 scale.
    IQ4_NL,
    /// 256 such codes, with a scale for each 32.
    IQ4_XS,
    /// 32 codes of E2M1 under a power of two.
    MXFP4,
    /// 64 codes of E2M1, with an E4M3 scale for each 16.
    NVFP4,
}

/// Each format in the order of its variant, with its name and its number in ggml.
const FORMATS: [(GgufFormat, &str, u32); 14] = {
    use GgufFormat::*;
    [
        (Q4_0, "Q4_0", 2),
        (Q4_1, "Q4_1", 3),
        (Q5_0, "Q5_0", 6),
        (Q5_1, "Q5_1", 7),
        (Q8_0, "Q8_0", 8),
        (Q2_K, "Q2_K", 10),
        (Q3_K, "Q3_K", 11),
        (Q4_K, "Q4_K", 12),
        (Q5_K, "Q5_K", 13),
        (Q6_K, "Q6_K", 14),
        (IQ4_NL, "IQ4_NL", 20),
        (IQ4_XS, "IQ4_XS", 23),
        (MXFP4, "MXFP4", 39),
        (NVFP4, "NVFP4", 40),
    ]
};

impl GgufFormat {
    /// Every format.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        FORMATS.iter().map(|row| row.0)
    }

    /// Its name, such as `Q4_K`.
    pub const fn name(self) -> &'static str {
        FORMATS[self as usize].1
    }

    /// Its `ggml_type`, which is the number that a GGUF file gives for it.
    pub const fn to_ggml(self) -> u32 {
        FORMATS[self as usize].2
    }

    /// The format that has this `ggml_type`.
    ///
    /// # Errors
    ///
    /// If it is not one of these formats.
    pub fn from_ggml(number: u32) -> Result<Self, Error> {
        Self::all().find(|format| format.to_ggml() == number).ok_or_else(|| unknown(&number))
    }

    /// The elements in a block: 32, 64 or 256.
    pub const fn block_len(self) -> usize {
        Layout::of(self).len
    }

    /// The bytes of a block.
    pub const fn block_bytes(self) -> usize {
        Layout::of(self).bytes
    }
}

fn unknown(value: &dyn fmt::Display) -> Error {
    Error::InvalidSetting {
        name: "the GGUF format",
        value: alloc::format!("{value}"),
        expected: "Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS, MXFP4 or NVFP4",
    }
}

/// Reads [`GgufFormat::name`], in either letter case.
impl FromStr for GgufFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::all().find(|format| format.name().eq_ignore_ascii_case(name)).ok_or_else(|| unknown(&name))
    }
}

impl fmt::Display for GgufFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How much the error of each element matters, for a run of whole blocks.
#[derive(Clone, Copy, Debug)]
pub struct Importance<'a> {
    /// The bytes of an f32 for each column of the tensor.
    pub columns: &'a [u8],
    /// The mean square of each row of the tensor. It is needed only for [`Spread::Row`].
    pub row_spreads: &'a [f32],
    /// The row-major index of the run's first element.
    pub first: usize,
}

impl<'a> Importance<'a> {
    /// From the run's element `index` on: the importance of each column, and the number of the row.
    #[inline(always)]
    pub fn at(&self, index: usize) -> (&'a [u8], usize) {
        let (index, row_len) = (self.first + index, self.columns.len() / size_of::<f32>());
        (&self.columns[index % row_len * size_of::<f32>()..], index / row_len)
    }
}
