//! Tells from the record that a conversion left in a folder whether the model there is incomplete.

use std::path::Path;

/// The hidden folder that holds the record.
pub const RECORD: &str = ".narrowcast-unfinished";
/// This file is in the record from just before the folder's own files first change until the last is in place.
pub const PLACING: &str = "placing";

pub fn is_unfinished(folder: &Path) -> bool {
    folder.join(RECORD).join(PLACING).exists()
}
