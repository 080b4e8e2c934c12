//! Finds the quantized weights of a model by the names and types of their parts.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use narrowcast::DType;

use super::declared::Declared;
use super::finder::{Finder, Flaw, SCALE_LEAVES, is_float8};
use super::stated;
use super::stray_scales::StrayScales;
use super::weight::{TensorScale, Weight};
use crate::files::model::Model;
use crate::files::tensor::Spec;

/// Parameters that give away a layout which is not known, most telling first.
const UNKNOWN: [(&str, &str); 11] = [
    ("g_idx", "GPTQ"),
    ("qweight", "GPTQ or AWQ"),
    ("weight_g_idx", "GPTQ's activation order"),
    ("weight_zero_point", "zero points"),
    ("pre_quant_scale", "AWQ"),
    ("weight.absmax", "bitsandbytes"),
    ("SCB", "bitsandbytes"),
    ("W_q", "HQQ"),
    ("biases", "MLX"),
    ("weight._scale", "quanto"),
    ("bitmask", "sparse storage"),
];
/// The scales of activations, for which a plain model has no use.
const ACTIVATIONS: [&str; 13] = [
    "input_scale",
    "input_scale_ub",
    "input_global_scale",
    "input_zero_point",
    "activation_scale",
    "qscale_act",
    "scale_input",
    "output_scale",
    "output_zero_point",
    "q_scale",
    "k_scale",
    "v_scale",
    "kv_scale",
];
/// By this tensor, which holds nothing, ComfyUI knows that a file's FP8 weights have scales.
const SCALED_MARKER: &str = "scaled_fp8";

#[derive(Default)]
pub struct Recognised<'a> {
    /// By the name of the tensor that holds the codes.
    pub weights: BTreeMap<&'a str, Result<Weight<'a>, Flaw>>,
    /// Every tensor that holds codes or serves them.
    pub parts: BTreeSet<&'a str>,
    /// Those of the parts that serve the activations, and so go into no weight's values.
    pub activation_scales: Vec<&'a str>,
    pub declared: Declared,
}

/// The error for a model that has a mark which may mean another layout. A user who knows better can overrule it.
#[derive(Debug)]
pub struct DoubtfulLayout(String);

impl fmt::Display for DoubtfulLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, so the weights may be in a layout that narrowcast cannot dequantize", self.0)
    }
}

/// Only the weights that the model's own files state.
pub fn recognise_stated(model: &Model) -> Result<Recognised<'_>> {
    let mut found = Recognised::default();
    let blocks = model
        .tensors
        .values()
        .filter_map(|tensor| Some((Weight::of_blocks(tensor, tensor.blocks?), vec![tensor])));
    for (weight, parts) in stated::weights(model)?.into_iter().chain(blocks) {
        found.parts.extend(parts.iter().map(|part| &*part.spec.name));
        found.weights.insert(&weight.codes.0.spec.name, Ok(weight));
    }
    Ok(found)
}

pub fn recognise(model: &Model) -> Result<Recognised<'_>> {
    // A GGUF file gives the format of every tensor. One named `scale` is a factor that the model itself applies.
    if model.notes().is_some() {
        return recognise_stated(model);
    }
    let mut found = Recognised { declared: Declared::of(model)?, ..recognise_stated(model)? };
    found.add_foreign_layouts(model);
    found.add_known_layouts(model)?;
    found.add_activation_scales(model);
    found.add_stray_scales(model);
    found.add_scales_without_codes(model);
    Ok(found)
}

impl<'a> Recognised<'a> {
    /// Fails unless every weight can be dequantized. The model was opened from `input`.
    pub fn check_readable(&self, model: &Model, input: &Path) -> Result<()> {
        self.check_declared(input)?;
        self.weights.keys().try_for_each(|name| self.check_weight(model, name))
    }

    /// Fails if what the model says of itself rules out all its weights.
    pub fn check_declared(&self, input: &Path) -> Result<()> {
        let input = input.display();
        match (&self.declared.unknown, &self.declared.doubt) {
            (Some(layout), _) => {
                bail!("{input}: the model uses {layout}, a layout that narrowcast cannot dequantize")
            }
            (_, Some(mark)) => Err(anyhow!(DoubtfulLayout(format!("{input}: {mark}")))),
            (None, None) => Ok(()),
        }
    }

    /// Fails if the parts of the weight with the codes `name` do not give values.
    pub fn check_weight(&self, model: &Model, name: &str) -> Result<()> {
        let path = model.tensors[name].file.path.display();
        match &self.weights[name] {
            // Dividing by it would give plain zeros, in which nothing shows.
            Ok(Weight { tensor_scale: TensorScale::Over(divisor, _), .. }) if divisor.is_infinite() => {
                bail!("{path}: cannot dequantize `{name}`: its global scale is infinite")
            }
            Ok(_) => Ok(()),
            Err(Flaw::Unknown(layout)) => {
                bail!("{path}: `{name}` uses {layout}, a layout that narrowcast cannot dequantize")
            }
            Err(Flaw::MissingScale(cause) | Flaw::Misshapen(cause)) => {
                let hint = if model.nearby_config.is_some() { "; give the model's whole folder" } else { "" };
                bail!("{path}: cannot dequantize `{name}`: {cause}{hint}")
            }
        }
    }

