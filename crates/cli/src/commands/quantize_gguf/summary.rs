//! What `quantize` says at the end of a run on a GGUF file.

use std::collections::BTreeMap;

use narrowcast::DType;

use super::choice::Choice;
use crate::arguments::Fault;
use crate::commands::{errors, narrowing};
use crate::convert::{Outcome, Reporter};

pub struct Summary {
    recipe: &'static str,
    /// How many tensors are converted to each format.
    counts: BTreeMap<&'static str, usize>,
}

impl Summary {
    pub fn new(recipe: &'static str, choices: &[Choice<'_>]) -> Self {
        let mut counts = BTreeMap::new();
        for choice in choices.iter().filter(|choice| choice.is_converted()) {
            *counts.entry(choice.format.name()).or_default() += 1;
        }
        Self { recipe, counts }
    }
}

impl Reporter for Summary {
    fn faults(&self, outcome: &Outcome) -> Vec<(Fault, String)> {
        let mut faults = narrowing::faults(outcome, DType::F16);
        faults.extend(narrowing::damaged_input(outcome).map(|cause| (Fault::NonFinite, cause)));
        faults
    }

    fn summary(&self, outcome: &Outcome, is_dry_run: bool) -> Vec<String> {
        let mut lines = errors::summary(self.counts.values().sum(), self.recipe, outcome, is_dry_run);
        let counts = Vec::from_iter(self.counts.iter().map(|(format, count)| format!("{count} in {format}")));
        lines.insert(1, format!("Formats: {}.", counts.join(", ")));
        lines
    }
}
