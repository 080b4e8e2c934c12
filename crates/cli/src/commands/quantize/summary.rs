//! What `quantize` says at the end of a run.

use std::collections::BTreeMap;

use narrowcast::DType;

use super::choice::Choice;
use super::format::Format;
use crate::arguments::Fault;
use crate::commands::{errors, narrowing};
use crate::convert::{Outcome, Reporter};
use crate::terminal::{SHOWN, listed};

pub struct Summary {
    format: Format,
    /// How many weights are quantized.
    pub count: usize,
    /// A line for each reason for which a matrix is not.
    left: Vec<String>,
}

impl Summary {
    pub fn new(choices: &[Choice<'_>], format: Format) -> Self {
        let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for choice in choices {
            for (values, reason) in choice.left_matrices() {
                let is_dequantized = values.is_quantized() && !choice.quantized.is_empty();
                let fate = if is_dequantized { "Dequantized" } else { "Left alone" };
                by_reason
                    .entry(format!("{fate} ({reason})"))
                    .or_default()
                    .push(choice.model.full_name(&values.spec().name));
            }
        }
        let mut left =
            Vec::from_iter(by_reason.iter().map(|(reason, names)| format!("{reason}: {}.", listed(names))));
        if by_reason.values().any(|names| names.len() > SHOWN) {
            left.push("--dry-run and --json list every tensor.".into());
        }
        Self { format, count: choices.iter().map(|choice| choice.quantized.len()).sum(), left }
    }
}

impl Reporter for Summary {
    fn faults(&self, outcome: &Outcome) -> Vec<(Fault, String)> {
        // Of the types to which a weight may be dequantized, only f16 is narrow enough to lose values.
        let mut faults = narrowing::faults(outcome, DType::F16);
        faults.extend(narrowing::damaged_input(outcome).map(|cause| (Fault::NonFinite, cause)));
        faults
    }

    fn summary(&self, outcome: &Outcome, is_dry_run: bool) -> Vec<String> {
        let mut lines = Vec::new();
        if self.count > 0 {
            lines = errors::summary(self.count, self.format, outcome, is_dry_run);
            if self.format.is_packed() {
                lines.push(
                    "Four bits without calibration can cost a small model much of its quality, and the RMS error does \
                     not show that. Test the result; docs/choosing.md compares the schemes."
                        .into(),
                );
            }
        }
        // A dry run has listed them all.
        lines.extend(self.left.iter().filter(|_| !is_dry_run).cloned());
        lines
    }
}
