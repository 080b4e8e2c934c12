//! A quantized weight whose parts fit together, and the reading of its values.

use anyhow::Result;
use narrowcast::{
    BlockShape, CastOptions, DType, QuantizedView, ScaleRule, Scheme, ScopedContext, TensorView,
    TensorViewMut,
};

use crate::files::pieces::{Grid, Piece};
use crate::files::tensor::{Region, Tensor};

/// compressed-tensors stores an int4 as itself plus 8, which is its two's complement with the top bit flipped.
pub fn flip_int4_offset(codes: &mut [u8]) {
    codes.iter_mut().for_each(|pair| *pair ^= 0x88);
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

    /// Fills `out` with the values of `piece`, given what `open` returned and a buffer for each of those.
    pub fn read_piece(
        &self,
        context: &ScopedContext<'_>,
        ([codes, scales], [for_codes, for_scales]): (&[Region<'_>; 2], [&mut Vec<u8>; 2]),
        piece: &Piece,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        let blocks = if self.has_one_scale() { Piece::flat(1) } else { piece.in_blocks(self.block) };
        let (codes, scales) = (codes.read_bytes(piece, for_codes)?, scales.read(&blocks, for_scales)?);
        self.with_parts(context, (codes, &piece.shape()), scales, |parts| context.dequantize_into(parts, out))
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
        let element = self.codes.1;
        if element == DType::I4 {
            flip_int4_offset(codes);
        }
        let quotients: Vec<f32>;
        let (rule, scales, tensor_scale) = match self.tensor_scale {
            TensorScale::None if scales.dtype() == DType::F8E8M0 => (ScaleRule::Floor, scales, None),
            TensorScale::None => (ScaleRule::Ratio, scales, None),
            TensorScale::Times(factor, _) => (ScaleRule::TwoLevel, scales, Some(factor)),
            // Multiplying by the reciprocal would not give the bits of compressed-tensors.
            TensorScale::Over(divisor, _) => {
                let wide = context.cast(&scales, DType::F32, CastOptions::new())?.into_vec::<f32>()?;
                quotients = wide.into_iter().map(|scale| scale / divisor).collect();
                (ScaleRule::Ratio, TensorView::new(&quotients, scales.shape())?, None)
            }
        };
        let scheme = Scheme::new(element, BlockShape::Tile(self.block[0], self.block[1]), rule)
            .scale_dtype(scales.dtype());
        let codes = TensorView::from_bytes(element, codes, shape)?;
        Ok(work(&QuantizedView::new(scheme, codes, scales).with_tensor_scale(tensor_scale))?)
    }
}
