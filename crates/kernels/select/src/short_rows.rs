//! The index of the first extreme of each short row.
//!
//! A key and the complement of its place make a *pair*, in a lane twice as wide. One maximum of those then finds
//! the winner, and the first among equals. A batch of rows shares the folds across the lanes.

use core::ops::{Range, RangeInclusive};

use narrowcast_simd::block::Block;
use narrowcast_simd::compile::unrolled;
use narrowcast_simd::driver::{Follower, Windows};
use narrowcast_simd::folds::fold_rows;
use narrowcast_simd::isa::{Isa, MAX_BYTES};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{Output, Rows};

use crate::keys::{Keys, MANY};
use crate::scan::Scan;

/// The elements in the longest short row, so that a place fits a byte.
pub const SHORT: usize = 256;
/// The most blocks that are searched at a time.
const PART: usize = 4;
/// An eighth of the longest row. In steps of whole blocks, wide registers would read up to twice what a row has.
const UNIT: usize = SHORT / 8;

type Pair<T> = <<T as Lane>::Signed as Lane>::Wide;
/// A register of pairs for each row of a batch, whose results make a block.
type Pairs<S, T> = [Vector<S, Pair<T>>; MAX_BYTES];

#[inline(always)]
pub fn search<S: Isa, T: Lane, K: Keys<T>>(scan: &mut Scan<S>, rows: &Rows<'_>, found: &mut [u64]) {
    let pairs: &mut Pairs<S, T> = &mut [Vector::splat(scan.isa, Lane::from_bits(0)); _];
    for (first, found) in (0..rows.count).step_by(S::BYTES).zip(found.chunks_mut(S::BYTES)) {
        let batch = &rows.window(first, S::BYTES);
        // Each arm is compiled for its own number of registers. Rows are padded to a multiple of this many elements.
        let unit = S::BYTES.min(UNIT).max(S::BYTES / T::BYTES);
        match (rows.width / T::BYTES).div_ceil(unit) {
            1 => load::<S, T, K>(1..=unit, scan, batch, pairs),
            2 => load::<S, T, K>(unit + 1..=2 * unit, scan, batch, pairs),
            3 => load::<S, T, K>(2 * unit + 1..=3 * unit, scan, batch, pairs),
            4 => load::<S, T, K>(3 * unit + 1..=4 * unit, scan, batch, pairs),
            5 | 6 if unit < S::BYTES => load::<S, T, K>(4 * unit + 1..=6 * unit, scan, batch, pairs),
            _ if unit < S::BYTES => load::<S, T, K>(6 * unit + 1..=8 * unit, scan, batch, pairs),
            _ => load::<S, T, K>(PART * S::BYTES..=usize::MAX, scan, batch, pairs),
        }
        fold_rows(pairs, (found.len(), S::BYTES), Vector::max);
        let low_byte = <Pair<T> as Lane>::Unsigned::from_bits(0xFF);
        let places = Block::from_fn(
            #[inline(always)]
            |index| (pairs[index].unsigned() & low_byte) ^ low_byte,
        );
        let (places, found) = (places.resize::<u64>(), bytemuck::cast_slice_mut(found));
        for (index, found) in found.chunks_mut(S::BYTES).take(8).enumerate() {
            places.get(index).store_partial(Output::new(found));
        }
    }
}

/// For rows whose number of elements lies in `lens`.
#[inline(always)]
fn load<S: Isa, T: Lane, K: Keys<T>>(
    lens: RangeInclusive<usize>,
    scan: &mut Scan<S>,
    rows: &Rows<'_>,
    pairs: &mut Pairs<S, T>,
) {
    let (len, (fewest, most), part) = (rows.width / T::BYTES, lens.into_inner(), PART * S::BYTES);
    // The shortest rows are padded. For the others the clamp changes nothing, but shows the compiler which loads lie in the row.
    let is_padded = fewest == 1;
    let padded = if is_padded { most } else { len.clamp(fewest, most) };
    Windows::from_start_of(rows, rows.count, rows.width, padded * T::BYTES).for_each(
        #[inline(always)]
        |index, row| {
            if most <= part {
                pairs[index % S::BYTES] = pairs_of::<S, T, K>(scan, (most, is_padded), row, 0..len);
                return;
            }
            let (mut best, mut end) = (Vector::splat(scan.isa, Pair::<T>::MIN), 0);
            // The last part overlaps the one before it.
            while end < padded {
                end = padded.min(end + part);
                let bytes = &row[(end - part) * T::BYTES..][..part * T::BYTES];
                best = best.max(pairs_of::<S, T, K>(scan, (part, false), bytes, end - part..end));
            }
            pairs[index % S::BYTES] = best;
        },
    );
}

/// Pairs whose maximum is that of the elements at `places`. Their `bytes` hold at `most` so many.
#[inline(always)]
fn pairs_of<S: Isa, T: Lane, K: Keys<T>>(
    scan: &mut Scan<S>,
    (most, is_padded): (usize, bool),
    bytes: &[u8],
    places: Range<usize>,
) -> Vector<S, Pair<T>> {
    let (isa, constants, lanes) = (scan.isa, scan.constants, S::BYTES / T::BYTES);
    let (registers, last) = (most / lanes, bytes.len() / T::BYTES - lanes);
    let iota = Block::from(Vector::iota(isa)).resize::<T::Signed>();
    let mut maxima = [Vector::splat(isa, T::MIN); MANY];
    unrolled::<MANY>(
        registers,
        #[inline(always)]
        |register| {
            // The registers that would reach past the bytes end with them.
            let offset = (register * lanes).min(last) * T::BYTES;
            if (register * S::BYTES).is_multiple_of(Follower::STEP) {
                scan.follow(&bytes[offset..]);
            }
            let codes = scan.load::<T, K>(bytes, register, offset);
            let mut keys = K::rough(codes, constants);
            if is_padded {
                // A ceiling brings the keys of the padding down to the lowest.
                keys = keys.min(
                    iota.get(register)
                        .lt(T::Signed::from_bits(places.end as u64))
                        .select::<T>(T::MAX, T::MIN),
                );
            }
            maxima[register] = if register == 0 { keys } else { keys.max(maxima[register - 1]) };
        },
    );
    let (keys, winners) = K::winners(&maxima[..registers], constants);
    let starts = (winners << lanes.ilog2()).min(T::Unsigned::from_bits(last as u64));
    let complements = Vector::splat(isa, T::Unsigned::from_bits(!places.start as u64))
        - iota.get(0).cast::<T::Unsigned>()
        - starts;
    let [front, back] = isa.zip_mixed(complements.reg, K::as_integers(keys).reg, T::BYTES);
    Vector::<S, Pair<T>>::new(isa, front).max(Vector::new(isa, back))
}
