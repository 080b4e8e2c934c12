//! GGUF's block formats, as data: where each keeps its bits, and how ggml chooses them.
//!
//! A *block* is the unit of storage. In the larger formats it is made of *sub-blocks*, each of which has a small integer
//! *multiplier* of the block's scale, and perhaps another of its minimum.

mod codebooks;
mod layout;
mod recipe;

use core::fmt;
use core::str::FromStr;

pub use self::codebooks::{Bits, Codebook, SIGN};
pub use self::layout::{Coding, DOUBLED_E2M1, Field, Items, Layout, Meaning, NON_LINEAR, Scale, trit_place};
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
    /// 32 codes of 8 bits under an f16 scale, with their sum. ggml rounds activations to it.
    Q8_1,
    /// 256 codes of 8 bits under an f32 scale, with the sum of each 16. ggml rounds activations to it.
    Q8_K,
    /// 128 signs under an f16 scale.
    Q1_0,
    /// 64 codes from -1 to 2 under an f16 scale.
    Q2_0,
    /// 256 codes from -1 to 1, five to a byte, under an f16 scale.
    TQ1_0,
    /// 256 such codes, four to a byte.
    TQ2_0,
    /// 256 codes from a codebook, in 1.5625 bits each. Like the next six, it cannot be quantized to here.
    IQ1_S,
    /// The same in 1.75 bits.
    IQ1_M,
    /// The same in 2.0625 bits.
    IQ2_XXS,
    /// The same in 2.3125 bits.
    IQ2_XS,
    /// The same in 2.5625 bits.
    IQ2_S,
    /// The same in 3.0625 bits.
    IQ3_XXS,
    /// The same in 3.4375 bits.
    IQ3_S,
    /// One E4M3FN, with no scale.
    F8_E4M3,
}

/// Each format in the order of its variant, with its name and its number in ggml.
const FORMATS: [(GgufFormat, &str, u32); 28] = {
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
        (Q8_1, "Q8_1", 9),
        (Q8_K, "Q8_K", 15),
        (Q1_0, "Q1_0", 41),
        (Q2_0, "Q2_0", 42),
        (TQ1_0, "TQ1_0", 34),
        (TQ2_0, "TQ2_0", 35),
        (IQ1_S, "IQ1_S", 19),
        (IQ1_M, "IQ1_M", 29),
        (IQ2_XXS, "IQ2_XXS", 16),
        (IQ2_XS, "IQ2_XS", 17),
        (IQ2_S, "IQ2_S", 22),
        (IQ3_XXS, "IQ3_XXS", 18),
        (IQ3_S, "IQ3_S", 21),
        (F8_E4M3, "F8_E4M3", 43),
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

    /// Whether values can be quantized to it. The IQ1, IQ2 and IQ3 formats can only be read.
    pub const fn can_quantize(self) -> bool {
        !matches!(Layout::of(self).coding, Coding::Codebook(_))
    }

    /// The elements in a block: a power of two up to 256.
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
        expected: "Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS, MXFP4, NVFP4, Q8_1, Q8_K, \
                   Q1_0, Q2_0, TQ1_0, TQ2_0, IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S or F8_E4M3",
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
