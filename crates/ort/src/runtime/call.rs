//! One run of one node: its inputs and its output.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::{NonNull, null, null_mut};

use narrowcast::{DType, TensorView, TensorViewMut};
use ort_sys::{OrtKernelContext, OrtValue};
use smallvec::SmallVec;

use super::Api;
use crate::{Result, layouts};

/// A list that needs no allocation at ordinary ranks.
type Few<T> = SmallVec<[T; 8]>;

pub struct Call<'a> {
    pub(super) api: Api,
    pub(super) raw: *mut OrtKernelContext,
    /// The addresses of the inputs that have been handed out.
    read: RefCell<Few<Range<*const u8>>>,
    run: PhantomData<&'a OrtKernelContext>,
}

pub struct Input<'a> {
    lengths: &'a [i64],
    elements: Elements<'a>,
}

/// Numbers stay where they are, and strings are copied.
enum Elements<'a> {
    Numbers(DType, &'a [u8]),
    Strings(Vec<String>),
}

impl Input<'_> {
    #[inline]
    pub fn view(&self) -> narrowcast::Result<TensorView<'_>> {
        let shape: Few<usize> = self.lengths.iter().map(|&len| len as usize).collect();
        match self.elements {
            Elements::Numbers(dtype, bytes) if is_packed(bytes.len(), &shape) => {
                TensorView::from_bytes(dtype, bytes, &shape)
            }
            Elements::Numbers(dtype, bytes) => TensorView::from_unpacked_bytes(dtype, bytes, &shape),
            Elements::Strings(ref strings) => TensorView::from_strings(strings, &shape),
        }
    }
}

/// How a sub-byte type is stored is the runtime's business, so its own count of the bytes settles that.
fn is_packed(bytes: usize, shape: &[usize]) -> bool {
    bytes < shape.iter().product()
}

impl<'a> Call<'a> {
    /// # Safety
    /// `raw` is what this runtime passed to a kernel, and lasts for `'a`.
    pub(super) unsafe fn new(api: Api, raw: *mut OrtKernelContext) -> Self {
        Self { api, raw, read: RefCell::default(), run: PhantomData }
    }

