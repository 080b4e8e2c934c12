//! Takes every n-th element with shuffles, for splits of short rows and for slices with a small step.

use narrowcast_types::{Matrices, Output};

use crate::driver::{Windows, read_ahead};
use crate::isa::{Isa, MAX_BYTES};
use crate::lane::Lane;
use crate::vector::Vector;

/// A step of n costs n shuffles a register; past this, moving elements one by one is as fast.
const MAX_STEP: usize = 8;

/// Copies the rows to `dst` if each is one lane and they are close together. Returns whether it did.
#[inline(always)]
pub fn deinterleave<S: Isa>(isa: S, matrices: &Matrices<'_>, dst: Output<'_>, prefetch: bool) -> bool {
    match matrices.first.width {
        1 => with_lanes::<S, u8>(isa, matrices, dst, prefetch),
        2 => with_lanes::<S, u16>(isa, matrices, dst, prefetch),
        4 => with_lanes::<S, u32>(isa, matrices, dst, prefetch),
        8 => with_lanes::<S, u64>(isa, matrices, dst, prefetch),
        _ => false,
    }
}

#[inline(always)]
fn with_lanes<S: Isa, T: Lane>(isa: S, matrices: &Matrices<'_>, dst: Output<'_>, prefetch: bool) -> bool {
    let rows = matrices.first;
    // A negative stride becomes a huge step, and is turned away with the others.
    let (stride, lanes) = (rows.stride as usize, S::BYTES / T::BYTES);
    let step = stride / T::BYTES;
    let is_close = stride % T::BYTES == 0 && (2..=MAX_STEP.min(lanes / 2)).contains(&step);
    if !S::FAST_SHUFFLES || !is_close || rows.count < lanes {
        return false;
    }
    // Pairs, triples and quads are most of what there is, and gain from a fixed inner loop.
    match step {
        2 => every_nth::<S, T>(isa, matrices, 2, dst, prefetch),
        3 => every_nth::<S, T>(isa, matrices, 3, dst, prefetch),
        4 => every_nth::<S, T>(isa, matrices, 4, dst, prefetch),
        _ => every_nth::<S, T>(isa, matrices, step, dst, prefetch),
    }
    true
}

/// Each span of the output draws on `step` spans of the source. All of them take the same shuffle,
/// and each lane keeps the result from the span that holds its element.
#[inline(always)]
fn every_nth<S: Isa, T: Lane>(
    isa: S,
    matrices: &Matrices<'_>,
    step: usize,
    mut dst: Output<'_>,
    prefetch: bool,
) {
    let span = S::span::<T>();
    let (mut indices, mut sources) = ([0; MAX_BYTES], [0; MAX_BYTES]);
    for byte in 0..S::BYTES {
        let from = byte % span / T::BYTES * T::BYTES * step + byte % T::BYTES;
        (indices[byte], sources[byte]) = ((from % span) as u8, (from / span) as u8);
    }
    let (indices, sources) =
        (Vector::<S, u8>::load(isa, &indices, 0).reg, Vector::<S, T>::load(isa, &sources, 0));

    for rows in (0..matrices.count).map(|index| matrices.matrix(index)) {
        let mut dst = dst.take_front(rows.count * T::BYTES);
        let (len, whole) = (step * S::BYTES, dst.len() - dst.len() % S::BYTES);
        let windows =
            Windows { bytes: rows.bytes, start: rows.start, count: whole / S::BYTES, step: len, len };
        // The ragged end is one more register, which overlaps the last whole one.
        let ragged = dst.len() - S::BYTES;
        let end =
            Windows { start: rows.start + ragged * step, count: usize::from(whole < dst.len()), ..windows };
        for (windows, first) in [(windows, 0), (end, ragged)] {
            windows.for_each(
                #[inline(always)]
                |index, window| {
                    if prefetch {
                        read_ahead(window.as_ptr(), len);
                    }
                    let mut picked = Vector::<S, T>::splat(isa, T::MIN);
                    for source in 0..step {
                        let spans = Vector::<S, T>::load_spans(isa, window, source * span, step * span);
                        let shuffled = Vector::new(isa, isa.shuffle::<T>(spans.reg, indices));
                        let is_source = sources.eq(Vector::splat(isa, source as u8).cast());
                        picked = if source == 0 { shuffled } else { is_source.select(shuffled, picked) };
                    }
                    dst.write(first + index * S::BYTES, picked.bytes());
                },
            );
        }
    }
}
