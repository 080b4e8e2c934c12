//! Writes one plain tensor, from one quantized weight or from the weights of several experts.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use narrowcast::{DType, Difference, TensorView};
use narrowcast_checkpoint::files::pieces::{Cut, Cutter, Piece, Stack};
use narrowcast_checkpoint::files::tensor::{Region, Spec, Tensor};
use narrowcast_checkpoint::layouts::llama4::Slot;
use narrowcast_checkpoint::values::Values;

use crate::commands::{narrowing, not_finite};
use crate::convert::task::{Tally, Task};
use crate::workers::Workers;

/// In the order in which the values are stored.
fn stored_shape<'a>(values: &'a Values<'_>) -> &'a [usize] {
    match values {
        Values::Quantized(weight, _) => &weight.shape,
        Values::Plain(tensor) => &tensor.spec.shape,
    }
}

/// With what the values lost in f16.
type Found = (Tally, Difference);

fn merged((tally, mut loss): Found, more: Found) -> Found {
    loss.merge(more.1);
    (tally + more.0, loss)
}

pub struct Dequantize<'a> {
    output: Spec,
    /// Each with the matrix and the column of the output at which it starts.
    sources: Vec<(&'a Values<'a>, [usize; 2])>,
    /// Whether the sources' rows become columns.
    is_transposed: bool,
}

impl<'a> Dequantize<'a> {
    pub fn weight(weight: &'a Values<'a>) -> Self {
        Self {
            output: weight.spec().clone(),
            sources: vec![(weight, [0, 0])],
            is_transposed: weight.is_transposed(),
        }
    }

    /// One task for each of Llama 4's stacks.
    pub fn stacks(experts: Vec<(Slot, &'a Values<'a>)>, to: DType) -> Result<Vec<Self>> {
        let mut stacks: BTreeMap<String, Vec<_>> = BTreeMap::new();
        experts
            .into_iter()
            .for_each(|(slot, source)| stacks.entry(slot.stack.clone()).or_default().push((slot, source)));
        let task = |(name, mut parts): (String, Vec<(Slot, &'a Values<'a>)>)| {
            parts.sort_by_key(|(slot, _)| (slot.expert, slot.place));
            let (members, shape) = (parts[0].0.members, stored_shape(parts[0].1));
            let fits = |(index, (slot, source)): (usize, &(Slot, &Values<'_>))| {
                (slot.expert, slot.place) == (index / members, index % members)
                    && stored_shape(source) == shape
            };
            ensure!(
                shape.len() == 2 && parts.len().is_multiple_of(members) && parts.iter().enumerate().all(fits),
                "cannot stack the experts into `{name}`: one is missing, or has another shape"
            );
            let output =
                Spec { name, dtype: to, shape: vec![parts.len() / members, shape[1], shape[0] * members] };
            let sources =
                parts.iter().map(|(slot, source)| (*source, [slot.expert, slot.place * shape[0]])).collect();
            Ok(Self { output, sources, is_transposed: true })
        };
        stacks.into_iter().map(task).collect()
    }

    fn place(
        &self,
        workers: &Workers,
        source: &Values<'_>,
        [matrix, col]: [usize; 2],
        output: &Region<'_>,
    ) -> Result<Found> {
        let (context, to) = (&workers.context, self.output.dtype);
        let write = |piece: &Piece, values: &TensorView<'_>, [bytes, spare]: [&mut Vec<u8>; 2]| {
            let not_finite = not_finite(&context.stats(values)?);
            let (mut piece, values) = if self.is_transposed {
                (piece.transposed(), values.transpose(&[1, 0])?)
            } else {
                (piece.clone(), values.clone())
            };
            piece.matrix += matrix;
            piece.cols = piece.cols.start + col..piece.cols.end + col;
            if values.dtype() == to && !self.is_transposed {
                output.write(&piece, values.as_bytes()?)?;
                return Ok((Tally { not_finite, ..Tally::default() }, Difference::default()));
            }
            let bytes = output.room(&piece, bytes);
            let tally = narrowing::cast(context, &values, to, bytes, spare)?;
            output.write(&piece, bytes)?;
            let written = TensorView::from_bytes(to, bytes, values.shape())?;
            let loss = (to == DType::F16).then(|| context.difference(&values, &written)).transpose()?;
            Ok((Tally { not_finite, ..tally }, loss.unwrap_or_default()))
        };
        // Small reads cost less than small writes, so a transpose is cut into long rows of its result.
        let cut: Cut = if self.is_transposed { Cutter::tall } else { Cutter::new };
        match source {
            // f16 has a narrow range. Going through f32 gives the same bits, and shows what falls outside it.
            Values::Quantized(weight, _) => workers.each_dequantized_piece(
                weight,
                cut,
                if to == DType::F16 { DType::F32 } else { to },
                write,
                merged,
            ),
            Values::Plain(tensor) => {
                let region = tensor.open(tensor.spec.dtype, Stack::of(&tensor.spec.shape))?;
                workers.each_piece(
                    &cut(region.grid, [1, 1], workers.room()),
                    |piece, buffers| {
                        write(
                            piece,
                            &region.read(piece, &mut buffers.values)?,
                            [&mut buffers.spare, &mut buffers.codes],
                        )
                    },
                    merged,
                )
            }
        }
    }
}

impl Task for Dequantize<'_> {
    fn action(&self) -> &'static str {
        "dequantize"
    }

    fn source(&self) -> &Tensor {
        self.sources[0].0.stored()
    }

    fn sources(&self) -> Vec<&Tensor> {
        self.sources.iter().map(|(source, _)| source.stored()).collect()
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![self.output.clone()]
    }

    fn run(&self, workers: &Workers, outputs: &[Region<'_>]) -> Result<Tally> {
        let output = outputs[0].seen_as(self.output.dtype, Stack::of(&self.output.shape));
        let mut tally = Tally::default();
        for &(source, start) in &self.sources {
            let (found, loss) = self.place(workers, source, start, &output)?;
            tally = tally + Tally { lossy: narrowing::is_lossy(&loss).into(), ..found };
        }
        Ok(tally.among(self.output.len()))
    }
}
