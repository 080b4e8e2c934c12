#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![warn(clippy::missing_errors_doc)]

mod checkpoint;
mod operators;
mod qtensor;
mod storage;
mod threads;

pub use narrowcast;

pub use self::checkpoint::Checkpoint;
pub use self::operators::{TensorExt, dequantize};
pub use self::qtensor::to_qtensor;
pub use self::storage::{into_candle, with_view};
pub use self::threads::context;
