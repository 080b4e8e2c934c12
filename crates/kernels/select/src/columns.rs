//! The index of the extreme of each column, in one pass.
//!
//! A tile holds each column's best key so far, and its index in a lane of the same width.

use core::hint::black_box;

use narrowcast_simd::driver::{Traffic, enter};
use narrowcast_simd::isa::{ByTier, Isa, LINE, Tier, prefetch};
use narrowcast_simd::lane::{Integer, Lane};
use narrowcast_simd::vector::Vector;
use narrowcast_types::{Output, Ranking, Rows};

use crate::keys::{Constants, Floats, Integers, Keys};

/// Rows that are read side by side between visits to the tile. More would evict each other when they lie a power of two
/// apart, as the planes of an image do.
const BAND: usize = 4;

/// Lines that are prefetched ahead in each row. A whole band ahead, they would leave the first cache before their turn.
const LEAD: usize = 32;

type Kernel = fn(&ColumnSearch, &Rows<'_>, [&mut [u8]; 2], bool);

/// The search for one extreme of one type, from one end.
#[derive(Clone, Copy, Debug)]
pub struct ColumnSearch {
    kernels: &'static ByTier<Kernel>,
    from_the_end: bool,
    constants: Constants,
}

impl ColumnSearch {
    /// Bytes in the narrowest rows that it takes.
    pub const NARROWEST: usize = LINE;

    /// There is none for the types that have no keys.
    pub const fn new(ranking @ Ranking { dtype, .. }: Ranking, from_the_end: bool) -> Option<Self> {
        const fn entry<S: Isa, T: Integer, K: Keys<T>>() -> Kernel {
            search::<S::Parent, T, K>
        }
        let Some(constants) = Constants::of(ranking) else { return None };
        let kernels = match dtype.is_float() {
            true => by_width!(dtype, Kernel, entry, Floats),
            false => by_width!(dtype, Kernel, entry, Integers<true>),
        };
        Some(Self { kernels, from_the_end, constants })
    }

    /// Fills `indices`, which is as long as a row, with unsigned lanes as wide as the elements. Those must hold the
    /// index of the last row. `keys` is at least as long, and is scratch.
    #[inline]
    pub fn run(&self, tier: Tier, rows: &Rows<'_>, [indices, keys]: [&mut [u8]; 2], traffic: &Traffic<'_>) {
        self.kernels.get(tier)(self, rows, [indices, keys], traffic.is_far());
    }
}

fn search<S: Isa, T: Integer, K: Keys<T>>(
    &search: &ColumnSearch,
    rows: &Rows<'_>,
    [indices, keys]: [&mut [u8]; 2],
    is_far: bool,
) {
    enter(
        #[inline(always)]
        move |isa: S| {
            let (ColumnSearch { from_the_end, constants, .. }, width, last_row) =
                (search, rows.width, rows.count - 1);
            // Only a greater key replaces another, so the row that is visited first wins a tie. For the same reason a short
            // band can repeat its last row, and the last line of a row can overlap the one before.
            let row_at =
                |step: usize| if from_the_end { last_row.saturating_sub(step) } else { step.min(last_row) };
            // Counting up from the complement of the last row gives the complements of the rows before it.
            let (origin, flip) = if from_the_end { (!(last_row as u64), u64::MAX) } else { (0, 0) };
            let (keys, indices) = (&mut keys[..width], &mut indices[..width]);
            fill(keys, Vector::splat(isa, T::MIN));
            fill(indices, Vector::splat(isa, T::from_bits(origin ^ flip)));
            for first in (0..rows.count).step_by(BAND) {
                let band: [_; BAND] = core::array::from_fn(|step| rows.row(row_at(first + step)));
                // After the last band comes the first band of the next columns.
                let (next, beside) = if first + BAND > last_row { (0, width) } else { (first + BAND, 0) };
                let next: [_; BAND] =
                    core::array::from_fn(|step| rows.address(row_at(next + step)).wrapping_add(beside));
                let numbering = [origin.wrapping_add(first as u64), flip].map(T::from_bits);
                // It prefetches a little ahead in each row, and near their ends in the next band.
                let (lines, lead) = (width / LINE, LEAD.min(width / LINE));
                let same: [_; BAND] =
                    core::array::from_fn(|step| band[step].as_ptr().wrapping_add(lead * LINE));
                // Hidden, the three stretches share one copy of the loop.
                for &(start, count, next) in black_box(&[
                    (0, lines - lead, same),
                    ((lines - lead) * LINE, lead, next),
                    (width - LINE, usize::from(width % LINE > 0), next),
                ]) {
                    let band = band.map(|row| &row[start..].as_chunks::<LINE>().0[..count]);
                    let keys = &mut keys[start..].as_chunks_mut::<LINE>().0[..count];
                    let indices = &mut indices[start..].as_chunks_mut::<LINE>().0[..count];
                    for line in 0..count {
                        if is_far {
                            next.iter().for_each(|row| prefetch(row.wrapping_add(line * LINE)));
                        }
                        let best = (&mut keys[line], &mut indices[line]);
                        merge::<S, T, K>(isa, constants, band.map(|row| &row[line]), numbering, best);
                    }
                }
            }
        },
    );
}

/// For at least a register's worth of whole lanes.
#[inline(always)]
fn fill<S: Isa, T: Integer>(bytes: &mut [u8], lanes: Vector<S, T>) {
    for register in bytes.chunks_exact_mut(S::BYTES) {
        register.copy_from_slice(lanes.bytes());
    }
    let last = bytes.len() - S::BYTES;
    bytes[last..].copy_from_slice(lanes.bytes());
}

/// Merges a line of each row of a band into the best so far. The index of a row is its step from `first`, xor `flip`.
#[inline(always)]
fn merge<S: Isa, T: Integer, K: Keys<T>>(
    isa: S,
    constants: Constants,
    band: [&[u8; LINE]; BAND],
    [first, flip]: [T; 2],
    (keys, indices): (&mut [u8; LINE], &mut [u8; LINE]),
) {
    for offset in (0..LINE / S::BYTES).map(|part| part * S::BYTES) {
        let mut maxima = u32::array(
            #[inline(always)]
            |step| K::rough(Vector::<S, T>::load(isa, band[step], offset), constants),
        );
        for step in 1..BAND {
            maxima[step] = maxima[step].max(maxima[step - 1]);
        }
        let (key, step) = K::winners(&maxima, constants);
        let best = Vector::<S, T>::load(isa, keys, offset);
        let index =
            key.gt(best).select((step.cast::<T>() + first) ^ flip, Vector::load(isa, indices, offset));
        Output::new(keys).write(offset, best.max(key).bytes());
        Output::new(indices).write(offset, index.bytes());
    }
}
