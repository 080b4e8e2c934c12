//! The maximum of each column, for matrices of any width.
//!
//! A band of rows is folded in registers, a strip of columns at a time, into a tile of leaders. Narrow
//! rows are first taken several at a time as one wide row, which is folded onto itself at the end.

use core::marker::PhantomData;

use narrowcast_types::{Matrices, Output, Rows, Sink};

use super::deliver;
use super::order::{Leaders, Order};
use super::run::leaders;
use crate::driver::{STREAMS, TURN, Traffic, Windows, enter, read_ahead_by};
use crate::isa::{Isa, LINE, MAX_BYTES};
use crate::lane::Lane;
use crate::vector::Vector;

/// Bytes of leaders in progress.
const TILE: usize = 8192;
/// The unit in which the hardware follows streams, and in which the first cache's sets repeat.
const PAGE: usize = 4096;
/// Registers side by side in a strip, each with its own chain of maxima.
const STRIP: usize = 4;
/// From this many bytes, a matrix that is far away repays reading it as [`STREAMS`].
const TALL: usize = 1 << 20;

/// Which rows are folded between visits to the tile. It counts a gang as one row.
#[derive(Clone, Copy)]
enum Band {
    /// This many neighbours.
    Adjacent(usize),
    /// One from each of [`STREAMS`] parts of the matrix, which start this many apart. Each part is then read in the
    /// order of memory, while strips of neighbours jump about faster than the hardware can follow.
    Spread(usize),
}

/// A plane for each of the order's leaders. The spare register after each lets the last columns be handled
/// whole; the lanes past them hold rubbish.
#[repr(align(64))]
struct Tile<S, O>([u8; TILE + 3 * MAX_BYTES], PhantomData<(S, O)>);

impl<S: Isa, O: Order<S>> Tile<S, O> {
    /// Bytes of columns that it holds.
    const WIDTH: usize = TILE / O::LEADERS.next_power_of_two();
    const PLANE: usize = Self::WIDTH + MAX_BYTES;

    #[inline(always)]
    fn get(&self, isa: S, offset: usize) -> Leaders<S, O::Key> {
        let last = O::LEADERS - 1;
        [
            Vector::load(isa, &self.0, offset),
            Vector::load(isa, &self.0, last.min(1) * Self::PLANE + offset),
            Vector::load(isa, &self.0, last * Self::PLANE + offset),
        ]
    }

    #[inline(always)]
    fn put(&mut self, offset: usize, mut leaders: Leaders<S, O::Key>, merge: bool) {
        if merge {
            leaders = O::merge(leaders, self.get(leaders[0].isa, offset));
        }
        for (plane, leader) in leaders[..O::LEADERS].iter().enumerate() {
            Output::new(&mut self.0).write(plane * Self::PLANE + offset, leader.bytes());
        }
    }
}

pub fn max_columns<S: Isa, O: Order<S>>(matrices: &Matrices<'_>, sink: &mut Sink<'_>, traffic: &Traffic) {
    let prefetch = traffic.prefetch;
    enter(
        #[inline(always)]
        move |isa: S| {
            let Rows { count, width, stride, .. } = matrices.first;
            let room = Tile::<S, O>::WIDTH;
            let spreads = prefetch && stride == width as isize && width <= room && count * width >= TALL;
            let gang = gang::<S>(&matrices.first, room, if spreads { TURN } else { 0 });
            let band = if spreads {
                // An odd distance keeps the parts out of each other's cache sets.
                Band::Spread((count / gang / STREAMS - 1) | 1)
            } else {
                Band::Adjacent(neighbours(gang * stride as usize, prefetch))
            };
            // The next lines follow at once, or are a band down; or with only one band, in the next tile or matrix.
            let ahead = match band {
                Band::Spread(_) => 0,
                Band::Adjacent(rows) if count > rows * gang => rows * gang * stride as usize,
                _ if width > room => room,
                _ => matrices.stride.unsigned_abs(),
            };
            let mut tile = Tile::<S, O>([0; _], PhantomData);
            for index in 0..matrices.count {
                let matrix = matrices.matrix(index);
                for column in (0..width).step_by(room) {
                    let len = room.min(width - column);
                    let rows = Rows { start: matrix.start + column, width: len, ..matrix };
                    fold_rows::<S, O>(isa, &rows, (gang, band), &mut tile, prefetch.then_some(ahead));
                    let start = index * width + column;
                    for done in (0..len).step_by(S::BYTES) {
                        let keys = O::winner(tile.get(isa, done));
                        deliver::<S, O>(keys, sink, start + done, start + len);
                    }
                }
            }
        },
    );
}

