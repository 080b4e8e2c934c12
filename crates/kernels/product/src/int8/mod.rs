//! Products with activations that are rounded to int8.

mod multiply;
mod round;
mod shapes;

use narrowcast_simd::driver::Reader;
use narrowcast_simd::isa::{ByDot, Dot, Isa, Tier};
use narrowcast_simd::static_by_dot;
use narrowcast_types::product::{BLOCK, Format, Meaning};

use self::multiply::{Kernel, multiply};
pub use self::round::RoundedSpan;
use self::round::{RoundKernel, Sums, round};
use self::shapes::*;
use crate::factors::Widener;
use crate::planes::{Bits, Lookup, Planes, Unpacker};
use crate::spans::{Span, SpanBytes, Strip};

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
    /// For one row at a time, from the panel. The baseline saves its bytes.
    one_row: Option<Kernel>,
    /// For so many `rows` at a time, a power of two, from bytes.
    many_rows: Kernel,
    rows: usize,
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
    pub fn round(&self, x: &SpanBytes, rounded: &mut RoundedSpan) {
        (self.entry.round)(x, self.sums, rounded);
    }

    /// Fills the outputs of `strip`. `x` has the first span of each row, then the second of each, and so on.
    pub fn multiply(&self, x: &[RoundedSpan], mut strip: Strip<'_>) {
        let (Entry { one_row, many_rows, rows, .. }, mut tile) = (self.entry, None);
        // So many rows go through a tile, one panel at a time.
        let count = strip.rows & !(rows - 1);
        strip.reader = if count > 0 { Reader::NEXT_PAGE } else { strip.reader };
        let reader = if count > 0 { Reader::PLAIN } else { strip.reader };
        strip.walk(x, &self.widener, |spans, len, x| {
            if let (1.., [span]) = (count, &mut *spans) {
                let (bytes, reader) = self.unpacker.run(span.blocks, &mut tile);
                let sums = span.sums.split_off_mut(..count).expect("each row has its sums");
                many_rows(
                    &mut [Span { blocks: bytes, sums, ..*span }],
                    len,
                    &self.table,
                    &x[..count],
                    reader,
                );
            }
            if let Some(one_row) = one_row.filter(|_| count < x.len()) {
                one_row(spans, len, &self.table, &x[count..], reader);
            }
        });
    }
}

fn entries(format: &Format, is_wide: bool) -> &'static ByDot<Entry> {
    const fn entry<D: Dot, P: Planes, H: Shape>() -> Entry {
        let (round, bias) = (round::<D>, if H::IS_WIDE { Some(D::BIAS) } else { None });
        if const { D::Isa::IS_BASELINE } {
            return Entry { round, one_row: None, many_rows: multiply::<D, Bits<8>, H, 1>, rows: 1, bias };
        }
        let many_rows = multiply::<D, Bits<8>, H, ROWS>;
        Entry { round, one_row: Some(multiply::<D, P, H, 1>), many_rows, rows: ROWS, bias }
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
        (4, true) if is_wide && is_halved => of!(Lookup, Wide<16>),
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
