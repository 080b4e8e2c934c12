//! Counts the NaNs and infinities of a run, and finds its finite range.
//!
//! Three integer extremes of a stretch show its range, and whether all of it is finite. Only if not is it
//! read again, from the first-level cache, to count.

use core::marker::PhantomData;

use narrowcast_types::{Kind, Specials, Storage};

use super::order::Order;
use super::run::for_each_piece;
use crate::block::Block;
use crate::codecs::formats::Format;
use crate::driver::{Blocks, TURN, Traffic, by_turns, enter, read_ahead};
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
    let (prefetch, takes_turns) = (traffic.prefetch, traffic.takes_turns());
    enter(
        #[inline(always)]
        move |isa: S| {
            let blocks = Blocks::<S, O::Key>::new(isa, src, (F::BITS, from), count);
            let mut surveyor = Surveyor::<S, O, F>::new(isa);
            // FP4 has no index to report, so its codes need no unpacking into order.
            let in_pairs = F::BITS == 4 && from.is_packed();
            let per_stretch = TURN / (O::Key::BYTES * S::BYTES) * if in_pairs { 2 } else { 1 };
            let (stretches, mut finite) = (blocks.whole() / per_stretch, None);
            for stretch in by_turns(stretches, 1, takes_turns).flatten() {
                let first = stretch * per_stretch;
                if prefetch {
                    read_ahead(src.as_ptr().wrapping_add(first * blocks.step()), TURN);
                }
                let mut ends = Ends::none(isa);
                if in_pairs {
                    for pairs in src[stretch * TURN..][..TURN].chunks_exact(S::BYTES) {
                        let pairs = Vector::<S, u16>::load(isa, pairs, 0);
                        ends = ends.with(pairs.cast()).with((pairs << 4).cast());
                    }
                } else {
                    let stretch = blocks.window(first, per_stretch);
                    for index in 0..per_stretch {
                        let codes = stretch.get(index).map(
                            #[inline(always)]
                            |codes| Surveyor::<S, O, F>::lift(codes),
                        );
                        for register in 0..O::Key::BYTES {
                            ends = ends.with(codes.get(register));
                        }
                    }
                }
                if F::BITS < 8 || ends.lie_within(surveyor.bounds) {
                    finite = Some(ends.merge(finite.unwrap_or(ends)));
                } else {
                    for index in first..first + per_stretch {
                        surveyor.inspect(blocks.get(index), index * S::BYTES, S::BYTES);
                    }
                }
            }
            for index in stretches * per_stretch..blocks.whole() {
                surveyor.inspect(blocks.get(index), index * S::BYTES, S::BYTES);
            }
            if let Some((tail, len)) = blocks.tail() {
                surveyor.inspect(tail, count - len, len);
            }
            surveyor.finish(finite)
        },
    )
}

/// The lowest code in each lane, the highest as a signed integer, and the highest as an unsigned one.
///
/// The largest and the smallest value are among these, as is a NaN or an infinity if there is one: the highest
/// positive code, the highest negative one, or where one sign is missing the lowest of the other.
#[derive(Clone, Copy)]
struct Ends<S: Isa, K: Lane>([Vector<S, K>; 3]);

impl<S: Isa, K: Lane> Ends<S, K> {
    #[inline(always)]
    fn of(isa: S, codes: [u64; 3]) -> Self {
        let [lowest, signed, unsigned] = codes.map(K::from_bits);
        Self([Vector::splat(isa, lowest), Vector::splat(isa, signed), Vector::splat(isa, unsigned)])
    }

    #[inline(always)]
    fn none(isa: S) -> Self {
        Self::of(isa, [K::MAX.to_bits(), K::Signed::MIN.to_bits(), 0])
    }

    #[inline(always)]
    fn merge(self, Self([lowest, signed, unsigned]): Self) -> Self {
        Self([
            self.0[0].min(lowest),
            self.0[1].signed().max(signed.signed()).cast(),
            self.0[2].unsigned().max(unsigned.unsigned()).cast(),
        ])
    }

    #[inline(always)]
    fn with(self, codes: Vector<S, K>) -> Self {
        self.merge(Self([codes; 3]))
    }

    #[inline(always)]
    fn lie_within(self, bounds: Self) -> bool {
        let (Self(widened), Self(bounds)) = (self.merge(bounds), bounds);
        let changes = (widened[0] ^ bounds[0]) | (widened[1] ^ bounds[1]) | (widened[2] ^ bounds[2]);
        changes.cast::<u8>().eq(0).all()
    }
}

