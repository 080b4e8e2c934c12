//! Narrows a row down to the first stretch that has its extreme.
//!
//! Each lane keeps its best key and the number of the stretch that had it, and the lanes are folded at the end.

use narrowcast_simd::compile::keep_loads_in_order;
use narrowcast_simd::driver::{Follower, Reader, STREAMS};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;

use super::FEW;
use crate::keys::{Keys, MANY};
use crate::scan::Scan;

/// The stretches that a lane of one byte can number.
pub const NUMBERED: usize = 128;

/// The `bytes` of a row in which the first extreme of one of its parts lies.
#[derive(Clone, Copy)]
pub struct Candidate<'a, S: Isa, T: Lane> {
    pub row: usize,
    /// Where the bytes start in the row.
    pub start: usize,
    pub bytes: &'a [u8],
    /// Once the bytes have been narrowed down, every lane holds the key of the extreme.
    pub key: Vector<S, T>,
}

impl<S: Isa, T: Lane> Candidate<'_, S, T> {
    /// Narrows it down to the stretch of `len` bytes that the `leaders` name.
    #[inline(always)]
    fn narrow_to(&mut self, leaders: Leaders<S, T>, len: usize) {
        let highest = leaders.keys.fold_into_all(Vector::max);
        let first =
            leaders.keys.eq(highest).select(leaders.numbers, T::Signed::MAX).fold_into_all(Vector::min);
        let offset = (first.first() as usize).saturating_mul(len).min(self.bytes.len() - len);
        (self.start, self.bytes, self.key) = (self.start + offset, &self.bytes[offset..][..len], highest);
    }
}

/// For each lane, its largest key so far and the number of the first stretch that had it.
#[derive(Clone, Copy)]
struct Leaders<S: Isa, T: Lane> {
    keys: Vector<S, T>,
    numbers: Vector<S, T::Signed>,
    /// The number of the next stretch.
    next: Vector<S, T::Signed>,
}

impl<S: Isa, T: Lane> Leaders<S, T> {
    #[inline(always)]
    fn new(isa: S) -> Self {
        let zero = Vector::splat(isa, Lane::from_bits(0));
        Self { keys: Vector::splat(isa, T::MIN), numbers: zero, next: zero }
    }

    /// Takes in `bytes` as stretches of so many `registers`, of which the last overlaps the one before it. It calls `fetch`
    /// at least once for each [`Follower::STEP`].
    #[inline(always)]
    fn add<K: Keys<T>>(
        mut self,
        scan: &mut Scan<S>,
        registers: usize,
        bytes: &[u8],
        fetch: impl Fn(&mut Scan<S>, &[u8]),
    ) -> Self {
        let (len, constants) = (registers * S::BYTES, scan.constants);
        let (mut start, last) = (0, bytes.len() - len);
        loop {
            let stretch = &bytes[start..][..len];
            let keys = K::largest(
                registers,
                #[inline(always)]
                |index| {
                    let offset = index * S::BYTES;
                    if offset.is_multiple_of(Follower::STEP) {
                        fetch(scan, &stretch[offset..])
                    }
                    scan.load::<T, K>(stretch, index, offset)
                },
                constants,
            );
            // The numbers only grow, so a maximum does for a blend.
            let numbers = self.numbers.max(keys.gt(self.keys).keep(self.next));
            self = Self { keys: self.keys.max(keys), numbers, next: self.next + T::Signed::from_bits(1) };
            if start == last {
                return self;
            }
            start = (start + len).min(last);
        }
    }
}

/// Narrows equally long candidates down to stretches of [`MANY`] registers. If there are several, each reads one in turn.
#[inline(always)]
pub fn narrow_by_turns<S: Isa, T: Lane, K: Keys<T>>(
    scan: &mut Scan<S>,
    reader: Reader,
    streams: &mut [Candidate<'_, S, T>],
) {
    let (len, width, mut all) = (MANY * S::BYTES, streams[0].bytes.len(), [Leaders::new(scan.isa); STREAMS]);
    let turn = if streams.len() > 1 { len } else { width };
    for start in (0..width).step_by(turn) {
        let start = start.min(width - turn);
        for (leaders, candidate) in all.iter_mut().zip(&*streams) {
            *leaders = leaders.add::<K>(
                scan,
                MANY,
                &candidate.bytes[start..][..turn],
                #[inline(always)]
                |_, bytes| {
                    // LLVM would make all the prefetches of a stretch at once, which is a tenth slower.
                    keep_loads_in_order();
                    reader.fetch(bytes.as_ptr(), Follower::STEP);
                },
            );
        }
    }
    for (leaders, candidate) in all.iter().zip(streams) {
        candidate.narrow_to(*leaders, len);
    }
}

/// Narrows a candidate down to a stretch of [`FEW`] registers.
#[inline(always)]
pub fn narrow<S: Isa, T: Lane, K: Keys<T>>(scan: &mut Scan<S>, candidate: &mut Candidate<'_, S, T>) {
    let leaders = Leaders::new(scan.isa).add::<K>(scan, FEW, candidate.bytes, Scan::follow);
    candidate.narrow_to(leaders, FEW * S::BYTES);
}
