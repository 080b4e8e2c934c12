//! The kernels of ReduceMax, ReduceMin and the largest magnitude.
//!
//! Each of those is a maximum in some order of the codes. There are three loops: over one run, along each row and
//! down each column. They are compiled for eleven orders, whose constants cover every type and operator. The
//! first loop is compiled for a few more, which need no constants. The commonest maxima have a fourth, for long rows in memory.
//!
//! Taking an element twice does not change a maximum, so ragged ends are covered by overlapping loads.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` or `narrowcast-core` instead.

#![no_std]
#![forbid(unsafe_code)]

mod choice;
mod columns;
mod order;
mod rows;
mod run;
mod sink;

use narrowcast_simd::driver::{Pace, Reader, Traffic};
use narrowcast_simd::isa::{ByTier, Isa, MAX_BYTES, Tier};
use narrowcast_simd::lane::Lane;
use narrowcast_types::{Matrices, Output, Rows, Sink};

use self::order::{Constants, Order};

/// Of rows this wide, the kernels read nothing but the rows. Narrower ones must have
/// [surroundings](Rows::surroundings).
pub const SELF_CONTAINED_ROW: usize = MAX_BYTES;

/// The kernel for one operator on one type, over one run.
#[derive(Clone, Copy, Debug)]
pub struct RunReduction {
    loops: &'static ByTier<RunLoop>,
    constants: Constants,
}

impl RunReduction {
    /// The code that ranks highest in `run`, which is not empty.
    #[inline]
    pub fn all(&self, tier: Tier, run: &[u8], traffic: &Traffic<'_>) -> u64 {
        self.loops.get(tier)(&self.constants, run, traffic.guide(Pace::Brisk, run.len()))
    }
}

/// The kernels for one operator on one type, over runs and rows. No input may be empty, and no stride negative.
///
/// Each loop has a table of its own, so that a program links only those that it can reach.
#[derive(Clone, Copy, Debug)]
pub struct RowReduction {
    /// The kernel over one run.
    pub of_run: RunReduction,
    loops: &'static ByTier<RowLoop>,
    /// For long rows in memory.
    by_streams: Option<&'static ByTier<Option<StreamLoop>>>,
}

impl RowReduction {
    /// What ranks highest in each row.
    #[inline]
    pub fn rows(&self, tier: Tier, rows: &Rows<'_>, sink: &mut Sink<'_>, traffic: &Traffic<'_>) {
        let (constants, in_order) = (&self.of_run.constants, self.loops.get(tier));
        if let Some(reader) = rows::streams::reader(rows, traffic)
            && let Some(by_streams) = self.by_streams.and_then(|loops| *loops.get(tier))
            && let Sink::Write(out) = sink
        {
            let (done, written) = by_streams(constants, rows, out.reborrow(), reader);
            if done < rows.count {
                let rest = &mut Sink::Write(out.slice(written..out.len()));
                in_order(constants, &rows.window(done, rows.count), rest, traffic);
            }
        } else {
            in_order(constants, rows, sink, traffic);
        }
    }
}

/// All the kernels for one operator on one type.
#[derive(Clone, Copy, Debug)]
pub struct Reduction {
    /// The kernels over runs and rows.
    pub of_rows: RowReduction,
    loops: &'static ByTier<ColumnLoop>,
}

impl Reduction {
    /// What ranks highest in each column of each matrix.
    #[inline]
    pub fn columns(&self, tier: Tier, matrices: &Matrices<'_>, sink: &mut Sink<'_>, traffic: &Traffic<'_>) {
        self.loops.get(tier)(&self.of_rows.of_run.constants, matrices, sink, traffic);
    }
}

type RunLoop = fn(&Constants, &[u8], Reader) -> u64;
type RowLoop = fn(&Constants, &Rows<'_>, &mut Sink<'_>, &Traffic<'_>);
type StreamLoop = fn(&Constants, &Rows<'_>, Output<'_>, Reader) -> (usize, usize);
type ColumnLoop = fn(&Constants, &Matrices<'_>, &mut Sink<'_>, &Traffic<'_>);

/// Only short rows of bytes gain from byte permutes.
const fn loops<S: Isa, O: Order>() -> (RunLoop, RowLoop, ColumnLoop) {
    let rows = if O::Key::BYTES == 1 { rows::max_rows::<S, O> } else { rows::max_rows::<S::Parent, O> };
    (run::max_all::<S::Parent, O>, rows, columns::max_columns::<S::Parent, O>)
}
