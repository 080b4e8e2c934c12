//! Moves the rows of a matrix into panels. It only moves bits, in plain code that the compiler vectorises.

mod gguf;
mod scaled;

use core::ops::Range;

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

type Line = [u8; LINE];

impl Rows<'_> {
    /// Gives each line the next word of the `bytes` of every row.
    #[inline(never)]
    fn interleave(self, bytes: Range<usize>, lines: &mut [Line]) {
        for (lane, row) in (0..PANEL).zip(self.bytes.chunks_exact(self.width)) {
            let (words, rest) = row[bytes.clone()].as_chunks::<4>();
            lines.iter_mut().zip(words).for_each(|(line, word)| line.as_chunks_mut().0[lane] = *word);
            if !rest.is_empty() {
                lines[words.len()][4 * lane..][..rest.len()].copy_from_slice(rest);
            }
        }
    }
}

/// Adds to each word of `line` what `bits` makes of that of `source`.
#[inline(always)]
fn merge(line: &mut Line, source: Line, bits: impl Fn(u32) -> u32) {
    let (words, source): ([u32; PANEL], [u32; PANEL]) = (bytemuck::cast(*line), bytemuck::cast(source));
    for ((out, word), source) in line.as_chunks_mut().0.iter_mut().zip(words).zip(source) {
        *out = (word | bits(source)).to_le_bytes();
    }
}

/// A word with this in each byte.
const fn spread(byte: u8) -> u32 {
    u32::from_le_bytes([byte; 4])
}

/// Fills a panel, which holds zeros before.
pub fn fill_panel(format: &Format, source: Source<'_>, rows: Rows<'_>, mut panel: &mut [u8]) {
    let [tile, words] = &mut [[0; SPAN * PANEL]; 2];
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
                gguf::fill_span(format, layout, rows, columns, (header, codes, words));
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
    for (block, bytes) in blocks.chunks_exact_mut(codes.block_bytes()).zip(bytes.chunks_exact(LINES * LINE)) {
        for width in [4, 2, 1].into_iter().filter(|width| codes.bits & width != 0) {
            let (start, mask) = (Codes::plane_start(codes.bits, width), spread((1 << width) - 1));
            for (line, bytes) in bytes.as_chunks::<LINE>().0.iter().enumerate() {
                let (within, shift) = (line & (width - 1), line & !(width - 1));
                let plane = &mut block.as_chunks_mut::<LINE>().0[start + within];
                merge(plane, *bytes, |word| ((word ^ spread(flip)) >> start & mask) << shift);
            }
        }
    }
}
