//! A quantized weight whose parts fit together, and the reading of its values.

use std::ops::Range;

use anyhow::Result;
use narrowcast::{
    BlockShape, CastOptions, DType, QuantizedView, ScaleRule, Scheme, ScopedContext, TensorView,
    TensorViewMut,
};

use super::config::WHOLE;
use super::written::scale_shape;
use crate::files::pieces::{Grid, Piece};
use crate::files::tensor::{Elements, Region, Tensor};

/// compressed-tensors stores an int4 as itself plus 8, which is its two's complement with the top bit flipped.
pub fn flip_int4_offset(codes: &mut [u8]) {
    codes.iter_mut().for_each(|pair| *pair ^= 0x88);
}

/// Gives `work` the parts of an NVFP4 weight under compressed-tensors' global scale, which divides the other scales.
/// Multiplying by its reciprocal would give other bits.
pub fn with_divisor<R>(
    context: &ScopedContext<'_>,
    parts: QuantizedView<'_>,
    divisor: f32,
    work: impl FnOnce(&QuantizedView<'_>) -> narrowcast::Result<R>,
) -> narrowcast::Result<R> {
    parts.validate()?;
    let mut quotients = context.cast(&parts.scales, DType::F32, CastOptions::new())?.into_vec::<f32>()?;
    quotients.iter_mut().for_each(|scale| *scale /= divisor);
    let scheme = parts.scheme.scale_rule(ScaleRule::Ratio).scale_dtype(DType::F32);
    work(&QuantizedView::new(scheme, parts.codes, TensorView::new(&quotients, parts.scales.shape())?))
}

pub struct Weight<'a> {
    /// What the plain tensor is called.
    pub name: String,
    /// Of the values, in the order of the codes.
    pub shape: Vec<usize>,
    /// gpt-oss's plain tensors have their last two axes the other way round.
    pub is_transposed: bool,
    pub codes: (&'a Tensor, DType),
    pub scales: (&'a Tensor, DType),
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

impl Weight<'_> {
    pub fn grid(&self) -> Grid {
        Grid::of(&self.shape)
    }

    /// The shape of the plain tensor.
    pub fn plain_shape(&self) -> Vec<usize> {
        let mut shape = self.shape.clone();
        if self.is_transposed {
            shape[self.shape.len() - 2..].reverse();
        }
        shape
    }

    /// The codes and the scales in their files.
    pub fn open(&self) -> Result<[Region<'_>; 2]> {
        let grid = self.grid();
        Ok([
            self.codes.0.open(self.codes.1, grid)?,
            self.scales.0.open(self.scales.1, grid.in_blocks(self.block))?,
        ])
    }

    /// Fills `out` with the values of any `piece`, given what `open` returned and a buffer for each of those.
    pub fn read_piece(
        &self,
        context: &ScopedContext<'_>,
        (regions, [for_codes, for_scales]): (&[Region<'_>; 2], [&mut Vec<u8>; 2]),
        piece: &Piece,
        (to, out): (DType, &mut [u8]),
    ) -> Result<()> {
        let (size, cols) = (to.bits() / 8, self.readable_columns(&piece.cols));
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
        let (codes, scales) =
            (regions[0].read_bytes(piece, for_codes)?, regions[1].read(&blocks, for_scales)?);
        let out = &mut TensorViewMut::from_bytes(to, out, &piece.shape())?;
        self.with_parts(context, (codes, &piece.shape()), scales, |parts| context.dequantize_into(parts, out))
    }

    /// The fewest columns around `wanted` that are whole bytes, and that start with a block or lie within one.
    fn readable_columns(&self, wanted: &Range<usize>) -> Range<usize> {
        // So many codes fill whole bytes: 8 over the largest power of two that divides their bits.
        let step = 8 >> self.codes.1.bits().trailing_zeros().min(3);
        let mut cols = wanted.start / step * step..wanted.end.next_multiple_of(step).min(self.grid().cols);
        while leaves_a_cut_block(&cols, self.block[1]) {
            cols.start = (cols.start - cols.start % self.block[1]) / step * step;
        }
        cols
    }

    /// The scheme of the plain tensor, with its codes and its scales in row-major order and as the library takes them.
    pub fn read_parts(&self, context: &ScopedContext<'_>) -> Result<(Scheme, [Elements; 2])> {
        let ([mut codes, mut scales], [mut height, mut width]) = (
            [self.codes, self.scales].map(|(_, dtype)| Elements {
                dtype,
                shape: Vec::new(),
                bytes: Vec::new(),
            }),
            self.block,
        );
        self.codes.0.read_bytes(&mut codes.bytes)?;
        self.scales.0.read_bytes(&mut scales.bytes)?;
        if codes.dtype == DType::I4 {
            flip_int4_offset(&mut codes.bytes);
        }
        (codes.shape, scales.shape) = (self.shape.clone(), scale_shape(&self.shape, self.block));
        let Grid { mut rows, mut cols, .. } = self.grid();
        if self.is_transposed {
            (codes, scales) = (codes.transposed(context)?, scales.transposed(context)?);
            (height, width, rows, cols) = (width, height, cols, rows);
        }
        let stated = |len: usize, whole: usize| if len == WHOLE { whole.max(1) } else { len };
        let (block, axis) = match [height, width] {
            [WHOLE, WHOLE] if self.has_one_scale() => (BlockShape::Tensor, -1),
            [1, WHOLE] => (BlockShape::Row, -1),
            [1, len] => (BlockShape::Group(len), -1),
            [len, 1] if len != WHOLE => (BlockShape::Group(len), -2),
            _ => (BlockShape::Tile(stated(height, rows), stated(width, cols)), -1),
        };
        let scheme = self.stated_scheme.unwrap_or(self.scheme(block).axis(axis));
        if scheme.block == BlockShape::Tensor {
            scales.shape.clear();
        }
        Ok((scheme, [codes, scales]))
    }

    /// All the elements of the plain tensor, in row-major order.
    pub fn read(&self, context: &ScopedContext<'_>, to: DType) -> Result<narrowcast::Tensor> {
        let ([grid, blocks], [mut for_codes, mut for_scales]) = (
            [self.grid(), self.grid().in_blocks(self.block)]
                .map(|grid| [grid.matrices, grid.rows, grid.cols]),
            [vec![], vec![]],
        );
        let scales = if self.has_one_scale() {
            self.scales.0.read_as(self.scales.1, &[], &mut for_scales)?.as_strided(&blocks, &[0; 3], 0)?
        } else {
            self.scales.0.read_as(self.scales.1, &blocks, &mut for_scales)?
        };
        let first = if matches!(to, DType::F16 | DType::BF16) { to } else { DType::F32 };
        let codes = self.codes.0.read_bytes(&mut for_codes)?;
        let values =
            self.with_parts(context, (codes, &grid), scales, |parts| context.dequantize(parts, first))?;
        if first == to && !self.is_transposed {
            return Ok(values);
        }
        let order = if self.is_transposed { [0, 2, 1] } else { [0, 1, 2] };
        Ok(context.cast(&values.view().transpose(&order)?, to, CastOptions::new())?)
    }

    /// One scale can serve a whole stack of matrices.
    fn has_one_scale(&self) -> bool {
        self.scales.0.spec.len() == 1
    }

    /// Gives `work` some codes and their scales as the library takes them, from how they are stored.
    fn with_parts<R>(
        &self,
        context: &ScopedContext<'_>,
        (codes, shape): (&mut [u8], &[usize]),
        scales: TensorView<'_>,
        work: impl FnOnce(&QuantizedView<'_>) -> narrowcast::Result<R>,
    ) -> Result<R> {
        let (element, [height, width]) = (self.codes.1, self.block);
        if element == DType::I4 {
            flip_int4_offset(codes);
        }
        let codes = TensorView::from_bytes(element, codes, shape)?;
        let parts = QuantizedView::new(self.scheme(BlockShape::Tile(height, width)), codes, scales);
        Ok(match self.tensor_scale {
            TensorScale::None => work(&parts),
            TensorScale::Times(factor, _) => work(&parts.with_tensor_scale(Some(factor))),
            TensorScale::Over(divisor, _) => {
                with_divisor(context, parts.with_tensor_scale(Some(divisor.recip())), divisor, work)
            }
        }?)
    }

    /// With the usual rule for its type of scale. Dequantizing does not depend on the rule.
    fn scheme(&self, block: BlockShape) -> Scheme {
        let rule = match self.scales.1 {
            DType::F8E8M0 => ScaleRule::Floor,
            DType::F8E4M3Fn => ScaleRule::TwoLevel,
            _ => ScaleRule::Ratio,
        };
        Scheme::new(self.codes.1, block, rule).scale_dtype(self.scales.1)
    }
}

/// Whether `range` starts within a block of `len`, and goes on into the next.
fn leaves_a_cut_block(range: &Range<usize>, len: usize) -> bool {
    !range.start.is_multiple_of(len) && range.start / len != (range.end - 1) / len
}
