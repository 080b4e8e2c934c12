//! The kernels that only the splits and Concat use.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` or `narrowcast-core` instead.

#![no_std]
#![forbid(unsafe_code)]

use narrowcast_simd::by_tier;
use narrowcast_simd::driver::{self, Part, Reader, Traffic};
use narrowcast_simd::isa::{ByTier, Isa};
use narrowcast_types::Output;

/// Gives each output one element of so many bytes in turn, where [`driver::are_channels`] allows.
pub type Deinterleave = for<'o> fn(&[u8], usize, &mut [Output<'o>], &Traffic<'o>);

/// [`Deinterleave`] on each tier.
pub static DEINTERLEAVE: ByTier<Deinterleave> = {
    const fn entry<S: Isa>() -> Deinterleave {
        driver::deinterleave::<S::Parent>
    }
    by_tier!(entry::<_>())
};

/// The inverse of [`Deinterleave`].
pub type Interleave = for<'o> fn(&[&[u8]], usize, Output<'o>, &Traffic<'o>);

/// [`Interleave`] on each tier.
pub static INTERLEAVE: ByTier<Interleave> = {
    const fn entry<S: Isa>() -> Interleave {
        driver::interleave::<S::Parent>
    }
    by_tier!(entry::<_>())
};

/// Copies the rows of each part, a row of each in turn.
pub type MoveParts = fn(&mut [Part<'_>], Reader);

/// [`MoveParts`] on each tier.
pub static MOVE_PARTS: ByTier<MoveParts> = {
    const fn entry<S: Isa>() -> MoveParts {
        driver::move_parts::<S::Parent>
    }
    by_tier!(entry::<_>())
};
