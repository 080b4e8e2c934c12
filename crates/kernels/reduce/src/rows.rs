//! The maximum of each row, for rows of any length.
//!
//! A batch of rows is brought into registers of keys, which then share their [folds](narrowcast_simd::folds).

use narrowcast_simd::driver::{Follower, Lookahead, Reader, TURN, Traffic, Windows, enter};
use narrowcast_simd::folds::{fold_four, fold_rows, folds_by_fours};
use narrowcast_simd::isa::{Isa, MAX_BYTES, span};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{Rows, Sink};

use crate::order::{Constants, Order};
use crate::run::{first_keys, fold_fours, fold_run, merge_four};
use crate::short_rows;
use crate::sink::deliver_all;

/// Registers of keys in a batch: enough to fill a register of results, even with one-byte lanes.
const BATCH: usize = MAX_BYTES;

pub fn max_rows<S: Isa, O: Order>(
    constants: &Constants,
    rows: &Rows<'_>,
    sink: &mut Sink<'_>,
    traffic: &Traffic<'_>,
) {
    let (order, lookahead) = (O::new(constants), traffic.lookahead(0, rows.is_dense()));
    enter(
        #[inline(always)]
        move |isa: S| {
            if short_rows::try_max(isa, order, rows, sink, lookahead) {
                return;
            }
            let pitch = pitch::<S, O::Key>(rows);
            let spread = spread_indices::<S, O::Key>(isa, rows, pitch);
            let (per_register, is_short) = (S::BYTES / pitch, rows.width <= 2 * S::BYTES);
            let mut keys = [Vector::splat(isa, O::Key::MIN); BATCH];
            // Of rows that lie far apart, it would fetch mostly the gaps.
            let are_close =
                per_register * rows.stride as usize <= Follower::STEP / if is_short { 2 } else { 1 };
            let follower = &mut if are_close { lookahead } else { Lookahead::NONE }.follower(rows.address(0));
            for first in (0..rows.count).step_by(BATCH * per_register) {
                let batch = rows.window(first, BATCH * per_register);
                let live = batch.count.div_ceil(per_register).min(BATCH);
                let loaded = match is_short {
                    true => load_short(order, &batch, (live, pitch), spread, &mut keys, follower),
                    false => {
                        load_each(order, &batch, &mut keys[..live], (lookahead, follower));
                        (live, pitch)
                    }
                };
                fold_rows(&mut keys, loaded, O::max);
                let (start, len) = (first * O::Key::BYTES, batch.count * O::Key::BYTES);
                deliver_all(order, &keys, sink, start..start + len);
            }
        },
    );
}

/// The bytes that a row takes in a register of keys: all of them, unless several rows can share it.
#[inline(always)]
fn pitch<S: Isa, T: Lane>(rows: &Rows<'_>) -> usize {
    if takes_halves::<S>(rows) {
        return 16;
    }
    let reach = rows.width.max(rows.stride as usize);
    let can_spread = S::FAST_SHUFFLES && reach <= span::<S, T>();
    if reach < S::BYTES && (can_spread || is_spread(rows)) { reach.next_power_of_two() } else { S::BYTES }
}

/// Whether each row is loaded 16 bytes at a time. Two rows that would each take a register of 32 bytes then share one,
/// and need no mask and one fold less. Wider registers can spread such rows with a single permute.
#[inline(always)]
fn takes_halves<S: Isa>(rows: &Rows<'_>) -> bool {
    S::BYTES == 32
        && (17..32).contains(&rows.width)
        && (rows.width..=MAX_BYTES).contains(&(rows.stride as usize))
}

/// Whether the rows already lie a power of two apart, with nothing between them.
#[inline(always)]
fn is_spread(rows: &Rows<'_>) -> bool {
    rows.width.is_power_of_two() && rows.is_dense()
}

/// The shuffle that sets rows `pitch` apart, filling the gaps with each row's first element.
#[inline(always)]
fn spread_indices<S: Isa, T: Lane>(isa: S, rows: &Rows<'_>, pitch: usize) -> Vector<S, u8> {
    let byte = Vector::iota(isa) & (span::<S, T>() - 1) as u8;
    let column = byte & (pitch - 1) as u8;
    let column = column.lt(rows.width as u8).select(column, byte & (T::BYTES - 1) as u8);
    // The products are below the span, so neighbouring bytes can share a 16-bit multiply.
    (byte >> pitch.ilog2()).cast::<u16>().wrapping_mul(rows.stride as u16).cast::<u8>() + column
}

