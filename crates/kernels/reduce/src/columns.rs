//! The maximum of each column, for matrices of any width.
//!
//! A band of rows is folded in registers, a strip of columns at a time, into a tile of accumulators. A single band needs no tile.
//! Narrow rows are first joined, several at a time, into one wide row, which is folded onto itself at the end.

use core::marker::PhantomData;

use narrowcast_simd::driver::{Lookahead, STREAMS, Traffic, Windows, enter, stagger};
use narrowcast_simd::isa::{Isa, LINE, MAX_BYTES, PAGE};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{Matrices, Output, Rows, Sink, Spacing};

use crate::order::{Accumulators, Constants, Order};
use crate::run::load;
use crate::sink::deliver;

/// Bytes of accumulators.
const TILE: usize = 8192;
/// Registers side by side in a strip, each with its own chain of maxima.
const STRIP: usize = 4;
/// From this many bytes, a matrix repays reading it as [`STREAMS`].
const TALL: usize = 256 << 10;
/// The fewest bytes that are then read from each between two bands, since setting one up takes as long as folding these.
const SPREAD_ROW: usize = 512;

/// Which rows are folded between visits to the tile. Joined rows count as one.
#[derive(Clone, Copy)]
enum Band {
    /// This many neighbours.
    Adjacent(usize),
    /// One from each of [`STREAMS`] parts of the matrix, which start this many apart. Each part is then read in the
    /// order of memory, while strips of neighbours jump about faster than the hardware can follow.
    Spread(usize),
}

/// A plane for each of the order's accumulators. The spare register after each lets the last columns be handled
/// whole; the lanes past them hold rubbish.
#[repr(align(64))]
struct Tile<S, O>([u8; TILE + 3 * MAX_BYTES], PhantomData<(S, O)>);

impl<S: Isa, O: Order> Tile<S, O> {
    /// Bytes of columns that it holds.
    #[inline(always)]
    fn width() -> usize {
        TILE / O::condensed::<S>().next_power_of_two()
    }

    /// Bytes from one accumulator of a column to the next.
    #[inline(always)]
    fn plane() -> usize {
        Self::width() + MAX_BYTES
    }

    #[inline(always)]
    fn get(&self, isa: S, offset: usize) -> Accumulators<S, O::Key> {
        let last = O::condensed::<S>() - 1;
        [
            Vector::load(isa, &self.0, offset),
            Vector::load(isa, &self.0, last.min(1) * Self::plane() + offset),
            Vector::load(isa, &self.0, last * Self::plane() + offset),
        ]
    }

    #[inline(always)]
    fn put(&mut self, offset: usize, mut accumulators: Accumulators<S, O::Key>, merge: bool) {
        if merge {
            accumulators = O::merge(accumulators, self.get(accumulators[0].isa, offset));
        }
        for (plane, accumulator) in O::condense(accumulators)[..O::condensed::<S>()].iter().enumerate() {
            Output::new(&mut self.0).write(plane * Self::plane() + offset, accumulator.bytes());
        }
    }
}