/// Goes through blocks lane by lane, by their keys.
struct Surveyor<S: Isa, O: Order<S>, F> {
    /// The ends of all the finite codes of the format, and the keys of its lowest and highest finite value.
    bounds: Ends<S, O::Key>,
    finite: [Vector<S, O::Key>; 2],
    /// The lowest and the highest finite key so far in each lane.
    range: [Vector<S, O::Key>; 2],
    findings: Findings,
    format: PhantomData<F>,
}

impl<S: Isa, O: Order<S>, F: Format> Surveyor<S, O, F> {
    /// Bits below a code once it is lifted to the top of its lane.
    const SPARE: u32 = O::Key::BITS - F::BITS;
    /// The codes of +Inf and -Inf.
    const INFINITIES: Option<[u64; 2]> = match Kind::of(F::DTYPE) {
        Kind::Float(format) if matches!(format.specials, Specials::Ieee) => {
            Some([format.top(), format.sign() | format.top()])
        }
        _ => None,
    };

    #[inline(always)]
    fn new(isa: S) -> Self {
        let (bounds, [lowest, highest]) = match Kind::of(F::DTYPE) {
            Kind::Float(format) => {
                let [zero, top] = [format.sign(), format.max_finite()].map(|code| code << Self::SPARE);
                (
                    [zero + u64::from(format.specials == Specials::NegativeZeroIsNan), top, zero | top],
                    [zero | top, top],
                )
            }
            _ => ([0, 0x7F, 0xFE], [0, 0xFE]),
        };
        let finite = [
            O::key(Vector::splat(isa, Lane::from_bits(lowest))),
            O::key(Vector::splat(isa, Lane::from_bits(highest))),
        ];
        let range = [Vector::splat(isa, O::Key::MAX), Vector::splat(isa, O::Key::MIN)];
        Self {
            bounds: Ends::of(isa, bounds),
            finite,
            range,
            findings: Findings::default(),
            format: PhantomData,
        }
    }

    #[inline(always)]
    fn lift(codes: Vector<S, O::Key>) -> Vector<S, O::Key> {
        if Self::SPARE > 0 { codes << Self::SPARE } else { codes }
    }

    /// Clamping changes only the keys that are not finite.
    #[inline(always)]
    fn is_finite(&self, keys: Vector<S, O::Key>) -> Mask<S, <O::Key as Lane>::Unsigned> {
        keys.max(self.finite[0]).min(self.finite[1]).eq(keys)
    }

    /// Takes in the first `len` of `codes`, which start at the element `start`.
    #[inline(always)]
    fn inspect(&mut self, codes: Block<S, O::Key>, start: usize, len: usize) {
        let keys = codes.map(
            #[inline(always)]
            |codes| O::key(Self::lift(codes)),
        );
        let non_finite = (u64::MAX >> (64 - len))
            & !keys
                .test(
                    #[inline(always)]
                    |keys| self.is_finite(keys),
                )
                .to_bits();
        if non_finite != 0 {
            let first = start + non_finite.trailing_zeros() as usize;
            self.findings.first = Some(self.findings.first.map_or(first, |earlier| earlier.min(first)));
            self.findings.non_finite += non_finite.count_ones() as usize;
            for (count, infinity) in
                self.findings.infinities.iter_mut().zip(Self::INFINITIES.into_iter().flatten())
            {
                *count += codes
                    .test(
                        #[inline(always)]
                        |codes| codes.eq(O::Key::from_bits(infinity)),
                    )
                    .to_bits()
                    .count_ones() as usize;
            }
        }
        let places = Block::from(Vector::iota(self.range[0].isa)).resize::<<O::Key as Lane>::Signed>();
        for register in 0..O::Key::BYTES {
            let (keys, [low, high]) = (keys.get(register), self.range);
            let (inside, finite) = (
                places.get(register).lt(<O::Key as Lane>::Signed::from_bits(len as u64)),
                self.is_finite(keys),
            );
            self.range = [
                inside.select(finite.select(low.min(keys), low), low),
                inside.select(finite.select(high.max(keys), high), high),
            ];
        }
    }

    /// `others` are the ends of the finite codes that it has not seen.
    #[inline(always)]
    fn finish(self, others: Option<Ends<S, O::Key>>) -> Findings {
        let [mut low, mut high] = self.range;
        if let Some(Ends(codes)) = others {
            for codes in codes {
                (low, high) = (low.min(O::key(codes)), high.max(O::key(codes)));
            }
        }
        for_each_piece::<S, O::Key>(
            #[inline(always)]
            |piece| {
                low = low.fold_pieces(
                    low,
                    piece,
                    #[inline(always)]
                    |a, b| a.min(b),
                );
                high = high.fold_pieces(
                    high,
                    piece,
                    #[inline(always)]
                    |a, b| a.max(b),
                );
            },
        );
        Findings {
            range: [O::value(low).first(), O::value(high).first()].map(|code| code >> Self::SPARE),
            ..self.findings
        }
    }
}
