//! How producers store quantized weights, and which weights can be quantized.

pub mod config;
pub mod finder;
pub mod linear;
pub mod pattern;
pub mod recognise;
pub mod targets;
pub mod weight;
