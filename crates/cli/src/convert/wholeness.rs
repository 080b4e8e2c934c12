//! Refuses an input from which no whole model would come, though each of its tensors can be converted.

use std::path::Path;

use anyhow::{Result, ensure};
use narrowcast_checkpoint::files::folder::Role;
use narrowcast_checkpoint::files::listing::Share;
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::names::is_main;
use narrowcast_checkpoint::files::variant::variant_of;
use narrowcast_checkpoint::layouts::config::QUANTIZATION;

use super::plan::Place;
use super::{Change, Conversion, Guard};
use crate::arguments::Fault;

pub fn check(conversion: &Conversion<'_>, place: Place<'_>, guard: &mut Guard<'_>) -> Result<()> {
    let Conversion { writing, checkpoint, models, .. } = conversion;
    let input = writing.input.display();
    if conversion.gguf.is_some() && !matches!(place, Place::OneFile(_)) {
        let cause = "no loader would read a folder with GGUF's names and no config; end OUT in .gguf, or in .safetensors \
                     for the bare tensors";
        guard.refuse(Fault::Unloadable, cause)?;
    }
    if let Some(cause) = left_behind(&models[0], place) {
        guard.refuse(Fault::Partial, format_args!("{input}: {cause}; give the model's whole folder"))?;
    }
    for name in &checkpoint.components.missing {
        guard.refuse(
            Fault::Partial,
            format_args!("{input}: its component {} has no weights", name.display()),
        )?;
    }
    for weights in &checkpoint.components.foreign {
        let cause = format!(
            "{input}: {} is not safetensors, so its component would stay as it is",
            weights.display()
        );
        guard.refuse(Fault::Partial, cause)?;
    }
    checkpoint.models.iter().try_for_each(|model| check_variant_is_meant(conversion, model))
}

/// What the output of a single file would lack.
fn left_behind(Change { model, config, .. }: &Change<'_>, place: Place<'_>) -> Option<&'static str> {
    let is_folder = !matches!(place, Place::OneFile(_));
    let has = |key| config.as_ref().is_some_and(|config| config.contains_key(key));
    match model.share {
        // One shard can be cast to one shard. But a quantized model has one config for all its layers.
        Share::OneShard if is_folder || has(QUANTIZATION) => Some("it is one shard of several"),
        Share::Whole if is_folder && has("auto_map") => Some("the model has code of its own"),
        Share::Whole if is_folder && model.home().join("modules.json").exists() => {
            Some("the model has further modules, for sentence-transformers")
        }
        _ => None,
    }
}

/// A loader would read the model's usual `.bin` file, and narrowcast cannot.
fn check_variant_is_meant(Conversion { writing, files, .. }: &Conversion<'_>, model: &Model) -> Result<()> {
    let variant = model.shards[0].name.file_name().and_then(|name| variant_of(name.as_ref()));
    let Some(variant) = variant.filter(|variant| !variant.is_empty() && writing.common.variant.is_none())
    else {
        return Ok(());
    };
    // That of a variant has a second extension.
    let is_usual = |name: &Path| is_main(name) && name.with_extension("").extension().is_none();
    for (name, role) in files.iter().filter(|(name, _)| name.parent() == Some(model.within())) {
        ensure!(
            *role != Role::Copy || !is_usual(name),
            "{} is not safetensors, so the output would have only the variant `{variant}`; pass --variant {variant} to \
             convert that",
            writing.input.join(name).display()
        );
    }
    Ok(())
}
