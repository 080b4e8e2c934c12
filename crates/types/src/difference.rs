//! How far one tensor lies from another.

/// What one pass over a reference and another tensor of its shape finds. All arithmetic is in f64.
///
/// A pair of elements in which either is NaN or infinite adds to none of the three numbers. The squares of f64 values
/// can overflow or vanish in the two sums, but not in [`relative_error`](Self::relative_error) or
/// [`rms_error`](Self::rms_error).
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
    /// Each sum again: of its values divided by `SHIFT`, and of its values multiplied by that. The first counts only
    /// if the plain sum has overflowed, and the second only if that is below `FAINT`.
    #[doc(hidden)]
    pub shifted: [[f64; 2]; 2],
}

const fn pow2(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Difference {
    /// Element `i` of a run goes into the partial sum `i % LANES`, whatever the width of a register.
    #[doc(hidden)]
    pub const LANES: usize = 8;
    /// It brings the square of the largest or the smallest f64 well within range.
    #[doc(hidden)]
    pub const SHIFT: f64 = pow2(600);
    /// A sum below this may owe some of its bits to squares that vanished.
    #[doc(hidden)]
    pub const FAINT: f64 = pow2(-900);

    /// Takes in the difference of another `piece`. Sums round, so their last bits depend on the order of the pieces.
    pub fn merge(&mut self, piece: Self) {
        self.squared_error += piece.squared_error;
        self.squared_reference += piece.squared_reference;
        self.max_abs_error = self.max_abs_error.max(piece.max_abs_error);
        self.non_finite_count += piece.non_finite_count;
        for (sum, more) in self.shifted.as_flattened_mut().iter_mut().zip(piece.shifted.as_flattened()) {
            *sum += more;
        }
    }

    /// The root of the squared error over the squared reference. It is 0 if nothing differs, and otherwise infinite
    /// against a reference of zeros.
    pub fn relative_error(&self) -> f64 {
        self.root_of_error_over(in_range(self.squared_reference, self.shifted[1]))
    }

    /// The root of the mean squared error, for tensors of `len` elements.
    pub fn rms_error(&self, len: usize) -> f64 {
        self.root_of_error_over((len as f64, 0))
    }

    fn root_of_error_over(&self, (divisor, its_shifts): (f64, i32)) -> f64 {
        let (error, shifts) = in_range(self.squared_error, self.shifted[0]);
        if error == 0.0 {
            return 0.0;
        }
        // The ratio can leave the range of f64 where its root does not.
        let ratio = error / divisor;
        let root = if ratio.is_normal() { sqrt(ratio) } else { sqrt(error) / sqrt(divisor) };
        let step = if shifts > its_shifts { Self::SHIFT } else { 1.0 / Self::SHIFT };
        (0..shifts.abs_diff(its_shifts)).fold(root, |root, _| root * step)
    }

    /// The fields in order, as bits to compare.
    #[doc(hidden)]
    pub fn to_words(self) -> [u64; 8] {
        let [a, b, c] = [self.squared_error, self.squared_reference, self.max_abs_error].map(f64::to_bits);
        let [[d, e], [f, g]] = self.shifted.map(|sums| sums.map(f64::to_bits));
        [a, b, c, self.non_finite_count as u64, d, e, f, g]
    }
}

/// The form of a sum that is right, and how often its root must be multiplied by `SHIFT`.
fn in_range(plain: f64, [shrunk, grown]: [f64; 2]) -> (f64, i32) {
    match plain {
        f64::INFINITY => (shrunk, 1),
        ..Difference::FAINT => (grown, -1),
        _ => (plain, 0),
    }
}

/// The correctly rounded root of 0 or a positive normal number, which `core` lacks.
fn sqrt(x: f64) -> f64 {
    if !x.is_normal() {
        return x;
    }
    let (significand, exponent) =
        (x.to_bits() % (1 << 52) + (1 << 52), (x.to_bits() >> 52) as i32 - 1023 - 52);
    let square = u128::from(significand) << (56 + exponent.rem_euclid(2));
    // The root has 55 bits. One more, which says whether any was lost, is enough to round it once.
    let root = square.isqrt();
    (2 * root as u64 + u64::from(root * root != square)) as f64 * pow2(exponent.div_euclid(2) - 29)
}
