//! What `diff` found, as text and as JSON. The names of the fields are an interface.

use anyhow::Result;
use narrowcast::{DType, Difference};
use narrowcast_checkpoint::values::Values;
use serde::Serialize;

use crate::terminal::{counted, say, say_findings, say_worst};

#[derive(Serialize)]
pub struct Report<'a> {
    pub problems: Vec<Problem<'a>>,
    /// Further files of weights, which were not compared.
    left_out: Vec<String>,
    summary: Summary,
    /// Worst first.
    tensors: Vec<Row<'a>>,
}

#[derive(Serialize)]
pub struct Problem<'a> {
    kind: Kind,
    tensor: &'a str,
    message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    OnlyInA,
    OnlyInB,
    Shape,
    Type,
    NonFinite,
}

#[derive(Serialize)]
struct Summary {
    tensors: usize,
    changed_tensors: usize,
    /// Integers are left out of the whole, since one table of positions would outweigh all the weights.
    #[serde(flatten)]
    whole: Errors,
    changed_relative_error: f64,
}

#[derive(Serialize)]
pub struct Row<'a> {
    name: &'a str,
    shape: &'a [usize],
    /// For a quantized weight, the type of its codes.
    dtype_a: &'static str,
    dtype_b: &'static str,
    #[serde(flatten)]
    errors: Errors,
    #[serde(skip)]
    found: (Difference, usize),
    #[serde(skip)]
    has_floats: bool,
}

#[derive(Serialize)]
struct Errors {
    /// Against a reference of zeros it is infinite, which JSON has as null.
    relative_error: f64,
    rms_error: f64,
    max_abs_error: f64,
    non_finite_count: usize,
}

impl Errors {
    /// Of tensors taken together, each with its number of elements.
    fn new(parts: impl IntoIterator<Item = (Difference, usize)>) -> Self {
        let (mut sums, mut count) = (Difference::default(), 0);
        for (part, len) in parts {
            sums.merge(part);
            count += len;
        }
        Self {
            relative_error: sums.relative_error(),
            rms_error: sums.rms_error(count),
            max_abs_error: sums.max_abs_error,
            non_finite_count: sums.non_finite_count,
        }
    }
}

impl<'a> Problem<'a> {
    pub fn new(kind: Kind, tensor: &'a str, message: impl Into<String>) -> Self {
        Self { kind, tensor, message: message.into() }
    }
}

impl<'a> Row<'a> {
    pub fn new(name: &'a str, pair: [&'a Values<'a>; 2], difference: Difference) -> Self {
        let [dtype_a, dtype_b] = pair.map(|values| match values {
            Values::Plain(tensor) => tensor.spec.dtype.name(),
            Values::Quantized(weight, _) => weight.codes.1.name(),
        });
        let (spec, found) = (pair[0].spec(), (difference, pair[0].spec().len()));
        let has_floats = spec.dtype.is_float() || spec.dtype == DType::Complex64;
        Self { name, shape: &spec.shape, dtype_a, dtype_b, errors: Errors::new([found]), found, has_floats }
    }

    fn is_changed(&self) -> bool {
        self.errors.max_abs_error > 0.0 || self.errors.non_finite_count > 0
    }

    fn cells(&self) -> [String; 7] {
        let Errors { relative_error, rms_error, max_abs_error, .. } = self.errors;
        let [relative, rms, max] = [relative_error, rms_error, max_abs_error].map(digits);
        [
            self.name.into(),
            self.dtype_a.into(),
            self.dtype_b.into(),
            format!("{:?}", self.shape),
            relative,
            rms,
            max,
        ]
    }
}

impl<'a> Report<'a> {
    pub fn new(mut tensors: Vec<Row<'a>>, mut problems: Vec<Problem<'a>>, left_out: Vec<String>) -> Self {
        for Row { name, errors, .. } in tensors.iter().filter(|row| row.errors.non_finite_count > 0) {
            let places = counted(errors.non_finite_count, "place");
            problems.push(Problem::new(
                Kind::NonFinite,
                name,
                format!("a NaN or an infinity differs in {places}"),
            ));
        }
        let floats = || tensors.iter().filter(|row| row.has_floats);
        let summary = Summary {
            tensors: tensors.len(),
            changed_tensors: tensors.iter().filter(|row| row.is_changed()).count(),
            whole: Errors::new(floats().map(|row| row.found)),
            changed_relative_error: Errors::new(floats().filter(|row| row.is_changed()).map(|row| row.found))
                .relative_error,
        };
        tensors.sort_by(|Row { errors: a, .. }, Row { errors: b, .. }| {
            (b.non_finite_count > 0)
                .cmp(&(a.non_finite_count > 0))
                .then(b.relative_error.total_cmp(&a.relative_error))
        });
        Self { problems, left_out, summary, tensors }
    }

    pub fn say(&self, is_in_full: bool) -> Result<()> {
        let problems =
            self.problems.iter().map(|Problem { tensor, message, .. }| format!("{tensor}: {message}"));
        say_findings("problem", problems, is_in_full)?;
        say_findings("not compared", self.left_out.iter(), is_in_full)?;
        let heading = ["tensor", "A", "B", "shape", "relative error", "RMS error", "largest error"];
        say_worst(heading, 4, || self.tensors.iter().map(Row::cells), is_in_full)?;
        let Summary { tensors, changed_tensors, ref whole, changed_relative_error } = self.summary;
        let (tensors, problems) = (counted(tensors, "tensor"), counted(self.problems.len(), "problem"));
        say(format_args!("Compared {tensors} and found {changed_tensors} changed, with {problems}."))?;
        let [all, changed, rms, max] =
            [whole.relative_error, changed_relative_error, whole.rms_error, whole.max_abs_error].map(digits);
        say(format_args!(
            "Relative error: {all} in all, and {changed} in the changed tensors. RMS error: {rms}. Largest error: {max}."
        ))
    }
}

/// Seven significant ones.
fn digits(number: f64) -> String {
    if number == 0.0 { "0".into() } else { format!("{number:.6e}") }
}
