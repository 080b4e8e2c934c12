//! What a reduction looks for.

use crate::DType;

/// The element that wins a reduction. Each is a maximum, in an order of its own with NaN at the top.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extremum {
    /// The largest value.
    Max,
    /// The smallest value.
    Min,
    /// The largest magnitude, without its sign.
    MaxAbs,
}

impl Extremum {
    /// All three.
    pub const ALL: [Self; 3] = [Self::Max, Self::Min, Self::MaxAbs];

    /// The operator's name in messages.
    #[inline]
    pub const fn operator(self) -> &'static str {
        match self {
            Self::Max => "ReduceMax",
            Self::Min => "ReduceMin",
            Self::MaxAbs => "ReduceMaxAbs",
        }
    }

    /// Whether it is defined on `dtype`. The magnitude of an integer need not fit its type.
    #[inline]
    pub const fn takes(self, dtype: DType) -> bool {
        dtype.is_numeric() && (dtype.is_float() || !matches!(self, Self::MaxAbs))
    }

    /// The order in which it ranks `dtype`.
    #[inline]
    pub const fn of(self, dtype: DType) -> Ranking {
        Ranking { extremum: self, dtype }
    }
}

/// An order on the codes of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ranking {
    /// What ranks highest.
    pub extremum: Extremum,
    /// The type of the elements and of the results.
    pub dtype: DType,
}
