//! Tells a loader which layers are quantized.
//!
//! The usual target, `Linear`, would claim layers that no checkpoint shows, such as a tied head. Whole names would
//! miss, because loaders add and move prefixes. So each pattern is the shortest end of a name that settles it.

use std::collections::{BTreeSet, HashSet};

use regex_lite::escape;

use super::linear::telling_suffix;

/// Levels that loaders put in and take out.
const WRAPPERS: [&str; 3] = ["model", "vision_model", "text_model"];

pub fn targets(quantized: &[&str]) -> BTreeSet<String> {
    let suffixes = quantized.iter().filter_map(|layer| telling_suffix(layer));
    suffixes.map(|suffix| format!(r"re:(.*\.)?{}$", escape(suffix))).collect()
}

/// Patterns for the layers `left`, which match none of `quantized`.
pub fn ignore(left: &[&str], quantized: &[&str]) -> BTreeSet<String> {
    let taken: HashSet<String> = quantized.iter().flat_map(|layer| suffixes(layer)).collect();
    let pattern = |layer: &&str| match suffixes(layer).find(|suffix| !taken.contains(suffix)) {
        Some(suffix) => format!(r"re:(.*\.)?{}$", with_wrappers(&suffix)),
        None => (*layer).into(),
    };
    left.iter().filter(|layer| **layer != "lm_head").map(pattern).chain(["lm_head".into()]).collect()
}

/// The ends of a name as regular expressions, shortest first: for any indices, and then for its own.
fn suffixes(layer: &str) -> impl Iterator<Item = String> {
    let is_index = |part: &str| part.parse::<u64>().is_ok();
    let parts: Vec<_> = layer.split('.').filter(|part| !WRAPPERS.contains(part)).collect();
    [true, false].into_iter().flat_map(move |any_index| {
        let piece = |part: &&str| if any_index && is_index(part) { r"\d+".into() } else { escape(part) };
        let starts = (0..parts.len()).rev().filter(|&start| !is_index(parts[start]));
        starts
            .map(|start| parts[start..].iter().map(piece).collect::<Vec<_>>().join(r"\."))
            .collect::<Vec<_>>()
    })
}

/// Allows for a wrapper at each level that lies above the repeated blocks.
fn with_wrappers(suffix: &str) -> String {
    let parts: Vec<_> = suffix.split(r"\.").collect();
    let index = parts.iter().position(|part| *part == r"\d+" || part.parse::<u64>().is_ok());
    let (above, rest) = parts.split_at(index.unwrap_or(parts.len()).saturating_sub(1));
    let wrapper = format!(r"\.(({})\.)*", WRAPPERS.join("|"));
    above.iter().map(|part| format!("{part}{wrapper}")).collect::<String>() + &rest.join(r"\.")
}
