//! What one pass over floats finds.

use core::cmp::{max_by, min_by};

/// The NaNs, the infinities and the finite range of a float tensor.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// How many elements are NaN.
    pub nan_count: usize,
    /// How many are +Inf.
    pub pos_inf_count: usize,
    /// How many are -Inf.
    pub neg_inf_count: usize,
    /// The row-major index of the first NaN or infinity.
    pub first_non_finite: Option<usize>,
    /// The smallest finite value, if there is one. -0 is below +0.
    pub min: Option<f64>,
    /// The largest finite value, if there is one.
    pub max: Option<f64>,
}

impl Stats {
    /// Takes in the statistics of another `piece` of the same tensor, whose first element has the index `start`.
    pub fn merge(&mut self, piece: Self, start: usize) {
        fn either<T>(a: Option<T>, b: Option<T>, pick: impl Fn(T, T) -> T) -> Option<T> {
            a.into_iter().chain(b).reduce(pick)
        }
        self.nan_count += piece.nan_count;
        self.pos_inf_count += piece.pos_inf_count;
        self.neg_inf_count += piece.neg_inf_count;
        let first = piece.first_non_finite.map(|index| start + index);
        self.first_non_finite = either(self.first_non_finite, first, usize::min);
        self.min = either(self.min, piece.min, |a, b| min_by(a, b, f64::total_cmp));
        self.max = either(self.max, piece.max, |a, b| max_by(a, b, f64::total_cmp));
    }

    /// The fields in order, as bits to compare. All ones stands for `None`.
    #[doc(hidden)]
    pub fn to_words(self) -> [u64; 6] {
        let [min, max] = [self.min, self.max].map(|value| value.map_or(u64::MAX, f64::to_bits));
        let first = self.first_non_finite.map_or(u64::MAX, |index| index as u64);
        [self.nan_count as u64, self.pos_inf_count as u64, self.neg_inf_count as u64, first, min, max]
    }
}
