//! `dequantize`: from any known layout to a plain model.

mod task;

use anyhow::{Result, ensure};
use narrowcast::DType;
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::layouts::{config, llama4};
use narrowcast_checkpoint::values::{Values, main_type};

pub use self::task::Dequantize;
use super::Verdict;
use super::cast::Cast;
use super::narrowing::{overflows, underflows};
use crate::arguments;
use crate::convert::task::Step;
use crate::convert::{Account, Change, Conversion, Guard, Outcome, Reason};
use crate::terminal::{counted, listed};
use crate::workers::Workers;

pub fn run(
    &arguments::Dequantize { to, ref writing }: &arguments::Dequantize,
    workers: &Workers,
) -> Result<Verdict> {
    let checkpoint = writing.open_input()?;
    let values = checkpoint.models.iter().map(|model| Values::all(model, &writing.input, Some(to)));
    let values = values.collect::<Result<Vec<_>>>()?;
    let count = values.iter().flatten().filter(|values| values.is_quantized()).count();
    ensure!(
        count > 0,
        "{}: it has no quantized weights; `narrowcast cast` changes the type of plain ones",
        writing.input.display()
    );
    let models = checkpoint.models.iter().zip(&values).map(|(model, all)| change(model, all, to));
    let command = format!("dequantize --to {to}");
    let (models, files) = (models.collect::<Result<_>>()?, &checkpoint.other_files());
    let conversion = Conversion { writing, command, models, companions: Vec::new(), files };
    conversion.run(workers, Guard::new(writing), &Summary { count, to })?;
    Ok(Verdict::Clean)
}

fn change<'a>(model: &'a Model, all: &'a [Values<'a>], to: DType) -> Result<Change<'a>> {
    if !all.iter().any(Values::is_quantized) {
        return Ok(Change::none(model, |_| Reason::NothingQuantized));
    }
    let (mut steps, mut experts) = (Vec::new(), Vec::new());
    // What a model keeps in a type of its own, such as a router's f32 bias, stays so.
    let (main_type, should_restack) = (main_type(model, all), llama4::should_restack(model));
    // The order of the tasks is that of the file, which must stay the same for an earlier release's run to be resumed.
    for values in in_file_order(all) {
        let dtype = values.spec().dtype;
        match (should_restack.then(|| llama4::slot(&values.spec().name)).flatten(), values) {
            (Some(slot), _) => experts.push((slot, values)),
            (None, Values::Quantized(..)) => {
                steps.push(Step::new(Dequantize::weight(values), Reason::Quantized))
            }
            (None, Values::Plain(tensor)) => steps.push(match () {
                () if !dtype.is_float() => Step::keep(tensor, Reason::NotFloat),
                () if dtype == to => Step::keep(tensor, Reason::SameType),
                () if Some(dtype) != main_type => Step::keep(tensor, Reason::OtherType),
                () => Step::new(Cast { tensor, to }, Reason::MainType),
            }),
        }
    }
    steps.extend(
        Dequantize::stacks(experts, to)?.into_iter().map(|stack| Step::new(stack, Reason::Restacked)),
    );

    let mut config = model.config.clone();
    if let Some(config) = &mut config {
        config::remove_quantization(config);
        config::set_dtype(config, to);
    }
    Ok(Change { model, steps, config, is_requantized: true })
}

/// The quantized weights by the names of their codes, and then the plain tensors.
fn in_file_order<'a>(all: &'a [Values<'a>]) -> Vec<&'a Values<'a>> {
    let mut order = Vec::from_iter(all);
    order.sort_by_key(|values| (!values.is_quantized(), &values.stored().spec.name));
    order
}

/// Of the weights that were dequantized to a type as wide as `to`.
pub fn warnings(outcome: &Outcome, to: DType) -> Vec<String> {
    let not_finite = outcome.total(|tally| tally.not_finite).map(|(count, names)| {
        let (values, names) = (counted(count, "value"), listed(&names));
        format!("{values} came out NaN or infinite, from {names}; `narrowcast scan` of the input says why")
    });
    not_finite.into_iter().chain(overflows(outcome, to)).chain(underflows(outcome)).collect()
}

struct Summary {
    count: usize,
    to: DType,
}

impl Account for Summary {
    fn warnings(&self, outcome: &Outcome) -> Vec<String> {
        warnings(outcome, self.to)
    }

    fn summary(&self, outcome: &Outcome, is_dry_run: bool) -> Vec<String> {
        let verb = if is_dry_run { "Would dequantize" } else { "Dequantized" };
        vec![format!("{verb} {} to {}: {}.", counted(self.count, "weight"), self.to, outcome.sizes())]
    }
}
