//! Runs the command on files made here. The checks against transformers are the Python files one folder up.

mod bad_input;
mod converting;
mod folders;
mod format_1;
mod layouts;
#[cfg(unix)]
mod outputs;
mod scanning;
mod serving;
mod support;
