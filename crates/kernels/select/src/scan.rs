//! Reads rows for a search along them: it prefetches, and watches for the NaNs that some keys cannot rank.

use narrowcast_simd::driver::Follower;
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;

use crate::keys::{Constants, Keys};

pub struct Scan<S: Isa> {
    pub isa: S,
    pub constants: Constants,
    follower: Follower,
    /// Of all that it has read. One NaN makes a sum a NaN.
    sums: [Vector<S, f32>; 3],
}

impl<S: Isa> Scan<S> {
    #[inline(always)]
    pub fn new(isa: S, constants: Constants, follower: Follower) -> Self {
        Self { isa, constants, follower, sums: [Vector::splat(isa, 0.0); _] }
    }

    /// For a loop that is about to read `bytes`, at most [`Follower::STEP`] past the last time.
    #[inline(always)]
    pub fn follow(&mut self, bytes: &[u8]) {
        self.follower.reach(bytes.as_ptr());
    }

    /// The register at `offset`, which is the `index`-th of a row or a stretch.
    #[inline(always)]
    pub fn load<T: Lane, K: Keys<T>>(&mut self, bytes: &[u8], index: usize, offset: usize) -> Vector<S, T> {
        let codes = Vector::<S, T>::load(self.isa, bytes, offset);
        if !K::RANKS_NANS {
            let sum = &mut self.sums[index % 3];
            *sum = *sum + K::rough(codes, self.constants).cast::<f32>();
        }
        codes
    }

    /// Whether the keys `K` have ranked all that it has read.
    #[inline(always)]
    pub fn is_valid<T: Lane, K: Keys<T>>(&self) -> bool {
        let [a, b, c] = self.sums;
        K::RANKS_NANS || (a + b + c).eq(a + b + c).all()
    }
}
