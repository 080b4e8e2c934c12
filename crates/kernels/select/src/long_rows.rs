//! The index of the first extreme of each long row.
//!
//! A row is narrowed down: each lane keeps its best key and the number of the stretch that had it, and the stretch that
//! wins is read again. Each of those steps waits long for the one before. So a group of rows takes each step together.

use core::hint::select_unpredictable;

use narrowcast_simd::block::Block;
use narrowcast_simd::compile::unrolled;
use narrowcast_simd::driver::{Reader, STREAMS};
use narrowcast_simd::isa::{Isa, LINE};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::{Mask, Vector};
use narrowcast_types::Rows;

use crate::keys::{Constants, Keys, MANY};
use crate::scan::Scan;

/// The registers in the shorter kind of stretch, which make whole blocks of any lanes. The longer has [`MANY`].
const FEW: usize = 4;
/// A row of more than so many long stretches repays narrowing it down twice.
const LONG: usize = 3;
/// The stretches that a lane of one byte can number. A row of more is cut into parts.
const NUMBERED: usize = 128;

/// Whether rows are narrowed down twice. The first time then reads them in the order of a [`Reader`].
#[inline(always)]
pub fn are_long<S: Isa>(rows: &Rows<'_>) -> bool {
    rows.width > LONG * MANY * S::BYTES
}

/// For rows of more than [`SHORT`](crate::short_rows::SHORT) elements.
#[inline(always)]
pub fn search<S: Isa, T: Lane, K: Keys<T>>(
    scan: &mut Scan<S>,
    reader: Reader,
    rows: &Rows<'_>,
    found: &mut [u64],
) {
    let (is_long, parts) = (are_long::<S>(rows), Parts::of::<S>(rows));
    let (mut order, constants) = (reader.order(parts.count()), scan.constants);
    if parts.shift > 0 {
        found.fill(0);
    }
    let mut group = [parts.get(0, Vector::splat(scan.isa, T::MIN)); STREAMS];
    for first in (0..parts.count()).step_by(STREAMS) {
        let group = &mut group[..STREAMS.min(parts.count() - first)];
        for (candidate, index) in group.iter_mut().zip(&mut order) {
            *candidate = parts.get(index, candidate.key);
        }
        if is_long {
            for streams in group.chunks_mut(reader.streams()) {
                narrow_by_turns::<S, T, K>(scan, reader, streams);
            }
        }
        for candidate in &mut *group {
            // In a long stretch, comparing the codes themselves takes half as long as narrowing it down again.
            if !(is_long && K::code(candidate.key, constants).is_some()) {
                narrow::<S, T, K>(scan, candidate);
            }
        }
        for &Candidate { row, start, bytes, key } in &*group {
            let place = match K::code(key, constants).filter(|_| is_long) {
                Some(code) => place_of::<S, T, MANY>(
                    key.isa,
                    bytes,
                    #[inline(always)]
                    |codes| codes.eq(code),
                ),
                None => place_of::<S, T, FEW>(
                    key.isa,
                    bytes,
                    #[inline(always)]
                    |codes| K::of(codes, constants).eq(key),
                ),
            };
            let place = (start / T::BYTES + place) as u64;
            if parts.shift == 0 || beats::<S, T, K>((key, place), (rows.row(row), found[row]), constants) {
                found[row] = place;
            }
        }
    }
}

/// The `bytes` of a row in which the first extreme of one of its parts lies.
#[derive(Clone, Copy)]
struct Candidate<'a, S: Isa, T: Lane> {
    row: usize,
    /// Where the bytes start in the row.
    start: usize,
    bytes: &'a [u8],
    /// That of the extreme in every lane, once it has been narrowed down.
    key: Vector<S, T>,
}

impl<S: Isa, T: Lane> Candidate<'_, S, T> {
    /// To the stretch of `len` bytes that the `leaders` name.
    #[inline(always)]
    fn narrow_to(&mut self, leaders: Leaders<S, T>, len: usize) {
        let highest = leaders.keys.fold_into_all(Vector::max);
        let first =
            leaders.keys.eq(highest).select(leaders.numbers, T::Signed::MAX).fold_into_all(Vector::min);
        let offset = (first.first() as usize).saturating_mul(len).min(self.bytes.len() - len);
        *self = Self {
            row: self.row,
            start: self.start + offset,
            bytes: &self.bytes[offset..][..len],
            key: highest,
        };
    }
}

