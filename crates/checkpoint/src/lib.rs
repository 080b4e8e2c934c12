#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![expect(clippy::len_without_is_empty, reason = "only the internal types have a length")]

pub extern crate narrowcast_core as narrowcast;

mod checkpoint;
mod error;
mod metadata;

// The command line and the Python package share these modules. They have no stable API.
#[doc(hidden)]
pub mod container;
#[doc(hidden)]
pub mod files;
#[doc(hidden)]
pub mod layouts;
#[doc(hidden)]
pub mod save;
#[doc(hidden)]
pub mod values;

pub use self::checkpoint::{Checkpoint, OpenOptions, Stored};
pub use self::error::{Error, ErrorKind};
pub use self::metadata::{Metadata, Value};
