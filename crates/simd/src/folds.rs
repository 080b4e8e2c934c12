//! Brings each of many short rows down to one lane.
//!
//! Folding one register by itself wastes most lanes at each step. So rows are first brought into registers, a power of
//! two of bytes to a row, which is their *pitch*. Neighbouring registers are then folded together, and every step is full.

use crate::isa::Isa;
use crate::lane::Lane;
use crate::vector::{Vector, for_each_piece};

/// The shortest pieces that two instructions take apart.
#[inline(always)]
const fn cheapest_piece<T: Lane>() -> usize {
    if T::BYTES < 4 { 4 } else { T::BYTES }
}

/// Whether rows of this `pitch` are long enough for [`fold_four`].
#[inline(always)]
pub const fn folds_by_fours<S: Isa, T: Lane>(pitch: usize) -> bool {
    4 * cheapest_piece::<T>() <= S::BYTES && 4 * cheapest_piece::<T>() <= pitch
}

/// The rows of four registers in one, at a quarter of their pitch.
#[inline(always)]
pub fn fold_four<S: Isa, T: Lane>(
    [a, b, c, d]: [Vector<S, T>; 4],
    fold: impl Fn(Vector<S, T>, Vector<S, T>) -> Vector<S, T> + Copy,
) -> Vector<S, T> {
    if const { T::BYTES == 8 } {
        return a.fold_pieces(b, 16, fold).fold_pieces(c.fold_pieces(d, 16, fold), 8, fold);
    }
    // Seeing through the permute, LLVM takes six shuffles for the last three.
    fold_four_mixed([a, b, c, d], fold).opaque().unmix(4)
}

/// Brings each 16 bytes of four registers down to 32 bits, and sets those of each place side by side.
#[inline(always)]
fn fold_four_mixed<S: Isa, T: Lane>(
    [a, b, c, d]: [Vector<S, T>; 4],
    fold: impl Fn(Vector<S, T>, Vector<S, T>) -> Vector<S, T> + Copy,
) -> Vector<S, T> {
    fold_mixed(fold_mixed(a, b, fold), fold_mixed(c, d, fold), fold)
}

#[inline(always)]
fn fold_mixed<S: Isa, T: Lane>(
    a: Vector<S, T>,
    b: Vector<S, T>,
    fold: impl Fn(Vector<S, T>, Vector<S, T>) -> Vector<S, T>,
) -> Vector<S, T> {
    let [even, odd] = a.isa.unzip_mixed(a.reg, b.reg, 4);
    fold(Vector::new(a.isa, even), Vector::new(a.isa, odd))
}

/// Gives each 32-bit lane the fold of a register of its own. `registers` has `N` of those for each lane, one for each result.
#[inline(always)]
pub fn fold_each<S: Isa, T: Lane, const N: usize>(
    registers: impl Fn(usize) -> [Vector<S, T>; N],
    fold: impl Fn(Vector<S, T>, Vector<S, T>) -> Vector<S, T> + Copy,
) -> [Vector<S, T>; N] {
    const { assert!(T::BYTES == 4) };
    let fours = u32::array(
        #[inline(always)]
        |piece| {
            if piece >= S::BYTES / 16 {
                return None;
            }
            let [mut a, b, c, d] = u32::array(
                #[inline(always)]
                |index| registers(4 * piece + index),
            );
            for index in 0..N {
                a[index] = fold_four_mixed([a[index], b[index], c[index], d[index]], fold);
            }
            Some(a)
        },
    );
    match fours {
        [Some(a), None, ..] => a,
        [Some(a), Some(b), None, _] => fold_16s(a, b, fold),
        [Some(a), Some(b), Some(c), Some(d)] => fold_16s(fold_16s(a, b, fold), fold_16s(c, d, fold), fold),
        _ => unreachable!("a register has 16, 32 or 64 bytes"),
    }
}

#[inline(always)]
fn fold_16s<S: Isa, T: Lane, const N: usize>(
    mut a: [Vector<S, T>; N],
    b: [Vector<S, T>; N],
    fold: impl Fn(Vector<S, T>, Vector<S, T>) -> Vector<S, T> + Copy,
) -> [Vector<S, T>; N] {
    for (a, b) in a.iter_mut().zip(b) {
        *a = a.fold_pieces(b, 16, fold);
    }
    a
}

/// Leaves a lane for each row of the first `live` registers, end to end from the start. `N` is a multiple of four.
#[inline(always)]
pub fn fold_rows<S: Isa, T: Lane, const N: usize>(
    registers: &mut [Vector<S, T>; N],
    (mut live, mut pitch): (usize, usize),
    fold: impl Fn(Vector<S, T>, Vector<S, T>) -> Vector<S, T> + Copy,
) {
    // The last registers may be folded with stale ones, whose results nobody reads.
    while folds_by_fours::<S, T>(pitch) {
        (live, pitch) = (live.div_ceil(4), pitch / 4);
        for index in 0..live.min(N / 4) {
            registers[index] = fold_four(registers.as_chunks().0[index], fold);
        }
    }
    for_each_piece::<S, T>(
        #[inline(always)]
        |piece| {
            if piece <= cheapest_piece::<T>() && piece < pitch {
                live = live.div_ceil(2);
                for index in 0..live.min(N / 2) {
                    // Hiding the result keeps LLVM from unrolling so short a loop.
                    registers[index] =
                        registers[2 * index].fold_pieces(registers[2 * index + 1], piece, fold).opaque();
                }
            }
        },
    );
}
