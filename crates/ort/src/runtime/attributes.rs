//! A node's attributes. The runtime has checked their types, so a failure to read one means that it is absent.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use narrowcast_foreign::memory;
use ort_sys::{OrtKernelInfo, OrtStatusPtr};

use super::Api;
use crate::Result;
use crate::failure::Failure;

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

    fn list<T: Default>(self, read: ReadList<T>, name: &CStr) -> Result<Option<Vec<T>>> {
        let mut len = 0;
        // SAFETY: the buffer has the length that the first call gave.
        unsafe {
            if self.api.check(read(self.info, name.as_ptr(), null_mut(), &mut len)).is_err() {
                return Ok(None);
            }
            let mut list = memory::defaults(len)?;
            self.api.check(read(self.info, name.as_ptr(), list.as_mut_ptr(), &mut len))?;
            Ok(Some(list))
        }
    }
}

impl narrowcast_onnx::Attributes for Attributes<'_> {
    type Error = Failure;

    fn int(&self, name: &CStr) -> Result<Option<i64>> {
        let (read, mut value) = (self.api.ort.KernelInfoGetAttribute_int64, 0);
        // SAFETY: all three pointers are valid.
        let found = unsafe { self.api.check(read(self.info, name.as_ptr(), &mut value)) }.is_ok();
        Ok(found.then_some(value))
    }

    fn ints(&self, name: &CStr) -> Result<Option<Vec<i64>>> {
        self.list(self.api.ort.KernelInfoGetAttributeArray_int64, name)
    }

    fn string(&self, name: &CStr) -> Result<Option<String>> {
        const LONGEST: usize = 512;
        let terminated = self.list(self.api.ort.KernelInfoGetAttribute_string, name)?;
        let Some((_, text)) = terminated.as_deref().and_then(<[_]>::split_last) else { return Ok(None) };
        let bytes: Vec<u8> = memory::collect(text.iter().take(LONGEST).flat_map(|byte| byte.to_ne_bytes()))?;
        Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
    }
}
