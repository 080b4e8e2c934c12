#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
// The methods of the families share their imports and helpers.
#![cfg_attr(
    not(all(feature = "gguf", feature = "predicates", feature = "product", feature = "select")),
    allow(dead_code, unused_imports)
)]
#![warn(clippy::missing_errors_doc)]

#[cfg(feature = "checkpoint")]
mod checkpoint;
#[cfg(feature = "product")]
mod layers;
mod operators;
#[cfg(feature = "gguf")]
mod qtensor;
#[cfg(feature = "quantize")]
mod quantized;
mod storage;
mod threads;

pub extern crate narrowcast_core as narrowcast;

#[cfg(feature = "checkpoint")]
pub use self::checkpoint::Checkpoint;
#[cfg(feature = "product")]
pub use self::layers::{Embedding, Linear};
pub use self::operators::TensorExt;
#[cfg(all(feature = "gguf", feature = "product"))]
pub use self::qtensor::prepare_qtensor;
#[cfg(feature = "gguf")]
pub use self::qtensor::to_qtensor;
#[cfg(feature = "quantize")]
pub use self::quantized::{dequantize, gather};
pub use self::storage::{into_candle, with_view};
pub use self::threads::context;
#[cfg(feature = "checkpoint")]
pub use narrowcast_checkpoint::{Metadata, Value};