    fn add_foreign_layouts(&mut self, model: &'a Model) {
        for (marker, layout) in UNKNOWN {
            for (name, tensor) in &model.tensors {
                let layer = name.strip_suffix(marker).filter(|rest| rest.is_empty() || rest.ends_with('.'));
                if let Some(layer) = layer
                    && !self.parts.contains(&**name)
                    && (marker != "biases" || model.tensors.contains_key(&tensor.spec.sibling("scales")))
                {
                    self.weights.insert(name, Err(Flaw::Unknown(layout.into())));
                    let names = model.tensors.range(layer.to_owned()..).map(|(name, _)| &**name);
                    let parts = names.take_while(|name| name.starts_with(layer));
                    self.parts.extend(parts.filter(|name| name[layer.len()..] != *"bias"));
                }
            }
        }
    }

    fn add_known_layouts(&mut self, model: &'a Model) -> Result<()> {
        let usual_scale = usual_scale(model, &self.declared);
        for (name, codes) in &model.tensors {
            let finder = Finder { model, declared: &self.declared, usual_scale, codes };
            if !self.parts.contains(&**name)
                && let Some(weight) = finder.find()?
            {
                self.parts.extend(finder.parts(&weight).map(|part| &*part.spec.name));
                self.weights.insert(name, weight);
            }
        }
        Ok(())
    }

    fn add_activation_scales(&mut self, model: &'a Model) {
        for (name, tensor) in model.tensors.iter().filter(|_| !self.weights.is_empty()) {
            let leaf = tensor.spec.layer_and_leaf().1;
            // Stacked experts name theirs after the stack, and may have one for each expert.
            let is_of_stack = |suffix: &&str| {
                let stack = name.strip_suffix(suffix).and_then(|rest| rest.strip_suffix('_'));
                stack.is_some_and(|stack| self.weights.contains_key(stack))
            };
            let is_single = ACTIVATIONS.contains(&leaf) && tensor.spec.len() == 1;
            if (is_single || ACTIVATIONS.iter().any(is_of_stack)) && self.parts.insert(name) {
                self.activation_scales.push(name);
            } else if leaf == SCALED_MARKER {
                self.parts.insert(name);
            }
        }
    }

    fn add_stray_scales(&mut self, model: &'a Model) {
        let strays = StrayScales::new(model, |name| self.parts.contains(name));
        let (mut claimed, mut layers) = (BTreeSet::new(), BTreeSet::new());
        for (name, codes) in &model.tensors {
            let is_in_doubt = match self.weights.get(&**name) {
                // There the config or the file says all that applies to a weight.
                Some(Ok(weight)) => !self.declared.is_compressed_tensors() && weight.stated_scheme.is_none(),
                Some(Err(flaw)) => !matches!(flaw, Flaw::Unknown(_)),
                None => !self.parts.contains(&**name) && !claimed.contains(&**name),
            };
            if !is_in_doubt {
                continue;
            }
            let mut scales = strays.beside(&codes.spec).filter(|scale| !self.parts.contains(scale));
            if let Some(first) = scales.next() {
                let layout = format!("a scale named `{}`", model.tensors[first].spec.layer_and_leaf().1);
                self.weights.insert(name, Err(Flaw::Unknown(layout)));
                claimed.extend([&**name, first]);
                // The scales that a whole layer shares are taken once, which keeps the time linear.
                let is_first = layers.insert(codes.spec.layer_and_leaf().0);
                claimed.extend(scales.take_while(|scale| is_first || scale.starts_with(&**name)));
            }
        }
        self.parts.append(&mut claimed);
    }

    fn add_scales_without_codes(&mut self, model: &'a Model) {
        for (name, tensor) in &model.tensors {
            let (spec, leaf) = (&tensor.spec, tensor.spec.layer_and_leaf().1);
            let is_scale = (leaf != "scale" && SCALE_LEAVES.contains(&leaf))
                || ["weight_scale_2", "weight_global_scale"].contains(&leaf)
                || (leaf.ends_with("_scales") && spec.dtype == DType::U8 && spec.shape.len() >= 2);
            if is_scale && self.parts.insert(name) {
                let flaw = match model.tensors.get(&spec.sibling("weight")) {
                    // ComfyUI and Mistral also give scales to layers that they leave in a wide type.
                    Some(weight) if !leaf.starts_with("weight") => {
                        self.parts.insert(&weight.spec.name);
                        Flaw::Unknown(format!("a scale for a weight in {}", weight.spec.dtype))
                    }
                    None if leaf == "scale_weight" => Flaw::Unknown("`scale_weight` with no weight".into()),
                    _ => Flaw::Misshapen("it is a scale, but there are no codes for it".into()),
                };
                self.weights.insert(name, Err(flaw));
            }
        }
    }
}

/// What this model calls the scale of a `weight`, if it has scales. If not, its float8 weights are plain values.
fn usual_scale(model: &Model, declared: &Declared) -> Option<&'static str> {
    let names_it = |spec: &Spec| match spec.layer_and_leaf().1 {
        SCALED_MARKER => Some("scale_weight"),
        // Many models have an ordinary parameter of this name.
        "scale" => model
            .tensors
            .get(&spec.sibling("weight"))
            .filter(|weight| is_float8(weight.spec.dtype) && weight.spec.shape.len() >= 2)
            .map(|_| "scale"),
        leaf => SCALE_LEAVES.into_iter().find(|known| *known == leaf),
    };
    let by_method = |method| if method == "fp8" { "weight_scale_inv" } else { "weight_scale" };
    model
        .tensors
        .values()
        .find_map(|tensor| names_it(&tensor.spec))
        .or(declared.method.as_deref().map(by_method))
}
