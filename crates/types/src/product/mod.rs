//! How `prepare` lays out a matrix of weights, as data.
//!
//! Each row of the matrix gets a lane of its own. An output is then one chain of additions along the row, whatever the
//! width of a register, and so has the same bits everywhere.
//!
//! | term | what it is |
//! |---|---|
//! | panel | 32 rows, interleaved. The last is padded with rows of zero bytes. |
//! | span | 256 columns of a panel, or the rest of them: a header with their scales, and then their blocks. |
//! | block | 32 columns of a span. The last is padded with zero bytes. It takes as many lines as a code has bits. |
//! | line | 128 bytes, which as codes of a byte are four columns. |

mod codes;
mod scales;

pub use self::codes::{Codes, Meaning};
pub use self::scales::{Minima, Scales};
use crate::gguf::{Coding, GgufFormat, Layout};
use crate::{DType, TensorScale};

/// Rows in a panel.
pub const PANEL: usize = 32;
/// Columns in a span.
pub const SPAN: usize = 256;
/// Columns in a block.
pub const BLOCK: usize = 32;
/// Bytes in a line.
pub const LINE: usize = 4 * PANEL;
/// The fewest columns that a scale in a header can cover.
pub const LEAST_GROUP: usize = 16;

/// How one matrix is laid out.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// What the blocks hold.
    pub codes: Codes,
    /// What the headers hold.
    pub scales: Scales,
    /// The columns that share a scale in a header: a power of two from [`LEAST_GROUP`] to [`SPAN`].
    pub group: usize,
    /// What is done to each scale.
    pub tensor_scale: TensorScale,
}

impl Format {
    /// That of a matrix of f32, f16 or bf16.
    pub const fn plain(dtype: DType) -> Self {
        Self::unscaled(Codes::of(dtype))
    }

    /// With empty headers.
    pub const fn unscaled(codes: Codes) -> Self {
        Self { codes, scales: Scales::None, group: SPAN, tensor_scale: TensorScale::Times(1.0) }
    }

    /// That of a matrix in a GGUF format that has scales.
    pub const fn gguf(format: GgufFormat) -> Self {
        let layout = Layout::of(format);
        let scales = Scales::of_gguf(layout);
        let factor = match (scales, layout.coding) {
            (Scales::E4M3, _) => 0.5,
            (_, Coding::Codebook(book)) => book.unit,
            _ => 1.0,
        };
        let codes = Codes::of_gguf(&layout.codes);
        Self { codes, scales, group: layout.sub_len, tensor_scale: TensorScale::Times(factor) }
    }

    /// The groups that have a scale in a span of `len` columns.
    #[inline(always)]
    pub const fn groups(&self, len: usize) -> usize {
        (len.next_multiple_of(BLOCK) + self.group - 1) >> self.group.trailing_zeros()
    }

    /// The bytes of the header of a span of `len` columns.
    #[inline(always)]
    pub const fn header_bytes(&self, len: usize) -> usize {
        self.scales.bytes(self.groups(len)).next_multiple_of(LINE)
    }

    /// The bytes of a span of `len` columns.
    #[inline(always)]
    pub const fn span_bytes(&self, len: usize) -> usize {
        self.header_bytes(len) + len.div_ceil(BLOCK) * self.codes.block_bytes()
    }

    /// The bytes of a panel, or `usize::MAX` if they are more.
    #[inline]
    pub const fn panel_bytes(&self, columns: usize) -> usize {
        let rest = if columns.is_multiple_of(SPAN) { 0 } else { self.span_bytes(columns % SPAN) };
        (columns / SPAN).saturating_mul(self.span_bytes(SPAN)).saturating_add(rest)
    }
}

/// Scales as their source has them: a matrix with one for each tile of `band` rows and `group` columns.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// The rows that share a scale.
    pub band: usize,
    /// The columns that share a scale.
    pub group: usize,
    /// The scales in a row of that matrix.
    pub across: usize,
}

impl Tiling {
    /// The index of the scale of a weight.
    #[inline(always)]
    pub const fn index(&self, row: usize, column: usize) -> usize {
        row / self.band * self.across + column / self.group
    }
}

/// A prepared matrix.
#[derive(Clone, Copy, Debug)]
pub struct Weights<'a> {
    /// How its panels are laid out.
    pub format: Format,
    /// Its rows, without the padding.
    pub rows: usize,
    /// Its columns, likewise.
    pub columns: usize,
    /// The panels, end to end.
    pub panels: &'a [u8],
    /// The value of each code, if they have eight bits or fewer.
    pub values: &'a [f32],
    /// The scales of an *irregular* matrix, whose headers are empty. No kernel can decode one, so its values are
    /// worked out one by one.
    pub irregular: Option<(Tiling, &'a [f32])>,
}

impl<'a> Weights<'a> {
    /// The bytes of a panel.
    #[inline]
    pub fn panel(&self, index: usize) -> &'a [u8] {
        let len = self.format.panel_bytes(self.columns);
        &self.panels[index * len..][..len]
    }
}
