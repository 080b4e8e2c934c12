//! ArgMax, ArgMin and TopK of rows and columns. Sub-byte elements take a byte each, and no input may be empty.

use narrowcast_kernels_select::{ColumnSearch, EqualSearch, RowSearch, TopSearch};
use narrowcast_scalar::{self as scalar, read_code};
use narrowcast_simd::isa::Tier;
use narrowcast_types::{DType, Error, Extremum, Output, Ranking, Rows, Sink, Storage};

use crate::self_test::{COUNT, Trial, WIDTHS};
use crate::{Backend, LINE, RowRanker, Traffic};

/// Bytes of rows that are reduced and then searched, while they are in the first-level cache.
const BATCH: usize = 8192;
/// The most extremes that are held at a time.
const EXTREMES: usize = 128;
/// A longer row is cut into chunks, and only the chunk that wins is searched. One more chunk costs as much as chunks
/// that are this many bytes longer, so the sum is least where a chunk is the geometric mean of this and the row.
const CHUNK_COST: usize = 4096;

/// ArgMax or ArgMin on one type, with its kernels. Made in a `const`, it links no others.
#[derive(Clone, Copy, Debug)]
pub struct ArgSearch {
    ranker: RowRanker,
    select_last: bool,
    equal: EqualSearch,
    rows: Option<RowSearch>,
    columns: Option<ColumnSearch>,
}

impl ArgSearch {
    /// Bytes in the narrowest rows that [`columns`](Self::columns) takes.
    pub const NARROWEST_COLUMNS: usize = ColumnSearch::NARROWEST;

    /// For the maximum or the minimum of a numeric type.
    pub const fn new(ranking: Ranking, select_last: bool) -> Self {
        Self {
            ranker: RowRanker::of(ranking),
            select_last,
            equal: EqualSearch::new(ranking.dtype, select_last),
            rows: if select_last { None } else { RowSearch::new(ranking) },
            columns: ColumnSearch::new(ranking, select_last),
        }
    }

    /// The operator and the type.
    pub fn ranking(&self) -> Ranking {
        self.ranker.ranking
    }

    /// Fills `found` with an index for each of as many rows, which lie end to end in `src`.
    pub fn rows(&self, backend: Backend, src: &[u8], found: &mut [u64], traffic: &Traffic<'_>) {
        let (storage, width) = (self.storage(), src.len() / found.len());
        let Some(tier) = backend.tier.filter(|_| !backend.has_fault("ArgMax")) else {
            let last = self.select_last != backend.has_fault("ArgMax");
            for (row, found) in src.chunks(width).zip(found) {
                let codes = (0..width / storage.size()).map(|index| read_code(row, storage, index));
                *found = scalar::arg_extreme(self.ranking(), last, codes);
            }
            return;
        };
        if self.rows.is_some_and(|search| search.try_run(tier, &Rows::dense(src, width), found, traffic)) {
            return;
        }
        let extremes = &mut [0; EXTREMES * 8];
        if width > BATCH {
            let rows = src.chunks(width).zip(found);
            return rows
                .for_each(|(row, found)| *found = self.in_run((backend, tier), row, extremes, traffic));
        }
        let count = (BATCH / width).min(extremes.len() / storage.size());
        for (batch, found) in src.chunks(count * width).zip(found.chunks_mut(count)) {
            let (rows, extremes) = (Rows::dense(batch, width), &mut extremes[..found.len() * storage.size()]);
            self.ranker.rows(backend, rows, Sink::Write(Output::new(extremes)), traffic);
            self.equal.run(tier, &rows, extremes, found);
        }
    }

    /// Of equal chunks the first or the last wins, as of equal elements, so the same search serves both.
    fn in_run(
        &self,
        (backend, tier): (Backend, Tier),
        run: &[u8],
        extremes: &mut [u8; EXTREMES * 8],
        traffic: &Traffic<'_>,
    ) -> u64 {
        let (size, cached) = (self.storage().size(), &Traffic::cached());
        let extreme_of = |run: &[u8]| self.ranker.for_runs().all(backend, run, cached).to_le_bytes();
        let chunk = (run.len().isqrt() * CHUNK_COST.isqrt()).max(run.len().div_ceil(EXTREMES));
        let chunk = chunk.next_multiple_of(LINE);
        let count = run.len().div_ceil(chunk);
        // The loop over one run has the fewest instructions, but only that over rows prefetches across chunks.
        let as_rows = if traffic.is_in_memory() { run.len() / chunk } else { 0 };
        let (of_rows, of_others) = extremes[..count * size].split_at_mut(as_rows * size);
        if as_rows > 0 {
            self.ranker.rows(backend, Rows::dense(run, chunk), Sink::Write(Output::new(of_rows)), traffic);
        }
        for (chunk, extreme) in run[as_rows * chunk..].chunks(chunk).zip(of_others.chunks_mut(size)) {
            extreme.copy_from_slice(&extreme_of(chunk)[..size]);
        }
        let extreme = extreme_of(&extremes[..count * size]);
        let search = |run: &[u8]| {
            let mut found = [0];
            self.equal.run(tier, &Rows::dense(run, run.len()), &extreme, &mut found);
            found[0]
        };
        let start = search(&extremes[..count * size]) as usize * chunk;
        (start / size) as u64 + search(&run[start..run.len().min(start + chunk)])
    }

