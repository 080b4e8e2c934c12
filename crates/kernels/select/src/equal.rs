//! Finds where each row has a given value. Both zeros are equal here, and so are all NaNs.

use narrowcast_simd::block::Block;
use narrowcast_simd::driver::{Prefetcher, Windows, enter};
use narrowcast_simd::isa::{ByTier, Isa, Tier};
use narrowcast_simd::lane::Lane;
use narrowcast_types::{DType, Kind, Rows, Specials};

use crate::codes::{CodeTest, Codes, code_bits};

/// Blocks that are searched before a branch asks whether that was enough. A wrong guess costs about as much.
const UNCONDITIONAL: usize = 4;

type Kernel = fn(&EqualSearch, &Rows<'_>, &[u8], &mut [u64], Option<Prefetcher>);

/// The search for one type, from one end.
#[derive(Clone, Copy, Debug)]
pub struct EqualSearch {
    kernels: &'static ByTier<Kernel>,
    from_the_end: bool,
    code_bits: u64,
    /// The bits that tell zeros, and NaNs, from other values.
    magnitude_bits: u64,
    /// The magnitudes above this are all equal: the NaNs of a float, or the ways to store true.
    top: u64,
}

impl EqualSearch {
    /// For a numeric type, unpacked.
    pub const fn new(dtype: DType, from_the_end: bool) -> Self {
        const fn entry<S: Isa, T: Lane>() -> Kernel {
            find::<S::Parent, T>
        }
        let (magnitude_bits, top) = match Kind::of(dtype) {
            Kind::Float(format) if !matches!(format.specials, Specials::NegativeZeroIsNan) => {
                (format.sign() - 1, format.top())
            }
            Kind::Bool => (0xFF, 0),
            _ => (code_bits(dtype), u64::MAX),
        };
        Self {
            kernels: by_width!(dtype, Kernel, entry),
            from_the_end,
            code_bits: code_bits(dtype),
            magnitude_bits,
            top,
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

fn find<S: Isa, T: Lane>(
    &search: &EqualSearch,
    rows: &Rows<'_>,
    values: &[u8],
    found: &mut [u64],
    prefetcher: Option<Prefetcher>,
) {
    let (len, width) = (rows.width / T::BYTES, rows.width);
    // A row that is shorter than a block has only some of its bits. Of a longer one, the last block overlaps.
    let (spare_bits, last_block) = (64 - len.min(S::BYTES), len.saturating_sub(S::BYTES));
    let windows = Windows::from_start_of(rows, rows.count, width, width.max(T::BYTES * S::BYTES));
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
                    let (keep, codes) = search.equals(u64::from_le_bytes(value));
                    let (keep, test) = (T::from_bits(keep), CodeTest::new(isa, codes));
                    // Both count from the end at which the search starts.
                    let (mut passed, mut nearest) = (0, usize::MAX);
                    for blocks in 1.. {
                        let start = if search.from_the_end { last_block - passed } else { passed };
                        let equal = Block::<S, T>::load(isa, &row[start * T::BYTES..]).test(
                            #[inline(always)]
                            |codes| test.holds(codes & keep),
                        );
                        let bits = equal.to_bits() << spare_bits;
                        let within = if search.from_the_end {
                            bits.leading_zeros()
                        } else {
                            (bits >> spare_bits).trailing_zeros()
                        };
                        nearest = nearest.min(core::hint::select_unpredictable(
                            bits == 0,
                            usize::MAX,
                            passed + within as usize,
                        ));
                        if passed == last_block || (blocks % UNCONDITIONAL == 0 && nearest < len) {
                            break;
                        }
                        passed = last_block.min(passed + S::BYTES);
                    }
                    // Another thread may be writing to a Python array. The index must lie in the row all the same.
                    let nearest = nearest.min(len - 1);
                    found[index] = (if search.from_the_end { len - 1 - nearest } else { nearest }) as u64;
                },
            );
        },
    );
}
