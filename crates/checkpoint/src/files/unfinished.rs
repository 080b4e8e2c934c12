//! Tells from the record that a conversion left in a folder whether the model there is incomplete.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

/// The hidden folder that holds the record.
pub const RECORD: &str = ".narrowcast-unfinished";
/// This file is in the record from just before the folder's own files first change until the last is in place.
pub const PLACING: &str = "placing";

/// Also for a folder that is a component of an unfinished pipeline.
pub fn check_finished(folder: &Path) -> Result<()> {
    for whole in [folder, &folder.join("..")] {
        let record = whole.join(RECORD);
        let is_begun =
            || whole == folder && record.exists() && fs::read_dir(folder).is_ok_and(|all| all.count() == 1);
        ensure!(
            !record.join(PLACING).exists() && !is_begun(),
            "{}: a conversion into it is unfinished; run that again to finish it",
            whole.display()
        );
    }
    Ok(())
}
