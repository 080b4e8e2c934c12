//! The `ignore` list, which tells a loader the Linear layers that are not quantized.
//!
//! Whole names would miss, because loaders add and move prefixes. So each pattern is the shortest end of a name that
//! no quantized layer has.

use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};

use regex_lite::escape;

use super::linear::{TOWERS, fused_names, is_in_tower, mixture};

/// Levels that loaders put in and take out.
const WRAPPERS: [&str; 3] = ["model", "vision_model", "text_model"];
const ANY_INDEX: &str = r"\d+";

/// Patterns for the layers `left`, which match none of `quantized`, under the names that servers give them too.
pub fn patterns(left: &[&str], quantized: &[&str]) -> BTreeSet<String> {
    // Hashes take a tenth of the memory of the text. A collision would only make a pattern longer.
    let (hasher, mut taken) = (RandomState::new(), HashSet::new());
    let mut quantized_names = HashSet::new();
    for layer in quantized {
        for name in fused_names(layer).chain([layer.to_string()]).chain(mixture(layer).map(String::from)) {
            if quantized_names.insert(hasher.hash_one(&name)) {
                taken.extend(suffixes(&name).map(|suffix| hasher.hash_one(suffix)));
            }
        }
    }
    let pattern = |name: &str, end: &str| {
        let suffix = suffixes(name).find(|suffix| !taken.contains(&hasher.hash_one(suffix)))?;
        Some(format!(r"re:(.*\.)?{}{end}", with_wrappers(&suffix)))
    };

    // A head that is tied to the embedding is in no checkpoint.
    let mut patterns = BTreeSet::from_iter((!quantized.contains(&"lm_head")).then(|| "lm_head".to_owned()));
    let are_towers_plain = !quantized.iter().any(|layer| is_in_tower(layer));
    for &layer in left.iter().filter(|layer| **layer != "lm_head") {
        if are_towers_plain && is_in_tower(layer) {
            patterns.insert(format!(r"re:(.*\.)?({}).*", TOWERS.join("|")));
        } else if let Some(all_experts) = mixture(layer).and_then(|experts| pattern(experts, r"(\..*)?$")) {
            // Servers ask about experts under names of their own, such as `experts.0.gate_proj`.
            patterns.insert(all_experts);
        } else {
            patterns.insert(pattern(layer, "$").unwrap_or_else(|| layer.into()));
            patterns.extend(fused_names(layer).filter_map(|fused| pattern(&fused, "$")));
        }
    }
    patterns
}

/// A pattern for one layer, whatever loaders put before its name.
pub fn target(layer: &str) -> String {
    let whole = suffixes(layer).last().unwrap_or_else(|| escape(layer));
    format!(r"re:(.*\.)?{}$", with_wrappers(&whole))
}

fn is_index(part: &str) -> bool {
    part.parse::<u64>().is_ok()
}

/// The ends of a name as regular expressions, shortest first: for any indices, and then for its own.
fn suffixes(layer: &str) -> impl Iterator<Item = String> {
    let parts: Vec<_> = layer.split('.').filter(|part| !WRAPPERS.contains(part)).collect();
    [true, false].into_iter().flat_map(move |any_index| {
        let piece = |part: &&str| if any_index && is_index(part) { ANY_INDEX.into() } else { escape(part) };
        let pieces: Vec<_> = parts.iter().map(piece).collect();
        let starts = (0..parts.len()).rev().filter(|&start| !is_index(parts[start]));
        starts.map(|start| pieces[start..].join(r"\.")).collect::<Vec<_>>()
    })
}

/// Allows for a wrapper at each level that lies above the repeated blocks.
fn with_wrappers(suffix: &str) -> String {
    let parts: Vec<_> = suffix.split(r"\.").collect();
    let index = parts.iter().position(|part| *part == ANY_INDEX || is_index(part));
    let (above, rest) = parts.split_at(index.unwrap_or(parts.len()).saturating_sub(1));
    let wrapper = format!(r"\.(({})\.)*", WRAPPERS.join("|"));
    above.iter().map(|part| format!("{part}{wrapper}")).collect::<String>() + &rest.join(r"\.")
}
