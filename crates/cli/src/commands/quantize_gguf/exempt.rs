//! Which tensors keep their type, whatever the recipe.

use narrowcast_checkpoint::files::tensor::Spec;

use crate::convert::Reason;

/// The parts of names that exempt a matrix in one architecture.
pub struct Exemptions(Vec<&'static str>);

impl Exemptions {
    pub fn new(architecture: &str) -> Self {
        let lines = include_str!("exempt.txt").lines().filter_map(|line| line.split_once(' '));
        Self(
            lines
                .filter(|line| ["*", architecture].contains(&line.0))
                .flat_map(|line| line.1.split(' '))
                .collect(),
        )
    }

    /// Why the values `spec` stay as they are, if they do.
    pub fn reason(&self, spec @ Spec { name, dtype, shape }: &Spec) -> Option<Reason<'static>> {
        let matches =
            |part: &&str| part.strip_prefix('^').map_or(name.contains(part), |start| name.starts_with(start));
        match () {
            // To ggml, leading axes of length 1 do not count.
            () if shape.iter().rev().skip(1).all(|&len| len == 1) => Some(Reason::NotMatrix),
            () if !name.ends_with("weight") => Some(Reason::NotWeight),
            () if self.0.iter().any(matches) => Some(Reason::Exempt),
            () if !(dtype.is_float() && matches!(dtype.bits(), 16 | 32)) => {
                Some(Reason::UnsupportedType { dtype: *dtype })
            }
            () if spec.len() == 0 => Some(Reason::Empty),
            () => None,
        }
    }
}
