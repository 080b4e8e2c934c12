//! Files that are read, and whether they are still the same.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

pub const LFS_POINTER: &str = "a Git LFS pointer, not the file itself; run `git lfs pull`";

/// A file's length and the time of its last change.
pub type Stamp = (u64, SystemTime);

/// A file as it was when its header was read.
#[derive(Debug)]
pub struct Input {
    pub path: PathBuf,
    pub stamp: Stamp,
    /// Where the file system records this, it reveals a replacement that has kept the old stamp.
    created: Option<SystemTime>,
}

impl Input {
    pub fn new(path: &Path, file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self { path: path.into(), stamp: stamp_of(&metadata)?, created: metadata.created().ok() })
    }

    /// Fails if the file has been changed or replaced, since the offsets from its header may no longer hold.
    pub fn open(&self) -> Result<File> {
        let open = || {
            let file = open_regular(&self.path)?;
            let now = Self::new(&self.path, &file)?;
            ensure!(
                (now.stamp, now.created) == (self.stamp, self.created),
                "it changed while it was being read; run the command again once nothing is writing to it"
            );
            Ok(file)
        };
        open().with_context(|| self.path.display().to_string())
    }

    pub fn check_unchanged(&self) -> Result<()> {
        self.open().map(drop)
    }
}

pub fn stamp(path: &Path) -> io::Result<Stamp> {
    stamp_of(&fs::metadata(path)?)
}

fn stamp_of(metadata: &Metadata) -> io::Result<Stamp> {
    Ok((metadata.len(), metadata.modified()?))
}

/// Opening a pipe would wait for ever.
pub fn open_regular(path: &Path) -> Result<File> {
    ensure!(fs::metadata(path)?.is_file(), "not a regular file");
    Ok(File::open(path)?)
}

/// Whether this is the short text that Git leaves in place of a large file which it has not fetched.
pub fn is_lfs_pointer(path: &Path) -> bool {
    starts_with(path, b"version https://git-lfs")
}

pub fn starts_with(path: &Path, expected: &[u8]) -> bool {
    let mut start = vec![0; expected.len()];
    open_regular(path).is_ok_and(|mut file| file.read_exact(&mut start).is_ok()) && start == expected
}
