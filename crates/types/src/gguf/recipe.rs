//! How ggml chooses each format's scales. The constants are ggml's own, and any other would give other bytes.

use super::GgufFormat;

/// How the blocks of one format are quantized.
#[derive(Clone, Copy, Debug)]
pub enum Recipe {
    /// By a formula.
    Direct(Direct),
    /// By trying scales on each sub-block.
    Searched(Searched),
    /// By a saturating cast.
    Cast,
}

/// A scale that follows from a block's extremes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direct {
    /// The first value of the largest magnitude gets the lowest code.
    Extreme,
    /// The codes span the values.
    Range,
    /// The largest magnitude gets the code 127.
    Magnitude,
    /// The largest magnitude falls in the top binade of E2M1.
    PowerOfTwo,
    /// The largest magnitude of each sub-block comes near the top code of E2M1.
    E4M3,
    /// The largest magnitude gets the code 1.
    Unit,
    /// The scale is the mean magnitude, and a code is a sign.
    Mean,
    /// The first value of the largest magnitude gets the code -127, by a factor whose reciprocal is the scale.
    Factor,
}

/// The three steps of a searched format.
#[derive(Clone, Copy, Debug)]
pub struct Searched {
    /// What the error of each element counts for.
    pub weights: Weights,
    /// How each sub-block finds its scale.
    pub search: Search,
    /// How those scales become multipliers.
    pub sharing: Sharing,
}

/// What the error of an element `x` counts for.
#[derive(Clone, Copy, Debug)]
pub enum Weights {
    /// `x * x`
    Square,
    /// `|x|`
    Magnitude,
    /// `|x|`, plus the root mean square of its sub-block.
    MagnitudeAndRms,
    /// Its column's importance.
    Importance,
    /// That, times `sqrt(spread + x * x)`.
    ImportanceAndSpread(Spread),
}

/// A measure of the size of the values around an element.
#[derive(Clone, Copy, Debug)]
pub enum Spread {
    /// The mean square of its row.
    Row,
    /// The mean square of its block, times this.
    Block(f32),
}

/// How a sub-block finds its scale.
#[derive(Clone, Copy, Debug)]
pub enum Search {
    /// Its extreme goes to the lowest code, or up to 0.9 of a code beside it, and a scale is fitted to each outcome.
    Symmetric,
    /// Likewise on the uneven values of the IQ formats, up to 7 beside the lowest.
    NonLinear,
    /// Its extreme goes to the lowest code, and then codes are moved one at a time while that improves the fit.
    Refined,
    /// Its range is cut into each of several numbers of steps, and a scale and a minimum are fitted to each outcome.
    Affine(Steps),
}

/// The numbers of steps that [`Search::Affine`] tries: the highest code, plus `first + stride * index`.
#[derive(Clone, Copy, Debug)]
pub struct Steps {
    /// The lowest addition.
    pub first: f32,
    /// What each adds to the one before.
    pub stride: f32,
    /// How many there are.
    pub count: u8,
    /// Whether errors are squared before they are weighed, and not just stripped of their signs.
    pub squares_errors: bool,
    /// Whether a value that lies very many steps away gets the nearest code. Otherwise its code wraps round, as in ggml.
    /// Only an importance of about 0 leaves a value so far from the fit.
    pub saturates: bool,
}

/// How the scales of the sub-blocks become multipliers of one scale. Their minima go the same way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sharing {
    /// There is one sub-block, and no multiplier.
    None,
    /// The largest gets the highest multiplier. If it `clamps`, none gets more.
    Largest {
        /// Whether a multiplier that has wrapped round becomes the highest.
        clamps: bool,
    },
    /// They are fitted as unsigned codes are, weighed by the sum of each sub-block's weights.
    FittedUnsigned {
        /// As for `Largest`.
        clamps: bool,
    },
    /// The extreme gets the lowest multiplier.
    Extreme {
        /// Whether a block whose scales are all [negligible](Searched::NEGLIGIBLE) is written as zero bytes.
        drops_negligible: bool,
    },
    /// They go through [`Search::Symmetric`], weighed by the sum of each sub-block's weights.
    FittedSigned,
    /// Like `Extreme`, but the codes are chosen under the scale before it is rounded to f16.
    Unrounded,
}

