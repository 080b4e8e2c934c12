//! The index of the first extreme of each row, in one pass over memory and with no branch that depends on a value.
//!
//! The keys of a short row stay in registers, where they are compared with their maximum. A longer row is narrowed down
//! first: each lane keeps its best key and the number of the stretch that had it, and the stretch that wins is read again.
//!
//! Each of those steps waits long for the one before, and its instructions would fill the CPU's scheduler meanwhile. So
//! a turn of either loop takes each step on a different row.

use core::hint::select_unpredictable;
use core::mem;

use narrowcast_simd::block::Block;
use narrowcast_simd::compile::unrolled;
use narrowcast_simd::driver::{Follower, Lookahead, Traffic, Windows, enter};
use narrowcast_simd::isa::{ByTier, Isa, Tier};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::static_by_tier;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{DType, Ranking, Rows};

use crate::keys::{Constants, Floats, Integers, Keys, MANY, Numbers, maximum};

/// The blocks in the longest row whose keys are all kept.
const SHORT: usize = 4;
/// The registers in the shorter kind of stretch, which make whole blocks of any lanes. The longer has [`MANY`].
const FEW: usize = 4;
/// A row of more than so many long stretches repays narrowing it down twice.
const LONG: usize = 3;
/// The stretches that a lane of one byte can number.
const NUMBERED: usize = 128;

