//! A quantized weight whose parts fit together, and the reading of its values.

use std::ops::Range;

use anyhow::Result;
use narrowcast::{
    BlockShape, CastOptions, DType, GgufFormat, Quantized, QuantizedView, ScaleRule, Scheme, ScopedContext,
    TensorView, TensorViewMut,
};

use super::config::WHOLE;
use super::written::scale_shape;
use crate::files::format::Format;
use crate::files::pieces::{Piece, Stack};
use crate::files::tensor::{Region, Tensor};

const NO_SCALES: &[u8] = &[];

/// compressed-tensors stores an int4 as itself plus 8, which is its two's complement with the top bit flipped.
pub fn flip_int4_offset(codes: &mut [u8]) {
    codes.iter_mut().for_each(|pair| *pair ^= 0x88);
}

/// The codes of a weight in their file, and any scales.
pub type Regions<'a> = (Region<'a>, Option<Region<'a>>);

pub struct Weight<'a> {
    /// What the plain tensor is called.
    pub name: String,
    /// Of the values, in the order of the codes.
    pub shape: Vec<usize>,
    /// gpt-oss's plain tensors have their last two axes the other way round.
    pub is_transposed: bool,
    pub codes: (&'a Tensor, Format),
    /// GGUF's blocks hold their own.
    pub scales: Option<(&'a Tensor, DType)>,
    /// The rows and columns that share a scale.
    pub block: [usize; 2],
    pub tensor_scale: TensorScale<'a>,
    /// There is one if the file states it. Otherwise nothing tells by which rule the scales were found.
    pub stated_scheme: Option<Scheme>,
}

/// NVFP4's second level, and the tensor that holds it.
#[derive(Clone, Copy)]
pub enum TensorScale<'a> {
    None,
    Times(f32, &'a Tensor),
    Over(f32, &'a Tensor),
}

impl TensorScale<'_> {
    /// What multiplies the scales, and what divides them.
    fn factors(self) -> (Option<f32>, Option<f32>) {
        match self {
            Self::None => (None, None),
            Self::Times(factor, _) => (Some(factor), None),
            Self::Over(divisor, _) => (None, Some(divisor)),
        }
    }
}

impl<'a> Weight<'a> {
    /// A tensor whose rows are whole blocks of `format`.
    pub fn of_blocks(blocks: &'a Tensor, format: GgufFormat) -> Self {
        Self {
            name: blocks.spec.name.clone(),
            shape: blocks.spec.value_shape(Some(format)),
            is_transposed: false,
            codes: (blocks, Format::Gguf(format)),
            scales: None,
            block: [1, format.block_len()],
            tensor_scale: TensorScale::None,
            stated_scheme: Some(format.into()),
        }
    }

    pub fn grid(&self) -> Stack {
        Stack::of(&self.shape)
    }

    /// The shape of the plain tensor.
    pub fn plain_shape(&self) -> Vec<usize> {
        let mut shape = self.shape.clone();
        if self.is_transposed {
            shape[self.shape.len() - 2..].reverse();
        }
        shape
    }

    pub fn open(&self) -> Result<Regions<'_>> {
        let (grid, (codes, format)) = (self.grid(), self.codes);
        let scales = self.scales.map(|(scales, dtype)| scales.open(dtype, grid.in_blocks(self.block)));
        Ok((
            codes.open(format.dtype(), Stack { cols: format.elements(grid.cols), ..grid })?,
            scales.transpose()?,
        ))
    }

    /// Fills `out` with the values of any `piece`, given what `open` returned and a buffer for each of those.
    pub fn read_piece(
        &self,
        context: &ScopedContext<'_>,
        (regions, [for_codes, for_scales]): (&Regions<'_>, [&mut Vec<u8>; 2]),
        piece: &Piece,
        (to, out): (DType, &mut [u8]),
    ) -> Result<()> {
        let (size, cols) = (Format::Plain(to).unit().1, self.readable_columns(&piece.cols));
        let mut read = |piece: Piece, out: &mut [u8]| {
            self.read_piece(context, (regions, [for_codes, for_scales]), &piece, (to, out))
        };
        if leaves_a_cut_block(&piece.rows, self.block[0]) {
            let middle = piece.rows.start.next_multiple_of(self.block[0]);
            let (head, rest) = out.split_at_mut((middle - piece.rows.start) * piece.cols.len() * size);
            read(Piece { rows: piece.rows.start..middle, ..piece.clone() }, head)?;
            return read(Piece { rows: middle..piece.rows.end, ..piece.clone() }, rest);
        }
        if cols != piece.cols {
            let (skipped, len) = ((piece.cols.start - cols.start) * size, piece.cols.len() * size);
            let (pitch, mut wider) = (cols.len() * size, vec![0; piece.rows.len() * cols.len() * size]);
            read(Piece { cols, ..piece.clone() }, &mut wider)?;
            for (row, wider) in out.chunks_mut(len).zip(wider.chunks(pitch)) {
                row.copy_from_slice(&wider[skipped..][..len]);
            }
            return Ok(());
        }
        let blocks = if self.has_one_scale() { Piece::flat(1) } else { piece.in_blocks(self.block) };
        let format = self.codes.1;
        let stored = Piece { cols: format.elements(cols.start)..format.elements(cols.end), ..piece.clone() };
        let codes = regions.0.read_bytes(&stored, for_codes)?;
        self.undo_offset(codes);
        let codes = TensorView::from_bytes(format.dtype(), codes, &stored.shape())?;
        let scales =
            regions.1.as_ref().map_or(Ok(NO_SCALES.into()), |scales| scales.read(&blocks, for_scales))?;
        let (scheme, (factor, divisor)) =
            (self.scheme(BlockShape::Tile(self.block[0], self.block[1])), self.tensor_scale.factors());
        let parts =
            QuantizedView::new(scheme, codes, scales).with_tensor_scale(factor).with_global_scale(divisor);
        Ok(context.dequantize_into(&parts, &mut TensorViewMut::from_bytes(to, out, &piece.shape())?)?)
    }

    /// The fewest columns around `wanted` that are whole bytes, and that start with a block or lie within one.
    fn readable_columns(&self, wanted: &Range<usize>) -> Range<usize> {
        let step = self.codes.1.unit().0;
        let mut cols = wanted.start / step * step..wanted.end.next_multiple_of(step).min(self.grid().cols);
        while leaves_a_cut_block(&cols, self.block[1]) {
            cols.start = (cols.start - cols.start % self.block[1]) / step * step;
        }
        cols
    }

    /// The plain tensor, as the library takes it.
    pub fn read_quantized(&self, context: &ScopedContext<'_>) -> Result<Quantized> {
        let mut q = self.read_as_stored()?;
        if self.is_transposed {
            let (Stack { rows, cols, .. }, [height, width]) = (self.grid(), self.block);
            q.scheme = self.whole_scheme([width, height], [cols, rows]);
            (q.codes, q.scales) = (transposed(context, &q.codes)?, transposed(context, &q.scales)?);
        }
        Ok(q)
    }

    /// The values of the plain tensor, as f32, f16 or bf16.
    pub fn read(&self, context: &ScopedContext<'_>, to: DType) -> Result<narrowcast::Tensor> {
        let values = context.dequantize(&self.read_as_stored()?.view(), to)?;
        if self.is_transposed { transposed(context, &values) } else { Ok(values) }
    }

    fn read_as_stored(&self) -> Result<Quantized> {
        let (Stack { rows, cols, .. }, (tensor, format)) = (self.grid(), self.codes);
        let (scheme, mut bytes) =
            (self.stated_scheme.unwrap_or(self.whole_scheme(self.block, [rows, cols])), Vec::new());
        self.undo_offset(tensor.read_bytes(&mut bytes)?);
        let mut shape = self.shape.clone();
        shape.last_mut().into_iter().for_each(|cols| *cols = format.elements(*cols));
        let scales = match self.scales {
            Some((scales, dtype)) if scheme.block == BlockShape::Tensor => scales.read_whole(dtype, &[])?,
            Some((scales, dtype)) => scales.read_whole(dtype, &scale_shape(&self.shape, self.block))?,
            None => narrowcast::Tensor::from_bytes(DType::U8, NO_SCALES.into(), &[0])?,
        };
        let mut q =
            Quantized::new(scheme, narrowcast::Tensor::from_bytes(format.dtype(), bytes, &shape)?, scales);
        (q.tensor_scale, q.global_scale) = self.tensor_scale.factors();
        Ok(q)
    }

    /// The plainest scheme that has such blocks in a matrix of this size.
    fn whole_scheme(&self, block @ [height, width]: [usize; 2], [rows, cols]: [usize; 2]) -> Scheme {
        let stated = |len: usize, whole: usize| if len == WHOLE { whole.max(1) } else { len };
        let (block, axis) = match block {
            [WHOLE, WHOLE] if self.has_one_scale() => (BlockShape::Tensor, -1),
            [1, WHOLE] => (BlockShape::Row, -1),
            [1, len] => (BlockShape::Group(len), -1),
            [len, 1] if len != WHOLE => (BlockShape::Group(len), -2),
            _ => (BlockShape::Tile(stated(height, rows), stated(width, cols)), -1),
        };
        self.scheme(block).axis(axis)
    }

    /// One scale can serve a whole stack of matrices.
    fn has_one_scale(&self) -> bool {
        self.scales.is_some_and(|(scales, _)| scales.spec.len() == 1)
    }

    fn undo_offset(&self, codes: &mut [u8]) {
        if self.codes.1 == Format::Plain(DType::I4) {
            flip_int4_offset(codes);
        }
    }

    /// With the usual rule for its type of scale. Dequantizing does not depend on the rule.
    fn scheme(&self, block: BlockShape) -> Scheme {
        let (element, scales) = match self.codes.1 {
            Format::Gguf(format) => return format.into(),
            Format::Plain(element) => (element, self.scales.map_or(DType::F32, |scales| scales.1)),
        };
        let rule = match scales {
            DType::F8E8M0 => ScaleRule::Floor,
            DType::F8E4M3Fn => ScaleRule::TwoLevel,
            _ => ScaleRule::Ratio,
        };
        Scheme::new(element, block, rule).scale_dtype(scales)
    }
}

/// With its last two axes the other way round.
fn transposed(context: &ScopedContext<'_>, x: &narrowcast::Tensor) -> Result<narrowcast::Tensor> {
    let mut order = Vec::from_iter(0..x.shape().len() as i64);
    order[x.shape().len() - 2..].reverse();
    // Packed elements cannot be transposed, so each gets a byte of its own first.
    let unpacked = x.dtype().is_sub_byte().then(|| context.unpack(&x.view())).transpose()?;
    Ok(context.cast(
        &unpacked.as_ref().unwrap_or(x).view().transpose(&order)?,
        x.dtype(),
        CastOptions::new(),
    )?)
}

/// Whether `range` starts within a block of `len`, and goes on into the next.
fn leaves_a_cut_block(range: &Range<usize>, len: usize) -> bool {
    !range.start.is_multiple_of(len) && range.start / len != (range.end - 1) / len
}