impl Searched {
    /// Values that all have a smaller magnitude than this are treated as zeros.
    pub const NEGLIGIBLE: f32 = 1e-15;
    /// How often [`Search::Refined`] goes through the codes at most.
    pub const SWEEPS: usize = 5;
}

impl Recipe {
    /// That of a format, with or without an importance for each column. Some make no use of one.
    /// It panics unless the format [can be quantized to](GgufFormat::can_quantize).
    pub const fn of(format: GgufFormat, has_importance: bool) -> Self {
        use GgufFormat::*;
        use Search::*;
        use Weights::*;
        const fn affine(first: f32, stride: f32, count: u8, squares_errors: bool) -> Search {
            Affine(Steps { first, stride, count, squares_errors, saturates: false })
        }
        const FINE: Search =
            Affine(Steps { first: -0.9, stride: 0.05, count: 37, squares_errors: true, saturates: true });
        const BY_ROW: Weights = ImportanceAndSpread(Spread::Row);
        const BY_BLOCK: Weights = ImportanceAndSpread(Spread::Block(2.0));
        let (weights, search, sharing) = match (format, has_importance) {
            (Q4_0 | Q5_0, false) => return Self::Direct(Direct::Extreme),
            (Q4_1 | Q5_1, false) => return Self::Direct(Direct::Range),
            (Q8_0 | Q8_1, _) => return Self::Direct(Direct::Magnitude),
            (Q8_K, _) => return Self::Direct(Direct::Factor),
            (Q1_0, _) => return Self::Direct(Direct::Mean),
            (Q2_0 | TQ1_0 | TQ2_0, _) => return Self::Direct(Direct::Unit),
            (F8_E4M3, _) => return Self::Cast,
            (IQ1_S | IQ1_M | IQ2_XXS | IQ2_XS | IQ2_S | IQ3_XXS | IQ3_S, _) => panic!("it can only be read"),
            (MXFP4, _) => return Self::Direct(Direct::PowerOfTwo),
            (NVFP4, _) => return Self::Direct(Direct::E4M3),
            (Q4_0 | Q5_0, true) => (BY_ROW, Symmetric, Sharing::None),
            (Q4_1 | Q5_1, true) => (BY_ROW, FINE, Sharing::None),
            (Q2_K, false) => (Magnitude, affine(-0.5, 0.1, 16, false), Sharing::Largest { clamps: false }),
            (Q2_K, true) => {
                (ImportanceAndSpread(Spread::Block(1.0)), FINE, Sharing::FittedUnsigned { clamps: false })
            }
            (Q3_K, false) => (Square, Refined, Sharing::Extreme { drops_negligible: false }),
            (Q3_K, true) => (BY_BLOCK, Symmetric, Sharing::FittedSigned),
            (Q4_K, false) => {
                (MagnitudeAndRms, affine(-1.0, 0.1, 21, true), Sharing::Largest { clamps: true })
            }
            (Q5_K, false) => {
                (MagnitudeAndRms, affine(-0.5, 0.1, 16, true), Sharing::Largest { clamps: true })
            }
            (Q4_K, true) => (BY_BLOCK, FINE, Sharing::FittedUnsigned { clamps: false }),
            (Q5_K, true) => (BY_BLOCK, FINE, Sharing::FittedUnsigned { clamps: true }),
            (Q6_K, false) => (Square, Symmetric, Sharing::Extreme { drops_negligible: true }),
            (Q6_K, true) => (Importance, Symmetric, Sharing::Extreme { drops_negligible: true }),
            (IQ4_NL, false) => (Square, NonLinear, Sharing::None),
            (IQ4_NL, true) => (BY_BLOCK, NonLinear, Sharing::None),
            (IQ4_XS, false) => (Square, NonLinear, Sharing::Unrounded),
            (IQ4_XS, true) => (BY_BLOCK, NonLinear, Sharing::Unrounded),
        };
        Self::Searched(Searched { weights, search, sharing })
    }

    /// Whether it needs [`Importance::row_spreads`](super::Importance::row_spreads).
    pub const fn needs_row_spreads(&self) -> bool {
        matches!(self, Self::Searched(Searched { weights: Weights::ImportanceAndSpread(Spread::Row), .. }))
    }
}