/// How many rows to take as one: a power of two that makes whole strips and `least` bytes, while enough rows remain.
#[inline(always)]
fn gang<S: Isa>(rows: &Rows<'_>, room: usize, least: usize) -> usize {
    let mut gang = 1;
    while rows.stride == rows.width as isize
        && (gang * rows.width < least || !(gang * rows.width).is_multiple_of(STRIP * S::BYTES))
        && 2 * gang * rows.width <= room
        && 8 * gang <= rows.count
    {
        gang *= 2;
    }
    gang
}

/// How many rows, `stride` apart, to fold between visits to the tile.
#[inline(always)]
fn neighbours(stride: usize, far: bool) -> usize {
    // Rows about a whole number of pages apart all fall in one set of the first cache, which has eight ways.
    // Other rows that are far apart are each a stream to follow. Close ones need only fit that cache.
    if stride >= PAGE - LINE && (stride + LINE) % PAGE < 2 * LINE {
        8
    } else if far && stride <= PAGE / 8 {
        // The hardware cannot follow strips that jump about within a page for long.
        PAGE / 2 / stride.max(1)
    } else {
        (4 * PAGE / stride.max(1)).max(16)
    }
}

/// Leaves the leaders of the columns' maxima at the start of `tile`.
#[inline(always)]
fn fold_rows<S: Isa, O: Order<S>>(
    isa: S,
    rows: &Rows<'_>,
    (gang, band): (usize, Band),
    tile: &mut Tile<S, O>,
    ahead: Option<usize>,
) {
    let mut width = gang * rows.width;
    // The last part is the longest, and the others run on into their successors for as long as it lasts.
    let end = if let Band::Spread(gap) = band { rows.count - (STREAMS - 1) * gap * gang } else { rows.count };
    let mut done = 0;
    while done < end {
        // Rows too few for a gang borrow some that were already seen.
        let first = done.min(end - gang);
        let left = (end - first) >> gang.ilog2();
        let (count, gap, advance) = match band {
            Band::Adjacent(count) => (count.min(left), 1, count.min(left)),
            Band::Spread(gap) => (STREAMS, gap, 1),
        };
        let stride = (gap * gang) as isize * rows.stride;
        fold_band::<S, O>(
            isa,
            &Rows { start: rows.offset(first), count, width, stride, ..*rows },
            tile,
            done > 0,
            ahead,
        );
        done = first + advance * gang;
    }
    while width > rows.width {
        width /= 2;
        for offset in (0..width).step_by(S::BYTES) {
            tile.put(offset, tile.get(isa, width + offset), true);
        }
    }
}

#[inline(always)]
fn fold_band<S: Isa, O: Order<S>>(
    isa: S,
    band: &Rows<'_>,
    tile: &mut Tile<S, O>,
    merge: bool,
    ahead: Option<usize>,
) {
    let whole_strips = band.width - band.width % (STRIP * S::BYTES);
    for column in (0..whole_strips).step_by(STRIP * S::BYTES) {
        for (index, best) in fold_strip::<S, O, STRIP>(isa, band, column, ahead).into_iter().enumerate() {
            tile.put(column + index * S::BYTES, best, merge);
        }
    }
    for column in (whole_strips..band.width).step_by(S::BYTES) {
        let [best] = fold_strip::<S, O, 1>(isa, band, column, ahead);
        tile.put(column, best, merge);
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
    // Where rows lie end to end, prefetch them in the order of memory and not in that of the strips.
    let (first_hint, hint_step) = if stride == band.width as isize && stride < PAGE as isize {
        (column * count, strips.len)
    } else {
        (column, strips.step)
    };
    let mut best = [O::leaders(O::value(Vector::splat_to_select(isa, O::Key::MIN))); REGISTERS];
    strips.for_each(
        #[inline(always)]
        |row, strip| {
            if let Some(distance) = ahead {
                read_ahead_by(
                    distance,
                    bytes.as_ptr().wrapping_add(start + first_hint + row * hint_step),
                    strip.len(),
                );
            }
            for (index, best) in best.iter_mut().enumerate() {
                *best = O::merge(*best, leaders::<S, O>(isa, strip, index * S::BYTES));
            }
        },
    );
    best
}
