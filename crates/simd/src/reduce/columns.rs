//! The maximum of each column, for matrices of any width.
//!
//! A band of rows is folded in registers, a strip of columns at a time, into a tile of keys. Narrow
//! rows are first taken several at a time as one wide row, which is folded onto itself at the end.

use narrowcast_types::{Matrices, Output, Rows, Sink};

use super::deliver;
use super::order::{Leaders, Order};
use super::run::leaders;
use crate::driver::{Traffic, Windows, enter, read_ahead_by};
use crate::isa::{Isa, MAX_BYTES};
use crate::lane::Lane;
use crate::vector::Vector;

/// Bytes of columns in progress.
const TILE: usize = 4096;
/// Rows folded between visits to the tile. Each is a stream that the hardware prefetcher must track.
const BAND: usize = 32;
/// Registers side by side in a strip, each with its own chain of maxima.
const STRIP: usize = 4;

/// The spare register lets the last columns be handled whole; the lanes past them hold rubbish.
#[repr(align(64))]
struct Tile([u8; TILE + MAX_BYTES]);

impl Tile {
    #[inline(always)]
    fn put<S: Isa, O: Order<S>>(&mut self, offset: usize, mut keys: Vector<S, O::Key>, merge: bool) {
        if merge {
            keys = O::max(keys, Vector::load(keys.isa, &self.0, offset));
        }
        Output::new(&mut self.0).write(offset, keys.bytes());
    }
}

pub fn max_columns<S: Isa, O: Order<S>>(matrices: &Matrices<'_>, sink: &mut Sink<'_>, traffic: &Traffic) {
    let prefetch = traffic.prefetch;
    enter(
        #[inline(always)]
        move |isa: S| {
            let Rows { count, width, stride, .. } = matrices.first;
            let gang = gang::<S>(&matrices.first);
            // The next lines are a band down; or with only one band, in the next tile or matrix.
            let ahead = match (count > BAND * gang, width > TILE) {
                (true, _) => BAND * gang * stride as usize,
                (false, true) => TILE,
                (false, false) => matrices.stride.unsigned_abs(),
            };
            let mut tile = Tile([0; _]);
            for index in 0..matrices.count {
                let matrix = matrices.matrix(index);
                for column in (0..width).step_by(TILE) {
                    let len = TILE.min(width - column);
                    let rows = Rows { start: matrix.start + column, width: len, ..matrix };
                    fold_rows::<S, O>(isa, &rows, gang, &mut tile, prefetch.then_some(ahead));
                    for done in (0..len).step_by(S::BYTES) {
                        let keys = Vector::load(isa, &tile.0, done);
                        deliver::<S, O>(keys, sink, index * width + column + done, S::BYTES.min(len - done));
                    }
                }
            }
        },
    );
}

/// How many rows to take as one: a power of two that makes whole strips, while enough rows remain.
#[inline(always)]
fn gang<S: Isa>(rows: &Rows<'_>) -> usize {
    let mut gang = 1;
    while rows.stride == rows.width as isize
        && !(gang * rows.width).is_multiple_of(STRIP * S::BYTES)
        && 2 * gang * rows.width <= TILE
        && 8 * gang <= rows.count
    {
        gang *= 2;
    }
    gang
}

/// Leaves the keys of the columns' maxima at the start of `tile`.
#[inline(always)]
fn fold_rows<S: Isa, O: Order<S>>(
    isa: S,
    rows: &Rows<'_>,
    gang: usize,
    tile: &mut Tile,
    ahead: Option<usize>,
) {
    let mut width = gang * rows.width;
    let mut done = 0;
    while done < rows.count {
        // Rows too few for a gang borrow some that were already seen.
        let first = done.min(rows.count - gang);
        let count = ((rows.count - first) >> gang.ilog2()).min(BAND);
        let band =
            Rows { start: rows.offset(first), count, width, stride: gang as isize * rows.stride, ..*rows };
        fold_band::<S, O>(isa, &band, tile, done > 0, ahead);
        done = first + count * gang;
    }
    while width > rows.width {
        width /= 2;
        for offset in (0..width).step_by(S::BYTES) {
            tile.put::<S, O>(offset, Vector::load(isa, &tile.0, width + offset), true);
        }
    }
}

#[inline(always)]
fn fold_band<S: Isa, O: Order<S>>(
    isa: S,
    band: &Rows<'_>,
    tile: &mut Tile,
    merge: bool,
    ahead: Option<usize>,
) {
    let whole_strips = band.width - band.width % (STRIP * S::BYTES);
    for column in (0..whole_strips).step_by(STRIP * S::BYTES) {
        for (index, keys) in fold_strip::<S, O, STRIP>(isa, band, column, ahead).into_iter().enumerate() {
            tile.put::<S, O>(column + index * S::BYTES, O::winner(keys), merge);
        }
    }
    for column in (whole_strips..band.width).step_by(S::BYTES) {
        let [keys] = fold_strip::<S, O, 1>(isa, band, column, ahead);
        tile.put::<S, O>(column, O::winner(keys), merge);
    }
}

#[inline(always)]
fn fold_strip<S: Isa, O: Order<S>, const REGISTERS: usize>(
    isa: S,
    band: &Rows<'_>,
    column: usize,
    ahead: Option<usize>,
) -> [Leaders<S, O::Key>; REGISTERS] {
    let Rows { bytes, start, count, stride, .. } = *band;
    let strips =
        Windows { bytes, start: start + column, count, step: stride as usize, len: REGISTERS * S::BYTES };
    let mut best = [O::leaders(O::value(Vector::splat(isa, O::Key::MIN))); REGISTERS];
    strips.for_each(
        #[inline(always)]
        |_, strip| {
            if let Some(distance) = ahead {
                read_ahead_by(distance, strip.as_ptr(), strip.len());
            }
            for (index, best) in best.iter_mut().enumerate() {
                *best = O::merge(*best, leaders::<S, O>(isa, strip, index * S::BYTES));
            }
        },
    );
    best
}
