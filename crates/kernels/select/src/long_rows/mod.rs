//! The index of the first extreme of each long row.
//!
//! A row is narrowed down to one stretch, which is then read again. Each of those steps waits long for the one before.
//! So a group of rows takes each step together, and its rows can also be the streams that a [`Reader`] asks for.

mod narrow;
mod parts;

use core::hint::select_unpredictable;

use narrowcast_simd::block::Block;
use narrowcast_simd::compile::unrolled;
use narrowcast_simd::driver::{Reader, STREAMS};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::{Mask, Vector};
use narrowcast_types::Rows;

use self::narrow::{Candidate, narrow, narrow_by_turns};
use self::parts::Parts;
use crate::keys::{Constants, Keys, MANY};
use crate::scan::Scan;

/// The registers in the shorter kind of stretch, which make whole blocks of any lanes. The longer has [`MANY`].
const FEW: usize = 4;
/// A row of more than so many long stretches is narrowed down by those.
const LONG: usize = 3;

/// Whether rows are narrowed down by long stretches, which are read in the order of a [`Reader`].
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
    let (mut order, constants) = (reader.order(parts.count(), parts.width), scan.constants);
    if !parts.are_whole_rows() {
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
            let place = match K::code(key, constants).filter(|_| bytes.len() == MANY * S::BYTES) {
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
            if parts.are_whole_rows()
                || beats::<S, T, K>((key, place), (rows.row(row), found[row]), constants)
            {
                found[row] = place;
            }
        }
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