/// For rows of at most two registers, which fill `live` registers of keys at this `pitch`. It starts to fold them, and
/// returns what is then left of those two numbers.
#[inline(always)]
fn load_short<S: Isa, O: Order>(
    order: O,
    rows: &Rows<'_>,
    (live, pitch): (usize, usize),
    spread: Vector<S, u8>,
    keys: &mut [Vector<S, O::Key>; BATCH],
    follower: &mut Follower,
) -> (usize, usize) {
    let (isa, width, stride) = (spread.isa, rows.width, rows.stride as usize);
    let (folds, step) = (folds_by_fours::<S, O::Key>(pitch), S::BYTES / pitch * stride);
    let mut sink = Fours::<S, O> { keys, folds, follower, is_wide: step > Follower::STEP / 4 };
    if takes_halves::<S>(rows) {
        sink.fill(
            Windows::from_start_of(rows, live, step, stride + width),
            #[inline(always)]
            |window| {
                O::max(halves(isa, order, window, stride), halves(isa, order, &window[width - 16..], stride))
            },
        );
    } else if width > S::BYTES {
        sink.fill(
            Windows::of_rows(rows),
            #[inline(always)]
            |row| {
                O::max(
                    order.key(Vector::load(isa, row, 0)),
                    order.key(Vector::load(isa, row, width - S::BYTES)),
                )
            },
        );
    } else {
        let windows = Windows::from_start_of(rows, live, step, S::BYTES);
        if width == S::BYTES || is_spread(rows) {
            sink.fill(
                windows,
                #[inline(always)]
                |window| order.key(Vector::load(isa, window, 0)),
            );
        } else if pitch == S::BYTES || !S::FAST_SHUFFLES {
            sink.fill(
                windows,
                #[inline(always)]
                |window| first_keys(order, Vector::load(isa, window, 0), width),
            );
        } else {
            // The minimum changes nothing, but shows the compiler that the spans lie in the window.
            let span_stride = (span::<S, O::Key>() / pitch * stride).min(span::<S, O::Key>());
            sink.fill(
                windows,
                #[inline(always)]
                |window| {
                    let spans = Vector::<S, O::Key>::load_spans(isa, window, 0, span_stride);
                    order.key(Vector::new(isa, isa.shuffle::<O::Key>(spans.reg, spread.reg)))
                },
            );
        }
    }
    if folds { (live.div_ceil(4), pitch / 4) } else { (live, pitch) }
}

/// Takes registers four at a time. One is so little work that counting, storing and reloading it would be most of that.
struct Fours<'a, S: Isa, O: Order> {
    keys: &'a mut [Vector<S, O::Key>; BATCH],
    /// Whether each four are folded into one.
    folds: bool,
    follower: &'a mut Follower,
    /// Whether four reach further than the follower does in a step.
    is_wide: bool,
}

impl<S: Isa, O: Order> Fours<'_, S, O> {
    #[inline(always)]
    fn fill(&mut self, windows: Windows<'_>, load: impl Fn(&[u8]) -> Vector<S, O::Key>) {
        windows.for_each_four(
            #[inline(always)]
            |index, windows| {
                self.follower.reach(windows[0].as_ptr());
                if self.is_wide {
                    self.follower.reach(windows[2].as_ptr());
                }
                let four = u32::array(
                    #[inline(always)]
                    |place| load(windows[place]),
                );
                match self.folds {
                    true => self.keys[index % BATCH] = fold_four(four, O::max),
                    false => self.keys.as_chunks_mut().0[index % (BATCH / 4)] = four,
                }
            },
        );
    }
}

/// For rows of more than two registers.
#[inline(always)]
fn load_each<S: Isa, O: Order>(
    order: O,
    rows: &Rows<'_>,
    keys: &mut [Vector<S, O::Key>],
    (lookahead, follower): (Lookahead, &mut Follower),
) {
    let (isa, width) = (keys[0].isa, rows.width);
    if width > TURN {
        fill(
            keys,
            Windows::of_rows(rows),
            None,
            #[inline(always)]
            |row| {
                fold_run(
                    isa,
                    order,
                    (row, Reader::PLAIN),
                    #[inline(always)]
                    |bytes| lookahead.fetch(bytes.as_ptr(), bytes.len()),
                )
            },
        );
    } else if width > 4 * S::BYTES {
        fill(
            keys,
            Windows::of_rows(rows),
            None,
            #[inline(always)]
            |row| fold_fours(isa, order, row, lookahead),
        );
    } else {
        fill(
            keys,
            Windows::of_rows(rows),
            Some(follower),
            #[inline(always)]
            |row| order.finish(merge_four(isa, order, row)),
        );
    }
}

/// The keys of the first 16 bytes of two rows.
#[inline(always)]
fn halves<S: Isa, O: Order>(isa: S, order: O, rows: &[u8], stride: usize) -> Vector<S, O::Key> {
    order.key(Vector::new(isa, isa.load_16s(rows, stride)))
}

/// There is no `follower` if `load` fetches for itself.
#[inline(always)]
fn fill<V>(
    keys: &mut [V],
    windows: Windows<'_>,
    mut follower: Option<&mut Follower>,
    load: impl Fn(&[u8]) -> V,
) {
    windows.for_each(
        #[inline(always)]
        |index, window| {
            if let Some(follower) = &mut follower {
                follower.reach(window.as_ptr());
            }
            keys[index] = load(window);
        },
    );
}
