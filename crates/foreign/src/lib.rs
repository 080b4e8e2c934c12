//! What the bindings for C, Python, ndarray and ONNX Runtime share. **Internal** to them.

#[cfg(feature = "ndarray")]
#[expect(unsafe_code, reason = "an array may not own its gaps")]
mod array;
#[expect(unsafe_code, reason = "callbacks from C")]
mod boundary;
pub mod dlpack;
#[expect(unsafe_code, reason = "the allocator")]
pub mod memory;
#[expect(unsafe_code, reason = "foreign memory")]
mod operands;
#[expect(unsafe_code, reason = "foreign memory")]
mod tensor;

#[cfg(feature = "ndarray")]
pub use self::array::view_of_array;
pub use self::boundary::{CJob, catch_panic, with_c_job};
pub use self::operands::{Operands, overlap_among};
pub use self::tensor::RawTensor;

/// Something for each axis, with no allocation at ordinary ranks.
pub type PerAxis<T> = smallvec::SmallVec<[T; 8]>;

/// Something for each input or each output of a call, with no allocation for the usual operators.
pub type PerOperand<T> = smallvec::SmallVec<[T; 4]>;
