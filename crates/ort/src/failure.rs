//! What goes wrong, for the runtime to report.

use std::borrow::Cow;
use std::fmt;

/// Making one from the library's error allocates nothing, since that error may be a lack of memory.
pub enum Failure {
    Library(narrowcast::Error),
    Message(Cow<'static, str>),
}

impl From<narrowcast::Error> for Failure {
    fn from(error: narrowcast::Error) -> Self {
        Self::Library(error)
    }
}

impl From<&'static str> for Failure {
    fn from(message: &'static str) -> Self {
        Self::Message(message.into())
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::Message(message.into())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Library(error) => error.fmt(f),
            Self::Message(message) => message.fmt(f),
        }
    }
}
