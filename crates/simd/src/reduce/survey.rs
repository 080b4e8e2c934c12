//! Counts the NaNs and infinities of a run, and finds its finite range.
//!
//! Those rank beyond every finite value, so the range of a stretch shows whether it has any. Only
//! then is the stretch read again, from the first-level cache, to count them.

use narrowcast_types::{Kind, Specials, Storage};

use super::order::Order;
use super::run::for_each_piece;
use crate::block::Block;
use crate::codecs::formats::Format;
use crate::driver::{Blocks, TURN, Traffic, by_turns, enter};
use crate::isa::Isa;
use crate::lane::Lane;
use crate::vector::{Mask, Vector};

/// What a survey finds.
#[derive(Debug, Default)]
pub struct Findings {
    /// How many elements are not finite.
    pub non_finite: usize,
    /// How many of those are +Inf, and -Inf.
    pub infinities: [usize; 2],
    /// The index of the first of them.
    pub first: Option<usize>,
    /// The codes of the smallest and the largest finite value, if there is any.
    pub range: [u64; 2],
}

/// Surveys `count` elements that are stored as given.
pub type Survey = fn(&[u8], Storage, usize, &Traffic) -> Findings;

/// `O` ranks the format `F` by integer keys.
pub fn survey<S: Isa, O: Order<S>, F: Format>(
    src: &[u8],
    from: Storage,
    count: usize,
    traffic: &Traffic,
) -> Findings {
    let prefetch = traffic.prefetch;
    enter(
        #[inline(always)]
        move |isa: S| {
            let blocks = Blocks::<S, O::Key>::new(isa, src, (F::BITS, from), count);
            let turn = TURN / blocks.step();
            let mut surveyor = Surveyor::new::<O, F>(isa);
            for piece in by_turns(blocks.whole(), turn, prefetch) {
                for first in piece.clone().step_by(turn) {
                    let stretch = first..piece.end.min(first + turn);
                    let mut range = surveyor.range;
                    for index in stretch.clone() {
                        if prefetch {
                            blocks.read_ahead(0, index);
                        }
                        let keys = blocks.get(index).map(O::key);
                        for register in 0..O::Key::BYTES {
                            range = [range[0].min(keys.get(register)), range[1].max(keys.get(register))];
                        }
                    }
                    if surveyor.is_finite(range) {
                        surveyor.range = range;
                        continue;
                    }
                    for index in stretch {
                        surveyor.inspect(blocks.get(index).map(O::key), index * S::BYTES, S::BYTES);
                    }
                }
            }
            if let Some((tail, len)) = blocks.tail() {
                surveyor.inspect(tail.map(O::key), count - len, len);
            }
            surveyor.finish::<O>()
        },
    )
}

struct Surveyor<S: Isa, K: Lane> {
    /// The keys of the lowest and the highest finite value of the format, and of +Inf and -Inf if it has them.
    finite: [Vector<S, K>; 2],
    infinities: Option<[Vector<S, K>; 2]>,
    /// The lowest and the highest finite key so far in each lane. They start out crossed.
    range: [Vector<S, K>; 2],
    findings: Findings,
}

impl<S: Isa, K: Lane> Surveyor<S, K> {
    #[inline(always)]
    fn new<O: Order<S, Key = K>, F: Format>(isa: S) -> Self {
        #[inline(always)]
        fn keys<S: Isa, O: Order<S>>(isa: S, [a, b]: [u64; 2]) -> [Vector<S, O::Key>; 2] {
            [O::key(Vector::splat(isa, Lane::from_bits(a))), O::key(Vector::splat(isa, Lane::from_bits(b)))]
        }
        let (finite, infinities) = match Kind::of(F::DTYPE) {
            Kind::Float(format) => (
                [format.sign() | format.max_finite(), format.max_finite()],
                (format.specials == Specials::Ieee).then_some([format.top(), format.sign() | format.top()]),
            ),
            _ => ([0, 0xFE], None),
        };
        let [lowest, highest] = keys::<S, O>(isa, finite);
        let infinities = infinities.map(
            #[inline(always)]
            |codes| keys::<S, O>(isa, codes),
        );
        Self {
            finite: [lowest, highest],
            infinities,
            range: [highest, lowest],
            findings: Findings::default(),
        }
    }

    /// Clamping changes only what is not finite.
    #[inline(always)]
    fn finite_lanes(&self, keys: Vector<S, K>) -> Mask<S, K::Unsigned> {
        keys.max(self.finite[0]).min(self.finite[1]).eq(keys)
    }

    #[inline(always)]
    fn is_finite(&self, [low, high]: [Vector<S, K>; 2]) -> bool {
        let outside = (low.max(self.finite[0]) ^ low) | (high.min(self.finite[1]) ^ high);
        outside.cast::<u8>().eq(0).to_bits().count_ones() as usize == S::BYTES
    }

    /// Takes in the first `len` of `keys`, which start at the element `start`.
    #[inline(always)]
    fn inspect(&mut self, keys: Block<S, K>, start: usize, len: usize) {
        let non_finite = (u64::MAX >> (64 - len))
            & !keys
                .test(
                    #[inline(always)]
                    |keys| self.finite_lanes(keys),
                )
                .to_bits();
        if non_finite != 0 {
            let first = start + non_finite.trailing_zeros() as usize;
            self.findings.first = Some(self.findings.first.map_or(first, |earlier| earlier.min(first)));
            self.findings.non_finite += non_finite.count_ones() as usize;
            for (count, &infinity) in
                self.findings.infinities.iter_mut().zip(self.infinities.iter().flatten())
            {
                let found = keys.test(
                    #[inline(always)]
                    |keys| keys.eq(infinity),
                );
                *count += (found.to_bits() & non_finite).count_ones() as usize;
            }
        }
        let places = Block::from(Vector::iota(self.range[0].isa)).resize::<K::Signed>();
        for register in 0..K::BYTES {
            let (keys, inside) =
                (keys.get(register), places.get(register).lt(K::Signed::from_bits(len as u64)));
            let [low, high] = self.range;
            let finite = self.finite_lanes(keys);
            self.range = [
                inside.select(finite.select(low.min(keys), low), low),
                inside.select(finite.select(high.max(keys), high), high),
            ];
        }
    }

    #[inline(always)]
    fn finish<O: Order<S, Key = K>>(self) -> Findings {
        let [mut low, mut high] = self.range;
        for_each_piece::<S, K>(
            #[inline(always)]
            |piece| {
                low = low.fold_pieces(low, piece, Vector::min);
                high = high.fold_pieces(high, piece, Vector::max);
            },
        );
        Findings { range: [O::value(low).first(), O::value(high).first()], ..self.findings }
    }
}
