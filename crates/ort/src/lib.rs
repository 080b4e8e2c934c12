//! A plugin execution provider for ONNX Runtime 1.24 and later. Its interface is the runtime's own: the library
//! exports `CreateEpFactories` and `ReleaseEpFactory`.
//!
//! | module | job |
//! |---|---|
//! | `layouts` | the runtime's structures that `ort-sys` lacks |
//! | `runtime` | safe handles on the runtime's objects, and the callbacks that it is given |
//! | `choice` | which nodes are taken |
//! | `operators` | each node as a call of narrowcast |
//! | `failure` | what goes wrong, for the runtime to report |

mod choice;
mod failure;
mod layouts;
mod operators;
#[expect(unsafe_code, reason = "ONNX Runtime's C interface")]
mod runtime;

type Result<T> = std::result::Result<T, failure::Failure>;