type Kernel = fn(Constants, &Rows<'_>, &mut [u64], Lookahead) -> bool;

/// The search for one extreme of one type.
#[derive(Clone, Copy, Debug)]
pub struct RowSearch {
    kernels: &'static ByTier<Option<Kernel>>,
    constants: Constants,
}

impl RowSearch {
    /// Only the types of logits and scores earn the bytes of this kernel.
    pub const fn new(ranking: Ranking) -> Option<Self> {
        const fn entry<S: Isa, T: Lane, K: Keys<T>>() -> Option<Kernel> {
            if S::IS_BASELINE { None } else { Some(search::<S::Parent, T, K>) }
        }
        let kernels = match ranking.dtype {
            DType::F32 => static_by_tier!(Option<Kernel>, entry::<_, f32, Numbers>()),
            DType::F16 | DType::BF16 => static_by_tier!(Option<Kernel>, entry::<_, i16, Floats>()),
            DType::I8 | DType::U8 => static_by_tier!(Option<Kernel>, entry::<_, i8, Integers<false>>()),
            _ => return None,
        };
        Some(Self { kernels, constants: Constants::of(ranking).expect("these types have keys") })
    }

    /// Fills `found` for rows that lie end to end. It returns false if the tier has no kernel, or if they are f32 and may
    /// hold a NaN.
    #[inline]
    pub fn try_run(&self, tier: Tier, rows: &Rows<'_>, found: &mut [u64], traffic: &Traffic<'_>) -> bool {
        self.kernels.get(tier).is_some_and(|run| run(self.constants, rows, found, traffic.lookahead(0, true)))
    }
}

fn search<S: Isa, T: Lane, K: Keys<T>>(
    constants: Constants,
    rows: &Rows<'_>,
    found: &mut [u64],
    lookahead: Lookahead,
) -> bool {
    enter(
        #[inline(always)]
        move |isa: S| {
            let follower = lookahead.follower(rows.address(0));
            let mut scan = Scan { isa, constants, follower, sums: [Vector::splat(isa, 0.0); _] };
            match (rows.width / T::BYTES).div_ceil(S::BYTES) {
                1 => scan.short_rows::<T, K>(1, rows, found),
                2 => scan.short_rows::<T, K>(2, rows, found),
                3 => scan.short_rows::<T, K>(3, rows, found),
                SHORT => scan.short_rows::<T, K>(SHORT, rows, found),
                _ => scan.long_rows::<T, K>(rows, found),
            }
            let [a, b, c] = scan.sums;
            K::RANKS_NANS || (a + b + c).eq(a + b + c).all()
        },
    )
}

struct Scan<S: Isa> {
    isa: S,
    constants: Constants,
    follower: Follower,
    /// Of all that it has read, where the keys cannot rank NaNs. One NaN makes a sum a NaN.
    sums: [Vector<S, f32>; 3],
}

impl<S: Isa> Scan<S> {
    /// For rows that reach into so many `blocks`.
    #[inline(always)]
    fn short_rows<T: Lane, K: Keys<T>>(&mut self, blocks: usize, rows: &Rows<'_>, found: &mut [u64]) {
        let (isa, len) = (self.isa, rows.width / T::BYTES);
        // A row that is shorter than a block is padded, and a ceiling brings the keys past it down to the lowest.
        let padded =
            if blocks == 1 { S::BYTES } else { len.clamp((blocks - 1) * S::BYTES + 1, blocks * S::BYTES) };
        let places = Block::from(Vector::iota(isa)).resize::<T::Signed>();
        let ceiling = places.map(
            #[inline(always)]
            |places| places.lt(T::Signed::from_bits(len as u64)).select::<T>(T::MAX, T::MIN),
        );
        let mut before = ([ceiling; SHORT], ceiling.get(0));
        Windows::from_start_of(rows, rows.count, rows.width, padded * T::BYTES).for_each(
            #[inline(always)]
            |index, row| {
                let mut keys = self.keys::<T, K>(blocks, row, true);
                if blocks == 1 {
                    keys[0] = keys[0].zip(ceiling, Vector::min);
                }
                let best = maximum(
                    blocks * T::BYTES,
                    #[inline(always)]
                    |index| keys[index / T::BYTES].get(index % T::BYTES),
                );
                let (keys, best) = mem::replace(&mut before, (keys, best.fold_into_all(Vector::max)));
                if let Some(found) = found.get_mut(index.wrapping_sub(1)) {
                    *found = place_of(best, &keys[..blocks], padded) as u64;
                }
            },
        );
        found[rows.count - 1] = place_of(before.1, &before.0[..blocks], padded) as u64;
    }

    /// For rows of more than [`SHORT`] blocks. Between the steps, `found` holds where a stretch starts, in bytes.
    #[inline(always)]
    fn long_rows<T: Lane, K: Keys<T>>(&mut self, rows: &Rows<'_>, found: &mut [u64]) {
        let (blocks, is_long) = (FEW / T::BYTES, rows.width > LONG * MANY * S::BYTES);
        let (len, mut best) =
            (if is_long { MANY * S::BYTES } else { rows.width }, Vector::splat(self.isa, T::MIN));
        for turn in 0..found.len() + 2 {
            if let Some(found) = found.get_mut(turn) {
                *found = if is_long { self.long_stretch::<T, K>(rows.row(turn)) as u64 } else { 0 };
            }
            if let Some(found) = found.get_mut(turn.wrapping_sub(2)) {
                let keys = self.keys::<T, K>(
                    blocks,
                    &rows.row(turn - 2)[*found as usize..][..FEW * S::BYTES],
                    false,
                );
                *found = *found / T::BYTES as u64 + place_of(best, &keys[..blocks], blocks * S::BYTES) as u64;
            }
            if let Some(found) = found.get_mut(turn.wrapping_sub(1)) {
                let start;
                (start, best) = self.narrow::<T, K>(FEW, &rows.row(turn - 1)[*found as usize..][..len]);
                *found += start as u64;
            }
        }
    }

    /// Where the first stretch of [`MANY`] registers starts that has the largest key, however many there are.
    #[inline(always)]
    fn long_stretch<T: Lane, K: Keys<T>>(&mut self, row: &[u8]) -> usize {
        let (len, mut start, mut highest, mut next) = (MANY * S::BYTES, 0, f64::NEG_INFINITY, 0);
        while next < row.len() {
            // A short rest borrows from the part before it.
            let part = next.min(row.len() - len)..row.len().min(next + NUMBERED * len);
            let (offset, best) = self.narrow::<T, K>(MANY, &row[part.clone()]);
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
    fn narrow<T: Lane, K: Keys<T>>(&mut self, registers: usize, bytes: &[u8]) -> (usize, Vector<S, T>) {
        let (isa, constants, len) = (self.isa, self.constants, registers * S::BYTES);
        let (last, zero) = (bytes.len() - len, Vector::splat(isa, T::Signed::from_bits(0)));
        let (mut best, mut winner, mut number, mut start) = (Vector::splat(isa, T::MIN), zero, zero, 0);
        loop {
            let stretch = &bytes[start..][..len];
            let keys = K::largest(
                registers,
                #[inline(always)]
                |index| self.load::<T, K>(stretch, (index, 0), true),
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

    /// The keys of the first so many `blocks`, of which the last ends with the `bytes`.
    #[inline(always)]
    fn keys<T: Lane, K: Keys<T>>(
        &mut self,
        blocks: usize,
        bytes: &[u8],
        is_new: bool,
    ) -> [Block<S, T>; SHORT] {
        let (constants, len) = (self.constants, S::BYTES * T::BYTES);
        let mut keys = [Vector::splat(self.isa, T::MIN); MANY];
        unrolled::<MANY>(
            blocks * T::BYTES,
            #[inline(always)]
            |index| {
                let overlap = if index / T::BYTES + 1 == blocks { blocks * len - bytes.len() } else { 0 };
                keys[index] = K::of(self.load::<T, K>(bytes, (index, overlap), is_new), constants);
            },
        );
        u32::array(
            #[inline(always)]
            |block| Block::from_fn(|index| keys[block * T::BYTES + index]),
        )
    }

    /// The register `index` of `bytes`, moved back by an `overlap`. Only what `is_new` is prefetched and watched for NaNs.
    #[inline(always)]
    fn load<T: Lane, K: Keys<T>>(
        &mut self,
        bytes: &[u8],
        (index, overlap): (usize, usize),
        is_new: bool,
    ) -> Vector<S, T> {
        let offset = index * S::BYTES - overlap;
        if is_new && (index * S::BYTES).is_multiple_of(Follower::STEP) {
            self.follower.reach(bytes[offset..].as_ptr());
        }
        let codes = Vector::<S, T>::load(self.isa, bytes, offset);
        if is_new && !K::RANKS_NANS {
            let sum = &mut self.sums[index % 3];
            *sum = *sum + K::rough(codes, self.constants).cast::<f32>();
        }
        codes
    }
}

/// The first place of `wanted` among `len` keys. The last of their blocks overlaps the one before it.
#[inline(always)]
fn place_of<S: Isa, T: Lane>(wanted: Vector<S, T>, keys: &[Block<S, T>], len: usize) -> usize {
    // Another thread may be writing to a Python array. If nothing matches then, the place still lies in the row.
    let mut place = 0;
    // From the far end, each match replaces the one before.
    unrolled::<SHORT>(
        keys.len(),
        #[inline(always)]
        |step| {
            let block = keys.len() - 1 - step;
            let start = if step == 0 { len - S::BYTES } else { block * S::BYTES };
            let matches = keys[block].test(
                #[inline(always)]
                |keys| keys.eq(wanted),
            );
            let bits = matches.to_bits();
            place = select_unpredictable(bits == 0, place, start + bits.trailing_zeros() as usize);
        },
    );
    place
}
