//! Decodes the matrices that no kernel can, one weight at a time.

use narrowcast_types::product::{PANEL, Weights};

use crate::lanes::Lanes;
use crate::spans::Span;

/// Fills `tile` with the columns of `span` from `first` on. Its codes take whole bytes.
#[inline(never)]
pub fn decode(weights: &Weights<'_>, span: &Span<'_>, first: usize, tile: &mut [Lanes]) {
    let (codes, top, left) = (span.blocks, span.corner.0, span.corner.1 + first);
    let (tiling, scales) = weights.irregular.expect("the matrix is irregular");
    let kind = weights.format.codes;
    for row in 0..PANEL.min(weights.rows - top) {
        let (mut index, mut remaining) = (tiling.index(top + row, left), tiling.group - left % tiling.group);
        for (column, lanes) in tile.iter_mut().enumerate() {
            if remaining == 0 {
                (index, remaining) = (index + 1, tiling.group);
            }
            remaining -= 1;
            let place = kind.place(row, first + column);
            let code = match kind.bits {
                16 => i16::from_le_bytes([codes[2 * place], codes[2 * place + 1]]).into(),
                _ => weights.values[usize::from(codes[place])],
            };
            lanes[row] = code * scales[index];
        }
    }
}
