//! Gives each 32-bit lane a row of its own, for kernels whose sums must keep the order that they have in scalar code.
//!
//! Each 16 bytes of four registers are a small matrix of their own. Loading 16 bytes at a time puts each piece where it
//! belongs, so no shuffle has to cross them.

use narrowcast_types::Output;

use crate::isa::{Isa, MAX_BYTES};
use crate::lane::Lane;
use crate::vector::Vector;

/// The 32-bit lanes in the widest register.
pub const MAX_LANES: usize = MAX_BYTES / 4;

/// The 32-bit lanes in a register.
#[inline(always)]
pub const fn lanes<S: Isa>() -> usize {
    S::BYTES / 4
}

/// A row for each lane, of those that lie end to end in `bytes`. Lanes that lack one repeat the last.
#[inline(always)]
pub fn rows_of<S: Isa>(bytes: &[u8], width: usize) -> [&[u8]; MAX_LANES] {
    let mut rows = [&bytes[..width]; MAX_LANES];
    for (lane, row) in rows.iter_mut().enumerate().take(lanes::<S>()) {
        *row = &bytes[(lane * width).min(bytes.len() - width)..][..width];
    }
    rows
}

/// Fills `columns`, whose number is a multiple of four, with the f32 of each row from `first` on.
#[inline(always)]
pub fn load<S: Isa>(isa: S, rows: &[&[u8]; MAX_LANES], first: usize, columns: &mut [Vector<S, f32>]) {
    for (index, columns) in columns.as_chunks_mut::<4>().0.iter_mut().enumerate() {
        let (offset, mut square) = (4 * first + 16 * index, [columns[0].reg; 4]);
        for (row, reg) in square.iter_mut().enumerate() {
            *reg = isa.join_16s(
                #[inline(always)]
                |piece| &rows[4 * piece + row][offset..offset + 16],
            );
        }
        for (column, reg) in columns.iter_mut().zip(transpose(isa, square)) {
            *column = Vector::new(isa, reg);
        }
    }
}

/// The inverse of [`load`]: fills `out` with the first `width` bytes of as many rows as it has room for.
#[inline(always)]
pub fn store<S: Isa, T: Lane>(columns: &[Vector<S, T>], width: usize, mut out: Output<'_>) {
    for (index, [a, b, c, d]) in columns.as_chunks::<4>().0.iter().enumerate().take(width.div_ceil(16)) {
        let (square, len) = (transpose(a.isa, [a.reg, b.reg, c.reg, d.reg]), (width - 16 * index).min(16));
        for lane in 0..lanes::<S>() {
            if (lane + 1) * width <= out.len() {
                out.write(
                    lane * width + 16 * index,
                    &bytemuck::bytes_of(&square[lane % 4])[lane / 4 * 16..][..len],
                );
            }
        }
    }
}

#[inline(always)]
fn transpose<S: Isa>(isa: S, [a, b, c, d]: [S::Reg; 4]) -> [S::Reg; 4] {
    let ([front_ab, back_ab], [front_cd, back_cd]) = (isa.zip_mixed(a, b, 4), isa.zip_mixed(c, d, 4));
    let ([first, second], [third, fourth]) =
        (isa.zip_mixed(front_ab, front_cd, 8), isa.zip_mixed(back_ab, back_cd, 8));
    [first, second, third, fourth]
}
