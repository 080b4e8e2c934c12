//! Runs the command on files made here. The checks against transformers are the Python files one folder up.

mod bad_input;
mod blocks;
mod choosing;
mod comparing;
mod converting;
mod folders;
mod formats;
mod gguf;
mod layouts;
mod one_file;
#[cfg(unix)]
mod outputs;
mod pipelines;
mod precision;
#[cfg(unix)]
mod replacing;
mod reports;
mod scanning;
mod serving;
mod support;
