//! Exact SIMD kernels for ONNX's casts, reductions, searches, splits and linear quantization, for stochastic
//! rounding, and for block quantization to FP8, MX, NVFP4, integers and GGUF's formats.
//!
//! Every input has one answer, with the same bits on every CPU. The best instruction set is picked at
//! run time, so a plain `cargo build --release` gets full speed.
//!
//! The module [`operators`] lists the operators by family, each with an example. Call them from the root of the crate.
//!
//! # Slices
//!
//! ```
//! use narrowcast::{F8E4M3Fn, bf16};
//!
//! let mut codes = [F8E4M3Fn::default(); 3];
//! narrowcast::cast_slice(&[0.3f32, -17.0, 1e6], &mut codes)?;
//! assert_eq!(format!("{codes:?}"), "[0.3125, -16.0, 448.0]");
//!
//! let top = narrowcast::reduce_max_slice(&[bf16::ONE, bf16::PI])?;
//! assert_eq!(top, bf16::PI);
//! # Ok::<(), narrowcast::Error>(())
//! ```
//!
//! # Tensors
//!
//! A [`TensorView`] borrows elements of a run-time [`DType`], with any shape and strides. Each operator
//! has a form that allocates a [`Tensor`], a form ending in `_into` that fills a [`TensorViewMut`], and
//! shape inference in [`infer`]. A runtime that plans its own memory uses the last two:
//!
//! ```
//! use narrowcast::{Context, ReduceOptions, TensorView, TensorViewMut, infer};
//!
//! let context = Context::new()?;
//! let x = TensorView::new(&[1.0f32, 5.0, 2.0, -7.0, -3.0, -4.0], &[2, 3])?;
//! let options = ReduceOptions::new().keepdims(false);
//!
//! let spec = infer::reduce_max(x.dtype(), x.shape(), &[-1], options)?;
//! let mut arena = vec![0u8; spec.byte_len()];
//! let mut y = TensorViewMut::from_bytes(spec.dtype(), &mut arena, spec.shape())?;
//! context.reduce_max_into(&x, &[-1], options, &mut y)?;
//!
//! assert_eq!(y.written()?.to_vec::<f32>()?, [5.0, -3.0]);
//! # Ok::<(), narrowcast::Error>(())
//! ```
//!
//! # Backends and checking
//!
//! Every operator is a method of [`Context`], which holds the [`Backend`] and whether each call is
//! checked against the scalar reference. The free functions use [`Context::global`].
//!
//! # Size and build time
//!
//! A program links only the kernels that it can reach. This crate compiles them all; `narrowcast-core` has the
//! same API, with a Cargo feature for each family of operators.
//!
//! # Errors
//!
//! Bad input gives an [`Error`] that names the values at fault, before any output is written. Each operator
//! lists its own errors. Any of them can also return [`Error::OutOfMemory`], and in checked mode [`Error::Mismatch`].

#![no_std]
#![forbid(unsafe_code)]

#[doc(inline)]
pub use narrowcast_core::*;

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/rust.md")]
#[doc = include_str!("../../../docs/quantization.md")]
struct ExamplesInTheManual;
