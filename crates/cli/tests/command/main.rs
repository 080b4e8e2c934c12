//! Runs the command on files made here. The checks against transformers are the Python files one folder up.

mod bad_input;
mod choosing;
mod comparing;
mod converting;
mod folders;
mod format_1;
mod layouts;
#[cfg(unix)]
mod outputs;
mod pipelines;
mod reports;
mod scanning;
mod serving;
mod support;
