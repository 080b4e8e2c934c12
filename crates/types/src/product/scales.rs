//! What the header of a span holds.

use super::{LINE, PANEL};
use crate::DType;
use crate::gguf::{Coding, Layout, Scale};

/// The scales in a header. They lie group by group, and within a group row by row.
///
/// A weight is `code * scale + minimum`. They stay as narrow as their source has them, since one row of activations is
/// limited by the bytes that it reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scales {
    /// Every scale is 1.
    None,
    /// Each group has one f32 for all the rows.
    Shared,
    /// They are f32, f16 or bf16.
    Wide(DType),
    /// A byte `e` stands for 2^(e - 128).
    PowersOfTwo,
    /// They are E4M3 with no NaN, so that the top magnitude is 480.
    E4M3,
    /// Each group has a line: its scales, and then its minima, as f16.
    WithMinima,
    /// One line has an f16 for each row's scales, and then one for its negated minima. The multipliers of those follow.
    Multiplied(Minima),
}

/// Where [`Scales::Multiplied`] keeps the multipliers of the minima.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Minima {
    /// There are none. Those of the scales are signed bytes.
    None,
    /// Each group has signed bytes for its scales, and then for its minima.
    Bytes,
    /// A byte has that of the scale in its low four bits, and that of the minimum in its high ones.
    Nibbles,
}

impl Scales {
    pub(super) const fn of_gguf(layout: &Layout) -> Self {
        match (layout.scale, layout.minimum, &layout.multipliers) {
            (Scale::PowerOfTwo, ..) => Self::PowersOfTwo,
            (Scale::E4M3, ..) => Self::E4M3,
            (Scale::Single, ..) => Self::Wide(DType::F32),
            _ if matches!(layout.coding, Coding::Codebook(_)) => Self::Multiplied(Minima::None),
            (_, None, None) => Self::Wide(DType::F16),
            (_, Some(_), None) => Self::WithMinima,
            (_, None, Some(_)) => Self::Multiplied(Minima::None),
            (_, Some(_), Some(multipliers)) if multipliers.bits == 4 => Self::Multiplied(Minima::Nibbles),
            (_, Some(_), Some(_)) => Self::Multiplied(Minima::Bytes),
        }
    }

    /// Whether any minimum can be other than 0.
    #[inline]
    pub const fn have_minima(self) -> bool {
        matches!(self, Self::WithMinima | Self::Multiplied(Minima::Bytes | Minima::Nibbles))
    }

    /// The bytes of a header that come before those of this group.
    #[inline(always)]
    pub const fn bytes(self, group: usize) -> usize {
        match self {
            Self::None => 0,
            Self::Shared => group * size_of::<f32>(),
            Self::Wide(DType::F32) | Self::WithMinima => group * LINE,
            Self::Wide(_) => group * 2 * PANEL,
            Self::PowersOfTwo | Self::E4M3 => group * PANEL,
            Self::Multiplied(Minima::Bytes) => LINE + group * 2 * PANEL,
            Self::Multiplied(_) => LINE + group * PANEL,
        }
    }
}
