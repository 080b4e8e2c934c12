//! The patterns of `--ignore`.

use std::fmt;
use std::str::FromStr;

use regex_lite::{Error, Regex, escape};

use crate::files::tensor::Spec;

#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    regex: Regex,
}

impl Pattern {
    /// By the name of the layer, or by that of its weight.
    pub fn matches(&self, weight: &Spec) -> bool {
        self.regex.is_match(weight.layer_and_leaf().0) || self.regex.is_match(&weight.name)
    }
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let regex = match text.strip_prefix("re:") {
            // From the start of the name, as in compressed-tensors.
            Some(regex) => format!("^(?:{regex})"),
            None => format!(r"(?:^|\.){}(?:$|\.)", escape(text.trim_matches('.')).replace(r"\*", ".*")),
        };
        Ok(Self { text: text.into(), regex: Regex::new(&regex)? })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