    /// Whether [`columns`](Self::columns) takes so many rows.
    pub fn takes_columns(&self, count: usize) -> bool {
        self.columns.is_some() && (count as u64 - 1).unbounded_shr(self.storage().bits() as u32) == 0
    }

    /// Fills `indices`, which is as long as a row, with an unsigned index as wide as an element for each column.
    /// `keys` is at least as long, and is scratch.
    pub fn columns(
        &self,
        backend: Backend,
        rows: Rows<'_>,
        [indices, keys]: [&mut [u8]; 2],
        traffic: &Traffic<'_>,
    ) {
        if let Some((tier, search)) = backend.tier.zip(self.columns) {
            return search.run(tier, &rows, [indices, keys], traffic);
        }
        let storage = self.storage();
        for (column, index) in indices.chunks_mut(storage.size()).enumerate() {
            let codes = (0..rows.count).map(|row| read_code(rows.row(row), storage, column));
            let found = scalar::arg_extreme(self.ranking(), self.select_last, codes);
            index.copy_from_slice(&found.to_le_bytes()[..storage.size()]);
        }
    }

    fn storage(&self) -> Storage {
        Storage::unpacked(self.ranking().dtype)
    }
}

/// TopK on one type, with its kernels.
#[derive(Clone, Copy, Debug)]
pub struct TopKSearch {
    dtype: DType,
    largest: bool,
    kernels: TopSearch,
}

impl TopKSearch {
    /// For a numeric type.
    pub const fn new(dtype: DType, largest: bool) -> Self {
        Self { dtype, largest, kernels: TopSearch::new(dtype, largest) }
    }

    /// The entries of scratch that finding `k` among at most `len` elements needs.
    pub fn room(backend: Backend, k: usize, len: usize) -> usize {
        if backend.tier.is_some() { TopSearch::room(k) } else { len }
    }

    /// Fills `found`, which is not empty, with the indices of the best elements of `run`, best first.
    pub fn run(
        &self,
        backend: Backend,
        run: &[u8],
        scratch: &mut [u128],
        found: &mut [u64],
        traffic: &Traffic<'_>,
    ) {
        let len = run.len() / Storage::unpacked(self.dtype).size();
        match backend.tier {
            Some(tier) => self.kernels.run(tier, run, found.len(), scratch, traffic),
            None => scalar::sort_indices(self.dtype, self.largest, run, &mut scratch[..len]),
        }
        found.iter_mut().zip(scratch).for_each(|(index, entry)| *index = *entry as u64);
    }
}

pub fn self_test(trial @ &Trial { src, from, .. }: &Trial<'_>) -> Result<(), Error> {
    const INDICES: Storage = Storage::onnx(DType::U64);
    let (size, traffic) = (from.size(), &Traffic::cached());
    for (operator, extremum, last) in [("ArgMax", Extremum::Max, false), ("ArgMin", Extremum::Min, true)] {
        let search = ArgSearch::new(extremum.of(from.dtype()), last);
        for columns in WIDTHS {
            let rows = Rows::dense(src, columns * size);
            trial.compare(operator, (INDICES, rows.count), &|backend, mut dst| {
                let found = &mut [0; COUNT][..rows.count];
                search.rows(backend, &src[..rows.count * rows.width], found, traffic);
                dst.write(0, bytemuck::cast_slice(found));
            })?;
            if rows.width >= ArgSearch::NARROWEST_COLUMNS {
                trial.compare(operator, (from, columns), &|backend, dst| {
                    search.columns(backend, rows, [dst.into_zeroed(), &mut [0; COUNT * 8]], traffic);
                })?;
            }
        }
    }
    for (k, largest) in [(1, true), (20, true), (20, false)] {
        trial.compare("TopK", (INDICES, k), &|backend, mut dst| {
            let found = &mut [0; COUNT][..k];
            TopKSearch::new(from.dtype(), largest).run(backend, src, &mut [0; COUNT], found, traffic);
            dst.write(0, bytemuck::cast_slice(found));
        })?;
    }
    Ok(())
}
