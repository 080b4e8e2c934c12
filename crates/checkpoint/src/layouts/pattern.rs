//! The patterns of `--ignore` and `--include`.

use std::fmt;
use std::str::FromStr;

use regex_lite::{Error, Regex, escape};

#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    regex: Regex,
}

impl Pattern {
    /// By the name of a tensor, or by that of its layer.
    pub fn matches(&self, name: &str) -> bool {
        self.regex.is_match(parent(name)) || self.regex.is_match(name)
    }

    /// Whether it matches for the sake of the tensor's own layer, and not of a module that holds that layer.
    pub fn names_the_layer(&self, name: &str) -> bool {
        self.matches(name) && !self.regex.is_match(parent(parent(name)))
    }
}

fn parent(name: &str) -> &str {
    name.rsplit_once('.').map_or("", |(parent, _)| parent)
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
