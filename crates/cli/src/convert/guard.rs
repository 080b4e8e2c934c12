//! Refuses what would give a damaged result, unless `--allow` names its kind, and keeps the warnings of a run.

use std::fmt::{self, Display};

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;

use crate::arguments::{Fault, Writing};
use crate::terminal::{counted, warn};

pub struct Guard<'a> {
    writing: &'a Writing,
    pub warnings: Vec<String>,
}

impl<'a> Guard<'a> {
    pub fn new(writing: &'a Writing) -> Self {
        Self { writing, warnings: Vec::new() }
    }

    /// An error that names the override, or a warning if the override is given.
    pub fn refuse(&mut self, fault: Fault, cause: impl Display) -> Result<()> {
        self.check(fault, &cause)?;
        self.warn(cause);
        Ok(())
    }

    /// Like `refuse`, but silent about what is allowed.
    pub fn check(&self, fault: Fault, cause: impl Display) -> Result<()> {
        if !self.writing.common.allows(fault) {
            bail!("{cause}{}", fault.how_to_allow());
        }
        Ok(())
    }

    /// For where the command does less than it was asked, so that the result is right. It prints at once, since the
    /// run may be long.
    pub fn warn(&mut self, warning: impl Display) {
        warn(format_args!("warning: {warning}"));
        self.warnings.push(warning.to_string());
    }

    pub fn check_strict(&self) -> Result<()> {
        let warnings = counted(self.warnings.len(), "warning");
        ensure!(
            !self.writing.strict || self.warnings.is_empty(),
            "{warnings} under --strict, so nothing was written"
        );
        Ok(())
    }
}

impl Fault {
    /// What follows the cause in a refusal.
    pub fn how_to_allow(self) -> String {
        format!(". To go on all the same, pass --allow {self}")
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().unwrap_or_default().get_name())
    }
}
