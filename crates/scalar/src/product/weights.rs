//! Reads a prepared matrix back.

use narrowcast_types::product::{BLOCK, Codes, LINE, Meaning, Minima, PANEL, SPAN, Scales, Weights};
use narrowcast_types::{DType, Storage};

use crate::gguf::{half_of_e4m3, power_of_two};
use crate::quantize::to_f32;
use crate::read_code;

/// The value of each code, if they have eight bits or fewer.
pub fn code_values(codes: Codes) -> impl ExactSizeIterator<Item = f32> {
    (0..if codes.bits <= 8 { 1 << codes.bits } else { 0usize }).map(move |code| match codes.meaning {
        Meaning::Biased(bias) => code as f32 - f32::from(bias),
        Meaning::Table(table) => table[code].into(),
        Meaning::Element(dtype) => to_f32(code as u64, dtype),
    })
}

/// One row of a prepared matrix.
pub struct Row<'a> {
    weights: &'a Weights<'a>,
    index: usize,
    panel: &'a [u8],
    /// The bytes of a whole span, and of the headers of a whole span and of the last.
    span_bytes: usize,
    header_bytes: [usize; 2],
}

impl<'a> Row<'a> {
    /// Row `index`.
    pub fn new(weights: &'a Weights<'a>, index: usize) -> Self {
        let Weights { format, columns, .. } = weights;
        let (span_bytes, header_bytes) =
            (format.span_bytes(SPAN), [SPAN, columns % SPAN].map(|len| format.header_bytes(len)));
        Self { weights, index, panel: weights.panel(index / PANEL), span_bytes, header_bytes }
    }

    /// Its weights, as dequantizing to f32 gives them, apart from the bits of NaNs.
    pub fn values(&self) -> impl Iterator<Item = f32> {
        let Weights { format, columns, irregular, .. } = *self.weights;
        let group = irregular.map_or(format.group, |(tiling, _)| tiling.group);
        (0..columns).step_by(group).flat_map(move |first| {
            let (scale, minimum) = self.factors(first);
            (first..columns.min(first.saturating_add(group))).map(move |column| {
                let scaled = self.code(column) * scale;
                if format.scales.have_minima() { scaled + minimum } else { scaled }
            })
        })
    }

    /// The value of a column's code.
    pub(super) fn code(&self, column: usize) -> f32 {
        let (Weights { format, values, columns, .. }, span) = (self.weights, column / SPAN);
        let header = self.header_bytes[usize::from(span == columns / SPAN)];
        let block = &self.panel
            [span * self.span_bytes + header + column % SPAN / BLOCK * format.codes.block_bytes()..];
        let (bits, place) = (format.codes.bits, format.codes.place(self.index % PANEL, column % BLOCK));
        if let (Meaning::Element(dtype), 9..) = (format.codes.meaning, bits) {
            return wide(block, dtype, place);
        }
        let part = |width: usize| {
            let (start, line) = (Codes::plane_start(bits, width), place / LINE);
            let byte = || usize::from(block[(start + line % width) * LINE + place % LINE]);
            if bits & width == 0 { 0 } else { ((byte() >> (line / width * width)) % (1 << width)) << start }
        };
        values[part(8) + part(4) + part(2) + part(1)]
    }

    /// The scale and the minimum of a column.
    pub(super) fn factors(&self, column: usize) -> (f32, f32) {
        let Weights { format, irregular, .. } = self.weights;
        if let Some((tiling, scales)) = irregular {
            return (scales[tiling.index(self.index, column)], 0.0);
        }
        let (header, row) = (&self.panel[column / SPAN * self.span_bytes..], self.index % PANEL);
        let own = &header[format.scales.bytes(column % SPAN / format.group)..];
        let halves = |line| [row, PANEL + row].map(|index| wide(line, DType::F16, index));
        let [scale, minimum] = match format.scales {
            Scales::None => [1.0, 0.0],
            Scales::Shared => [wide(own, DType::F32, 0), 0.0],
            Scales::Wide(dtype) => [wide(own, dtype, row), 0.0],
            Scales::PowersOfTwo => [power_of_two(i32::from(own[row]) - 128), 0.0],
            // That function reads only the magnitude, and has an exception for 0x7F but not for 0xFF.
            Scales::E4M3 => [half_of_e4m3(own[row] | 0x80) * if own[row] < 0x80 { 2.0 } else { -2.0 }, 0.0],
            Scales::WithMinima => halves(own),
            Scales::Multiplied(minima) => {
                let (a, b) = match minima {
                    Minima::None => (own[row] as i8, 0),
                    Minima::Bytes => (own[row] as i8, own[PANEL + row]),
                    Minima::Nibbles => ((own[row] % 16) as i8, own[row] / 16),
                };
                let [scale, minimum] = halves(header);
                [scale * f32::from(a), -(minimum * f32::from(b))]
            }
        };
        (format.tensor_scale.apply(scale), minimum)
    }
}

fn wide(bytes: &[u8], dtype: DType, index: usize) -> f32 {
    to_f32(read_code(bytes, Storage::onnx(dtype), index), dtype)
}
