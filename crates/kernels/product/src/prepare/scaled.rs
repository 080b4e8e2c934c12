//! Spans from codes and scales that are matrices of their own.

use core::ops::Range;

use narrowcast_types::product::{Codes, Format, PANEL, Scales, Tiling};

use super::{Line, Rows};

/// Fills `out` with some `columns` of the rows, as codes of whole bytes.
pub fn move_codes(codes: Codes, rows: Rows<'_>, columns: Range<usize>, out: &mut [u8]) {
    let size = codes.bits.div_ceil(8);
    let bytes = columns.start * size..columns.end * size;
    let lines = out.as_chunks_mut().0;
    rows.interleave(bytes, lines);
    // Words move faster than anything smaller, and whole lines can then be sorted in registers.
    match size * codes.depth() {
        1 => lines.iter_mut().for_each(split_words::<1>),
        2 => lines.iter_mut().for_each(split_words::<2>),
        _ => {}
    }
}

/// Puts the first `N` bytes of each word first, then the next `N` of each, and so on.
fn split_words<const N: usize>(line: &mut Line) {
    let words: [u32; PANEL] = bytemuck::cast(*line);
    for (part, out) in line.chunks_exact_mut(N * PANEL).enumerate() {
        for (piece, word) in out.chunks_exact_mut(N).zip(words) {
            piece.copy_from_slice(&(word >> (8 * N * part)).to_le_bytes()[..N]);
        }
    }
}

/// Fills the header of the span that has those `columns`.
pub fn move_scales(
    format: &Format,
    scales: (Tiling, &[u8]),
    rows: Rows<'_>,
    columns: Range<usize>,
    header: &mut [u8],
) {
    let (top, count) = (rows.first, rows.bytes.len() / rows.width);
    let columns = columns.step_by(format.group);
    match (format.scales, format.scales.bytes(1) / PANEL) {
        (Scales::None, _) => {}
        (Scales::Shared, _) => pick::<4, 1>(scales, top..top + 1, columns, header),
        (_, 1) => pick::<1, PANEL>(scales, top..top + count, columns, header),
        (_, 2) => pick::<2, PANEL>(scales, top..top + count, columns, header),
        _ => pick::<4, PANEL>(scales, top..top + count, columns, header),
    }
}

/// For each column, the scales of all the `rows`, which have `N` bytes and are padded to `LANES`.
fn pick<const N: usize, const LANES: usize>(
    (tiling, scales): (Tiling, &[u8]),
    rows: Range<usize>,
    columns: impl Iterator<Item = usize>,
    header: &mut [u8],
) {
    let (scales, groups) =
        (scales.as_chunks::<N>().0, header.as_chunks_mut::<N>().0.as_chunks_mut::<LANES>().0);
    // Each division is made once, and not for each scale.
    let mut starts = [0; LANES];
    starts.iter_mut().zip(rows.clone()).for_each(|(start, row)| *start = tiling.index(row, 0));
    for (lanes, column) in groups.iter_mut().zip(columns) {
        let scales = &scales[tiling.index(0, column)..];
        lanes.iter_mut().zip(&starts[..rows.len()]).for_each(|(lane, &start)| *lane = scales[start]);
    }
}