    /// Nothing for an optional one that is left out.
    #[inline]
    pub fn input(&self, index: usize) -> Result<Option<Input<'a>>> {
        let (api, mut count, mut value, mut data) = (self.api, 0, null(), null());
        // SAFETY: the index is checked. An input lasts through the run, and nothing writes to it.
        unsafe {
            api.check((api.ort.KernelContext_GetInputCount)(self.raw, &mut count))?;
            if index < count {
                api.check((api.ort.KernelContext_GetInput)(self.raw, index, &mut value))?;
            }
            let Some(value) = value.as_ref() else { return Ok(None) };
            let (dtype, lengths) = self.describe(value)?;
            let elements = if dtype == DType::String {
                let indices = 0..lengths.iter().product::<i64>() as usize;
                Elements::Strings(indices.map(|index| self.read_string(value, index)).collect::<Result<_>>()?)
            } else {
                api.check((api.ort.GetTensorData)(value, &mut data))?;
                let bytes = foreign_slice(data.cast::<u8>(), self.byte_len(value)?).as_ref();
                self.read.borrow_mut().push(bytes.as_ptr_range());
                Elements::Numbers(dtype, bytes)
            };
            Ok(Some(Input { lengths, elements }))
        }
    }

    /// Has the runtime make the output, in the type that the graph gives it, and `fill` fill it.
    #[inline]
    pub fn fill_output(
        &self,
        shape: &[usize],
        fill: impl FnOnce(&mut TensorViewMut<'_>) -> narrowcast::Result<()>,
    ) -> Result<()> {
        let (api, mut value, mut data) = (self.api, null_mut(), null_mut());
        let lengths: Few<i64> = shape.iter().map(|&len| len as i64).collect();
        // SAFETY: the lengths are as many as is said. The output is this run's alone. If the caller has bound
        // it over an input, it is written only once `fill` has returned, after which no input is read.
        unsafe {
            let make = api.ort.KernelContext_GetOutput;
            api.check(make(self.raw, 0, lengths.as_ptr(), lengths.len(), &mut value))?;
            let (dtype, _) = self.describe(value.as_ref().ok_or("the node has no output")?)?;
            if dtype == DType::String {
                let mut strings = vec![String::new(); shape.iter().product()];
                fill(&mut TensorViewMut::from_strings(&mut strings, shape)?)?;
                return self.write_strings(value, &strings);
            }
            api.check((api.ort.GetTensorMutableData)(value, &mut data))?;
            let len = self.byte_len(&*value)?;
            let mut output = foreign_slice(data.cast::<MaybeUninit<u8>>(), len);
            let (start, end) = (data.cast_const().cast(), data.cast_const().cast::<u8>().wrapping_add(len));
            let overlaps = self.read.borrow().iter().any(|input| input.start.max(start) < input.end.min(end));
            let mut staged = overlaps.then(|| Box::new_uninit_slice(len));
            let bytes = match &mut staged {
                Some(staged) => staged,
                None => output.as_mut(),
            };
            fill(&mut if is_packed(len, shape) {
                TensorViewMut::from_bytes(dtype, bytes, shape)?
            } else {
                TensorViewMut::from_unpacked_bytes(dtype, bytes, shape)?
            })?;
            if let Some(staged) = staged {
                output.as_mut().copy_from_slice(&staged);
            }
            Ok(())
        }
    }

    #[inline]
    fn describe<'v>(&self, value: &'v OrtValue) -> Result<(DType, &'v [i64])> {
        let (api, mut number, mut lengths, mut rank) = (self.api, 0i32, null(), 0);
        // SAFETY: the value owns `rank` lengths. The type is read as a number, as a runtime may have new ones.
        let lengths = unsafe {
            let describe = api.ort.GetTensorElementTypeAndShapeDataReference;
            api.check(describe(value, (&raw mut number).cast(), &mut lengths, &mut rank))?;
            foreign_slice(lengths, rank).as_ref()
        };
        let dtype =
            layouts::dtype(number).ok_or_else(|| format!("the runtime's type {number} is not known"))?;
        Ok((dtype, lengths))
    }

    #[inline]
    fn byte_len(&self, value: &OrtValue) -> Result<usize> {
        let mut len = 0;
        // SAFETY: both pointers are valid.
        unsafe { self.api.check((self.api.ort.GetTensorSizeInBytes)(value, &mut len)) }?;
        Ok(len)
    }

    fn read_string(&self, value: &OrtValue, index: usize) -> Result<String> {
        let (api, mut len) = (self.api, 0);
        // SAFETY: the runtime checks the index, and the buffer has the length that the first call gave.
        unsafe {
            api.check((api.ort.GetStringTensorElementLength)(value, index, &mut len))?;
            let mut bytes = vec![0u8; len];
            api.check((api.ort.GetStringTensorElement)(value, len, index, bytes.as_mut_ptr().cast()))?;
            Ok(String::from_utf8(bytes).map_err(|_| format!("the string at index {index} is not UTF-8"))?)
        }
    }

    /// # Safety
    /// `value` is this run's output.
    unsafe fn write_strings(&self, value: *mut OrtValue, strings: &[String]) -> Result<()> {
        for (index, string) in strings.iter().enumerate() {
            let (resize, mut room) = (self.api.ort.GetResizedStringTensorElementBuffer, null_mut());
            // SAFETY: the runtime checks the index, and makes as much room as is asked for.
            unsafe {
                self.api.check(resize(value, index, string.len(), &mut room))?;
                room.cast::<u8>().copy_from_nonoverlapping(string.as_ptr(), string.len());
            }
        }
        Ok(())
    }
}

/// The runtime gives null for an empty array, which a slice must never be.
fn foreign_slice<T>(start: *const T, len: usize) -> NonNull<[T]> {
    match NonNull::new(start.cast_mut()) {
        Some(start) => NonNull::slice_from_raw_parts(start, len),
        None => NonNull::slice_from_raw_parts(NonNull::dangling(), 0),
    }
}
