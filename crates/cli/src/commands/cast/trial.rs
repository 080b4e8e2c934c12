//! Tries a cast before anything is written, to find the tensors that the new type cannot hold.

use anyhow::{Context, Result};
use narrowcast::{DType, Difference, TensorView};
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::pieces::{Cutter, Piece, Stack};
use narrowcast_checkpoint::files::tensor::{Tensor, sized};
use rayon::prelude::*;

use crate::arguments::{Common, Fault};
use crate::commands::narrowing::{self, MOST_LOSS};
use crate::convert::{Guard, Reason};
use crate::terminal::{counted, listed};
use crate::workers::{Buffers, Workers, progress};

/// Elements that are enough to clear nearly any tensor for a wide type.
const SAMPLE: usize = 4096;
/// Half the least subnormal of f16, which is more than that of any other wide type.
const HALF_A_STEP: f64 = 1.0 / (1 << 25) as f64;

pub type Decision<'a> = (&'a Tensor, Reason<'a>);

pub struct Trial<'a> {
    pub workers: &'a Workers,
    pub to: DType,
    pub options: &'a Common,
}

#[derive(Default)]
struct Damage {
    /// How many values would become infinite or be clamped.
    out_of_range: usize,
    difference: Difference,
}

impl Trial<'_> {
    /// Takes back each decision to cast, which has the reason `planned`, that would ruin its tensor.
    ///
    /// A loader widens float8 again, so there a tensor that is too large can keep its type too. In a wide type the
    /// loader would overflow in our place, so that is left for the run to refuse.
    pub fn spare<'a>(
        &self,
        model: &Model,
        decisions: &mut [Decision<'a>],
        planned: Reason<'a>,
        guard: &mut Guard<'_>,
    ) -> Result<()> {
        let is_tried = |(tensor, reason): &Decision<'a>| *reason == planned && self.narrows(tensor);
        let tried = decisions.iter().filter(|decision| is_tried(decision));
        let bar = progress(tried.map(|(tensor, _)| tensor.spec.byte_len()).sum())?;
        decisions.par_iter_mut().filter(|decision| is_tried(decision)).try_for_each(|(tensor, reason)| {
            if self.to.bits() == 8 || !self.is_cleared_by_sample(tensor)? {
                *reason = self.objection(tensor, self.to.bits() == 8)?.unwrap_or(planned);
            }
            bar.inc(tensor.spec.byte_len());
            anyhow::Ok(())
        })?;
        drop(bar);
        for (reason, fault) in [(Reason::OutOfRange, Fault::Overflow), (Reason::Lossy, Fault::Precision)] {
            let names = names(model, decisions.iter().filter(|decision| decision.1 == reason));
            if !names.is_empty() {
                let (tensors, to, names) = (counted(names.len(), "tensor"), self.to, listed(&names));
                guard.warn(format_args!(
                    "{tensors} will not be cast to {to} ({reason}): {names}. --allow {fault} casts such too"
                ));
            }
        }
        Ok(())
    }

    /// Whether the config may name the new type. transformers casts to that type all that we leave as it is.
    pub fn may_load_in(
        &self,
        model: &Model,
        decisions: &[Decision<'_>],
        guard: &mut Guard<'_>,
    ) -> Result<bool> {
        let mut ruined = Vec::new();
        for decision @ (tensor, reason) in decisions {
            let is_loaded = reason.keeps_a_float() && *reason != Reason::TrainingState;
            if is_loaded && self.narrows(tensor) && self.objection(tensor, true)?.is_some() {
                ruined.push(decision);
            }
        }
        if !ruined.is_empty() {
            let (to, names) = (self.to, listed(&names(model, ruined.iter().copied())));
            guard
                .warn(format_args!("the config keeps its type, because in {to} a loader would ruin {names}"));
        }
        Ok(ruined.is_empty())
    }

    fn narrows(&self, tensor: &Tensor) -> bool {
        self.to != tensor.spec.dtype && self.to.bits() <= tensor.spec.dtype.bits()
    }

    fn objection(&self, tensor: &Tensor, minds_range: bool) -> Result<Option<Reason<'static>>> {
        let Damage { out_of_range, difference } = self.damage(tensor, tensor.spec.len())?;
        Ok(match out_of_range {
            1.. if minds_range && !self.options.allows(Fault::Overflow) => Some(Reason::OutOfRange),
            0 if narrowing::is_lossy(&difference) && !self.options.allows(Fault::Precision) => {
                Some(Reason::Lossy)
            }
            _ => None,
        })
    }

    /// In a wide type, a value loses at most a 256th of itself or half a step. So the rest cannot tip the balance if the
    /// sample is large enough to make up for half a step in every element.
    fn is_cleared_by_sample(&self, tensor: &Tensor) -> Result<bool> {
        let sample = self.damage(tensor, tensor.spec.len().min(SAMPLE))?.difference;
        let most_error = sample.squared_error + tensor.spec.len() as f64 * HALF_A_STEP.powi(2);
        Ok(most_error <= MOST_LOSS.powi(2) * sample.squared_reference)
    }

    /// Of the first `len` elements.
    fn damage(&self, tensor: &Tensor, len: usize) -> Result<Damage> {
        let (context, to) = (&self.workers.context, self.to);
        let source = tensor.open(tensor.spec.dtype, Stack::flat(tensor.spec.len()))?;
        let work = |piece: &Piece, Buffers { values, codes, spare, .. }: &mut Buffers| {
            let (x, bytes) = (source.read(piece, values)?, sized(spare, piece.len() * to.bits() / 8));
            let tally = narrowing::cast(context, &x, to, bytes, codes)?;
            let difference = context.difference(&x, &TensorView::from_bytes(to, bytes, x.shape())?)?;
            Ok(Damage { out_of_range: tally.overflowed, difference })
        };
        let merge = |mut all: Damage, more: Damage| {
            all.difference.merge(more.difference);
            Damage { out_of_range: all.out_of_range + more.out_of_range, ..all }
        };
        self.workers
            .each_piece(&Cutter::flat(len), work, merge)
            .with_context(|| format!("`{}`", tensor.spec.name))
    }
}

fn names<'a>(model: &Model, decisions: impl Iterator<Item = &'a Decision<'a>>) -> Vec<String> {
    decisions.map(|(tensor, _)| model.full_name(&tensor.spec.name).into()).collect()
}
