//! Spans from GGUF's blocks. Each part of a block is located once, and then moved for all the rows.

use core::ops::Range;

use narrowcast_types::DType;
use narrowcast_types::gguf::{Codebook, Coding, Field, Items, Layout, Scale, trit_place};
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

    /// Each with its lane.
    fn iter(&self) -> impl Iterator<Item = (usize, &[u8])> {
        (0..PANEL).zip(self.rows.bytes.chunks_exact(self.rows.width).map(|row| &row[self.start..]))
    }

    /// Fills codes of a byte.
    fn look_up(self, book: &Codebook, codes: &mut [Line]) {
        for (lane, block) in self.iter() {
            for (index, lines) in codes.as_chunks_mut::<2>().0.iter_mut().enumerate() {
                let quads: [[u8; 4]; 2] = bytemuck::cast(book.eight_codes(block, index));
                lines.iter_mut().zip(quads).for_each(|(line, quad)| line.as_chunks_mut().0[lane] = quad);
            }
        }
    }

    /// Fills codes of a byte. Four neighbours are the same digit of four neighbouring bytes.
    fn read_trits(self, len: usize, codes: &mut [Line], words: &mut [Line]) {
        self.rows.interleave(self.start..self.start + len, words);
        for (quad, line) in codes.iter_mut().enumerate() {
            let (byte, digit) = trit_place(4 * quad);
            let power = 3u8.pow(digit);
            *line = words[byte / 4].map(|byte| ((u16::from(byte.wrapping_mul(power)) * 3) >> 8) as u8);
        }
    }

    /// Adds the field's bits to codes of a byte, from `low_bit` on. `words` is scratch.
    fn add_field(self, field: &Field, low_bit: u32, codes: &mut [Line], words: &mut [Line]) {
        let (first, mask) = (field.position(0), spread(u8::MAX >> (8 - field.bits)));
        let start = self.start + first / 8;
        // The lanes of a last panel's missing rows stay zero.
        self.rows.interleave(start..start + field.count * field.bits as usize / 8, words);
        for (quad, line) in codes.iter_mut().enumerate() {
            let bit = field.position(4 * quad) - first;
            let (source, shift) = (words[bit / 32], bit % 32);
            if field.span >= 4 {
                merge(line, source, |word| (word >> shift & mask) << low_bit);
            } else if field.bits == 2 {
                // These are neighbouring pairs of bits. Two steps move them apart, by 12 bits and then by 6.
                let apart = |pairs: u32, shift: u32| pairs | pairs << shift;
                merge(line, source, |word| apart(apart(word >> shift & 0xFF, 12), 6) & mask);
            } else {
                // These are neighbouring bits. Four copies, seven bits apart, put each at the bottom of a byte.
                merge(line, source, |word| (((word >> shift & 15) * 0x0020_4081) & mask) << low_bit);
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
        let (codes, words) = (codes.as_chunks_mut().0, words.as_chunks_mut().0);
        match (layout.coding, layout.scale) {
            (Coding::Codebook(book), _) => blocks.look_up(book, codes),
            (Coding::Trits, Scale::Half(end)) => blocks.read_trits(end, codes, words),
            _ => {
                let widening = format.codes.bits as u32 - layout.codes.bits;
                let fields = layout.codes.fields.iter();
                fields.for_each(|field| blocks.add_field(field, field.low_bit + widening, codes, words));
            }
        }
        move_scales(format.scales, layout, blocks, &mut header[..], index * layout.subs());
    }
}

/// The block's first sub-block is group `first` of the span.
fn move_scales(kind: Scales, layout: &Layout, blocks: Blocks<'_>, header: &mut [u8], first: usize) {
    if let Coding::Codebook(book) = layout.coding {
        for (lane, block) in blocks.iter() {
            header.as_chunks_mut().0[lane] = layout.half_scale(block).to_le_bytes();
            (0..layout.subs()).for_each(|sub| header[kind.bytes(sub) + lane] = book.multiplier(block, sub));
        }
        return;
    }
    if let Scale::Half(offset) = layout.scale {
        let line = if layout.multipliers.is_some() { &mut *header } else { &mut header[kind.bytes(first)..] };
        blocks.move_halves(offset, line);
        layout.minimum.inspect(|&offset| blocks.move_halves(offset, &mut line[LINE / 2..]));
    }
    for sub in 0..layout.subs() {
        let own = &mut header[kind.bytes(first + sub)..];
        match (kind, &layout.multipliers) {
            (Scales::PowersOfTwo, _) => blocks.each::<1, 1>(0, own, |lane, byte| *lane = byte),
            (Scales::Wide(DType::F32), _) => blocks.each::<4, 4>(0, own, |lane, single| *lane = single),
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
