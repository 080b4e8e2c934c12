//! The warnings of a run, any one of which fails it under `--strict`.

use std::fmt::Display;

use anyhow::{Result, ensure};

use crate::arguments::Writing;
use crate::terminal::{counted, warn};

pub struct Warnings {
    pub given: Vec<String>,
    is_strict: bool,
}

impl Warnings {
    pub fn new(writing: &Writing) -> Self {
        Self { given: Vec::new(), is_strict: writing.strict }
    }

    /// Prints it at once, since the run may be long.
    pub fn add(&mut self, warning: impl Display) {
        warn(format_args!("warning: {warning}"));
        self.given.push(warning.to_string());
    }

    pub fn check(&self) -> Result<()> {
        let warnings = counted(self.given.len(), "warning");
        ensure!(
            !self.is_strict || self.given.is_empty(),
            "{warnings} under --strict, so nothing was written"
        );
        Ok(())
    }
}
