//! llama.cpp's recipes. Each has a main format, from which `rules` departs for the tensors that matter most.

use narrowcast::DType;
use narrowcast::GgufFormat::{self, *};
use narrowcast_checkpoint::files::format::Format;

pub struct Recipe {
    pub name: &'static str,
    pub alias: Option<&'static str>,
    /// Its number in `general.file_type`.
    pub file_type: u32,
    pub format: Format,
}

const fn plain(name: &'static str, file_type: u32, dtype: DType) -> Recipe {
    Recipe { name, alias: None, file_type, format: Format::Plain(dtype) }
}

const fn blocks(name: &'static str, file_type: u32, format: GgufFormat) -> Recipe {
    Recipe { name, alias: None, file_type, format: Format::Gguf(format) }
}

pub static RECIPES: [Recipe; 25] = [
    blocks("Q8_0", 7, Q8_0),
    blocks("Q6_K", 18, Q6_K),
    Recipe { alias: Some("Q5_K"), ..blocks("Q5_K_M", 17, Q5_K) },
    blocks("Q5_K_S", 16, Q5_K),
    blocks("Q5_1", 9, Q5_1),
    blocks("Q5_0", 8, Q5_0),
    Recipe { alias: Some("Q4_K"), ..blocks("Q4_K_M", 15, Q4_K) },
    blocks("Q4_K_S", 14, Q4_K),
    blocks("Q4_1", 3, Q4_1),
    blocks("Q4_0", 2, Q4_0),
    blocks("IQ4_NL", 25, IQ4_NL),
    blocks("IQ4_XS", 30, IQ4_XS),
    blocks("MXFP4_MOE", 38, MXFP4),
    blocks("Q3_K_L", 13, Q3_K),
    Recipe { alias: Some("Q3_K"), ..blocks("Q3_K_M", 12, Q3_K) },
    blocks("Q3_K_S", 11, Q3_K),
    blocks("Q2_K", 10, Q2_K),
    blocks("Q2_K_S", 21, Q2_K),
    blocks("Q2_0", 41, Q2_0),
    blocks("TQ2_0", 37, TQ2_0),
    blocks("TQ1_0", 36, TQ1_0),
    blocks("Q1_0", 40, Q1_0),
    plain("F16", 1, DType::F16),
    plain("BF16", 32, DType::BF16),
    plain("F32", 0, DType::F32),
];

/// The others, whose formats narrowcast can only read.
pub const CODEBOOK_RECIPES: [&str; 10] =
    ["IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ2_M", "IQ3_XXS", "IQ3_XS", "IQ3_S", "IQ3_M"];

impl Recipe {
    pub fn named(name: &str) -> Option<&'static Self> {
        RECIPES.iter().find(|recipe| {
            recipe.alias.into_iter().chain([recipe.name]).any(|own| own.eq_ignore_ascii_case(name))
        })
    }
}

/// What takes the place of `wanted` in a matrix of so many columns: a format of shorter blocks and no fewer bits, or f16.
pub fn fitted(wanted: Format, columns: usize) -> Format {
    let shorter = wanted.blocks().map(|format| match format {
        IQ4_XS => IQ4_NL,
        Q1_0 | Q2_0 | Q2_K | Q3_K | TQ1_0 | TQ2_0 | NVFP4 => Q4_0,
        Q4_K => Q5_0,
        Q5_K => Q5_1,
        Q6_K => Q8_0,
        other => other,
    });
    let mut formats = [wanted].into_iter().chain(shorter.map(Format::Gguf));
    formats.find(|format| columns.is_multiple_of(format.unit().0)).unwrap_or(Format::Plain(DType::F16))
}
