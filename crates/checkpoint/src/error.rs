//! Why a checkpoint or a tensor cannot be read.

use std::{fmt, io};

/// Its message names the file or the tensor, and every cause.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    causes: anyhow::Error,
}

/// What a program may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No tensor has the name.
    NoSuchTensor,
    /// A weight lacks a part, or is in a layout that cannot be read. [`OpenOptions::raw`](crate::OpenOptions::raw) gives
    /// its parts as they are.
    Layout,
    /// Anything else, such as a damaged file. If the system or an operator refused, its error is the `source`.
    Other,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, causes: anyhow::Error) -> Self {
        Self { kind, causes }
    }

    pub(crate) fn other(causes: anyhow::Error) -> Self {
        Self::new(ErrorKind::Other, causes)
    }

    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.causes)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.causes.chain().find(|cause| cause.is::<io::Error>() || cause.is::<narrowcast::Error>())
    }
}
