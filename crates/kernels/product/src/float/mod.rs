//! Products with activations that stay f32. Each weight is first worked out as dequantizing would.

mod decode;
mod irregular;
mod multiply;

use narrowcast_simd::driver::Reader;
use narrowcast_simd::isa::{ByTier, Isa, Tier};
use narrowcast_simd::lane::pow2;
use narrowcast_simd::static_by_tier;
use narrowcast_types::product::{BLOCK, Codes, Meaning, SPAN, Weights};
use narrowcast_types::{DType, FloatFormat};

use self::decode::*;
use self::multiply::{DEPTH, Decoding, OneRowKernel, Tile, TileKernel, ToTileKernel, one_row, tile, to_tile};
use crate::factors::Widener;
use crate::lanes::{Aligned, AsHalves};
use crate::planes::Unpacker;
use crate::spans::{Span, Strip};

/// A span of one row of activations.
pub type FloatSpan = [f32; SPAN];

/// The kernels for one matrix.
#[derive(Clone, Copy)]
pub struct FloatKernels {
    /// An irregular matrix has none.
    entry: Option<Entry>,
    tile: TileKernel,
    constants: Constants,
    widener: Widener,
    unpacker: Unpacker,
}

#[derive(Clone, Copy)]
struct Entry {
    to_tile: ToTileKernel,
    one_row: Option<OneRowKernel>,
}

impl FloatKernels {
    /// Those of a tier.
    pub fn new(tier: Tier, Weights { format, irregular, .. }: &Weights<'_>) -> Self {
        const fn tile_entry<S: Isa>() -> TileKernel {
            tile::<S::Parent>
        }
        let (codes, is_regular) = (format.codes, irregular.is_none());
        let (offset, flip) = match codes.meaning {
            Meaning::Biased(bias) => (bias, 0),
            _ if codes.bits == 4 => (128, 0),
            _ => (128, 128),
        };
        let (as_halves, unit) = match codes.meaning {
            Meaning::Element(dtype) if codes.bits <= 8 && !codes.are_integers() => {
                let small = FloatFormat::of(dtype);
                (AsHalves::new(small.exponent_bits), pow2(15 - small.bias) as f32)
            }
            _ => (AsHalves::new(0), 1.0),
        };
        let table = codes.table().filter(|_| is_regular).map(|table| table.map(|value| value as u8 ^ 128));
        Self {
            entry: is_regular.then(|| *entries(codes).get(tier)),
            tile: *static_by_tier!(TileKernel, tile_entry::<_>()).get(tier),
            constants: Constants::new(as_halves, [flip, offset], codes.unit()),
            widener: Widener::new(tier, format, unit),
            unpacker: Unpacker::new(tier, codes.bits, table),
        }
    }

    /// Fills the outputs of `strip`. `x` has the first span of each row, then the second of each, and so on.
    pub fn multiply(&self, x: &[FloatSpan], mut strip: Strip<'_>) {
        let (weights, constants, (mut bytes, mut tile)) =
            (strip.weights, self.constants, (None, None::<Tile>));
        let one_row = self.entry.and_then(|entry| entry.one_row).filter(|_| strip.rows == 1);
        let is_direct = one_row.is_some() && weights.format.codes.bits >= 8;
        strip.reader = if is_direct { strip.reader } else { Reader::NEXT_PAGE };
        let direct = Decoding { constants, reader: strip.reader };
        strip.walk(x, &self.widener, |spans, len, x| {
            // The padding of a last block must not be multiplied: under an infinite scale it would give NaN.
            let one_row = one_row.filter(|_| len.is_multiple_of(BLOCK));
            if let Some(one_row) = one_row.filter(|_| is_direct) {
                return one_row(spans, direct, &x[0][..len]);
            }
            for span in spans {
                let (blocks, reader) = self.unpacker.run(span.blocks, &mut bytes);
                let (span, decoding) =
                    (Span { blocks, sums: span.sums, ..*span }, Decoding { constants, reader });
                match one_row {
                    Some(one_row) => one_row(&mut [span], decoding, &x[0][..len]),
                    None => self.through_tile(
                        weights,
                        (span, len),
                        decoding,
                        x,
                        tile.get_or_insert_with(Aligned::zeroed),
                    ),
                }
            }
        });
    }

    /// For a span of so many columns, whose codes are whole bytes.
    fn through_tile(
        &self,
        weights: &Weights<'_>,
        (span, len): (Span<'_>, usize),
        decoding: Decoding,
        x: &[FloatSpan],
        Aligned(tile): &mut Tile,
    ) {
        for (first, len) in (0..len).step_by(DEPTH).map(|first| (first, DEPTH.min(len - first))) {
            match self.entry {
                Some(entry) => {
                    (entry.to_tile)(&span, decoding, first, &mut tile[..len.next_multiple_of(BLOCK)])
                }
                None => irregular::decode(weights, &span, first, &mut tile[..len]),
            }
            (self.tile)(&tile[..len], first, x, span.sums);
        }
    }
}

fn entries(codes: Codes) -> &'static ByTier<Entry> {
    const fn common<S: Isa, C: Decode>() -> Entry {
        // Its emulated `mul_add` is too long to be worth another copy.
        let one_row = if S::IS_BASELINE { None } else { Some(one_row::<S::Parent, C> as OneRowKernel) };
        Entry { one_row, ..rare::<S, C>() }
    }
    const fn rare<S: Isa, C: Decode>() -> Entry {
        Entry { to_tile: to_tile::<S::Parent, C>, one_row: None }
    }
    match codes.meaning {
        _ if codes.are_integers() => static_by_tier!(Entry, common::<_, Integers>()),
        Meaning::Element(DType::F32) => static_by_tier!(Entry, common::<_, Singles>()),
        Meaning::Element(DType::F16) => static_by_tier!(Entry, common::<_, Halves>()),
        Meaning::Element(DType::BF16) => static_by_tier!(Entry, common::<_, Bfloats>()),
        Meaning::Element(DType::I16) => static_by_tier!(Entry, rare::<_, Shorts>()),
        _ if codes.bits == 6 => static_by_tier!(Entry, rare::<_, SmallFloats<6>>()),
        _ => static_by_tier!(Entry, common::<_, SmallFloats<8>>()),
    }
}
