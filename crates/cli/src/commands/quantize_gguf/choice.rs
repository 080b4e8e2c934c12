//! The format of each tensor: from the options, or else from the recipe, and then fitted to its rows.

use std::collections::BTreeMap;

use anyhow::Result;
use narrowcast_checkpoint::container::gguf::Notes;
use narrowcast_checkpoint::files::format::Format;
use narrowcast_checkpoint::values::Values;

use super::exempt::Exemptions;
use super::recipes::{Recipe, fitted};
use super::rules::{Facts, Matrix, Role, departure};
use crate::arguments::{Fault, Gguf};
use crate::convert::{Guard, Reason};
use crate::terminal::{counted, listed};

pub struct Choice<'a> {
    pub values: &'a Values<'a>,
    pub format: Format,
    pub reason: Reason<'a>,
}

impl Choice<'_> {
    pub fn is_converted(&self) -> bool {
        self.format != self.values.stored().format()
    }
}

/// One for each tensor, in the order of the output.
pub fn choose<'a>(
    values: &'a [Values<'a>],
    notes: &Notes,
    (recipe, options): (&Recipe, &Gguf),
    guard: &mut Guard<'_>,
) -> Result<Vec<Choice<'a>>> {
    let mut values = Vec::from_iter(values);
    // The sort is stable, and they come in the order of their names.
    match options.keep_split {
        true => values.sort_by_key(|values| (values.stored().shard, values.stored().offset)),
        false => values.sort_by_key(|values| layer_of(&values.spec().name)),
    }
    let roles = || values.iter().map(|values| Role::of(&values.spec().name));
    let facts = Facts::new(notes, options.imatrix.is_some());
    let exemptions = Exemptions::new(&facts.architecture);
    let mut chooser = Chooser {
        values: [0, roles().filter(|&role| role == Role::Values).count() as u64],
        downs: [0, facts.layers],
        is_tied: !roles().any(|role| role == Role::Head),
        matched: vec![false; options.tensor_type.len()],
        recipe,
        options,
        facts,
    };
    let choices = Vec::from_iter(values.iter().map(|&values| match exemptions.reason(values.spec()) {
        Some(reason) => Choice { values, format: values.stored().format(), reason },
        None => chooser.next(values),
    }));
    for ((pattern, _), _) in options.tensor_type.iter().zip(chooser.matched).filter(|pair| !pair.1) {
        guard.refuse(
            Fault::Unmatched,
            format_args!("--tensor-type {pattern} decides the type of no matrix"),
        )?;
    }
    warn_of_fallbacks(&choices, guard);
    Ok(choices)
}

fn layer_of(name: &str) -> Option<u64> {
    name.strip_prefix("blk.")?.split('.').next()?.parse().ok()
}

struct Chooser<'a> {
    recipe: &'a Recipe,
    options: &'a Gguf,
    facts: Facts,
    is_tied: bool,
    /// How many matrices of these two roles the rules have seen, and how many there are. As in llama.cpp, one whose type
    /// an option gives is not counted.
    values: [u64; 2],
    downs: [u64; 2],
    /// Whether each `--tensor-type` has decided something.
    matched: Vec<bool>,
}

impl Chooser<'_> {
    fn next<'a>(&mut self, values: &'a Values<'a>) -> Choice<'a> {
        let (name, shape) = (&*values.spec().name, &values.spec().shape);
        let (role, columns) = (Role::of(name), shape[shape.len() - 1]);
        let (wanted, reason) = match self.requested(name, role) {
            Some(format) => (format, Reason::Requested { format }),
            None => {
                let format = self.by_recipe(name, role, columns);
                (format, Reason::Recipe { format })
            }
        };
        let format = fitted(wanted, columns);
        Choice {
            values,
            format,
            reason: if format == wanted { reason } else { Reason::Fallback { formats: [wanted, format] } },
        }
    }

    fn requested(&mut self, name: &str, role: Role) -> Option<Format> {
        let Gguf { output_tensor_type, token_embedding_type, ref tensor_type, pure, .. } = *self.options;
        let pattern = tensor_type.iter().position(|(pattern, _)| pattern.is_match(name));
        let own = match role {
            Role::Head => output_tensor_type,
            // A second table of tokens can be given a type of its own.
            Role::Tokens if name == "token_embd.weight" || pattern.is_none() => token_embedding_type,
            _ => None,
        };
        let by_pattern =
            || pattern.inspect(|&index| self.matched[index] = true).map(|index| tensor_type[index].1);
        let has_rules = !pure && self.recipe.format.blocks().is_some();
        own.or_else(by_pattern)
            .or(output_tensor_type.filter(|_| role == Role::Tokens && self.is_tied && has_rules))
    }

    fn by_recipe(&mut self, name: &str, role: Role, columns: usize) -> Format {
        let count = |seen: &mut [u64; 2]| std::mem::replace(seen, [seen[0] + 1, seen[1]]);
        let (role, place) = match role {
            Role::Tokens if self.is_tied => (Role::Head, [0; 2]),
            Role::Values => (role, count(&mut self.values)),
            // A layer with experts has several.
            Role::Down if self.facts.experts > 1 => (role, [layer_of(name).unwrap_or(0), self.downs[1]]),
            Role::Down => (role, count(&mut self.downs)),
            _ => (role, [0; 2]),
        };
        let departure = departure(self.recipe, &self.facts, &Matrix { name, role, columns, place });
        departure.filter(|_| !self.options.pure).map_or(self.recipe.format, Format::Gguf)
    }
}

fn warn_of_fallbacks(choices: &[Choice<'_>], guard: &mut Guard<'_>) {
    let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for choice in choices.iter().filter(|choice| matches!(choice.reason, Reason::Fallback { .. })) {
        by_reason.entry(choice.reason.to_string()).or_default().push(&choice.values.spec().name);
    }
    for (reason, names) in by_reason {
        guard.warn(format_args!("{} in {reason}: {}", counted(names.len(), "tensor"), listed(&names)));
    }
}
