//! What becomes of one tensor.

use std::ops::Add;

use anyhow::Result;
use narrowcast::{Context, GgufFormat, Stats, TensorView};
use narrowcast_checkpoint::files::pieces::Piece;
use narrowcast_checkpoint::files::tensor::{Region, Spec, Tensor};
use serde::{Deserialize, Serialize};

use super::Reason;
use crate::workers::{Buffers, Workers};

pub struct Assignment<'a> {
    pub task: Box<dyn Task + 'a>,
    pub reason: Reason<'a>,
}

impl<'a> Assignment<'a> {
    pub fn new(task: impl Task + 'a, reason: Reason<'a>) -> Self {
        Self { task: Box::new(task), reason }
    }

    /// Leaves a tensor as it is.
    pub fn keep(tensor: &'a Tensor, reason: Reason<'a>) -> Self {
        Self::new(Keep(tensor), reason)
    }
}

pub trait Task: Sync {
    /// What reports call it.
    fn action(&self) -> &'static str;

    /// The outputs go to this tensor's shard.
    fn source(&self) -> &Tensor;

    /// All the tensors whose elements it converts. Scales are not among them.
    fn sources(&self) -> Vec<&Tensor> {
        vec![self.source()]
    }

    /// The bytes that it reads, for showing progress.
    fn input_len(&self) -> u64 {
        self.sources().iter().map(|source| source.spec.byte_len()).sum()
    }

    fn outputs(&self) -> Vec<Spec>;

    /// The format of its outputs, if their bytes are blocks.
    fn blocks(&self) -> Option<GgufFormat> {
        None
    }

    /// Fills a region for each output, which comes as one row of its own type.
    fn run(&self, workers: &Workers, outputs: &[Region<'_>]) -> Result<Tally>;
}

/// What a task has to report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Tally {
    /// Finite values that were too large for the new type, and infinities that it made finite.
    pub overflowed: usize,
    /// NaNs and infinities that dequantizing gave.
    pub not_finite: usize,
    /// Those that a plain tensor of the input has, and that look like damage.
    pub not_finite_in_input: usize,
    /// Values that were too small for the new type and became zero.
    pub vanished: usize,
    /// The elements of the tensor, if any vanished.
    pub len: usize,
    /// Tensors that lost too much of their RMS to the new type.
    pub lossy: usize,
    /// The sums of the squared errors, and of the squared values.
    pub error: f64,
    pub energy: f64,
}

impl Tally {
    /// For a piece `x` of the plain tensor `spec`.
    pub fn of_input(context: &Context, spec: &Spec, x: &TensorView<'_>) -> Result<Self> {
        if !spec.dtype.is_float() {
            return Ok(Self::default());
        }
        let Stats { nan_count, pos_inf_count, neg_inf_count, .. } = context.stats(x)?;
        // A mask holds -Inf on purpose, and is never a layer's weight.
        let masked = if spec.layer_and_leaf().1 == "weight" { neg_inf_count } else { 0 };
        Ok(Self { not_finite_in_input: nan_count + pos_inf_count + masked, ..Self::default() })
    }

    /// The RMS of the errors over that of the values, if anything but zeros was quantized.
    pub fn relative_error(&self) -> Option<f64> {
        (self.energy > 0.0).then(|| (self.error / self.energy).sqrt())
    }

    /// For a whole tensor of `len` elements.
    pub fn among(self, len: usize) -> Self {
        Self { len: if self.vanished > 0 { len } else { 0 }, ..self }
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            overflowed: self.overflowed + other.overflowed,
            not_finite: self.not_finite + other.not_finite,
            not_finite_in_input: self.not_finite_in_input + other.not_finite_in_input,
            lossy: self.lossy + other.lossy,
            vanished: self.vanished + other.vanished,
            len: self.len + other.len,
            error: self.error + other.error,
            energy: self.energy + other.energy,
        }
    }
}

struct Keep<'a>(&'a Tensor);

impl Task for Keep<'_> {
    fn action(&self) -> &'static str {
        "keep"
    }

    fn source(&self) -> &Tensor {
        self.0
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![self.0.spec.clone()]
    }

    fn blocks(&self) -> Option<GgufFormat> {
        self.0.blocks
    }

    fn run(&self, workers: &Workers, outputs: &[Region<'_>]) -> Result<Tally> {
        let source = self.0.open_elements()?;
        let output = outputs[0].seen_as(source.dtype, source.grid);
        let work = |piece: &Piece, buffers: &mut Buffers| {
            let x = source.read(piece, &mut buffers.values)?;
            output.write(piece, x.as_bytes()?)?;
            Tally::of_input(&workers.context, &self.0.spec, &x)
        };
        workers.each_piece(&source.cut(workers.room()), work, Add::add)
    }
}
