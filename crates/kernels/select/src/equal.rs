//! Finds where each row has a given value. Both zeros are equal here, and so are all NaNs.

use narrowcast_simd::block::Block;
use narrowcast_simd::driver::{Windows, enter};
use narrowcast_simd::isa::{ByTier, Isa, Tier};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::{Mask, Vector};
use narrowcast_types::{DType, Kind, Rows, Specials};

use crate::codes::{CodeTest, Codes, code_bits};

/// A row of at most this many blocks is searched whole. Stopping early would cost more, in a mispredicted branch.
const SHORT: usize = 4;

type Kernel = fn(&EqualSearch, &Rows<'_>, &[u8], &mut [u64]);

/// The search for one type, from one end.
#[derive(Clone, Copy, Debug)]
pub struct EqualSearch {
    kernels: &'static ByTier<Kernel>,
    code_bits: u64,
    /// The bits that tell zeros, and NaNs, from other values.
    magnitude_bits: u64,
    /// The magnitudes above this are all equal: the NaNs of a float, or the ways to store true.
    top: u64,
    /// The magnitudes from 1 to this one have no spare bits, and equal only themselves.
    last_unique: u64,
}

impl EqualSearch {
    /// For a numeric type, unpacked.
    pub const fn new(dtype: DType, from_the_end: bool) -> Self {
        const fn entry<S: Isa, T: Lane, D: Direction>() -> Kernel {
            find::<S::Parent, T, D>
        }
        let (magnitude_bits, top) = match Kind::of(dtype) {
            Kind::Float(format) if !matches!(format.specials, Specials::NegativeZeroIsNan) => {
                (format.sign() - 1, format.top())
            }
            Kind::Bool => (0xFF, 0),
            _ => (code_bits(dtype), u64::MAX),
        };
        Self {
            kernels: match from_the_end {
                false => by_width!(dtype, Kernel, entry, Forwards),
                true => by_width!(dtype, Kernel, entry, Backwards),
            },
            code_bits: code_bits(dtype),
            magnitude_bits,
            top,
            last_unique: if dtype.is_sub_byte() { 0 } else { top },
        }
    }

    /// For each row, the index of its element of `values`, which it holds. The rows lie end to end.
    #[inline]
    pub fn run(&self, tier: Tier, rows: &Rows<'_>, values: &[u8], found: &mut [u64]) {
        self.kernels.get(tier)(self, rows, values, found);
    }

    /// The bits that count, and the codes that then equal `value`.
    #[inline(always)]
    fn equals(&self, value: u64) -> (u64, Codes) {
        match value & self.magnitude_bits {
            0 => (self.magnitude_bits, Codes { first: 0, last: 0 }),
            magnitude if magnitude > self.top => {
                (self.magnitude_bits, Codes { first: self.top + 1, last: self.magnitude_bits })
            }
            _ => (self.code_bits, Codes { first: value, last: value }),
        }
    }
}

/// The end of a row at which a search starts.
trait Direction {
    /// Where the block starts that lies `passed` elements from that end, if the row's last one starts at `last`.
    fn start(passed: usize, last: usize) -> usize;
    /// The place of the set bit that lies nearest to that end.
    fn nearest(bits: u64) -> usize;
}

struct Forwards;
struct Backwards;

impl Direction for Forwards {
    #[inline(always)]
    fn start(passed: usize, _: usize) -> usize {
        passed
    }

    #[inline(always)]
    fn nearest(bits: u64) -> usize {
        bits.trailing_zeros() as usize
    }
}

impl Direction for Backwards {
    #[inline(always)]
    fn start(passed: usize, last: usize) -> usize {
        last - passed
    }

    /// For counts up to 63 this is a subtraction, and it cannot overflow when no bit is set.
    #[inline(always)]
    fn nearest(bits: u64) -> usize {
        63 ^ bits.leading_zeros() as usize
    }
}

fn find<S: Isa, T: Lane, D: Direction>(
    search: &EqualSearch,
    rows: &Rows<'_>,
    values: &[u8],
    found: &mut [u64],
) {
    enter(
        #[inline(always)]
        move |isa: S| match (rows.width / T::BYTES).div_ceil(S::BYTES) {
            1 => in_rows::<S, T, D, 1>(isa, search, rows, values, found),
            2 => in_rows::<S, T, D, 2>(isa, search, rows, values, found),
            3 => in_rows::<S, T, D, 3>(isa, search, rows, values, found),
            _ => in_rows::<S, T, D, SHORT>(isa, search, rows, values, found),
        },
    );
}

/// For rows of so many `BLOCKS`, or of more if that is [`SHORT`].
#[inline(always)]
fn in_rows<S: Isa, T: Lane, D: Direction, const BLOCKS: usize>(
    isa: S,
    search: &EqualSearch,
    rows: &Rows<'_>,
    values: &[u8],
    found: &mut [u64],
) {
    let (len, &EqualSearch { magnitude_bits, last_unique, .. }) = (rows.width / T::BYTES, search);
    // A row that is shorter than a block is padded.
    let padded = if BLOCKS == 1 { S::BYTES } else { len.max((BLOCKS - 1) * S::BYTES + 1) };
    let mut results = values.chunks_exact(T::BYTES).zip(found);
    Windows::from_start_of(rows, rows.count, rows.width, padded * T::BYTES).for_each(
        #[inline(always)]
        |_, row| {
            let Some((bytes, found)) = results.next() else { return };
            let mut value = [0; 8];
            value[..T::BYTES].copy_from_slice(bytes);
            let value = u64::from_le_bytes(value);
            // Zero wraps round to the top, so that one comparison tests both ends of the range.
            let place = if (value & magnitude_bits).wrapping_sub(1) < last_unique {
                locate::<S, T, D, BLOCKS>(
                    isa,
                    (row, len),
                    #[inline(always)]
                    |codes| codes.eq(T::from_bits(value)),
                )
            } else {
                find_any_code::<S, T, D>(search, (row, len), value)
            };
            // Another thread may be writing to a Python array. The index must lie in the row all the same.
            *found = place.min(len - 1) as u64;
        },
    );
}

/// Like [`locate`], for a value that has several codes. One copy of it serves every length.
#[inline(never)]
fn find_any_code<S: Isa, T: Lane, D: Direction>(
    search: &EqualSearch,
    row: (&[u8], usize),
    value: u64,
) -> usize {
    enter(
        #[inline(always)]
        move |isa: S| {
            let (keep, codes) = search.equals(value);
            let test = CodeTest::new(isa, codes);
            locate::<S, T, D, SHORT>(
                isa,
                row,
                #[inline(always)]
                |codes| test.holds(codes & T::from_bits(keep)),
            )
        },
    )
}

/// The nearest of the first `len` elements of `row` that passes `test`. The row has at least a block, and unless
/// `BLOCKS` is [`SHORT`] it has no more than those.
#[inline(always)]
fn locate<S: Isa, T: Lane, D: Direction, const BLOCKS: usize>(
    isa: S,
    (row, len): (&[u8], usize),
    test: impl Fn(Vector<S, T>) -> Mask<S, T::Unsigned> + Copy,
) -> usize {
    // The last block overlaps the one before it.
    let (last, mut passed) = (row.len() / T::BYTES - S::BYTES, 0);
    while BLOCKS == SHORT && passed + (SHORT - 1) * S::BYTES < last {
        let start = D::start(passed, last - (SHORT - 1) * S::BYTES);
        if has_any(isa, &row[start * T::BYTES..][..SHORT * S::BYTES * T::BYTES], test) {
            break;
        }
        passed += SHORT * S::BYTES;
    }
    let inside =
        if BLOCKS == 1 || BLOCKS == SHORT { u64::MAX >> 64usize.saturating_sub(len) } else { u64::MAX };
    // The rest is visited from its far end, and each match replaces the one before.
    let mut place = 0;
    for block in (0..BLOCKS).rev() {
        let start = D::start((passed + block * S::BYTES).min(last), last);
        let bits = Block::load(isa, &row[start * T::BYTES..]).test(test).to_bits() & inside;
        place = core::hint::select_unpredictable(bits == 0, place, start + D::nearest(bits));
    }
    place
}

/// Whether any element of `bytes`, which are whole registers, passes `test`.
#[inline(always)]
fn has_any<S: Isa, T: Lane>(
    isa: S,
    bytes: &[u8],
    test: impl Fn(Vector<S, T>) -> Mask<S, T::Unsigned>,
) -> bool {
    let mut marks = Vector::splat(isa, T::from_bits(0));
    for bytes in bytes.chunks_exact(S::BYTES) {
        marks = marks | test(Vector::load(isa, bytes, 0)).keep(T::from_bits(u64::MAX));
    }
    !marks.cast::<u8>().eq(0).all()
}
