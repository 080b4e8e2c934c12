//! Counts the NaNs and infinities of a run, and finds its finite range.
//!
//! Three integer extremes of a stretch show its range, and whether all of it is finite. Only if not is it
//! read again, from the first-level cache, to count.

use narrowcast_simd::codecs::width::Width;
use narrowcast_simd::driver::{Blocks, Pace, Traffic, enter};
use narrowcast_simd::isa::{Isa, LINE};
use narrowcast_simd::lane::{Integer, Lane};
use narrowcast_simd::vector::Vector;
use narrowcast_types::Storage;

use crate::Findings;
use crate::extremes::Extremes;
use crate::inspector::{Inspector, Limits, lift};

/// Bytes whose extremes are checked together.
const STRETCH: usize = 512;

/// The lanes of `W` are signed if the format is.
pub fn scan<S: Isa, W: Width<Lane: Integer>>(
    src: &[u8],
    from: Storage,
    count: usize,
    traffic: &Traffic<'_>,
) -> Findings {
    let (limits, reader) = (&Limits::of(from.dtype()), traffic.guide(Pace::Brisk, src.len()));
    enter(
        #[inline(always)]
        move |isa: S| {
            let blocks = Blocks::<S, W>::new(isa, src, from, count);
            let (mut inspector, bounds) =
                (Inspector::<S, W>::new(isa, limits), Extremes::of(isa, limits.extremes));
            // FP4 has no index to report, so its codes need no unpacking into order.
            let in_pairs = const { W::BITS == 4 } && from.is_packed();
            let per_stretch = STRETCH / (W::Lane::BYTES * S::BYTES) * if in_pairs { 2 } else { 1 };
            let stretches = blocks.whole() / per_stretch;
            let (mut finite, mut any_finite) = (Extremes::none(isa), false);
            // What is left over counts as one more stretch, so that the inspector's long code is compiled only once.
            for stretch in reader.order(stretches, STRETCH).chain([stretches]) {
                let (first, is_whole) = (stretch * per_stretch, stretch < stretches);
                let mut extremes = Extremes::none(isa);
                if is_whole && in_pairs {
                    reader.fetch(src.as_ptr().wrapping_add(stretch * STRETCH), STRETCH);
                    for pairs in src[stretch * STRETCH..][..STRETCH].chunks_exact(S::BYTES) {
                        let pairs = Vector::<S, u16>::load(isa, pairs, 0);
                        extremes = extremes.with(pairs.cast()).with((pairs << 4).cast());
                    }
                } else if is_whole {
                    let stretch = blocks.window(first, per_stretch);
                    for index in 0..per_stretch {
                        // Prefetches among the loads read a tenth faster than a burst before them.
                        if (index * W::Lane::BYTES * S::BYTES).is_multiple_of(LINE) {
                            stretch.fetch(reader, index);
                        }
                        let codes = stretch.get(index).map(
                            #[inline(always)]
                            |codes| lift::<S, W>(codes),
                        );
                        for register in 0..W::Lane::BYTES {
                            extremes = extremes.with(codes.get(register));
                        }
                    }
                }
                if is_whole && (const { W::BITS < 8 } || extremes.lie_within(bounds)) {
                    (finite, any_finite) = (finite.merge(extremes), true);
                    continue;
                }
                for index in first..(first + per_stretch).min(blocks.whole() + 1) {
                    let block = if index < blocks.whole() {
                        Some((blocks.get(index), S::BYTES))
                    } else {
                        blocks.tail()
                    };
                    if let Some((codes, len)) = block {
                        inspector.inspect(codes, index * S::BYTES, len);
                    }
                }
            }
            inspector.finish(any_finite.then_some(finite))
        },
    )
}
