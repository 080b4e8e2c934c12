//! Finds where each row has a given value. Both zeros are equal here, and so are all NaNs.

use narrowcast_simd::block::Block;
use narrowcast_simd::driver::{Prefetcher, Windows, enter};
use narrowcast_simd::isa::{ByTier, Isa, Tier};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::{Mask, Vector};
use narrowcast_types::{DType, Kind, Rows, Specials};

use crate::codes::{CodeTest, Codes, code_bits};

/// A row of at most this many blocks is searched whole. Stopping early would cost more, in a mispredicted branch.
const UNCONDITIONAL: usize = 4;

type Kernel = fn(&EqualSearch, &Rows<'_>, &[u8], &mut [u64], Option<Prefetcher>);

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
    pub fn run(
        &self,
        tier: Tier,
        rows: &Rows<'_>,
        values: &[u8],
        found: &mut [u64],
        prefetcher: Option<Prefetcher>,
    ) {
        self.kernels.get(tier)(self, rows, values, found, prefetcher);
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
    prefetcher: Option<Prefetcher>,
) {
    let (len, width) = (rows.width / T::BYTES, rows.width);
    let (values, found) = (&values[..rows.count * T::BYTES], &mut found[..rows.count]);
    let windows = Windows::from_start_of(rows, rows.count, width, len.max(S::BYTES) * T::BYTES);
    let &EqualSearch { magnitude_bits, last_unique, .. } = search;
    enter(
        #[inline(always)]
        move |isa: S| {
            windows.for_each(
                #[inline(always)]
                |index, row| {
                    if let Some(prefetcher) = prefetcher {
                        prefetcher.fetch(row.as_ptr(), width);
                    }
                    let mut value = [0; 8];
                    value[..T::BYTES].copy_from_slice(&values[index * T::BYTES..][..T::BYTES]);
                    let value = u64::from_le_bytes(value);
                    // Zero wraps round to the top, so that one comparison tests both ends of the range.
                    let place = if (value & magnitude_bits).wrapping_sub(1) < last_unique {
                        locate::<S, T, D>(
                            isa,
                            (row, len),
                            #[inline(always)]
                            |codes| codes.eq(T::from_bits(value)),
                        )
                    } else {
                        let (keep, codes) = search.equals(value);
                        let test = CodeTest::new(isa, codes);
                        locate::<S, T, D>(
                            isa,
                            (row, len),
                            #[inline(always)]
                            |codes| test.holds(codes & T::from_bits(keep)),
                        )
                    };
                    // Another thread may be writing to a Python array. The index must lie in the row all the same.
                    found[index] = place.min(len - 1) as u64;
                },
            );
        },
    );
}

/// The nearest of the first `len` elements of `row` that passes `test`. The row is padded to a block if it is shorter.
#[inline(always)]
fn locate<S: Isa, T: Lane, D: Direction>(
    isa: S,
    (row, len): (&[u8], usize),
    test: impl Fn(Vector<S, T>) -> Mask<S, T::Unsigned> + Copy,
) -> usize {
    // The last block overlaps the one before it.
    let last = row.len() / T::BYTES - S::BYTES;
    let block_at = |passed: usize| (D::start(passed, last), &row[D::start(passed, last) * T::BYTES..]);
    if len <= S::BYTES {
        return D::nearest(Block::load(isa, row).test(test).to_bits() & (u64::MAX >> (64 - len)));
    }
    let mut passed = 0;
    while last - passed > (UNCONDITIONAL - 1) * S::BYTES {
        let (start, block) = block_at(passed);
        match Block::load(isa, block).test(test).to_bits() {
            0 => passed += S::BYTES,
            bits => return start + D::nearest(bits),
        }
    }
    // The rest is visited from its far end, and each match replaces the one before.
    let (mut farthest, mut place) = (last, 0);
    loop {
        let (start, block) = block_at(farthest);
        let bits = Block::load(isa, block).test(test).to_bits();
        place = core::hint::select_unpredictable(bits == 0, place, start + D::nearest(bits));
        if farthest <= passed {
            return place;
        }
        farthest = farthest.saturating_sub(S::BYTES);
    }
}
