//! The Rust types that stand for ONNX's element types.

use core::mem::MaybeUninit;

use half::{bf16, f16};

use crate::DType;

pub(crate) mod sealed {
    pub trait Element: bytemuck::NoUninit + bytemuck::CheckedBitPattern + bytemuck::Zeroable {}
    pub trait Slot {}
}

/// A Rust type for one of the 25 numeric [`DType`]s. It cannot be implemented outside this crate.
///
/// The sub-byte types take a byte each here; [`Context::pack_slice`](crate::Context::pack_slice) and
/// [`TensorView::from_bytes`](crate::TensorView::from_bytes) deal in their packed form.
pub trait Element: sealed::Element + Copy + Send + Sync + 'static {
    /// The type that it stands for.
    const DTYPE: DType;
}

/// What an output buffer is made of: an [`Element`], or a `MaybeUninit` of one.
pub trait Slot: sealed::Slot {
    /// What it holds once it is written.
    type Element: Element;
}

impl<T: Element> sealed::Slot for T {}
impl<T: Element> Slot for T {
    type Element = T;
}

impl<T: Element> sealed::Slot for MaybeUninit<T> {}
impl<T: Element> Slot for MaybeUninit<T> {
    type Element = T;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {$(
        impl sealed::Element for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(f64 => F64, f32 => F32, f16 => F16, bf16 => BF16, bool => Bool);
elements!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
