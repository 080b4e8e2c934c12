//! How C describes tensors.

use std::ffi::c_void;

use narrowcast::{DType, Error, MAX_RANK};
use narrowcast_foreign::{PerAxis, RawTensor, memory};

use crate::narrowcast_status::{NARROWCAST_BAD_ARGUMENT, NARROWCAST_BAD_SHAPE};
use crate::pointers;
use crate::status::{Failure, Result};

/// The element types, with the names and numbers of ONNX's `TensorProto.DataType`.
#[repr(C)]
#[expect(missing_docs, reason = "ONNX's own names")]
pub enum narrowcast_dtype {
    NARROWCAST_FLOAT = 1,
    NARROWCAST_UINT8 = 2,
    NARROWCAST_INT8 = 3,
    NARROWCAST_UINT16 = 4,
    NARROWCAST_INT16 = 5,
    NARROWCAST_INT32 = 6,
    NARROWCAST_INT64 = 7,
    NARROWCAST_STRING = 8,
    NARROWCAST_BOOL = 9,
    NARROWCAST_FLOAT16 = 10,
    NARROWCAST_DOUBLE = 11,
    NARROWCAST_UINT32 = 12,
    NARROWCAST_UINT64 = 13,
    NARROWCAST_COMPLEX64 = 14,
    NARROWCAST_COMPLEX128 = 15,
    NARROWCAST_BFLOAT16 = 16,
    NARROWCAST_FLOAT8E4M3FN = 17,
    NARROWCAST_FLOAT8E4M3FNUZ = 18,
    NARROWCAST_FLOAT8E5M2 = 19,
    NARROWCAST_FLOAT8E5M2FNUZ = 20,
    NARROWCAST_UINT4 = 21,
    NARROWCAST_INT4 = 22,
    NARROWCAST_FLOAT4E2M1 = 23,
    NARROWCAST_FLOAT8E8M0 = 24,
    NARROWCAST_UINT2 = 25,
    NARROWCAST_INT2 = 26,
    NARROWCAST_FLOAT6E2M3 = 27,
    NARROWCAST_FLOAT6E3M2 = 28,
}

/// A flag for a tensor of 6-, 4- or 2-bit elements: each has the low bits of its own byte, as in NumPy.
/// Without it they are packed as in ONNX. Other types ignore it.
pub const NARROWCAST_UNPACKED: u32 = 1;

/// A flag for an output: its `shape` has `2 * rank` entries, which are the lengths and then the strides. Those are as
/// for an input, but must not make elements overlap. The gaps between the elements are never read or written,
/// but no other tensor of the same call may lie in them.
pub const NARROWCAST_STRIDED: u32 = 2;

/// An input. Its bytes need no alignment and no padding. All from its lowest element to its highest must be
/// readable, gaps included, and no output may lie among them.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct narrowcast_tensor {
    /// The element whose indices are all 0. For `NARROWCAST_STRING`, elements are `narrowcast_string`.
    pub data: *const c_void,
    /// A `narrowcast_dtype`.
    pub dtype: i32,
    /// 0 or `NARROWCAST_UNPACKED`.
    pub flags: u32,
    /// The number of axes.
    pub rank: usize,
    /// The length of each axis.
    pub shape: *const i64,
    /// The step along each axis, in elements; it may be negative or 0. Null means contiguous and
    /// row-major. In a packed tensor the last is 1, and rows and the other steps are whole bytes, and not negative.
    pub strides: *const i64,
}

/// The caller's buffer for a result, which is row-major unless it is `NARROWCAST_STRIDED`. It may be uninitialised.
#[repr(C)]
pub struct narrowcast_output {
    /// The element whose indices are all 0.
    pub data: *mut c_void,
    /// Bytes at `data`: at least as many as reach past the highest element.
    pub capacity: usize,
    /// A `narrowcast_dtype`.
    pub dtype: i32,
    /// 0, or any of `NARROWCAST_UNPACKED` and `NARROWCAST_STRIDED`.
    pub flags: u32,
    /// The number of axes.
    pub rank: usize,
    /// The length of each axis.
    pub shape: *const i64,
}

/// A `narrowcast_string` is two words, and is moved around as any other type of that size.
pub(crate) const STRING_HANDLE: DType =
    if size_of::<usize>() == 8 { DType::Complex128 } else { DType::Complex64 };

impl narrowcast_tensor {
    /// # Safety
    /// `shape` is null, or points to `rank` entries.
    pub(crate) unsafe fn describe(&self) -> Result<(DType, PerAxis<usize>)> {
        if self.rank > MAX_RANK {
            return Err(Error::RankTooLarge { rank: self.rank, limit: MAX_RANK }.into());
        }
        if self.flags & !NARROWCAST_UNPACKED != 0 {
            return Err(Failure(NARROWCAST_BAD_ARGUMENT, format!("unknown tensor flags {:#x}", self.flags)));
        }
        // SAFETY: as the caller promises.
        Ok((
            DType::from_onnx(self.dtype)?,
            convert("shape", unsafe { pointers::many("shape", self.shape, self.rank) }?)?,
        ))
    }

    /// Strings come back as `STRING_HANDLE`.
    ///
    /// # Safety
    /// `shape` and `strides` are null, or point to `rank` entries.
    pub(crate) unsafe fn locate(&self) -> Result<RawTensor> {
        // SAFETY: as the caller promises.
        let ((dtype, shape), strides) = unsafe {
            let strides = || convert("strides", pointers::many("strides", self.strides, self.rank)?);
            (self.describe()?, (!self.strides.is_null()).then(strides).transpose()?)
        };
        if !shape.contains(&0) {
            pointers::check("data", self.data.cast::<u8>(), 0)?;
        }
        let dtype = if dtype == DType::String { STRING_HANDLE } else { dtype };
        let packed = self.flags & NARROWCAST_UNPACKED == 0;
        Ok(RawTensor::new(self.data.cast_mut().cast(), dtype, packed, &shape, strides.as_deref())?)
    }

    pub(crate) fn holds_strings(&self) -> bool {
        self.dtype == DType::String.to_onnx()
    }
}

impl narrowcast_output {
    /// # Safety
    /// `shape` is null, or points to as many entries as `rank` and `flags` say.
    pub(crate) unsafe fn locate(&self) -> Result<RawTensor> {
        let Self { data, capacity, dtype, flags, rank, shape } = *self;
        let strides =
            if flags & NARROWCAST_STRIDED == 0 { std::ptr::null() } else { shape.wrapping_add(rank) };
        let flags = flags & !NARROWCAST_STRIDED;
        // SAFETY: as the caller promises.
        let tensor = unsafe { narrowcast_tensor { data, dtype, flags, rank, shape, strides }.locate() }?;
        let needed = if tensor.count() == 0 { 0 } else { tensor.extent().end - data.addr() };
        pointers::check_capacity("data", needed, capacity)?;
        Ok(tensor)
    }
}

fn convert<T: TryFrom<i64>>(name: &str, entries: &[i64]) -> Result<PerAxis<T>> {
    let out_of_range =
        |_| Failure(NARROWCAST_BAD_SHAPE, format!("`{name}` {entries:?} has an entry out of range"));
    memory::try_collect(entries.iter().map(|&entry| T::try_from(entry).map_err(out_of_range)))
}
