//! Which of a model's tensors are cast, and what its config then says.

use anyhow::{Result, ensure};
use narrowcast::DType;
use narrowcast_checkpoint::files::json::Object;
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::tensor::{Spec, Tensor};
use narrowcast_checkpoint::files::training::is_state_tensor;
use narrowcast_checkpoint::layouts::config::{self, needs_bf16, set_dtype, state_dtype};
use narrowcast_checkpoint::layouts::recognise::{Recognised, recognise};
use narrowcast_checkpoint::values::main_type;

use super::Cast;
use super::trial::Trial;
use crate::arguments::{self, Fault};
use crate::commands::patterns;
use crate::convert::task::Assignment;
use crate::convert::{Change, Guard, Reason};
use crate::terminal::listed;
use crate::workers::Workers;

pub fn change<'a>(
    model: &'a Model,
    arguments: &arguments::Cast,
    workers: &Workers,
    guard: &mut Guard<'_>,
) -> Result<Change<'a>> {
    let (to, quantized) = (arguments.to, recognise(model)?);
    ensure!(
        to.bits() > 8 || quantized.weights.is_empty(),
        "it is quantized ({}), so plain tensors in {to} would pass for codes that have lost their scales",
        listed(&Vec::from_iter(quantized.weights.keys()))
    );
    let specs = model.tensors.values().map(|tensor| &tensor.spec);
    let own_type = main_type(
        model,
        specs.filter(|spec| !quantized.parts.contains(&*spec.name) && !is_state_tensor(&spec.name)),
    );
    let decide =
        |tensor: &'a Tensor| (tensor, reason(model, &tensor.spec, (&quantized, own_type), arguments));
    let mut decisions = Vec::from_iter(model.tensors.values().map(decide));
    let trial = Trial { workers, to, options: &arguments.writing.common };
    trial.spare(model, &mut decisions, Reason::Float, guard)?;

    let mut config = model.config.clone();
    if let Some(config) = &mut config {
        let has = |reason| decisions.iter().any(|decision| decision.1 == reason);
        let mut weights = quantized.weights.values().flatten();
        let is_bound = to != DType::BF16
            && weights.any(|weight| {
                weight.scales.is_some_and(|scales| needs_bf16(model, weight.codes.1.dtype(), scales.1))
            });
        match () {
            () if is_bound || (!has(Reason::Float) && has(Reason::Ignored)) => {}
            // No model computes in float8, so its loader should go on as it did.
            () if to.bits() == 8 || !trial.may_load_in(model, &decisions, guard)? => {
                keep_dtype(model, config, own_type)
            }
            () if decisions.iter().any(|(_, reason)| reason.keeps_a_float()) => state_dtype(config, to),
            () => set_dtype(config, to),
        }
    }
    let assignment = |(tensor, reason)| match reason {
        Reason::Float => Assignment::new(Cast { tensor, to }, reason),
        _ => Assignment::keep(tensor, reason),
    };
    Ok(Change {
        model,
        assignments: decisions.into_iter().map(assignment).collect(),
        config,
        is_requantized: false,
    })
}

/// From its name and its type.
fn reason(
    model: &Model,
    Spec { name, dtype, .. }: &Spec,
    (quantized, own_type): (&Recognised<'_>, Option<DType>),
    arguments::Cast { to, ignore, writing }: &arguments::Cast,
) -> Reason<'static> {
    // A power of two with no sign is a scale, and FP6 and FP4 are codes, whatever their names.
    let is_never_values = *dtype == DType::F8E8M0 || dtype.is_sub_byte();
    match () {
        () if quantized.weights.contains_key(&**name) => Reason::Quantized,
        () if quantized.parts.contains(&**name) => Reason::Scale,
        () if !dtype.is_float() => Reason::NotFloat,
        () if is_never_values || (dtype.bits() == 8 && !quantized.weights.is_empty()) => Reason::MayBeCodes,
        () if patterns::any_matches(ignore, model, name) => Reason::Ignored,
        () if dtype == to => Reason::SameType,
        () if to.bits() > dtype.bits() || writing.common.allows(Fault::Precision) => Reason::Float,
        () if is_state_tensor(name) => Reason::TrainingState,
        () if own_type.is_some_and(|own| dtype.bits() > own.bits()) => Reason::Wider,
        () => Reason::Float,
    }
}

fn keep_dtype(model: &Model, config: &mut Object, own_type: Option<DType>) {
    if config::dtype(model).is_none_or(|stated| stated.bits() <= 8) {
        state_dtype(config, own_type.unwrap_or(DType::F32));
    }
}
