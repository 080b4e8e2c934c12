//! The `narrowcast` command: checks, compares, casts, quantizes and dequantizes safetensors and GGUF checkpoints.
//!
//! | module | job |
//! |---|---|
//! | `convert` | from one model to another: tasks, output files, and resuming |
//! | `commands` | what each command does to a tensor, and what it reports |
//!
//! The files and their layouts are in the crate `narrowcast-checkpoint`.

#![forbid(unsafe_code)]

mod arguments;
mod commands;
mod convert;
mod terminal;
mod workers;

use std::process::ExitCode;

use clap::Parser;
use narrowcast_checkpoint::layouts::recognise::DoubtfulLayout;

use crate::arguments::{Arguments, Command, Fault, Target};
use crate::commands::Verdict;

fn main() -> ExitCode {
    let Arguments { command, threads } = Arguments::parse();
    let most_threads =
        if matches!(command, Command::Diff(_)) { commands::diff::MOST_THREADS } else { usize::MAX };
    let verdict = workers::Workers::start(threads, most_threads).and_then(|workers| match command {
        Command::Scan(arguments) => commands::scan::run(&arguments, &workers),
        Command::Diff(arguments) => commands::diff::run(&arguments, &workers),
        Command::Cast(arguments) => commands::cast::run(&arguments, &workers),
        Command::Quantize(arguments) => match arguments.scheme {
            Target::Scheme(scheme) => commands::quantize::run(scheme, &arguments, &workers),
            Target::Recipe(recipe) => commands::quantize_gguf::run(recipe, &arguments, &workers),
        },
        Command::Dequantize(arguments) => commands::dequantize::run(&arguments, &workers),
        Command::Info => commands::backends::info(&workers),
        Command::Selftest => commands::backends::selftest(),
    });
    match verdict {
        Ok(Verdict::Clean) => ExitCode::SUCCESS,
        Ok(Verdict::Problems) => ExitCode::from(1),
        Err(error) => {
            let hint = error.is::<DoubtfulLayout>().then(|| Fault::Layout.how_to_allow());
            terminal::warn(format_args!("error: {error:#}{}", hint.unwrap_or_default()));
            ExitCode::from(2)
        }
    }
}