pub fn max_columns<S: Isa, O: Order>(
    constants: &Constants,
    matrices: &Matrices<'_>,
    sink: &mut Sink<'_>,
    traffic: &Traffic<'_>,
) {
    let (order, may_spread) = (O::new(constants), traffic.spreads_rows());
    enter(
        #[inline(always)]
        move |isa: S| {
            let Spacing { count, width, stride } = matrices.rows();
            let room = Tile::<S, O>::width();
            let is_tall =
                traffic.weigh(count * width) >= TALL && count >= 2 * STREAMS && count * width >= PAGE;
            let spreads = may_spread && stride == width as isize && width <= room && is_tall;
            let joined = rows_to_join::<S>(&matrices.matrix(0), room, if spreads { SPREAD_ROW } else { 0 });
            let band = if spreads {
                Band::Spread(stagger(count / joined, joined * width, STREAMS))
            } else {
                Band::Adjacent(neighbours(joined * stride as usize, traffic.is_far()))
            };
            // The next lines follow at once, or are a band down; or with only one band, in the next tile or matrix.
            let ahead = match band {
                Band::Spread(_) => 0,
                Band::Adjacent(rows) if count > rows * joined => rows * joined * stride as usize,
                _ if width > room => room,
                _ => matrices.stride().unsigned_abs(),
            };
            // Only these are prefetched in the order of memory, from one matrix to the next.
            let is_dense = !spreads
                && stride == width as isize
                && width < PAGE.min(room)
                && (matrices.count() == 1 || matrices.stride() == (count * width) as isize);
            let lookahead =
                traffic.lookahead(ahead, is_dense).on::<S>().shared_by(if spreads { STREAMS } else { 1 });
            if const { !S::IS_BASELINE }
                && let (Sink::Write(out), Band::Adjacent(most)) = (&mut *sink, band)
                && count <= most
                && width >= STRIP * S::BYTES
            {
                return write_single_bands(isa, order, matrices, out.reborrow(), lookahead);
            }
            let mut tile = Tile::<S, O>([0; _], PhantomData);
            for index in 0..matrices.count() {
                let matrix = matrices.matrix(index);
                for column in (0..width).step_by(room) {
                    // A short rest borrows from the tile before it, so that no load reaches past a row.
                    let column = column.min(width.saturating_sub(S::BYTES));
                    let len = room.min(width - column);
                    let rows = matrix.columns(column..column + len);
                    fold_rows(isa, order, &rows, (joined, band), &mut tile, lookahead);
                    let start = index * width + column;
                    for done in (0..len).step_by(S::BYTES) {
                        let keys = order.finish(tile.get(isa, done));
                        deliver(order, keys, sink, start + done, start + len);
                    }
                }
            }
        },
    );
}

/// For matrices of a single band, and of at least a strip. With so few rows, the tile would be a third of the work.
#[inline(always)]
fn write_single_bands<S: Isa, O: Order>(
    isa: S,
    order: O,
    matrices: &Matrices<'_>,
    mut out: Output<'_>,
    lookahead: Lookahead,
) {
    let (width, len) = (matrices.rows().width, STRIP * S::BYTES);
    for index in 0..matrices.count() {
        let (band, mut out) = (matrices.matrix(index), out.take_front(width));
        // The last strip overlaps the one before it.
        for column in (0..width).step_by(len).map(|column| column.min(width - len)) {
            let mut out = out.slice(column..column + len);
            for best in fold_strip::<S, O, STRIP>(isa, order, &band, column, lookahead) {
                out.take_front(S::BYTES).write(0, order.result(order.finish(best)).bytes());
            }
        }
    }
}

/// How many rows to join: a power of two that makes whole strips and `least` bytes, while enough rows remain.
#[inline(always)]
fn rows_to_join<S: Isa>(rows: &Rows<'_>, room: usize, least: usize) -> usize {
    let mut joined = 1;
    while rows.is_dense()
        && (joined * rows.width < least || !(joined * rows.width).is_multiple_of(STRIP * S::BYTES))
        && 2 * joined * rows.width <= room
        && 8 * joined <= rows.count
    {
        joined *= 2;
    }
    joined
}

/// How many rows, `stride` apart, to fold between visits to the tile.
#[inline(always)]
fn neighbours(stride: usize, far: bool) -> usize {
    // Rows about a whole number of pages apart all fall in one set of the first cache. Others that lie pages apart are each
    // a stream to follow, if they come from far. The rest need only fit that cache.
    if stride >= PAGE - LINE && (far || (stride + LINE) % PAGE < 2 * LINE) {
        STREAMS
    } else if far && stride <= PAGE / 8 {
        // The hardware cannot follow strips that jump about within a page for long.
        PAGE / 2 / stride.max(1)
    } else {
        (4 * PAGE / stride.max(1)).max(16)
    }
}

/// Leaves the accumulators of the columns' maxima at the start of `tile`.
#[inline(always)]
fn fold_rows<S: Isa, O: Order>(
    isa: S,
    order: O,
    rows: &Rows<'_>,
    (joined, band): (usize, Band),
    tile: &mut Tile<S, O>,
    lookahead: Lookahead,
) {
    let mut width = joined * rows.width;
    // The last part is the longest, and the others run on into their successors for as long as it lasts.
    let end =
        if let Band::Spread(gap) = band { rows.count - (STREAMS - 1) * gap * joined } else { rows.count };
    let mut done = 0;
    while done < end {
        // Rows too few to join borrow some that were already seen.
        let first = done.min(end - joined);
        let left = (end - first) >> joined.ilog2();
        let (count, gap, advance) = match band {
            Band::Adjacent(count) => (count.min(left), 1, count.min(left)),
            Band::Spread(gap) => (STREAMS, gap, 1),
        };
        fold_band(isa, order, &rows.every(first, gap * joined, count, joined), tile, done > 0, lookahead);
        done = first + advance * joined;
    }
    while width > rows.width {
        width /= 2;
        for offset in (0..width).step_by(S::BYTES) {
            tile.put(offset, tile.get(isa, width + offset), true);
        }
    }
}

