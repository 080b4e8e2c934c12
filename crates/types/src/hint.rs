//! Tells the compiler which way a branch goes.

/// Marks the branch that calls it as rare, which keeps that out of the straight path. Unless it knows, the compiler takes
/// each check to fail half the time, and what follows a dozen of them to be too rare to inline.
#[cold]
#[inline(always)]
pub const fn seldom() {}