/// Whether a `key` at some `place` wins over an element of its row. The parts of a row come in no order.
#[inline(always)]
fn beats<S: Isa, T: Lane, K: Keys<T>>(
    (key, place): (Vector<S, T>, u64),
    (row, rival): (&[u8], u64),
    constants: Constants,
) -> bool {
    let mut code = [0; 8];
    code[..T::BYTES].copy_from_slice(&row[rival as usize * T::BYTES..][..T::BYTES]);
    let other = K::of(Vector::splat(key.isa, T::from_bits(u64::from_le_bytes(code))), constants);
    key.gt(other).all() || (key.eq(other).all() && place < rival)
}

/// Rows, each cut into equally wide parts. The last part overlaps the one before it.
#[derive(Clone, Copy)]
struct Parts<'a> {
    rows: &'a Rows<'a>,
    /// From a part's index to its row's.
    shift: u32,
    width: usize,
}

impl<'a> Parts<'a> {
    /// A row that is cut at all has a part for each stream.
    #[inline(always)]
    fn of<S: Isa>(rows: &'a Rows<'a>) -> Self {
        match rows.width.div_ceil(NUMBERED * MANY * S::BYTES) {
            1 => Self { rows, shift: 0, width: rows.width },
            fewest => {
                let count = fewest.max(STREAMS).next_power_of_two();
                Self { rows, shift: count.ilog2(), width: rows.width.div_ceil(count).next_multiple_of(LINE) }
            }
        }
    }

    #[inline(always)]
    fn count(self) -> usize {
        self.rows.count << self.shift
    }

    #[inline(always)]
    fn get<S: Isa, T: Lane>(self, index: usize, key: Vector<S, T>) -> Candidate<'a, S, T> {
        let (row, part) = (index >> self.shift, index % (1 << self.shift));
        let start = (part * self.width).min(self.rows.width - self.width);
        Candidate { row, start, bytes: &self.rows.row(row)[start..][..self.width], key }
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

    /// Takes in `bytes` as stretches of so many `registers`, of which the last overlaps the one before it.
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
            fetch(scan, stretch);
            let keys = K::largest(
                registers,
                #[inline(always)]
                |index| scan.load::<T, K>(stretch, index, index * S::BYTES),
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
fn narrow_by_turns<S: Isa, T: Lane, K: Keys<T>>(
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
                |_, stretch| reader.fetch(stretch.as_ptr(), len),
            );
        }
    }
    for (leaders, candidate) in all.iter().zip(streams) {
        candidate.narrow_to(*leaders, len);
    }
}

/// Narrows a candidate down to a stretch of [`FEW`] registers.
#[inline(always)]
fn narrow<S: Isa, T: Lane, K: Keys<T>>(scan: &mut Scan<S>, candidate: &mut Candidate<'_, S, T>) {
    let leaders = Leaders::new(scan.isa).add::<K>(scan, FEW, candidate.bytes, Scan::follow);
    candidate.narrow_to(leaders, FEW * S::BYTES);
}

/// The place of the first element that passes `test`, in a stretch of so many `REGISTERS`.
#[inline(always)]
fn place_of<S: Isa, T: Lane, const REGISTERS: usize>(
    isa: S,
    stretch: &[u8],
    test: impl Fn(Vector<S, T>) -> Mask<S, T::Unsigned> + Copy,
) -> usize {
    // Another thread may be writing to a Python array. If nothing matches then, the place still lies in the row.
    let (stretch, mut place) = (&stretch[..REGISTERS * S::BYTES], 0);
    // A word has a bit for each of 64 elements.
    let (count, blocks) = (stretch.len() / T::BYTES, (64 / S::BYTES).min(REGISTERS / T::BYTES));
    // From the far end, each match replaces the one before.
    unrolled::<REGISTERS>(
        count / (blocks * S::BYTES),
        #[inline(always)]
        |step| {
            let (start, mut bits) = (count - (step + 1) * blocks * S::BYTES, 0);
            unrolled::<4>(
                blocks,
                #[inline(always)]
                |block| {
                    let codes = Block::<S, T>::load(isa, &stretch[(start + block * S::BYTES) * T::BYTES..]);
                    bits |= codes.test(test).to_bits() << (block * S::BYTES);
                },
            );
            place = select_unpredictable(bits == 0, place, start + bits.trailing_zeros() as usize);
        },
    );
    place
}
