//! A node's attributes. The runtime has checked their types, so a failure to read one means that it is absent.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use ort_sys::{OrtKernelInfo, OrtStatusPtr};

use super::Api;
use crate::Result;

#[derive(Clone, Copy)]
pub struct Attributes<'a> {
    pub(super) api: Api,
    pub(super) info: &'a OrtKernelInfo,
}

/// Gives the length if it has no buffer, and otherwise fills it.
type ReadList<T> =
    unsafe extern "system" fn(*const OrtKernelInfo, *const c_char, *mut T, *mut usize) -> OrtStatusPtr;

impl Attributes<'_> {
    /// The opset that brought the definition which this node follows.
    pub fn opset(self) -> Result<i32> {
        let mut opset = 0;
        // SAFETY: both pointers are valid.
        unsafe { self.api.check((self.api.ort.KernelInfo_GetOperatorSinceVersion)(self.info, &mut opset)) }?;
        Ok(opset)
    }

    pub fn int(self, name: &CStr) -> Option<i64> {
        let mut value = 0;
        // SAFETY: all three pointers are valid.
        unsafe {
            self.api.check((self.api.ort.KernelInfoGetAttribute_int64)(self.info, name.as_ptr(), &mut value))
        }
        .ok()?;
        Some(value)
    }

    pub fn ints(self, name: &CStr) -> Option<Vec<i64>> {
        self.list(self.api.ort.KernelInfoGetAttributeArray_int64, name)
    }

    pub fn string(self, name: &CStr) -> Option<String> {
        let bytes = self.list(self.api.ort.KernelInfoGetAttribute_string, name)?;
        let bytes: Vec<u8> = bytes.split_last()?.1.iter().flat_map(|byte| byte.to_ne_bytes()).collect();
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn list<T: Clone + Default>(self, read: ReadList<T>, name: &CStr) -> Option<Vec<T>> {
        let mut len = 0;
        // SAFETY: the buffer has the length that the first call gave.
        unsafe {
            self.api.check(read(self.info, name.as_ptr(), null_mut(), &mut len)).ok()?;
            let mut list = vec![T::default(); len];
            self.api.check(read(self.info, name.as_ptr(), list.as_mut_ptr(), &mut len)).ok()?;
            Some(list)
        }
    }
}
