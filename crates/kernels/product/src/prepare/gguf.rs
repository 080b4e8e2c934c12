//! Spans from GGUF's blocks. Each part of a block is located once, and then moved for all the rows.

use core::ops::Range;

use narrowcast_types::gguf::{Field, Items, Layout, Scale};
use narrowcast_types::product::{Format, LINE, Minima, PANEL, Scales};

use super::{Line, Rows, merge, spread};

/// One block of each row.
#[derive(Clone, Copy)]
struct Blocks<'a> {
    rows: Rows<'a>,
    start: usize,
}

impl Blocks<'_> {
    /// Calls `put` with a lane of `out` and the `N` bytes at `offset` of each block.
    #[inline(always)]
    fn each<const N: usize, const M: usize>(
        self,
        offset: usize,
        out: &mut [u8],
        put: impl Fn(&mut [u8; M], [u8; N]),
    ) {
        let offset = self.start + offset;
        for (lane, row) in
            out.as_chunks_mut().0[..PANEL].iter_mut().zip(self.rows.bytes.chunks_exact(self.rows.width))
        {
            put(lane, *row[offset..].first_chunk().expect("it lies in the block"));
        }
    }

    #[inline(never)]
    fn move_halves(self, offset: usize, out: &mut [u8]) {
        self.each::<2, 2>(offset, out, |lane, half| *lane = half);
    }

    /// Adds the field's bits to codes of a byte. `words` is scratch.
    fn add_field(self, field: &Field, codes: &mut [Line], words: &mut [Line]) {
        let (first, mask) = (field.position(0), spread(u8::MAX >> (8 - field.bits)));
        let start = self.start + first / 8;
        // The lanes of a last panel's missing rows stay zero.
        self.rows.interleave(start..start + field.count * field.bits as usize / 8, words);
        for (quad, line) in codes.iter_mut().enumerate() {
            let bit = field.position(4 * quad) - first;
            let (source, shift) = (words[bit / 32], bit % 32);
            if field.span >= 4 {
                merge(line, source, |word| (word >> shift & mask) << field.low_bit);
            } else {
                // These are neighbouring bits. Four copies, seven bits apart, put each at the bottom of a byte.
                assert!(field.bits == 1 && field.span == 1);
                merge(line, source, |word| (((word >> shift & 15) * 0x0020_4081) & mask) << field.low_bit);
            }
        }
    }

    /// Adds to each byte of `out` the number that item `index` stands for, shifted left.
    fn add_item(self, items: &Items, index: usize, place: u32, out: &mut [u8]) {
        for field in
            items.fields.iter().filter(|field| (field.first..field.first + field.count).contains(&index))
        {
            let (position, mask) = (field.position(index - field.first), u8::MAX >> (8 - field.bits));
            // The bias is taken off once, with the lowest bits.
            let bias = if field.low_bit == 0 { items.bias() as u8 } else { 0 };
            self.each(position / 8, out, |[lane], [byte]| {
                *lane = lane
                    .wrapping_add((byte >> (position % 8) & mask) << (field.low_bit + place))
                    .wrapping_sub(bias);
            });
        }
    }
}

/// Fills the header of the span that has those `columns`, and its codes as bytes. Both hold zeros before.
/// `words` is scratch of the same size as those codes.
pub fn fill_span(
    format: &Format,
    layout: &Layout,
    rows: Rows<'_>,
    columns: Range<usize>,
    (header, codes, words): (&mut [u8], &mut [u8], &mut [u8]),
) {
    let first = columns.start / layout.len;
    for (index, codes) in codes.chunks_exact_mut(layout.len * PANEL).enumerate() {
        let blocks = Blocks { rows, start: (first + index) * layout.bytes };
        for field in layout.codes.fields {
            blocks.add_field(field, codes.as_chunks_mut().0, words.as_chunks_mut().0);
        }
        move_scales(format.scales, layout, blocks, &mut header[..], index * layout.subs());
    }
}

/// The block's first sub-block is group `first` of the span.
fn move_scales(kind: Scales, layout: &Layout, blocks: Blocks<'_>, header: &mut [u8], first: usize) {
    if let Scale::Half(offset) = layout.scale {
        let line = if layout.multipliers.is_some() { &mut *header } else { &mut header[kind.bytes(first)..] };
        blocks.move_halves(offset, line);
        layout.minimum.inspect(|&offset| blocks.move_halves(offset, &mut line[LINE / 2..]));
    }
    for sub in 0..layout.subs() {
        let own = &mut header[kind.bytes(first + sub)..];
        match (kind, &layout.multipliers) {
            (Scales::PowersOfTwo, _) => blocks.each::<1, 1>(0, own, |lane, byte| *lane = byte),
            // ggml ignores the sign, and reads 0x7F as 0.
            (Scales::E4M3, _) => {
                blocks.each(sub, own, |[lane], [byte]| *lane = if byte == 0x7F { 0 } else { byte & 0x7F })
            }
            (Scales::Multiplied(minima), Some(multipliers)) => {
                blocks.add_item(multipliers, sub, 0, own);
                match minima {
                    Minima::None => {}
                    Minima::Bytes => blocks.add_item(multipliers, layout.subs() + sub, 0, &mut own[PANEL..]),
                    Minima::Nibbles => blocks.add_item(multipliers, layout.subs() + sub, 4, own),
                }
            }
            _ => {}
        }
    }
}
