//! Views a DLPack capsule as a NumPy array. NumPy's own import refuses bf16 and float8.

use std::ffi::c_void;
use std::slice;

use narrowcast::{DType, MAX_RANK};
use narrowcast_foreign::{PerAxis, dlpack, memory};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::array;
use crate::error::OrRaise;
use crate::fields::Array;
use crate::objects::Object;
use crate::owner::TorchMemory;

/// `DLTensor`, with its device and data type written out. An unversioned capsule starts with one.
#[repr(C)]
struct Tensor {
    data: *mut u8,
    device_type: i32,
    device_id: i32,
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    manager: *mut c_void,
    deleter: *mut c_void,
    flags: u64,
    tensor: Tensor,
}

const READ_ONLY: u64 = 1;
const SUB_BYTE_PADDED: u64 = 4;
/// The CPU, and host memory pinned by CUDA or ROCm.
const HOST_DEVICES: [i32; 3] = [1, 3, 11];

fn dtype(tensor: &Tensor, flags: u64) -> Option<DType> {
    let dtype = dlpack::dtype(tensor.code, tensor.bits)?;
    (tensor.lanes == 1 && (!dtype.is_sub_byte() || flags & SUB_BYTE_PADDED != 0)).then_some(dtype)
}

/// The memory of a DLPack capsule as an array. The capsule stays unconsumed, and frees it with the array.
///
/// For a torch tensor, `storage` lets each use of the array check that the tensor has not been resized.
#[pyfunction]
#[pyo3(signature = (capsule, storage = None))]
pub fn from_dlpack<'py>(
    capsule: &Bound<'py, PyCapsule>,
    storage: Option<&Object<'py>>,
) -> PyResult<Array<'py>> {
    // This can run Python code, so it comes before the capsule is read.
    let owner = match storage {
        Some(storage) => TorchMemory::new(capsule, storage)?.into_any(),
        None => capsule.clone().into_any(),
    };
    // SAFETY: the capsule's name says what it holds, and the version comes first in every versioned layout.
    let (tensor, flags) = unsafe {
        if capsule.is_valid_checked(Some(c"dltensor_versioned")) {
            let managed = capsule.pointer_checked(Some(c"dltensor_versioned"))?;
            match *managed.cast::<u32>().as_ref() {
                1 => {
                    (&managed.cast::<Versioned>().as_ref().tensor, managed.cast::<Versioned>().as_ref().flags)
                }
                major => {
                    return Err(PyTypeError::new_err(format!(
                        "DLPack {major} is newer than narrowcast knows"
                    )));
                }
            }
        } else {
            (capsule.pointer_checked(Some(c"dltensor"))?.cast::<Tensor>().as_ref(), 0)
        }
    };
    if !HOST_DEVICES.contains(&tensor.device_type) {
        return Err(PyValueError::new_err(format!(
            "the tensor is on DLPack device {}, not the CPU",
            tensor.device_type
        )));
    }
    let Some(dtype) = dtype(tensor, flags) else {
        let Tensor { code, bits, lanes, .. } = tensor;
        return Err(PyTypeError::new_err(format!(
            "unsupported DLPack type (code {code}, {bits} bits, {lanes} lanes); wrap packed bytes in narrowcast.Packed"
        )));
    };
    let Some(rank) = usize::try_from(tensor.rank).ok().filter(|&rank| rank <= MAX_RANK) else {
        return Err(PyValueError::new_err(format!("rank {} is above the limit of {MAX_RANK}", tensor.rank)));
    };
    let list = |entries: *const i64| match rank {
        0 => &[],
        // SAFETY: DLPack gives `rank` lengths, and as many strides unless their pointer is null.
        _ => unsafe { slice::from_raw_parts(entries, rank) },
    };
    let shape: PerAxis<usize> =
        memory::collect(list(tensor.shape).iter().map(|&len| len as usize)).or_raise()?;
    let in_bytes = |&stride: &i64| (stride as isize).wrapping_mul(dtype.bits().div_ceil(8) as isize);
    let strides: Option<PerAxis<isize>> = (!tensor.strides.is_null())
        .then(|| memory::collect(list(tensor.strides).iter().map(in_bytes)))
        .transpose()
        .or_raise()?;
    if shape.contains(&0) {
        return array::empty(capsule.py(), dtype, &shape, None);
    }
    if tensor.data.is_null() {
        return Err(PyValueError::new_err("the tensor has no memory"));
    }
    let data = tensor.data.wrapping_add(tensor.byte_offset as usize);
    // SAFETY: the producer keeps the elements valid until the capsule is destroyed. torch frees them
    // sooner if the tensor is resized, so `owner::check` looks for that before each use.
    unsafe { array::borrowing(&owner, (data, dtype), (&shape, strides.as_deref()), flags & READ_ONLY == 0) }
}
