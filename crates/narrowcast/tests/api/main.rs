//! The public API, on every backend. One binary, so that the kernels are linked once.

mod casts;
mod edges;
mod elements;
mod environment;
mod errors;
mod large;
mod layouts;
mod linear;
mod maxima;
mod onnx_node;
mod plans;
mod quantize;
mod random_layout;
mod scale_sweeps;
mod semantics;
mod shortcuts;
mod slices;
mod stats;
mod strings;
mod support;
mod threads;
