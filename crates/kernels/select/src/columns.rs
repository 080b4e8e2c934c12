//! The index of the extreme of each column, in one pass.
//!
//! Each value becomes an integer key of its own width, in which equal values are equal and NaN is on top. A tile holds
//! each column's best key so far, and its index in a lane of the same width.

use narrowcast_simd::driver::{Traffic, enter};
use narrowcast_simd::isa::{ByTier, Isa, LINE, Tier, prefetch};
use narrowcast_simd::lane::Integer;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{Extremum, Kind, Output, Ranking, Rows, Specials};

use crate::codes::code_bits;

/// Rows that are read side by side between visits to the tile. More would evict each other when they lie a power of two
/// apart, as the planes of an image do.
const BAND: usize = 4;

type Kernel = fn(&ColumnSearch, &Rows<'_>, &mut [u8], bool);

/// The search for one extreme of one type, from one end.
#[derive(Clone, Copy, Debug)]
pub struct ColumnSearch {
    kernels: &'static ByTier<Kernel>,
    from_the_end: bool,
    /// The bits that are inverted, to reverse the order or to make unsigned codes rank as signed ones.
    flip: u64,
    /// Of an integer, the bits that count. Of a float, the largest magnitude that is a number.
    limit: u64,
}

impl ColumnSearch {
    /// The narrowest and the widest rows that it takes, in bytes.
    pub const WIDTHS: [usize; 2] = [LINE, 4096];

    /// There is none for bools, and for the floats whose NaNs are not their top magnitudes.
    pub const fn new(Ranking { extremum, dtype }: Ranking, from_the_end: bool) -> Option<Self> {
        const fn entry<S: Isa, T: Integer, K: Keys>() -> Kernel {
            search::<S::Parent, T, K>
        }
        let (all, sign) = (code_bits(dtype), 1 << (dtype.bits() - 1));
        let reverse = if matches!(extremum, Extremum::Min) { all } else { 0 };
        // A code of under a byte fills only the low bits, so that it is the unsigned ones that rank as they are.
        let offset = if matches!(Kind::of(dtype), Kind::Signed) == dtype.is_sub_byte() { sign } else { 0 };
        let (kernels, flip, limit) = match Kind::of(dtype) {
            Kind::Signed | Kind::Unsigned => {
                (by_width!(dtype, Kernel, entry, Integers), offset ^ reverse, all)
            }
            Kind::Float(format) if matches!(format.specials, Specials::Ieee | Specials::TopIsNan) => {
                (by_width!(dtype, Kernel, entry, Floats), sign & reverse, format.top())
            }
            _ => return None,
        };
        Some(Self { kernels, from_the_end, flip, limit })
    }

    /// Fills `indices`, which is as long as a row, with unsigned lanes as wide as the elements. Those must hold the
    /// index of the last row.
    #[inline]
    pub fn run(&self, tier: Tier, rows: &Rows<'_>, indices: &mut [u8], traffic: &Traffic<'_>) {
        self.kernels.get(tier)(self, rows, indices, traffic.is_far());
    }
}

/// How codes become keys.
trait Keys {
    fn of<S: Isa, T: Integer>(codes: Vector<S, T>, search: ColumnSearch) -> Vector<S, T>;
}

struct Integers;
struct Floats;

impl Keys for Integers {
    #[inline(always)]
    fn of<S: Isa, T: Integer>(codes: Vector<S, T>, search: ColumnSearch) -> Vector<S, T> {
        (if T::BYTES == 1 { codes & T::from_bits(search.limit) } else { codes }) ^ T::from_bits(search.flip)
    }
}

impl Keys for Floats {
    /// Negating a magnitude makes the zeros equal. The subtraction then moves the lowest number to the lowest key,
    /// which wraps the negative NaNs round to the top. The minimum makes all NaNs equal.
    #[inline(always)]
    fn of<S: Isa, T: Integer>(
        codes: Vector<S, T>,
        ColumnSearch { flip, limit, .. }: ColumnSearch,
    ) -> Vector<S, T> {
        let drop = T::MAX.to_bits() - limit + 1;
        let numbers = codes.without_sign().with_signs(codes ^ T::from_bits(flip));
        (numbers - T::from_bits(drop)).min(T::from_bits(limit + 1 - drop))
    }
}

fn search<S: Isa, T: Integer, K: Keys>(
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
                            let key = K::of(Vector::<S, T>::load(isa, row, offset), search);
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
