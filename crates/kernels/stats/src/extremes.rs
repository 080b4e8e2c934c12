//! Three integer extremes of many codes, which show their range and whether all are finite.

use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;

/// The lowest code in each lane, the highest as a signed integer, and the highest as an unsigned one.
///
/// The largest and the smallest value are among these, as is a NaN or an infinity if there is one: the highest
/// positive code, the highest negative one, or where one sign is missing the lowest of the other.
#[derive(Clone, Copy)]
pub struct Extremes<S: Isa, K: Lane>(pub [Vector<S, K>; 3]);

impl<S: Isa, K: Lane> Extremes<S, K> {
    #[inline(always)]
    pub fn of(isa: S, codes: [u64; 3]) -> Self {
        let [lowest, signed, unsigned] = codes.map(K::from_bits);
        Self([Vector::splat(isa, lowest), Vector::splat(isa, signed), Vector::splat(isa, unsigned)])
    }

    #[inline(always)]
    pub fn none(isa: S) -> Self {
        Self::of(isa, [K::MAX.to_bits(), K::Signed::MIN.to_bits(), 0])
    }

    #[inline(always)]
    pub fn merge(self, Self([lowest, signed, unsigned]): Self) -> Self {
        Self([
            self.0[0].min(lowest),
            self.0[1].signed().max(signed.signed()).cast(),
            self.0[2].unsigned().max(unsigned.unsigned()).cast(),
        ])
    }

    #[inline(always)]
    pub fn with(self, codes: Vector<S, K>) -> Self {
        self.merge(Self([codes; 3]))
    }

    #[inline(always)]
    pub fn lie_within(self, bounds: Self) -> bool {
        let (Self(widened), Self(bounds)) = (self.merge(bounds), bounds);
        let mut changes = (widened[1] ^ bounds[1]) | (widened[2] ^ bounds[2]);
        // The lowest code is that of -0, which only float8 formats take for NaN.
        if const { K::BYTES == 1 } {
            changes = changes | (widened[0] ^ bounds[0]);
        }
        changes.cast::<u8>().eq(0).all()
    }
}
