//! The index of the first extreme of each long row.
//!
//! A row is narrowed down: each lane keeps its best key and the number of the stretch that had it, and the stretch that
//! wins is read again. Each of those steps waits long for the one before, and its instructions would fill the CPU's
//! scheduler meanwhile. So a turn of the loop takes each step on a different row.

use core::hint::select_unpredictable;

use narrowcast_simd::block::Block;
use narrowcast_simd::compile::unrolled;
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;
use narrowcast_types::Rows;

use crate::keys::{Constants, Keys, MANY};
use crate::scan::Scan;

/// The registers in the shorter kind of stretch, which make whole blocks of any lanes. The longer has [`MANY`].
const FEW: usize = 4;
/// A row of more than so many long stretches repays narrowing it down twice.
const LONG: usize = 3;
/// The stretches that a lane of one byte can number.
const NUMBERED: usize = 128;

/// For rows of more than [`SHORT`](crate::short_rows::SHORT) elements. Between the steps, `found` holds where a stretch starts, in bytes.
#[inline(always)]
pub fn search<S: Isa, T: Lane, K: Keys<T>>(scan: &mut Scan<S>, rows: &Rows<'_>, found: &mut [u64]) {
    let is_long = rows.width > LONG * MANY * S::BYTES;
    let (len, mut best) =
        (if is_long { MANY * S::BYTES } else { rows.width }, Vector::splat(scan.isa, T::MIN));
    for turn in 0..found.len() + 2 {
        if let Some(found) = found.get_mut(turn) {
            *found = if is_long { long_stretch::<S, T, K>(scan, rows.row(turn)) as u64 } else { 0 };
        }
        if let Some(found) = found.get_mut(turn.wrapping_sub(2)) {
            let stretch = &rows.row(turn - 2)[*found as usize..][..FEW * S::BYTES];
            *found = *found / T::BYTES as u64 + place_of::<S, T, K>(best, stretch, scan.constants) as u64;
        }
        if let Some(found) = found.get_mut(turn.wrapping_sub(1)) {
            let start;
            (start, best) = narrow::<S, T, K>(scan, FEW, &rows.row(turn - 1)[*found as usize..][..len]);
            *found += start as u64;
        }
    }
}

/// Where the first stretch of [`MANY`] registers starts that has the largest key, however many there are.
#[inline(always)]
fn long_stretch<S: Isa, T: Lane, K: Keys<T>>(scan: &mut Scan<S>, row: &[u8]) -> usize {
    let (len, mut start, mut highest, mut next) = (MANY * S::BYTES, 0, f64::NEG_INFINITY, 0);
    while next < row.len() {
        // A short rest borrows from the part before it.
        let part = next.min(row.len() - len)..row.len().min(next + NUMBERED * len);
        let (offset, best) = narrow::<S, T, K>(scan, MANY, &row[part.clone()]);
        let best = T::from_bits(best.first()).to_f64();
        if next == 0 || best > highest {
            (start, highest) = (part.start + offset, best);
        }
        next = part.end;
    }
    start
}

/// Where the first stretch of so many `registers` starts that has the largest key, and that key in every lane.
/// There are from one to [`NUMBERED`] stretches, and the last overlaps the one before it.
#[inline(always)]
fn narrow<S: Isa, T: Lane, K: Keys<T>>(
    scan: &mut Scan<S>,
    registers: usize,
    bytes: &[u8],
) -> (usize, Vector<S, T>) {
    let (isa, constants, len) = (scan.isa, scan.constants, registers * S::BYTES);
    let (last, zero) = (bytes.len() - len, Vector::splat(isa, T::Signed::from_bits(0)));
    let (mut best, mut winner, mut number, mut start) = (Vector::splat(isa, T::MIN), zero, zero, 0);
    loop {
        let stretch = &bytes[start..][..len];
        let keys = K::largest(
            registers,
            #[inline(always)]
            |index| scan.load::<T, K>(stretch, index, index * S::BYTES),
            constants,
        );
        // The numbers only grow, so a maximum does for a blend.
        (winner, best) = (winner.max(keys.gt(best).keep(number)), best.max(keys));
        if start == last {
            break;
        }
        (start, number) = ((start + len).min(last), number + T::Signed::from_bits(1));
    }
    let highest = best.fold_into_all(Vector::max);
    let first = best.eq(highest).select(winner, T::Signed::MAX).fold_into_all(Vector::min).first();
    ((first as usize).saturating_mul(len).min(last), highest)
}

/// The first place of `wanted` in a stretch of [`FEW`] registers.
#[inline(always)]
fn place_of<S: Isa, T: Lane, K: Keys<T>>(
    wanted: Vector<S, T>,
    stretch: &[u8],
    constants: Constants,
) -> usize {
    // Another thread may be writing to a Python array. If nothing matches then, the place still lies in the row.
    let (blocks, mut place) = (FEW / T::BYTES, 0);
    // From the far end, each match replaces the one before.
    unrolled::<FEW>(
        blocks,
        #[inline(always)]
        |step| {
            let start = (blocks - 1 - step) * S::BYTES;
            let matches = Block::<S, T>::load(wanted.isa, &stretch[start * T::BYTES..]).test(
                #[inline(always)]
                |codes| K::of(codes, constants).eq(wanted),
            );
            let bits = matches.to_bits();
            place = select_unpredictable(bits == 0, place, start + bits.trailing_zeros() as usize);
        },
    );
    place
}
