//! Products with activations that are rounded to int8.

mod multiply;
mod round;
mod shapes;

use narrowcast_simd::driver::Reader;
use narrowcast_simd::isa::{ByDot, Dot, Isa, Tier};
use narrowcast_simd::static_by_dot;
use narrowcast_types::product::{BLOCK, Format, Meaning, PANEL, SPAN};

use self::multiply::{Kernel, multiply};
pub use self::round::RoundedSpan;
use self::round::{RoundKernel, Sums, round};
use self::shapes::*;
use crate::factors::Widener;
use crate::planes::{Bits, Lookup, Planes, Unpacker};
use crate::spans::{AHEAD, Span, Strip};

/// Rows of activations that share each load of weights. Their sums take half of AVX2's registers.
const ROWS: usize = 4;

/// The kernels for one format, by one instruction for dot products.
#[derive(Clone, Copy)]
pub struct Int8Kernels {
    entry: Entry,
    sums: Sums,
    table: [u8; 16],
    widener: Widener,
    unpacker: Unpacker,
}

#[derive(Clone, Copy)]
struct Entry {
    round: RoundKernel,
    /// For one row at a time, from the panel.
    one_row: Kernel,
    /// For [`ROWS`] at a time, from bytes. The baseline has no registers to spare for that.
    many_rows: Option<Kernel>,
    /// What the dot product adds to each weight, if they are signed bytes.
    bias: Option<u8>,
}

impl Int8Kernels {
    /// Those of each instruction that this CPU has, slowest first. The codes are integers.
    pub fn all(tier: Tier, format: &Format) -> impl DoubleEndedIterator<Item = Self> {
        let (codes, widener) = (format.codes, Widener::new(tier, format, format.codes.unit()));
        // Small weights are made unsigned, which x86 needs. Signed bytes are left to the dot product.
        let lowest = codes.table().and_then(|table| table.iter().min());
        let (offset, is_wide) = match (codes.meaning, lowest) {
            (Meaning::Biased(bias), _) => (bias, false),
            (_, Some(&lowest @ -16..)) => (lowest.unsigned_abs(), false),
            _ => (0, true),
        };
        let table = codes.table().map(|table| table.map(|value| (value as u8).wrapping_add(offset)));
        let (unpacker, group) = (Unpacker::new(tier, codes.bits, table), format.group.min(BLOCK));
        entries(format, is_wide).available(tier).map(move |&entry| Self {
            entry,
            sums: Sums {
                group,
                offset: (!format.scales.have_minima()).then_some(entry.bias.unwrap_or(offset)),
            },
            table: table.unwrap_or_default(),
            widener,
            unpacker,
        })
    }

    /// Rounds a span of activations.
    pub fn round(&self, x: &[f32; SPAN], rounded: &mut RoundedSpan) {
        (self.entry.round)(x, self.sums, rounded);
    }

    /// Fills the outputs of `strip`. `x` has the first span of each row, then the second of each, and so on.
    pub fn multiply(&self, x: &[RoundedSpan], strip: Strip<'_>) {
        let (Entry { one_row, many_rows, .. }, mut tile) = (self.entry, None);
        strip.walk(x, &self.widener, |Span { len, blocks, factors, mut x, mut sums, .. }| {
            let mut reader = AHEAD;
            if let Some(many_rows) = many_rows.filter(|_| x.len() >= ROWS) {
                let ((bytes, ahead), count) = (self.unpacker.run(blocks, &mut tile), x.len() / ROWS * ROWS);
                let bytes = &bytes[..len.div_ceil(BLOCK) * BLOCK * PANEL];
                many_rows((bytes, &self.table, factors), &x[..count], &mut sums[..count], ahead);
                (x, sums, reader) = (&x[count..], &mut sums[count..], Reader::PLAIN);
            }
            if !x.is_empty() {
                one_row((blocks, &self.table, factors), x, sums, reader);
            }
        });
    }
}

fn entries(format: &Format, is_wide: bool) -> &'static ByDot<Entry> {
    const fn entry<D: Dot, P: Planes, H: Shape>() -> Entry {
        Entry {
            round: round::<D>,
            one_row: multiply::<D, P, H, 1>,
            many_rows: if D::Isa::IS_BASELINE { None } else { Some(multiply::<D, Bits<8>, H, ROWS>) },
            bias: if H::IS_WIDE { Some(D::BIAS) } else { None },
        }
    }
    macro_rules! of {
        ($planes:ty, $shape:ty) => {
            static_by_dot!(Entry, entry::<_, $planes, $shape>())
        };
    }
    let (is_halved, has_minima) = (format.group < BLOCK, format.scales.have_minima());
    match (format.codes.bits, format.codes.table().is_some()) {
        (8, _) if is_halved => of!(Bits<8>, Wide<16>),
        (8, _) => of!(Bits<8>, Wide<32>),
        (6, _) => of!(Bits<6>, Small<16>),
        (5, _) if has_minima => of!(Bits<5>, WithMinima<32, 4>),
        (5, _) => of!(Bits<5>, Small<32>),
        (4, true) if is_wide => of!(Lookup, Wide<32>),
        (4, true) if is_halved => of!(Lookup, Small<16>),
        (4, true) => of!(Lookup, Small<32>),
        (4, _) if has_minima => of!(Bits<4>, WithMinima<32, 8>),
        (4, _) if is_halved => of!(Bits<4>, Small<16>),
        (4, _) => of!(Bits<4>, Small<32>),
        (3, _) => of!(Bits<3>, Small<16>),
        _ if has_minima => of!(Bits<2>, WithMinima<16, 4>),
        _ if is_halved => of!(Bits<2>, Small<16>),
        _ => of!(Bits<2>, Small<32>),
    }
}
