//! The index of the extreme of each column, in one pass.
//!
//! A tile holds each column's best key so far, and its index in a lane of the same width.

use narrowcast_simd::driver::{Traffic, enter};
use narrowcast_simd::isa::{ByTier, Isa, LINE, Tier, prefetch};
use narrowcast_simd::lane::Integer;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{Output, Ranking, Rows};

use crate::keys::{Constants, Floats, Integers, Keys};

/// Rows that are read side by side between visits to the tile. More would evict each other when they lie a power of two
/// apart, as the planes of an image do.
const BAND: usize = 4;

type Kernel = fn(&ColumnSearch, &Rows<'_>, &mut [u8], bool);

/// The search for one extreme of one type, from one end.
#[derive(Clone, Copy, Debug)]
pub struct ColumnSearch {
    kernels: &'static ByTier<Kernel>,
    from_the_end: bool,
    constants: Constants,
}

impl ColumnSearch {
    /// The narrowest and the widest rows that it takes, in bytes.
    pub const WIDTHS: [usize; 2] = [LINE, 4096];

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
    /// index of the last row.
    #[inline]
    pub fn run(&self, tier: Tier, rows: &Rows<'_>, indices: &mut [u8], traffic: &Traffic<'_>) {
        self.kernels.get(tier)(self, rows, indices, traffic.is_far());
    }
}

fn search<S: Isa, T: Integer, K: Keys<T>>(
    &search: &ColumnSearch,
    rows: &Rows<'_>,
    indices: &mut [u8],
    is_far: bool,
) {
    #[repr(align(64))]
    struct Tile([u8; ColumnSearch::WIDTHS[1]]);
    let (width, last_row) = (rows.width, rows.count - 1);
    // Only a greater key replaces another, so the row that is visited first wins a tie. For the same reason a short
    // band can repeat its last row, and the last line of a row can overlap the one before.
    let row_at = move |step: usize| {
        if search.from_the_end { last_row.saturating_sub(step) } else { step.min(last_row) }
    };
    enter(
        #[inline(always)]
        move |isa: S| {
            let (keys, indices) = (&mut Tile([0; _]).0[..width], &mut indices[..width]);
            for first in (0..rows.count).step_by(BAND) {
                let places: [_; BAND] = core::array::from_fn(|step| row_at(first + step));
                let band = places.map(|place| &rows.row(place)[..width]);
                // After the last band comes the first band of the next columns.
                let (next, beside) = if first + BAND > last_row { (0, width) } else { (first + BAND, 0) };
                let next: [_; BAND] =
                    core::array::from_fn(|step| rows.address(row_at(next + step)).wrapping_add(beside));
                for line in (0..width).step_by(LINE).map(|line| line.min(width - LINE)) {
                    if is_far {
                        next.iter().for_each(|row| prefetch(row.wrapping_add(line)));
                    }
                    for offset in (0..LINE / S::BYTES).map(|part| line + part * S::BYTES) {
                        let mut best = Vector::splat(isa, T::MIN);
                        let mut index = Vector::splat(isa, T::from_bits(places[0] as u64));
                        if first > 0 {
                            (best, index) =
                                (Vector::load(isa, keys, offset), Vector::load(isa, indices, offset));
                        }
                        for (row, place) in band.into_iter().zip(places) {
                            let key = K::of(Vector::<S, T>::load(isa, row, offset), search.constants);
                            index =
                                key.gt(best).select(Vector::splat(isa, T::from_bits(place as u64)), index);
                            best = best.max(key);
                        }
                        Output::new(keys).write(offset, best.bytes());
                        Output::new(indices).write(offset, index.bytes());
                    }
                }
            }
        },
    );
}
