//! Moves the rows of a matrix into panels. It only moves bits, in plain code that the compiler vectorises.

mod gguf;
mod scaled;

use narrowcast_types::gguf::Layout;
use narrowcast_types::product::{BLOCK, Codes, Format, LINE, Meaning, PANEL, SPAN, Tiling};

use crate::planes::LINES;

/// What a matrix is made of, apart from its codes.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// Its codes are elements, with at least a byte each. Their scales are as the headers will hold them.
    Elements(Tiling, &'a [u8]),
    /// Its codes are blocks of this layout.
    Gguf(&'static Layout),
}

/// Up to a panel of neighbouring rows, end to end.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// The index of the first.
    pub first: usize,
    /// The weights in each.
    pub columns: usize,
    /// The bytes of each.
    pub width: usize,
    /// Their bytes.
    pub bytes: &'a [u8],
}

/// Fills a panel, which holds zeros before.
pub fn fill_panel(format: &Format, source: Source<'_>, rows: Rows<'_>, mut panel: &mut [u8]) {
    let tile = &mut [0; SPAN * PANEL];
    for columns in (0..rows.columns).step_by(SPAN).map(|first| first..rows.columns.min(first + SPAN)) {
        let span =
            panel.split_off_mut(..format.span_bytes(columns.len())).expect("a panel has all its spans");
        let (header, blocks) = span.split_at_mut(format.header_bytes(columns.len()));
        let is_packed = format.codes.bits < 8;
        let codes =
            if is_packed { &mut tile[..columns.len().next_multiple_of(BLOCK) * PANEL] } else { &mut *blocks };
        if is_packed {
            codes.fill(0);
        }
        let flip = match (source, format.codes.meaning) {
            (Source::Gguf(layout), _) => {
                gguf::fill_span(format, layout, rows, columns, (header, codes));
                0
            }
            (Source::Elements(tiling, scales), meaning) => {
                scaled::move_scales(format, (tiling, scales), rows, columns.clone(), header);
                scaled::move_codes(format.codes, rows, columns, codes);
                if let Meaning::Biased(top_bit) = meaning { top_bit } else { 0 }
            }
        };
        if is_packed {
            cut_into_planes(format.codes, tile, flip, blocks);
        }
    }
}

/// Fills `blocks` with the low bits of `bytes`, after it has flipped some.
fn cut_into_planes(codes: Codes, bytes: &[u8], flip: u8, blocks: &mut [u8]) {
    let spread = |byte: u8| u32::from_le_bytes([byte; 4]);
    for (block, bytes) in blocks.chunks_exact_mut(codes.block_bytes()).zip(bytes.chunks_exact(LINES * LINE)) {
        for width in [4, 2, 1].into_iter().filter(|width| codes.bits & width != 0) {
            let (start, mask) = (Codes::plane_start(codes.bits, width), spread((1 << width) - 1));
            for (line, bytes) in bytes.as_chunks::<LINE>().0.iter().enumerate() {
                let (within, shift) = (line & (width - 1), line & !(width - 1));
                let plane = &mut block.as_chunks_mut::<LINE>().0[start + within];
                for (word, bytes) in plane.as_chunks_mut().0.iter_mut().zip(bytes.as_chunks().0) {
                    let part = (u32::from_le_bytes(*bytes) ^ spread(flip)) >> start & mask;
                    *word = (u32::from_le_bytes(*word) | part << shift).to_le_bytes();
                }
            }
        }
    }
}
