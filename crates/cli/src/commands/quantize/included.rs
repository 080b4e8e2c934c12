//! Refuses an `--include` that does nothing, or that takes layers which a loader would misread.

use std::collections::BTreeMap;

use anyhow::Result;
use narrowcast_checkpoint::layouts::config::is_decoder;
use narrowcast_checkpoint::layouts::kinds::is_token_embedding;
use narrowcast_checkpoint::layouts::pattern::Pattern;

use super::choice::{Choice, Decision};
use super::eligibility::objection;
use crate::arguments::{Fault, SchemeName};
use crate::commands::patterns;
use crate::convert::{Guard, Reason};
use crate::terminal::listed;

pub fn check_pattern(pattern: &Pattern, choices: &[Choice<'_>], guard: &mut Guard<'_>) -> Result<()> {
    let matches = |model, (values, _): &Decision<'_>| patterns::matches(pattern, model, &values.spec().name);
    if choices.iter().any(|choice| choice.quantized.iter().any(|decision| matches(choice.model, decision))) {
        return Ok(());
    }
    let left = choices.iter().flat_map(|choice| choice.left.iter().map(|decision| (choice.model, decision)));
    // A weight explains more than the bias beside it.
    let example = left
        .filter(|&(model, decision)| matches(model, decision))
        .min_by_key(|(_, (values, _))| values.spec().shape.len() < 2);
    let cause = match example {
        Some((model, (values, reason))) => {
            let name = model.full_name(&values.spec().name);
            format!("--include {pattern} quantizes nothing: `{name}` stays as it is ({reason})")
        }
        None => format!("--include {pattern} matches no layer"),
    };
    guard.refuse(Fault::Unmatched, cause)
}

pub fn check_layers(
    choice: &Choice<'_>,
    scheme: SchemeName,
    is_for_servers: bool,
    guard: &mut Guard<'_>,
) -> Result<()> {
    let mut by_cause: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (values, _) in choice.quantized.iter().filter(|(_, reason)| *reason == Reason::Included) {
        let layer = values.spec().layer_and_leaf().0;
        let cause = match objection(choice.model, layer) {
            Some(Reason::Reworked { .. }) => "transformers reworks the layers of this type of model",
            _ if !is_for_servers => continue,
            Some(Reason::Embedding) if is_decoder(choice.model) && is_token_embedding(layer) => {
                "SGLang takes the codes of a language model's embedding for values; see --transformers-only"
            }
            Some(Reason::Head) if scheme == SchemeName::Fp8Block => {
                "vLLM and SGLang take no blocks in a head; use fp8-row, or see --transformers-only"
            }
            Some(Reason::Router) => {
                "vLLM and SGLang read a router's weight as it is stored; see --transformers-only"
            }
            Some(Reason::Conv1D) => {
                "vLLM and SGLang transpose Conv1D layers without their scales; see --transformers-only"
            }
            _ => continue,
        };
        by_cause.entry(cause).or_default().push(choice.model.full_name(layer));
    }
    by_cause.iter().try_for_each(|(cause, layers)| {
        guard.refuse(Fault::Unloadable, format_args!("{} would not load rightly, as {cause}", listed(layers)))
    })
}
