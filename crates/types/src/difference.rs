//! How far one tensor lies from another.

/// What one pass over a reference and another tensor of its shape finds. All arithmetic is in f64.
///
/// A pair of elements in which either is NaN or infinite adds to none of the three numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Difference {
    /// The sum of the squares of the differences.
    pub squared_error: f64,
    /// The sum of the squares of the reference's elements.
    pub squared_reference: f64,
    /// The largest magnitude of a difference.
    pub max_abs_error: f64,
    /// How many pairs hold a NaN or an infinity and differ. Any two NaNs count as equal.
    pub non_finite_count: usize,
}

impl Difference {
    /// Element `i` of a run goes into the partial sum `i % LANES`, whatever the width of a register.
    #[doc(hidden)]
    pub const LANES: usize = 8;

    /// Takes in the difference of another `piece`. Sums round, so their last bits depend on the order of the pieces.
    pub fn merge(&mut self, piece: Self) {
        self.squared_error += piece.squared_error;
        self.squared_reference += piece.squared_reference;
        self.max_abs_error = self.max_abs_error.max(piece.max_abs_error);
        self.non_finite_count += piece.non_finite_count;
    }

    /// The fields in order, as bits to compare.
    #[doc(hidden)]
    pub fn to_words(self) -> [u64; 4] {
        let [a, b, c] = [self.squared_error, self.squared_reference, self.max_abs_error].map(f64::to_bits);
        [a, b, c, self.non_finite_count as u64]
    }
}
