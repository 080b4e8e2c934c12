//! Converts one matrix to another of GGUF's types.

use std::ops::Add;

use anyhow::{Context as _, Result, ensure};
use narrowcast::{DType, Error, GgufFormat, QuantizedView, TensorView, TensorViewMut};
use narrowcast_checkpoint::files::format::Format;
use narrowcast_checkpoint::files::pieces::{Piece, Stack};
use narrowcast_checkpoint::files::tensor::{Region, Spec, Tensor};
use narrowcast_checkpoint::values::Values;

use super::importance::{Entry, Importance};
use crate::commands::errors::{NOT_FINITE, measure};
use crate::commands::{narrowing, not_finite};
use crate::convert::task::{Tally, Task};
use crate::workers::{Buffers, Workers};

pub struct Convert<'a> {
    values: &'a Values<'a>,
    format: Format,
    output: Spec,
    importance: Option<Entry<'a>>,
}

impl<'a> Convert<'a> {
    pub fn new(values: &'a Values<'a>, format: Format, importance: Option<&'a Importance>) -> Result<Self> {
        let Spec { name, shape, .. } = values.spec();
        let importance = importance
            .and_then(|all| all.entry(name, Stack::of(shape).cols))
            .filter(|_| format.blocks().is_some());
        Ok(Self { values, format, output: format.spec(name, shape)?, importance })
    }
}

impl Task for Convert<'_> {
    fn action(&self) -> &'static str {
        if self.blocks().is_some() { "quantize" } else { "cast" }
    }

    fn source(&self) -> &Tensor {
        self.values.stored()
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![self.output.clone()]
    }

    fn blocks(&self) -> Option<GgufFormat> {
        self.format.blocks()
    }

    fn run(&self, workers: &Workers, outputs: &[Region<'_>]) -> Result<Tally> {
        let (context, reader, spec) = (&workers.context, self.values.open()?, self.values.spec());
        let output = outputs[0].seen_as(self.output.dtype, Stack::of(&self.output.shape));
        let work = |piece: &Piece, Buffers { values, codes, scales, spare }: &mut Buffers| {
            let x = reader.read(context, piece, values, [codes, scales])?;
            let cols = self.format.elements(piece.cols.start)..self.format.elements(piece.cols.end);
            let stored = Piece { cols, ..piece.clone() };
            let bytes = output.room(&stored, codes);
            let tally = match self.format {
                Format::Plain(to) => {
                    ensure!(
                        not_finite(&context.stats(&x)?) == 0,
                        "it holds NaN or Inf; `narrowcast scan` shows where"
                    );
                    let tally = narrowing::cast(context, &x, to, bytes, spare)?;
                    let lost = context.difference(&x, &TensorView::from_bytes(to, bytes, x.shape())?)?;
                    Tally { error: lost.squared_error, energy: lost.squared_reference, ..tally }
                }
                Format::Gguf(format) => {
                    let importance = self.importance.map(|entry| entry.read(piece)).transpose()?;
                    let (importance, shape) = (importance.as_deref().map(TensorView::from), &stored.shape());
                    let out = &mut TensorViewMut::from_bytes(DType::U8, bytes, shape)?;
                    match context.quantize_gguf_into(&x, format, importance.as_ref(), out) {
                        Err(Error::NotFinite { .. }) => anyhow::bail!(NOT_FINITE),
                        done => done.with_context(|| format!("in the rows from {}", piece.rows.start))?,
                    }
                    measure(
                        context,
                        (&x, DType::F32),
                        &QuantizedView::from_gguf(format, out.written()?),
                        spare,
                    )?
                }
            };
            output.write(&stored, bytes).map(|()| tally)
        };
        let cutter = self.values.cut(Stack::of(&spec.shape), [1, self.format.unit().0], workers.room());
        let tally = workers.each_piece(&cutter, work, Add::add)?;
        self.importance.iter().try_for_each(Entry::check_unchanged)?;
        let is_lossy = self.blocks().is_none() && tally.relative_error() > Some(narrowing::MOST_LOSS);
        Ok(Tally { lossy: is_lossy.into(), ..tally.among(spec.len()) })
    }
}
