//! The attributes of casts and tests.

use narrowcast::{CastOptions, IsInfOptions, RoundMode};

use super::Options;
use crate::narrowcast_status::NARROWCAST_BAD_ARGUMENT;
use crate::status::{Failure, Result};

/// How a cast to E8M0 picks between the two nearest powers of two.
#[repr(C)]
pub enum narrowcast_round_mode {
    /// The larger.
    NARROWCAST_ROUND_UP = 0,
    /// The smaller.
    NARROWCAST_ROUND_DOWN = 1,
    /// The nearer; halfway goes up.
    NARROWCAST_ROUND_NEAREST = 2,
}

/// The attributes of Cast and CastLike. Start from `NARROWCAST_CAST_OPTIONS_INIT`.
#[repr(C)]
pub struct narrowcast_cast_options {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// Whether a float8 target clamps what it cannot hold.
    pub saturate: i64,
    /// A `narrowcast_round_mode`.
    pub round_mode: i64,
}

impl Options for narrowcast_cast_options {
    type Rust = CastOptions;

    fn convert(&self) -> Result<CastOptions> {
        let round_mode = match self.round_mode {
            0 => RoundMode::Up,
            1 => RoundMode::Down,
            2 => RoundMode::Nearest,
            other => {
                return Err(Failure(
                    NARROWCAST_BAD_ARGUMENT,
                    format!("`round_mode` is {other}; expected 0, 1 or 2"),
                ));
            }
        };
        Ok(CastOptions::new().saturate(self.saturate != 0).round_mode(round_mode))
    }
}

/// The attributes of IsInf. Start from `NARROWCAST_IS_INF_OPTIONS_INIT`.
#[repr(C)]
pub struct narrowcast_is_inf_options {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// Whether -Inf counts.
    pub detect_negative: i64,
    /// Whether +Inf counts.
    pub detect_positive: i64,
}

impl Options for narrowcast_is_inf_options {
    type Rust = IsInfOptions;

    fn convert(&self) -> Result<IsInfOptions> {
        Ok(IsInfOptions::new()
            .detect_negative(self.detect_negative != 0)
            .detect_positive(self.detect_positive != 0))
    }
}
