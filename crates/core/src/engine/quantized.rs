//! Quantizing and dequantizing under any scheme. This is where GGUF's formats part from the others.

use narrowcast_dispatch::verify::Call;

use super::Engine;
use super::scale::{BlockQuantize, Grid, Scale, Scaling, Stored, TensorScale};
use crate::fill::Job;
use crate::{DType, Result, TensorView, TensorViewMut};

/// The blocks of a tensor.
#[derive(Clone, Copy)]
pub enum Blocks {
    /// Their scales lie in a tensor of their own.
    Scaled(Grid),
    /// They hold their own scales.
    #[cfg(feature = "gguf")]
    Gguf(crate::GgufFormat),
}

impl Blocks {
    /// Those of so many such tensors, end to end.
    pub fn repeated(self, count: usize) -> Self {
        match self {
            Self::Scaled(grid) => Self::Scaled(grid.repeated(count)),
            #[cfg(feature = "gguf")]
            Self::Gguf(_) => self,
        }
    }
}

/// Its outputs are the scales and then the codes.
pub enum Quantize<'a> {
    Scaled(BlockQuantize<'a>),
    /// A job whose one output is the codes.
    #[cfg(feature = "gguf")]
    WithoutScales(&'a dyn Job),
}

// SAFETY: the job within keeps the promise, and scales that it does not get have no bytes, which is asserted.
unsafe impl Job for Quantize<'_> {
    fn call(&self) -> Call {
        match self {
            Self::Scaled(job) => job.call(),
            #[cfg(feature = "gguf")]
            Self::WithoutScales(job) => job.call(),
        }
    }

    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        match self {
            Self::Scaled(job) => job.run(engine, outs),
            #[cfg(feature = "gguf")]
            Self::WithoutScales(job) => {
                assert!(outs[0].bytes.is_empty());
                job.run(engine, &mut outs[1..])
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Dequantize<'a> {
    pub blocks: Blocks,
    pub codes: &'a TensorView<'a>,
    pub scales: &'a TensorView<'a>,
    pub tensor_scale: Option<TensorScale>,
}

// SAFETY: the jobs that it runs keep the promise.
unsafe impl Job for Dequantize<'_> {
    fn call(&self) -> Call {
        Call { operator: "Dequantize", input: self.codes.dtype() }
    }

    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let Self { blocks, codes, scales, tensor_scale } = *self;
        match blocks {
            Blocks::Scaled(grid) => {
                let stored = Stored { scales, zeros: None, first: 0, precision: DType::F32, tensor_scale };
                Scale { operator: "Dequantize", op: Scaling::Dequantize, x: codes, grid, stored }
                    .run(engine, outs)
            }
            #[cfg(feature = "gguf")]
            Blocks::Gguf(format) => super::gguf::DequantizeGguf { format, blocks: codes }.run(engine, outs),
        }
    }
}
