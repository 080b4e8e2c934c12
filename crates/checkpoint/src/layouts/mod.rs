//! How producers store quantized weights, and which weights can be quantized.

pub mod config;
pub mod declared;
pub mod finder;
pub mod ignore;
mod keys;
pub mod kinds;
pub mod linear;
pub mod llama4;
pub mod misread;
pub mod pattern;
pub mod recognise;
pub mod stated;
pub mod stray_scales;
pub mod weight;
pub mod written;
