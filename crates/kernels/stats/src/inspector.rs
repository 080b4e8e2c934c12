//! Goes through blocks lane by lane: counts what is not finite, and finds the range of the rest.

use narrowcast_simd::block::Block;
use narrowcast_simd::codecs::width::Width;
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::{Integer, Lane};
use narrowcast_simd::vector::{Mask, Vector};
use narrowcast_types::{DType, Kind, Specials};

use crate::Findings;
use crate::extremes::Extremes;

/// A float format, with its codes at the top of their lanes.
pub struct Limits {
    /// The [`Extremes`] of all its finite codes.
    pub extremes: [u64; 3],
    /// The codes of its lowest and its highest finite value.
    finite: [u64; 2],
    /// The codes of +Inf and -Inf.
    infinities: Option<[u64; 2]>,
    /// Whether the code of -0 is NaN, and so is not finite though it lies between the finite ones.
    negative_zero_is_nan: bool,
}

impl Limits {
    pub fn of(dtype: DType) -> Self {
        let Kind::Float(format) = Kind::of(dtype) else {
            // E8M0 has no sign, and its NaN is its last code.
            return Self {
                extremes: [0, 0x7F, 0xFE],
                finite: [0, 0xFE],
                infinities: None,
                negative_zero_is_nan: false,
            };
        };
        let spare = format.bits().next_multiple_of(8) - format.bits();
        let (sign, top) = (format.sign() << spare, format.max_finite() << spare);
        let negative_zero_is_nan = format.specials == Specials::NegativeZeroIsNan;
        Self {
            extremes: [sign + u64::from(negative_zero_is_nan), top, sign | top],
            finite: [sign | top, top],
            infinities: (format.specials == Specials::Ieee).then_some([format.top(), sign | format.top()]),
            negative_zero_is_nan,
        }
    }
}

/// Moves codes to the top of their lanes, where their sign is the lane's.
#[inline(always)]
pub fn lift<S: Isa, W: Width>(codes: Vector<S, W::Lane>) -> Vector<S, W::Lane> {
    if const { W::BITS < 8 } { codes << (8 - W::BITS) } else { codes }
}

/// An integer that ranks as the value of a lifted code does. It is its own inverse.
#[inline(always)]
fn key<S: Isa, T: Lane>(codes: Vector<S, T>) -> Vector<S, T> {
    if const { T::SIGNED } { codes.mirror_negatives() } else { codes }
}

pub struct Inspector<'a, S: Isa, W: Width> {
    limits: &'a Limits,
    /// The keys of the format's lowest and highest finite value.
    finite: [Vector<S, W::Lane>; 2],
    /// The lowest and the highest finite key so far in each lane.
    range: [Vector<S, W::Lane>; 2],
    findings: Findings,
}

impl<'a, S: Isa, T: Integer, W: Width<Lane = T>> Inspector<'a, S, W> {
    #[inline(always)]
    pub fn new(isa: S, limits: &'a Limits) -> Self {
        let [lowest, highest] = limits.finite.map(T::from_bits);
        Self {
            limits,
            finite: [key(Vector::splat(isa, lowest)), key(Vector::splat(isa, highest))],
            range: [Vector::splat(isa, T::MAX), Vector::splat(isa, T::MIN)],
            findings: Findings::default(),
        }
    }

    /// Clamping changes only the keys that are not finite.
    #[inline(always)]
    fn is_finite(&self, keys: Vector<S, T>) -> Mask<S, T::Unsigned> {
        let mut clamped = keys.max(self.finite[0]).min(self.finite[1]);
        if const { W::BITS == 8 && T::SIGNED } && self.limits.negative_zero_is_nan {
            // The key of -0 is -1.
            clamped = clamped.increment_where(keys.eq(T::from_bits(u64::MAX)));
        }
        clamped.eq(keys)
    }

    /// Takes in the first `len` of `codes`, which start at the element `start`.
    #[inline(always)]
    pub fn inspect(&mut self, codes: Block<S, T>, start: usize, len: usize) {
        let keys = codes.map(
            #[inline(always)]
            |codes| key(lift::<S, W>(codes)),
        );
        let finite = keys.test(
            #[inline(always)]
            |keys| self.is_finite(keys),
        );
        let non_finite = (u64::MAX >> (64 - len)) & !finite.to_bits();
        if non_finite != 0 {
            let first = start + non_finite.trailing_zeros() as usize;
            self.findings.first = Some(self.findings.first.map_or(first, |earlier| earlier.min(first)));
            self.findings.non_finite += non_finite.count_ones() as usize;
            if let Some(infinities) = self.limits.infinities {
                for (count, infinity) in self.findings.infinities.iter_mut().zip(infinities) {
                    let found = codes.test(
                        #[inline(always)]
                        |codes| codes.eq(T::from_bits(infinity)),
                    );
                    *count += found.to_bits().count_ones() as usize;
                }
            }
        }
        let places = Block::from(Vector::iota(self.range[0].isa)).resize::<T::Signed>();
        for register in 0..T::BYTES {
            let (keys, [low, high]) = (keys.get(register), self.range);
            let (inside, finite) =
                (places.get(register).lt(T::Signed::from_bits(len as u64)), self.is_finite(keys));
            self.range = [
                inside.select(finite.select(low.min(keys), low), low),
                inside.select(finite.select(high.max(keys), high), high),
            ];
        }
    }

    /// `others` are the extremes of the finite codes that it has not seen.
    #[inline(always)]
    pub fn finish(self, others: Option<Extremes<S, T>>) -> Findings {
        let [mut low, mut high] = self.range;
        if let Some(Extremes(codes)) = others {
            for codes in codes {
                (low, high) = (low.min(key(codes)), high.max(key(codes)));
            }
        }
        let low = low.fold_lanes(
            #[inline(always)]
            |a, b| a.min(b),
        );
        let high = high.fold_lanes(
            #[inline(always)]
            |a, b| a.max(b),
        );
        Findings {
            range: [key(low).first(), key(high).first()].map(|code| code >> (T::BITS - W::BITS)),
            ..self.findings
        }
    }
}
