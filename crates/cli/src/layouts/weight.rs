//! A quantized weight whose parts fit together, and the reading of its values.

use anyhow::Result;
use narrowcast::{
    BlockShape, CastOptions, Context, DType, QuantizedView, ScaleRule, Scheme, TensorView, TensorViewMut,
};

use crate::checkpoint::pieces::{Cut, Grid, Piece};
use crate::checkpoint::tensor::{Region, Tensor};
use crate::workers::{Buffers, Workers, sized};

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

    /// Hands `take` each piece of the values, in the type `to`, with two spare buffers.
    pub fn each_piece<T: Default + Send>(
        &self,
        workers: &Workers,
        cut: Cut,
        to: DType,
        take: impl Fn(&Piece, &TensorView<'_>, [&mut Vec<u8>; 2]) -> Result<T> + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> Result<T> {
        let grid = self.grid();
        let regions = [
            self.codes.0.open(self.codes.1, grid)?,
            self.scales.0.open(self.scales.1, grid.in_blocks(self.block))?,
        ];
        workers.each_piece(
            &cut(grid, self.block, workers.room()),
            |piece, buffers| {
                let len = self.dequantize(&workers.context, &regions, piece, to, buffers)?;
                take(
                    piece,
                    &TensorView::from_bytes(to, &buffers.values[..len], &piece.shape())?,
                    [&mut buffers.spare, &mut buffers.codes],
                )
            },
            merge,
        )
    }

    /// Leaves the values at the start of their buffer, and returns their length.
    fn dequantize(
        &self,
        context: &Context,
        [codes, scales]: &[Region<'_>; 2],
        piece: &Piece,
        to: DType,
        buffers: &mut Buffers,
    ) -> Result<usize> {
        let (element, bytes) = (codes.dtype, codes.read_bytes(piece, &mut buffers.codes)?);
        if element == DType::I4 {
            flip_int4_offset(bytes);
        }
        let codes = TensorView::from_bytes(element, bytes, &piece.shape())?;
        // One scale can serve a whole stack of matrices.
        let blocks = if self.scales.0.spec.len() == 1 { Piece::flat(1) } else { piece.in_blocks(self.block) };
        let mut scales = scales.read(&blocks, &mut buffers.scales)?;

        let quotients: Vec<f32>;
        let (rule, tensor_scale) = match self.tensor_scale {
            TensorScale::None if scales.dtype() == DType::F8E8M0 => (ScaleRule::Floor, None),
            TensorScale::None => (ScaleRule::Ratio, None),
            TensorScale::Times(factor, _) => (ScaleRule::TwoLevel, Some(factor)),
            // Multiplying by the reciprocal would not give the bits of compressed-tensors.
            TensorScale::Over(divisor, _) => {
                let wide = context.cast(&scales, DType::F32, CastOptions::new())?;
                quotients = wide.as_slice::<f32>()?.iter().map(|scale| scale / divisor).collect();
                scales = TensorView::new(&quotients, wide.shape())?;
                (ScaleRule::Ratio, None)
            }
        };
        let scheme = Scheme::new(element, BlockShape::Tile(self.block[0], self.block[1]), rule)
            .scale_dtype(scales.dtype());
        let values = sized(&mut buffers.values, piece.len() * to.bits() / 8);
        let quantized = QuantizedView::new(scheme, codes, scales).with_tensor_scale(tensor_scale);
        context.dequantize_into(&quantized, &mut TensorViewMut::from_bytes(to, values, &piece.shape())?)?;
        Ok(values.len())
    }
}