#[inline(always)]
fn fold_band<S: Isa, O: Order>(
    isa: S,
    order: O,
    band: &Rows<'_>,
    tile: &mut Tile<S, O>,
    merge: bool,
    lookahead: Lookahead,
) {
    let whole_strips = band.width - band.width % (STRIP * S::BYTES);
    let is_thin = merge && band.count == STREAMS && band.stride as usize >= PAGE - LINE;
    if is_thin {
        merge_thin_band(isa, order, &band.columns(0..whole_strips), tile, lookahead);
    }
    for column in (0..if is_thin { 0 } else { whole_strips }).step_by(STRIP * S::BYTES) {
        for (index, best) in
            fold_strip::<S, O, STRIP>(isa, order, band, column, lookahead).into_iter().enumerate()
        {
            tile.put(column + index * S::BYTES, best, merge);
        }
    }
    for column in (whole_strips..band.width).step_by(S::BYTES) {
        // The last register overlaps the one before it, if there is one.
        let column = column.min(band.width.saturating_sub(S::BYTES));
        let [best] = fold_strip::<S, O, 1>(isa, order, band, column, lookahead);
        tile.put(column, best, merge);
    }
}

/// For a band of [`STREAMS`] rows of whole strips. Setting up each strip would take as long as folding so few rows.
#[inline(always)]
fn merge_thin_band<S: Isa, O: Order>(
    isa: S,
    order: O,
    band: &Rows<'_>,
    tile: &mut Tile<S, O>,
    lookahead: Lookahead,
) {
    let len = STRIP * S::BYTES;
    let width = band.width.min(Tile::<S, O>::width());
    let mut rows = u32::array(
        #[inline(always)]
        |index| &band.row(index)[..width],
    );
    for column in (0..width / len).map(|index| index * len) {
        let [a, b, c, d] = u32::array(
            #[inline(always)]
            |index| &rows[index][..len],
        );
        for row in &mut rows {
            lookahead.without_turns().fetch(row.as_ptr(), len);
            *row = &row[len..];
        }
        for offset in (0..len / S::BYTES).map(|index| index * S::BYTES) {
            let front = O::merge(load(isa, order, a, offset), load(isa, order, b, offset));
            let back = O::merge(load(isa, order, c, offset), load(isa, order, d, offset));
            tile.put(column + offset, O::merge(front, back), true);
        }
    }
}

#[inline(always)]
fn fold_strip<S: Isa, O: Order, const REGISTERS: usize>(
    isa: S,
    order: O,
    band: &Rows<'_>,
    column: usize,
    lookahead: Lookahead,
) -> [Accumulators<S, O::Key>; REGISTERS] {
    let (len, step) = (REGISTERS * S::BYTES, band.stride as usize);
    // Only a single register can be wider than the rows.
    let strips = match REGISTERS {
        1 => Windows::from_start_of(&band.columns(column..band.width), band.count, step, len),
        _ => Windows::of_rows(&band.columns(column..column + len)),
    };
    // Where rows lie end to end, prefetch them in the order of memory and not in that of the strips.
    let (first_hint, hint_step) =
        if band.is_dense() && step < PAGE { (column * band.count, len) } else { (column, step) };
    let mut best = [order.accumulate(order.code(Vector::splat_to_select(isa, O::Key::MIN))); REGISTERS];
    strips.for_each(
        #[inline(always)]
        |row, strip| {
            lookahead.fetch(band.address(0).wrapping_add(first_hint + row * hint_step), strip.len());
            for (index, best) in best.iter_mut().enumerate() {
                *best = O::merge(*best, load(isa, order, strip, index * S::BYTES));
            }
        },
    );
    best
}
