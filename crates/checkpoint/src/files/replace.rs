//! Makes a file that is to take the place of another, with the effect of writing to that one: links still lead to it,
//! and it is open to the same people.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Linux follows no more.
const MOST_LINKS: usize = 40;
/// The mode of an ordinary new file, before the umask applies.
pub const ANYONE: u32 = 0o666;

/// What `path` leads to, if it is a symbolic link. That need not exist.
pub fn target(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_path_buf();
    for _ in 0..MOST_LINKS {
        if !path.is_symlink() {
            return Ok(path);
        }
        path = path.with_file_name(fs::read_link(&path)?);
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

/// What there is to replace at `path`, if anything. A folder, a device or a pipe is an error.
pub fn old_file(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::metadata(path) {
        Ok(old) if old.is_file() => Ok(Some(old)),
        Ok(old) if old.is_dir() => Err(io::Error::new(ErrorKind::IsADirectory, "it is a folder")),
        Ok(_) => Err(io::Error::other("it is not a regular file")),
        // Windows reports this too where a file stands in the place of a folder.
        Err(error) if error.kind() == ErrorKind::NotFound => match path.ancestors().any(Path::is_file) {
            true => Err(ErrorKind::NotADirectory.into()),
            false => Ok(None),
        },
        Err(error) => Err(error),
    }
}

/// A new file at `path`, with the access of the `old` one. If there is none, it has at most the permissions of `mode`.
#[cfg(unix)]
pub fn create(path: &Path, old: Option<&Metadata>, mode: u32) -> io::Result<File> {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};

    const OWNER: u32 = 0o600;
    const GROUP: u32 = 0o070;
    // One who opened it while it was open to all could go on reading.
    let mode = if old.is_some() { OWNER } else { mode | OWNER };
    let file = File::options().write(true).create_new(true).mode(mode).open(path)?;
    if let Some(old) = old {
        // Only root can give a file away, and only a member can give it to a group.
        fchown(&file, Some(old.uid()), None).ok();
        let lost = if fchown(&file, None, Some(old.gid())).is_ok() { 0 } else { GROUP };
        // A file system such as FAT has one mode for all its files, and refuses any other.
        file.set_permissions(PermissionsExt::from_mode(old.mode() & 0o777 & !lost)).ok();
    }
    Ok(file)
}

/// Here a file takes its access from its folder.
#[cfg(not(unix))]
pub fn create(path: &Path, _old: Option<&Metadata>, _mode: u32) -> io::Result<File> {
    File::create_new(path)
}

/// Who may read and write the file.
#[cfg(unix)]
pub fn mode(file: &Metadata) -> u32 {
    std::os::unix::fs::MetadataExt::mode(file) & ANYONE
}

#[cfg(not(unix))]
pub fn mode(_file: &Metadata) -> u32 {
    ANYONE
}

/// A hidden file beside `target`, for `persist` to move there. It is removed if it is dropped before.
pub fn beside(target: &Path, mode: u32) -> io::Result<NamedTempFile> {
    let (old, folder) = (old_file(target)?, target.parent().unwrap_or(target));
    tempfile::Builder::new().make_in(folder, |path| create(path, old.as_ref(), mode))
}
