//! Casts one tensor.

use std::ops::Add;

use anyhow::Result;
use narrowcast::DType;
use narrowcast_checkpoint::files::pieces::{Cutter, Stack};
use narrowcast_checkpoint::files::tensor::{Region, Spec, Tensor};

use crate::commands::narrowing;
use crate::convert::task::{Tally, Task};
use crate::workers::Workers;

pub struct Cast<'a> {
    pub tensor: &'a Tensor,
    pub to: DType,
}

impl Task for Cast<'_> {
    fn action(&self) -> &'static str {
        "cast"
    }

    fn source(&self) -> &Tensor {
        self.tensor
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![Spec { dtype: self.to, ..self.tensor.spec.clone() }]
    }

    fn run(&self, workers: &Workers, outputs: &[Region<'_>]) -> Result<Tally> {
        let spec = &self.tensor.spec;
        let source = self.tensor.open(spec.dtype, Stack::flat(spec.len()))?;
        let tally = workers.each_piece(
            &Cutter::flat(spec.len()),
            |piece, buffers| {
                let (x, bytes) =
                    (source.read(piece, &mut buffers.values)?, outputs[0].room(piece, &mut buffers.spare));
                let tally = narrowing::cast(&workers.context, &x, self.to, bytes, &mut buffers.codes)?;
                outputs[0].write(piece, bytes)?;
                Ok(tally + Tally::of_input(&workers.context, spec, &x)?)
            },
            Add::add,
        )?;
        Ok(tally.among(spec.len()))
    }
}
