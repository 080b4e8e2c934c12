//! The public API, on every backend. One binary, so that the kernels are linked once.

mod casts;
mod edges;
mod elements;
mod environment;
mod errors;
mod large;
mod layouts;
mod maxima;
mod onnx_node;
mod semantics;
mod strings;
mod support;
mod threads;
