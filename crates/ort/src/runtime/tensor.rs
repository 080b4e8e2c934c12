//! One of the runtime's tensors.

use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::slice;

use narrowcast::{DType, Error};
use narrowcast_foreign::{PerAxis, RawTensor, memory};
use ort_sys::OrtValue;

use super::Api;
use crate::{Result, layouts};

pub struct Tensor<'a> {
    api: Api,
    raw: *const OrtValue,
    dtype: DType,
    shape: PerAxis<usize>,
    run: PhantomData<&'a OrtValue>,
}

impl Tensor<'_> {
    /// # Safety
    /// `raw` is a tensor of this runtime's, and lasts as long as the result.
    #[inline]
    pub unsafe fn new(api: Api, raw: *const OrtValue) -> Result<Self> {
        let (mut number, mut lengths, mut rank) = (0i32, null(), 0);
        // SAFETY: the value owns `rank` lengths. The type is read as a number, as a runtime may have new ones.
        let lengths = unsafe {
            let describe = api.ort.GetTensorElementTypeAndShapeDataReference;
            api.check(describe(raw, (&raw mut number).cast(), &mut lengths, &mut rank))?;
            // The runtime gives null for an empty array, which a slice must never be.
            if lengths.is_null() { &[] } else { slice::from_raw_parts(lengths, rank) }
        };
        let dtype =
            layouts::dtype(number).ok_or_else(|| format!("the runtime's type {number} is not known"))?;
        let shape = memory::collect(lengths.iter().map(|&len| len as usize))?;
        Ok(Self { api, raw, dtype, shape, run: PhantomData })
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// Where its numbers lie. The extent is exactly the runtime's buffer.
    #[inline]
    pub fn locate(&self) -> Result<RawTensor> {
        let (api, mut data, mut len) = (self.api, null(), 0);
        // SAFETY: all the pointers are valid.
        unsafe {
            api.check((api.ort.GetTensorData)(self.raw, &mut data))?;
            api.check((api.ort.GetTensorSizeInBytes)(self.raw, &mut len))?;
        }
        // How a sub-byte type is stored is the runtime's business, so its own count of the bytes settles that.
        // A few elements can take as many bytes either way, and are then packed, as ONNX says.
        let is_packed = self.dtype.is_sub_byte() && self.dtype.byte_len(self.count()) == Some(len);
        let tensor = RawTensor::new(data.cast_mut().cast(), self.dtype, is_packed, &self.shape, None)?;
        match tensor.extent().len() {
            expected if expected == len => Ok(tensor),
            expected => Err(Error::LengthMismatch { what: "bytes", expected, actual: len }.into()),
        }
    }

    /// Copies of its strings.
    pub fn read_strings(&self) -> Result<Vec<String>> {
        memory::try_collect((0..self.count()).map(|index| self.read_string(index)))
    }

    fn read_string(&self, index: usize) -> Result<String> {
        let (api, mut len) = (self.api, 0);
        // SAFETY: the runtime checks the index, and the buffer has the length that the first call gave.
        unsafe {
            api.check((api.ort.GetStringTensorElementLength)(self.raw, index, &mut len))?;
            let mut bytes = memory::defaults::<u8>(len)?;
            api.check((api.ort.GetStringTensorElement)(self.raw, len, index, bytes.as_mut_ptr().cast()))?;
            Ok(String::from_utf8(bytes).map_err(|_| format!("the string at index {index} is not UTF-8"))?)
        }
    }

    /// # Safety
    /// It is an output of the current run.
    pub unsafe fn write_strings(&self, strings: &[String]) -> Result<()> {
        for (index, string) in strings.iter().enumerate() {
            let (resize, mut room) = (self.api.ort.GetResizedStringTensorElementBuffer, null_mut());
            // SAFETY: the runtime checks the index, and either makes the room or leaves the pointer null.
            unsafe {
                self.api.check(resize(self.raw.cast_mut(), index, string.len(), &mut room))?;
                // A runtime with no memory left cannot make a status either.
                if room.is_null() {
                    return Err(Error::OutOfMemory { bytes: string.len() }.into());
                }
                room.cast::<u8>().copy_from_nonoverlapping(string.as_ptr(), string.len());
            }
        }
        Ok(())
    }
}
