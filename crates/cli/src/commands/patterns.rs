//! Which tensors `--ignore` and `--include` mean.

use std::borrow::Cow;

use anyhow::Result;
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::layouts::pattern::Pattern;
use narrowcast_checkpoint::layouts::{config, llama4};

use crate::arguments::Fault;
use crate::convert::Guard;

/// By any name under which a user sees the tensor: in its own file, in the whole pipeline, or as one of Llama 4's stacks.
pub fn matches(pattern: &Pattern, model: &Model, name: &str) -> bool {
    let stack =
        llama4::is_llama4(model).then(|| llama4::slot(name)).flatten().map(|slot| Cow::from(slot.stack));
    let full_name = model.component.is_some().then(|| model.full_name(name));
    pattern.matches(name) || stack.into_iter().chain(full_name).any(|name| pattern.matches(&name))
}

pub fn any_matches(patterns: &[Pattern], model: &Model, name: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, model, name))
}

/// `models` holds each model with the names of its tensors.
pub fn check_ignore<'a, Names: Iterator<Item = &'a String>>(
    ignore: &[Pattern],
    models: impl Iterator<Item = (&'a Model, Names)> + Clone,
    guard: &mut Guard<'_>,
) -> Result<()> {
    for pattern in ignore {
        let finds = |(model, mut names): (&Model, Names)| {
            // It is the custom to ignore the head, but one that is tied to the embedding is not in the checkpoint.
            let means_tied_head = config::may_tie_head(model) && pattern.matches("lm_head.weight");
            means_tied_head || names.any(|name| matches(pattern, model, name))
        };
        if !models.clone().any(finds) {
            guard.refuse(Fault::Unmatched, format_args!("--ignore {pattern} matches no layer"))?;
        }
    }
    Ok(())
}

/// The option with each of its patterns, as in a command.
pub fn spelled(option: &str, patterns: &[Pattern]) -> String {
    patterns.iter().map(|pattern| format!(" {option} {pattern}")).collect()
}
