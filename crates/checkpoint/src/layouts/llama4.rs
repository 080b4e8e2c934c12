//! Llama 4's experts, which loaders expect in one arrangement in a plain model and in another in a quantized one.
//!
//! A plain model stacks each layer's experts in `gate_up_proj`, of shape [experts, hidden, 2 × intermediate], and
//! `down_proj`, of shape [experts, intermediate, hidden]. A compressed-tensors model has three Linear layers for each
//! expert, whose weights are the transposes of those matrices.

use std::borrow::Cow;

use super::config::model_type;
use super::linear::mixture;
use crate::files::model::Model;
use crate::files::tensor::{Spec, Tensor};

const TYPES: [&str; 2] = ["llama4", "llama4_text"];
/// Each stack, and the layers that lie side by side in each of its matrices.
const STACKS: [(&str, &[&str]); 2] =
    [("gate_up_proj", &["gate_proj", "up_proj"]), ("down_proj", &["down_proj"])];

pub fn is_llama4(model: &Model) -> bool {
    model_type(model).is_some_and(|name| TYPES.contains(&name))
}

/// The model with a view of each expert's weights in place of the stacks.
pub fn unstacked(model: &Model) -> Cow<'_, Model> {
    let mut result = Cow::Borrowed(model);
    for stack in model.tensors.values().filter(|_| is_llama4(model)) {
        let (Spec { name, dtype, shape }, (layer, leaf)) = (&stack.spec, stack.spec.layer_and_leaf());
        let members = STACKS.iter().find(|(stack, _)| *stack == leaf && mixture(layer) == Some(layer));
        let (Some((_, members)), &[experts, rows, cols]) = (members, &shape[..]) else { continue };
        if dtype.bits() < 16 || stack.spec.len() == 0 || !cols.is_multiple_of(members.len()) {
            continue;
        }
        let (tensors, width) = (&mut result.to_mut().tensors, cols / members.len());
        tensors.remove(name);
        for expert in 0..experts {
            for (place, member) in members.iter().enumerate() {
                let name = format!("{layer}.{expert}.{member}.weight");
                let skipped = (expert * rows * cols + place * width) * (dtype.bits() / 8);
                let view = Tensor {
                    spec: Spec { name: name.clone(), dtype: *dtype, shape: vec![width, rows] },
                    offset: stack.offset + skipped as u64,
                    column_pitch: Some(cols),
                    ..stack.clone()
                };
                tensors.insert(name, view);
            }
        }
    }
    result
}

/// Where the weight of one expert belongs in a plain model.
pub struct Slot {
    pub stack: String,
    pub expert: usize,
    /// Its place among the `members` layers that lie side by side.
    pub place: usize,
    pub members: usize,
}

pub fn slot(weight: &str) -> Option<Slot> {
    let layer = weight.strip_suffix(".weight")?;
    let experts = mixture(layer)?;
    let (expert, member) = layer[experts.len()..].strip_prefix('.')?.split_once('.')?;
    STACKS.iter().find_map(|(stack, members)| {
        let place = members.iter().position(|name| *name == member)?;
        Some(Slot {
            stack: format!("{experts}.{stack}"),
            expert: expert.parse().ok()?,
            place,
            members: members.len(),
        })
    })
}
