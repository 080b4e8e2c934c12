//! What becomes of one tensor.

use std::ops::Add;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::checkpoint::pieces::{Cutter, Grid};
use crate::checkpoint::tensor::{Region, Spec, Tensor};
use crate::workers::Workers;

pub trait Task: Sync {
    /// The outputs go to this tensor's shard.
    fn source(&self) -> &Tensor;

    fn outputs(&self) -> Vec<Spec>;

    /// Fills a region for each output, which comes as one row of its own type.
    fn run(&self, workers: &Workers, outputs: &[Region<'_>]) -> Result<Tally>;
}

/// What a task has to report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Tally {
    /// Finite values that were too large for the new type.
    pub overflowed: usize,
    /// NaNs and infinities that dequantizing gave, or infinities that a cast to float8 made finite.
    pub not_finite: usize,
    /// The sums of the squared errors, and of the squared values.
    pub error: f64,
    pub energy: f64,
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            overflowed: self.overflowed + other.overflowed,
            not_finite: self.not_finite + other.not_finite,
            error: self.error + other.error,
            energy: self.energy + other.energy,
        }
    }
}

/// Leaves a tensor as it is.
pub struct Keep<'a>(pub &'a Tensor);

impl Task for Keep<'_> {
    fn source(&self) -> &Tensor {
        self.0
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![self.0.spec.clone()]
    }

    fn run(&self, workers: &Workers, outputs: &[Region<'_>]) -> Result<Tally> {
        let Spec { dtype, .. } = self.0.spec;
        let source = self.0.open(dtype, Grid::flat(self.0.spec.len()))?;
        workers.each_piece(
            &Cutter::flat(self.0.spec.len()),
            |piece, buffers| outputs[0].write(piece, source.read_bytes(piece, &mut buffers.values)?),
            |(), ()| (),
        )?;
        Ok(Tally::default())
    }
}
