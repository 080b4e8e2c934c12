//! Runs the command on files made here. The checks against transformers are the Python files one folder up.

mod bad_input;
mod converting;
#[cfg(unix)]
mod outputs;
mod scanning;
mod support;
