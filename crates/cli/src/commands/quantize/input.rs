//! Refuses the models that `quantize` does not take, whatever the scheme.

use anyhow::{Result, ensure};
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::names::{MISTRAL_CONFIG, is_mistrals};

use crate::arguments::Fault;
use crate::convert::Guard;

/// The config's patterns are chosen among all the ends of all names, which takes the square of a name's length.
/// Real names have up to about 150 bytes and 15 parts.
const LONGEST_NAME: usize = 1024;
const MOST_PARTS: usize = 48;

pub fn check(model: &Model, guard: &mut Guard<'_>) -> Result<()> {
    for (name, tensor) in &model.tensors {
        let (bytes, parts) = (name.len(), name.split('.').count());
        ensure!(
            bytes <= LONGEST_NAME && parts <= MOST_PARTS,
            "{}: the name `{name:.60}...` has {bytes} bytes in {parts} parts, and the limits are {LONGEST_NAME} and \
             {MOST_PARTS}",
            tensor.file.path.display()
        );
    }
    let shard = &model.shards[0];
    if is_mistrals(&shard.name) && model.home().join(MISTRAL_CONFIG).exists() {
        let cause = format!(
            "{} is in Mistral's own format, whose loaders read {MISTRAL_CONFIG} and would not learn of the \
             quantization; quantize the copy for transformers",
            shard.file.path.display()
        );
        guard.refuse(Fault::Unloadable, cause)?;
    }
    Ok(())
}
