//! What each command does to a tensor, and what it reports.

pub mod backends;
pub mod cast;
pub mod dequantize;
pub mod diff;
mod errors;
mod narrowing;
mod patterns;
pub mod quantize;
pub mod quantize_gguf;
pub mod scan;

use narrowcast::Stats;

/// How many of the tensors that fare worst are named.
const WORST: usize = 3;

pub enum Verdict {
    Clean,
    Problems,
}

fn not_finite(stats: &Stats) -> usize {
    stats.nan_count + stats.pos_inf_count + stats.neg_inf_count
}

/// The largest finite magnitude.
fn amax(stats: &Stats) -> f64 {
    stats.min.zip(stats.max).map_or(0.0, |(min, max)| max.abs().max(min.abs()))
}
