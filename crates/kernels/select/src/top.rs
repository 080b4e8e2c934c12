//! The best k of a run.
//!
//! A kernel skips each block that holds nothing above the k-th best value so far, and lists what it finds in the
//! others. Once it has found about k more, the best k of all are selected, which raises the bar. Random input takes one
//! such round each time that the part read doubles. Unlike with a heap, rising input still costs a constant per element.

use narrowcast_simd::block::Block;
use narrowcast_simd::driver::{Lookahead, Traffic, enter};
use narrowcast_simd::isa::{ByTier, Isa, MAX_BYTES, Tier};
use narrowcast_simd::lane::Lane;
use narrowcast_types::{DType, Storage};

use crate::codes::{CodeTest, Codes};
use crate::ranks::Ranks;

/// A round has a cost of its own, so it gathers at least this many.
const SMALLEST_ROUND: usize = 4;

/// Lists the indices of codes in the two ranges, from an index on. It stops once it has less room than a block may
/// need, and returns the index that it came to and the number that it listed. The run is a block or longer.
type Kernel = fn(&[u8], usize, (u64, [Codes; 2]), &mut [u128], Lookahead) -> (usize, usize);

/// The search for the largest or the smallest values of one type.
#[derive(Clone, Copy, Debug)]
pub struct TopSearch {
    kernels: &'static ByTier<Kernel>,
    ranks: Ranks,
    size: usize,
}

impl TopSearch {
    /// For a numeric type, unpacked.
    pub const fn new(dtype: DType, largest: bool) -> Self {
        const fn entry<S: Isa, T: Lane>() -> Kernel {
            gather::<S::Parent, T>
        }
        let (ranks, size) = (Ranks::new(dtype, largest), Storage::unpacked(dtype).size());
        Self { kernels: by_width!(dtype, Kernel, entry), ranks, size }
    }

    /// The entries that [`run`](Self::run) needs.
    pub fn room(k: usize) -> usize {
        k.saturating_mul(2).saturating_add(SMALLEST_ROUND + MAX_BYTES)
    }

    /// Leaves the indices of the best `k` of `run`, best first, in the low halves of the first `entries`.
    pub fn run(&self, tier: Tier, run: &[u8], k: usize, entries: &mut [u128], traffic: &Traffic<'_>) {
        let (len, entries) = (run.len() / self.size, &mut entries[..Self::room(k)]);
        let mut done = if len < MAX_BYTES { len } else { k };
        entries[..done].iter_mut().zip(0..).for_each(|(entry, index)| *entry = index);
        let mut listed = 0..done;
        loop {
            self.add_ranks(run, &mut entries[listed.clone()]);
            let (_, &mut kth, _) = entries[..listed.end].select_nth_unstable(k - 1);
            let Some(above) = self.ranks.above(!(kth >> 64) as u64).filter(|_| done < len) else { break };
            let (wanted, found) = ((self.ranks.code_bits, above), &mut entries[k..]);
            let (end, count) = self.kernels.get(tier)(run, done, wanted, found, traffic.lookahead(0, true));
            (done, listed) = (end, k..k + count);
        }
        entries[..k].sort_unstable();
    }

    /// Puts each element's inverted rank above its index, so that entries sort as the result does.
    fn add_ranks(&self, run: &[u8], entries: &mut [u128]) {
        for entry in entries {
            let index = *entry as usize;
            let code = match self.size {
                1 => run[index].into(),
                2 => u16::from_le_bytes(run.as_chunks().0[index]).into(),
                4 => u32::from_le_bytes(run.as_chunks().0[index]).into(),
                _ => u64::from_le_bytes(run.as_chunks().0[index]),
            };
            *entry |= u128::from(!self.ranks.of(code)) << 64;
        }
    }
}

fn gather<S: Isa, T: Lane>(
    run: &[u8],
    mut done: usize,
    (keep, [low, high]): (u64, [Codes; 2]),
    found: &mut [u128],
    lookahead: Lookahead,
) -> (usize, usize) {
    let (len, enough) = (run.len() / T::BYTES, found.len() - MAX_BYTES);
    enter(
        #[inline(always)]
        move |isa: S| {
            let (low, high, mut count) = (CodeTest::<S, T>::new(isa, low), CodeTest::new(isa, high), 0);
            while done < len {
                // The last block overlaps the one before, whose bits are shifted out.
                let start = done.min(len - S::BYTES);
                lookahead.on::<S>().fetch(run.as_ptr().wrapping_add(start * T::BYTES), T::BYTES * S::BYTES);
                let wanted = Block::<S, T>::load(isa, &run[start * T::BYTES..]).test(
                    #[inline(always)]
                    |codes| {
                        low.or_holds(high, if T::BYTES == 1 { codes & T::from_bits(keep) } else { codes })
                    },
                );
                let (first, mut bits) = (done, wanted.to_bits());
                done = start + S::BYTES;
                if bits != 0 {
                    bits >>= first - start;
                    while bits != 0 {
                        found[count] = (first + bits.trailing_zeros() as usize) as u128;
                        (count, bits) = (count + 1, bits & (bits - 1));
                    }
                    if count >= enough {
                        break;
                    }
                }
            }
            (done, count)
        },
    )
}
