//! Deliberate mistakes, to prove that the checks can fail. Only the feature `faulty` can plant one.

/// What a faulty backend gets wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It never saturates into E4M3FN.
    Cast,
    /// It finds no infinity.
    IsInf,
    /// It skips the last element of each row.
    ReduceMax,
    /// Of equal values in a row, it picks the one at the wrong end.
    ArgMax,
    /// It rounds stochastically with the bits of the next element.
    Stochastic,
    /// It counts NaNs as +Inf.
    Stats,
    /// It takes the wrong side of a difference for the reference.
    Difference,
    /// It ignores zero points when it quantizes.
    Quantize,
    /// It takes the MX rule `even` for `floor`.
    ScaleRule,
    /// It ignores the importance when it quantizes to a GGUF format.
    Gguf,
    /// It copies zeros.
    Copy,
    /// Its elementwise kernels panic.
    Panic,
}
