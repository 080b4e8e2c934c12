//! The walk through some panels, which both kinds of activations share.

use narrowcast_simd::driver::{Reader, STREAMS};
use narrowcast_types::product::{PANEL, SPAN, Weights};
use smallvec::SmallVec;

use crate::factors::{Factors, GROUPS, Widener};
use crate::lanes::Lanes;

/// A span of one row of activations as f32, at any address.
pub type SpanBytes = [u8; SPAN * size_of::<f32>()];

/// Neighbouring panels, and the outputs that they give for some rows of activations.
pub struct Strip<'a> {
    /// The whole matrix.
    pub weights: &'a Weights<'a>,
    /// The first panel.
    pub first: usize,
    /// The rows of activations.
    pub rows: usize,
    /// The bias of each panel from the first on, if there is one.
    pub bias: &'a [Lanes],
    /// For each panel, the outputs of each row.
    pub outputs: &'a mut [Lanes],
    /// How to read the panels if they are multiplied as they are read. With several streams, as many panels take turns.
    pub reader: Reader,
    /// As long as [`scratch_len`](Self::scratch_len) says.
    pub scratch: &'a mut [Lanes],
}

/// One span of one panel.
pub struct Span<'a> {
    /// Its first row and column.
    pub corner: (usize, usize),
    pub blocks: &'a [u8],
    pub factors: Factors<'a>,
    /// The sums of each row of activations so far.
    pub sums: &'a mut [Lanes],
}

impl Strip<'_> {
    /// What the factors of a span take, for each stream.
    pub fn scratch_len(weights: &Weights<'_>, reader: Reader) -> usize {
        reader.streams() * Factors::room(&weights.format) * GROUPS
    }

    /// Fills the outputs. `x` has the first span of each row, then the second of each, and so on.
    ///
    /// `multiply` gets the same span of one panel from each stream, its number of columns, and that part of `x`.
    #[inline(always)]
    pub(crate) fn walk<X>(
        self,
        x: &[X],
        widener: &Widener,
        mut multiply: impl FnMut(&mut [Span<'_>], usize, &[X]),
    ) {
        let Self {
            weights: weights @ &Weights { ref format, columns, .. },
            first,
            rows,
            bias,
            outputs,
            reader,
            scratch,
        } = self;
        let (count, panel_bytes) = (outputs.len() / rows, format.panel_bytes(columns));
        let (per_stream, panels) = (count.div_ceil(reader.streams()), &weights.panels[first * panel_bytes..]);
        let (scratch, room) = (scratch.as_chunks_mut().0, Factors::room(format));
        outputs.fill([0.0; _]);
        for turn in 0..per_stream {
            let mut start = 0;
            for (column, x) in (0..columns).step_by(SPAN).zip(x.chunks_exact(rows)) {
                let len = SPAN.min(columns - column);
                let (span_bytes, header_bytes, groups) =
                    (format.span_bytes(len), format.header_bytes(len), format.groups(len));
                let (mut spans, mut sums, mut scratch) =
                    (SmallVec::<[_; STREAMS]>::new(), &mut outputs[turn * rows..], &mut *scratch);
                let mut index = turn;
                while index < count {
                    let (header, blocks) =
                        panels[index * panel_bytes + start..][..span_bytes].split_at(header_bytes);
                    reader.fetch(header.as_ptr(), header.len());
                    let factors = widener.run(
                        header,
                        groups,
                        scratch.split_off_mut(..room).expect("each stream has room"),
                    );
                    let sums =
                        sums.split_off_mut(..sums.len().min(per_stream * rows)).expect("so many are left");
                    spans.push(Span {
                        corner: ((first + index) * PANEL, column),
                        blocks,
                        factors,
                        sums: &mut sums[..rows],
                    });
                    index += per_stream;
                }
                // In order, the streams would look like a stride, and the hardware would fetch a fifth for nothing.
                if spans.len() > 2 {
                    spans.swap(1, 2);
                }
                multiply(&mut spans, len, x);
                start += span_bytes;
            }
        }
        for (index, sums) in outputs.chunks_exact_mut(rows).enumerate() {
            finish(sums, bias.get(index).unwrap_or(&[0.0; _]));
        }
    }
}

/// Adds the bias, and makes every zero positive and every NaN the plain one.
#[inline(never)]
fn finish(sums: &mut [Lanes], bias: &Lanes) {
    for sums in sums {
        for (sum, bias) in sums.iter_mut().zip(bias) {
            let y = *sum + bias + 0.0;
            *sum = if y.is_nan() { f32::from_bits(0x7FC0_0000) } else { y };
        }
    }
}
