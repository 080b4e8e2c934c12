//! What `scan` found, as text and as JSON. The names of the fields are an interface.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::path::Path;

use anyhow::Result;
use indicatif::DecimalBytes;
use narrowcast::{DType, Stats};
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::tensor::Tensor;
use serde::Serialize;

use crate::terminal::{counted, say, say_findings, say_worst};

#[derive(Default, Serialize)]
pub struct Report<'a> {
    pub problems: Vec<Finding<'a>>,
    warnings: Vec<Finding<'a>>,
    left_out: Vec<LeftOut>,
    summary: Summary,
    pub tensors: Vec<Row<'a>>,
    /// The model that findings are now about.
    #[serde(skip)]
    pub model: Option<&'a Model>,
    /// Its first file, if it is a companion. Then its tensors may have the names of the main model's.
    #[serde(skip)]
    pub companion: Option<&'a Path>,
}

/// A file that may hold weights, and that was not checked.
#[derive(Serialize)]
struct LeftOut {
    file: String,
    reason: String,
}

#[derive(Default, Serialize)]
struct Summary {
    files: usize,
    tensors: usize,
    quantized_weights: usize,
    bytes: u64,
}

#[derive(Serialize)]
pub struct Finding<'a> {
    kind: Kind,
    tensor: Cow<'a, str>,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    NonFinite,
    NonFiniteScale,
    MissingScale,
    Misshapen,
    MissingTensor,
    MissingComponent,
    NegativeScale,
    ZeroScale,
    UnreadableFile,
    OverflowsF16,
    UnknownLayout,
}

#[derive(Serialize)]
pub struct Row<'a> {
    pub name: Cow<'a, str>,
    pub file: String,
    pub dtype: &'static str,
    pub shape: Vec<usize>,
    /// The type that the counts and the range are of, where bytes or words hold codes.
    pub read_as: &'static str,
    pub nan_count: usize,
    pub pos_inf_count: usize,
    pub neg_inf_count: usize,
    /// Of the first NaN or infinity: counted through the whole tensor, and along each axis.
    pub first_bad_index: Option<usize>,
    pub first_bad_position: Option<Vec<usize>>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub overflows_f16: bool,
}

impl<'a> Finding<'a> {
    pub fn new(kind: Kind, tensor: &'a str, message: String) -> Self {
        Self { kind, tensor: tensor.into(), message, file: None }
    }
}

impl<'a> Row<'a> {
    pub fn new(model: &Model, tensor: &'a Tensor, read_as: DType, stats: &Stats) -> Self {
        let (Tensor { spec, shard, .. }, shape) = (tensor, tensor.spec.value_shape(tensor.blocks));
        let first_bad_index = stats
            .first_non_finite
            .map(|index| if spec.dtype == DType::Complex64 { index / 2 } else { index });
        let position = |index: usize| {
            let along = |axis: usize| index / shape[axis + 1..].iter().product::<usize>() % shape[axis];
            (0..spec.shape.len()).map(along).collect()
        };
        Self {
            name: model.full_name(&spec.name),
            file: model.shards[*shard].name.display().to_string(),
            dtype: tensor.format().name(),
            read_as: read_as.name(),
            nan_count: stats.nan_count,
            pos_inf_count: stats.pos_inf_count,
            neg_inf_count: stats.neg_inf_count,
            first_bad_index,
            first_bad_position: first_bad_index.map(position),
            min: stats.min,
            max: stats.max,
            overflows_f16: false,
            shape,
        }
    }

    /// NaNs and infinities count first, and then the largest magnitude of a plain float.
    fn badness(&self) -> (usize, bool, f64) {
        let largest =
            [self.min, self.max].into_iter().flatten().fold(0.0, |largest, end| end.abs().max(largest));
        let is_wide_float =
            self.read_as.parse().is_ok_and(|dtype: DType| dtype.is_float() && dtype.bits() > 8);
        (self.nan_count + self.pos_inf_count + self.neg_inf_count, is_wide_float, largest)
    }

    fn cells(&self) -> [String; 8] {
        let number = |value: Option<f64>| match value {
            None => "-".into(),
            Some(value) if value.fract() == 0.0 && value.abs() < 1e6 => value.to_string(),
            Some(value) if (1e-2..1e4).contains(&value.abs()) => format!("{value:.4}"),
            Some(value) => format!("{value:.3e}"),
        };
        [
            self.name.to_string(),
            if self.read_as == self.dtype {
                self.dtype.into()
            } else {
                format!("{} in {}", self.read_as, self.dtype)
            },
            format!("{:?}", self.shape),
            self.nan_count.to_string(),
            (self.pos_inf_count + self.neg_inf_count).to_string(),
            self.first_bad_position.as_ref().map_or("-".into(), |position| format!("{position:?}")),
            number(self.min),
            number(self.max),
        ]
    }
}

impl<'a> Report<'a> {
    pub fn count(&mut self, model: &Model, quantized_weights: usize) {
        self.summary.files += model.shards.len();
        self.summary.tensors += model.tensors.len();
        self.summary.quantized_weights += quantized_weights;
        self.summary.bytes += model.byte_len();
    }

    pub fn problem(&mut self, finding: Finding<'a>) {
        self.problems.push(self.placed(finding));
    }

    /// For something that a sound model can have.
    pub fn warning(&mut self, finding: Finding<'a>) {
        self.warnings.push(self.placed(finding));
    }

    fn placed(&self, finding: Finding<'a>) -> Finding<'a> {
        let shard =
            self.model.and_then(|model| Some(&model.shards[model.tensors.get(&*finding.tensor)?.shard]));
        let file = self.companion.map(|first| shard.map_or(first, |shard| &shard.name).display().to_string());
        let full_name = self.model.map(|model| model.full_name(&finding.tensor).into_owned().into());
        Finding { file, tensor: full_name.unwrap_or(finding.tensor), ..finding }
    }

    pub fn leave_out(&mut self, file: &Path, reason: &str) {
        self.left_out.push(LeftOut { file: file.display().to_string(), reason: reason.into() });
    }

    pub fn say(&self, is_in_full: bool) -> Result<()> {
        for (label, findings) in [("problem", &self.problems), ("warning", &self.warnings)] {
            let lines = findings.iter().map(|Finding { tensor, message, file, .. }| {
                let parts = [file.as_deref().unwrap_or(""), tensor, message];
                parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
            });
            say_findings(label, lines, is_in_full)?;
        }
        let left_out = self.left_out.iter().map(|LeftOut { file, reason }| format!("{file}: {reason}"));
        say_findings("left out", left_out, is_in_full)?;
        let mut rows = Vec::from_iter(&self.tensors);
        if !is_in_full {
            rows.sort_by(|a, b| b.badness().partial_cmp(&a.badness()).unwrap_or(Ordering::Equal));
        }
        let heading = ["tensor", "type", "shape", "NaN", "Inf", "first bad", "min", "max"];
        say_worst(heading, 3, || rows.iter().map(|row| row.cells()), is_in_full)?;
        let Summary { files, tensors, quantized_weights, bytes } = self.summary;
        say(format_args!(
            "{} and {} in {} ({}, {}, {}).",
            counted(self.problems.len(), "problem"),
            counted(self.warnings.len(), "warning"),
            counted(tensors, "tensor"),
            counted(quantized_weights, "quantized weight"),
            counted(files, "file"),
            DecimalBytes(bytes),
        ))
    }
}
