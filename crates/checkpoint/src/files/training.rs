//! Tells the state of a training run from weights. An optimizer's moments are far smaller than any weight, and its
//! counters must stay exact.

use std::path::Path;

use super::names::lowered;

const FILE_WORDS: [&str; 6] = ["optimizer", "optimizers", "optim", "scheduler", "scaler", "rng"];
const FILE_PHRASES: [&str; 4] = ["random_states", "training_state", "trainer_state", "train_state"];
/// Parts of the names of tensors, from torch's optimizers and from optax.
const TENSOR_WORDS: [&str; 9] = [
    "optimizer",
    "optimizer_state",
    "optim",
    "opt_state",
    "max_exp_avg_sq",
    "exp_inf",
    "momentum_buffer",
    "square_avg",
    "acc_delta",
];

pub fn is_state_file(path: &Path) -> bool {
    let name = lowered(path);
    name.split(|letter: char| !letter.is_alphabetic()).any(|word| FILE_WORDS.contains(&word))
        || FILE_PHRASES.iter().any(|phrase| name.contains(phrase))
}

pub fn is_state_tensor(name: &str) -> bool {
    name.split(['.', '/']).any(|part| TENSOR_WORDS.contains(&part) || part.starts_with("exp_avg"))
}
