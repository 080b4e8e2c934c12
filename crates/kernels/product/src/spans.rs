//! The walk through some panels, which both kinds of activations share.

use narrowcast_simd::driver::Reader;
use narrowcast_types::product::{PANEL, SPAN, Weights};

use crate::factors::{Factors, Widener};
use crate::lanes::Lanes;

/// Weights are prefetched under every policy, and at any size. A model's matrices evict one another, however small each
/// is. And these loops take so many instructions for a cache line that the CPU alone keeps too few in flight.
pub const AHEAD: Reader = Reader::AHEAD;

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
}

/// One span of one panel.
pub struct Span<'a, X> {
    /// Its first row and column, and its number of columns.
    pub corner: (usize, usize),
    pub len: usize,
    pub blocks: &'a [u8],
    pub factors: &'a Factors,
    /// Its part of each row of activations, and the sums of each so far.
    pub x: &'a [X],
    pub sums: &'a mut [Lanes],
}

impl Strip<'_> {
    /// Fills the outputs. `x` has the first span of each row, then the second of each, and so on.
    #[inline(always)]
    pub(crate) fn walk<X>(self, x: &[X], widener: &Widener, mut multiply: impl FnMut(Span<'_, X>)) {
        let Self { weights: weights @ Weights { format, columns, .. }, first, rows, bias, outputs } = self;
        let factors = &mut Factors::new(format);
        for (index, sums) in outputs.chunks_exact_mut(rows).enumerate() {
            let mut rest = weights.panel(first + index);
            sums.fill([0.0; _]);
            for (column, x) in (0..*columns).step_by(SPAN).zip(x.chunks_exact(rows)) {
                let len = SPAN.min(columns - column);
                let span = rest.split_off(..format.span_bytes(len)).expect("a panel has all its spans");
                let (header, blocks) = span.split_at(format.header_bytes(len));
                AHEAD.fetch(header.as_ptr(), header.len());
                widener.run(header, format.groups(len), factors);
                multiply(Span { corner: ((first + index) * PANEL, column), len, blocks, factors, x, sums });
            }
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
