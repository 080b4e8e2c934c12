//! What the quantizing kernels take beside their elements.

use core::ops::Range;

use crate::{DType, Scheme};

/// The scales and zero points of a run of elements.
#[derive(Clone, Copy, Debug)]
pub struct Factors<'a> {
    /// One for each group. The last group may be partial.
    pub scales: &'a [f32],
    /// As many as scales, if there are any.
    pub zeros: Option<&'a [f32]>,
    /// Elements in a group. With more than one scale, it is one that [`Factors::can_group`] allows.
    pub group: usize,
}

impl Factors<'_> {
    /// Whether one run can have several groups of this length. The widest register has 16 lanes of f32, so with
    /// a power of two from there on, none spans two groups and a shift finds its own.
    pub const fn can_group(len: usize) -> bool {
        len == 1 || (len.is_power_of_two() && len >= 16)
    }

    /// The factors of the `elements` of a run, which start where a group does or else lie within one group.
    #[inline]
    pub fn of(self, elements: Range<usize>) -> Self {
        let groups = elements.start / self.group..elements.end.div_ceil(self.group);
        Self { scales: &self.scales[groups.clone()], zeros: self.zeros.map(|zeros| &zeros[groups]), ..self }
    }
}

/// Block quantization of a run whose blocks are groups of neighbouring elements.
#[derive(Clone, Copy, Debug)]
pub struct Grouping {
    /// Its shape of block does not matter here.
    pub scheme: Scheme,
    /// 1 where the rule has none.
    pub tensor_scale: f32,
    /// Elements in a group, whose codes are whole bytes. The last group of a run may be partial.
    pub group: usize,
}

/// How a quotient becomes a code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    /// The type that it is rounded to first: f32, f16 or bf16.
    pub precision: DType,
    /// As in Cast.
    pub saturate: bool,
    /// Whether NaN gives the code of zero. Otherwise it gives NaN, or an integer type's minimum.
    pub nan_is_zero: bool,
    /// Whether a scale rule found the scales from these values. Under a finite scale they are then finite, and
    /// their quotients are near the range of integer codes.
    pub is_bounded: bool,
}

impl Encoding {
    /// That of block quantization, where a NaN scale marks a block that is not finite.
    pub const BLOCKS: Self =
        Self { precision: DType::F32, saturate: true, nan_is_zero: true, is_bounded: true };
}

/// The types that codes are made from, and turned back into.
pub const VALUE_TYPES: [DType; 3] = [DType::F32, DType::F16, DType::BF16];

/// The place of `dtype` in [`VALUE_TYPES`], if it is one of them.
#[inline]
pub const fn value_type_index(dtype: DType) -> Option<usize> {
    match dtype {
        DType::F32 => Some(0),
        DType::F16 => Some(1),
        DType::BF16 => Some(2),
        _ => None,
    }
}

/// What the two-level rule does to all scales. Dividing gives other bits than multiplying by the reciprocal.
#[derive(Clone, Copy, Debug)]
pub enum TensorScale {
    /// It multiplies them by this.
    Times(f32),
    /// It divides them by this.
    Over(f32),
}

impl TensorScale {
    /// One scale, after that.
    #[inline]
    pub fn apply(self, scale: f32) -> f32 {
        match self {
            Self::Times(factor) => scale * factor,
            Self::Over(divisor) => scale / divisor,
        }
    }
}
