//! Brings rows of at most two registers into registers of keys. Where it can, several share one.

use narrowcast_simd::driver::{Follower, Windows};
use narrowcast_simd::folds::{fold_four, folds_by_fours};
use narrowcast_simd::isa::{Isa, MAX_BYTES, span};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;
use narrowcast_types::Rows;

use super::BATCH;
use crate::order::Order;
use crate::run::first_keys;

/// The bytes that a row takes in a register of keys: all of them, unless several rows can share it.
#[inline(always)]
pub fn pitch<S: Isa, T: Lane>(rows: &Rows<'_>) -> usize {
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
pub fn spread_indices<S: Isa, T: Lane>(isa: S, rows: &Rows<'_>, pitch: usize) -> Vector<S, u8> {
    let byte = Vector::iota(isa) & (span::<S, T>() - 1) as u8;
    let column = byte & (pitch - 1) as u8;
    let column = column.lt(rows.width as u8).select(column, byte & (T::BYTES - 1) as u8);
    // The products are below the span, so neighbouring bytes can share a 16-bit multiply.
    (byte >> pitch.ilog2()).cast::<u16>().wrapping_mul(rows.stride as u16).cast::<u8>() + column
}

/// For rows that fill `live` registers of keys at this `pitch`. It starts to fold them, and
/// returns what is then left of those two numbers.
#[inline(always)]
pub fn load<S: Isa, O: Order>(
    order: O,
    rows: &Rows<'_>,
    (live, pitch): (usize, usize),
    spread: Vector<S, u8>,
    keys: &mut [Vector<S, O::Key>; BATCH],
    follower: &mut Follower,
) -> (usize, usize) {
    let (isa, width, stride) = (spread.isa, rows.width, rows.stride as usize);
    let (folds, step) = (folds_by_fours::<S, O::Key>(pitch), S::BYTES / pitch * stride);
    let mut fours = Fours::<S, O> { keys, folds, follower };
    if takes_halves::<S>(rows) {
        fours.fill(
            Windows::from_start_of(rows, live, step, stride + width),
            #[inline(always)]
            |window| {
                O::max(halves(isa, order, window, stride), halves(isa, order, &window[width - 16..], stride))
            },
        );
    } else if width > S::BYTES {
        fours.fill(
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
            fours.fill(
                windows,
                #[inline(always)]
                |window| order.key(Vector::load(isa, window, 0)),
            );
        } else if pitch == S::BYTES || !S::FAST_SHUFFLES {
            fours.fill(
                windows,
                #[inline(always)]
                |window| first_keys(order, Vector::load(isa, window, 0), width),
            );
        } else {
            // The minimum changes nothing, but shows the compiler that the spans lie in the window.
            let span_stride = (span::<S, O::Key>() / pitch * stride).min(span::<S, O::Key>());
            fours.fill(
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
}

impl<S: Isa, O: Order> Fours<'_, S, O> {
    #[inline(always)]
    fn fill(&mut self, windows: Windows<'_>, load: impl Fn(&[u8]) -> Vector<S, O::Key>) {
        windows.for_each_four(
            #[inline(always)]
            |index, windows| {
                // Four windows span up to eight registers.
                self.follower.reach(windows[0].as_ptr());
                if const { 4 * 2 * S::BYTES > Follower::STEP } {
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

/// The keys of the first 16 bytes of two rows.
#[inline(always)]
fn halves<S: Isa, O: Order>(isa: S, order: O, rows: &[u8], stride: usize) -> Vector<S, O::Key> {
    order.key(Vector::new(isa, isa.load_16s(rows, stride)))
}
