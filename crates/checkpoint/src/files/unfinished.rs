//! Tells from the record that a conversion left in a folder whether the model there is incomplete.

use std::fs;
use std::path::{Path, PathBuf};

use super::model::CONFIG;

/// The hidden folder that holds the record.
pub const RECORD: &str = ".narrowcast-unfinished";
/// This file is in the record from just before the folder's own files first change until the last is in place.
pub const PLACING: &str = "placing";

pub fn is_unfinished(folder: &Path) -> bool {
    let record = folder.join(RECORD);
    // Format 1 has no such marker. But it removes the config before any other file, and writes it last.
    record.join(PLACING).exists() || (!files_of_format_1(&record).is_empty() && !folder.join(CONFIG).exists())
}

/// The receipts of a record in format 1, and its file in progress.
pub fn files_of_format_1(record: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(record).into_iter().flatten().flatten().map(|entry| entry.path());
    paths
        .filter(|path| path.ends_with("partial") || path.extension().is_some_and(|end| end == "json"))
        .collect()
}
