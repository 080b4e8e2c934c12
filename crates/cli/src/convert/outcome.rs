//! What a conversion found as it ran.

use super::receipts::Tallies;
use super::task::Tally;

/// In a dry run, it has the sizes alone.
#[derive(Default)]
pub struct Outcome {
    /// By the label of the tensor that each task read, where there was anything to count.
    pub tallies: Tallies,
    /// Bytes in all the tensors that are read, and in all that are written.
    pub byte_lens: [u64; 2],
    /// How many shards were kept from an earlier run.
    pub resumed: usize,
}

impl Outcome {
    pub fn sum(&self) -> Tally {
        self.tallies.values().fold(Tally::default(), |sum, &tally| sum + tally)
    }

    /// The sum of a count and the tensors that add to it, unless it is zero.
    pub fn total(&self, count: impl Fn(&Tally) -> usize) -> Option<(usize, Vec<&str>)> {
        let names: Vec<_> =
            self.tallies.iter().filter(|(_, tally)| count(tally) > 0).map(|(name, _)| &**name).collect();
        (!names.is_empty()).then(|| (count(&self.sum()), names))
    }

    /// Such as "269.03 MB to 162.83 MB".
    pub fn sizes(&self) -> String {
        let [before, after] = self.byte_lens.map(indicatif::DecimalBytes);
        format!("{before} to {after}")
    }
}
