//! `info` and `selftest`.

use anyhow::Result;
use narrowcast::{Backend, Error};

use super::Verdict;
use crate::terminal::say;
use crate::workers::Workers;

pub fn info(workers: &Workers) -> Result<Verdict> {
    let checked = if workers.context.is_checked() { ", checked against scalar" } else { "" };
    say(format_args!("narrowcast {} on {}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH))?;
    say(format_args!("backends: {}", names()))?;
    say(format_args!("in use:   {}{checked}", workers.context.backend()))?;
    say(format_args!("threads:  {}", workers.threads))?;
    Ok(Verdict::Clean)
}

pub fn selftest() -> Result<Verdict> {
    match narrowcast::self_test() {
        Ok(()) => {
            say(format_args!("ok: every kernel gives the same bits on {}", names())).map(|()| Verdict::Clean)
        }
        Err(error @ Error::Mismatch(_)) => say(format_args!("failed: {error}")).map(|()| Verdict::Problems),
        Err(error) => Err(error.into()),
    }
}

fn names() -> String {
    Backend::available().map(Backend::name).collect::<Vec<_>>().join(", ")
}
