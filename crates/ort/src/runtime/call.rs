//! One run of one node: its inputs and its output.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::{null, null_mut};

use narrowcast::{DType, TensorSpec, TensorView, TensorViewMut};
use narrowcast_foreign::{PerAxis, RawTensor};
use ort_sys::{OrtKernelContext, OrtValue};

use super::Api;
use crate::{Result, layouts};

pub struct Call<'a> {
    pub(super) api: Api,
    pub(super) raw: *mut OrtKernelContext,
    /// The addresses of the inputs that have been handed out.
    read: RefCell<PerAxis<Range<usize>>>,
    run: PhantomData<&'a OrtKernelContext>,
}

/// Numbers stay where they are, and strings are copied.
pub struct Input<'a>(Elements, PhantomData<&'a OrtValue>);

enum Elements {
    Numbers(RawTensor),
    Strings(Box<(Vec<String>, PerAxis<usize>)>),
}

impl Input<'_> {
    pub fn view(&self) -> narrowcast::Result<TensorView<'_>> {
        match &self.0 {
            // SAFETY: an input lasts through the run, and nothing writes to it.
            Elements::Numbers(tensor) => unsafe { tensor.view() },
            Elements::Strings(strings) => TensorView::from_strings(&strings.0, &strings.1),
        }
    }
}

impl<'a> Call<'a> {
    /// # Safety
    /// `raw` is what this runtime passed to a kernel, and lasts for `'a`.
    pub(super) unsafe fn new(api: Api, raw: *mut OrtKernelContext) -> Self {
        Self { api, raw, read: RefCell::default(), run: PhantomData }
    }

    /// Nothing for an optional one that is left out.
    pub fn input(&self, index: usize) -> Result<Option<Input<'a>>> {
        let (api, mut count, mut value, mut data) = (self.api, 0, null(), null());
        // SAFETY: the index is checked, and the value is the runtime's.
        unsafe {
            api.check((api.ort.KernelContext_GetInputCount)(self.raw, &mut count))?;
            if index < count {
                api.check((api.ort.KernelContext_GetInput)(self.raw, index, &mut value))?;
            }
            let Some(value) = value.as_ref() else { return Ok(None) };
            let (dtype, shape) = self.describe(value)?;
            let elements = if dtype == DType::String {
                let strings = (0..shape.iter().product()).map(|index| self.read_string(value, index));
                Elements::Strings(Box::new((strings.collect::<Result<_>>()?, shape)))
            } else {
                api.check((api.ort.GetTensorData)(value, &mut data))?;
                let tensor = self.locate(value, data.cast_mut().cast(), dtype, &shape)?;
                self.read.borrow_mut().push(tensor.extent());
                Elements::Numbers(tensor)
            };
            Ok(Some(Input(elements, PhantomData)))
        }
    }

    /// Has the runtime make the output, in the type that the graph gives it, and `fill` fill it.
    pub fn fill_output(
        &self,
        shape: &[usize],
        fill: impl FnOnce(&mut TensorViewMut<'_>) -> narrowcast::Result<()>,
    ) -> Result<()> {
        let (api, mut value, mut data) = (self.api, null_mut(), null_mut());
        let lengths: PerAxis<i64> = shape.iter().map(|&len| len as i64).collect();
        // SAFETY: the lengths are as many as is said. The output is this run's alone. If the caller has bound
        // it over an input, it is written only once `fill` has returned, after which no input is read.
        unsafe {
            api.check((api.ort.KernelContext_GetOutput)(
                self.raw,
                0,
                lengths.as_ptr(),
                lengths.len(),
                &mut value,
            ))?;
            let (dtype, _) = self.describe(value.as_ref().ok_or("the node has no output")?)?;
            if dtype == DType::String {
                let mut strings = vec![String::new(); shape.iter().product()];
                fill(&mut TensorViewMut::from_strings(&mut strings, shape)?)?;
                return strings.iter().enumerate().try_for_each(|(index, string)| {
                    let mut room = null_mut();
                    api.check((api.ort.GetResizedStringTensorElementBuffer)(
                        value,
                        index,
                        string.len(),
                        &mut room,
                    ))?;
                    room.cast::<u8>().copy_from_nonoverlapping(string.as_ptr(), string.len());
                    Ok(())
                });
            }
            api.check((api.ort.GetTensorMutableData)(value, &mut data))?;
            let output = self.locate(&*value, data.cast(), dtype, shape)?;
            let Range { start, end } = output.extent();
            if !self.read.borrow().iter().any(|input| input.start.max(start) < input.end.min(end)) {
                return Ok(fill(&mut output.view_mut()?)?);
            }
            let mut staged = vec![0; end - start];
            fill(&mut TensorViewMut::from_bytes(dtype, &mut staged, shape)?)?;
            data.cast::<u8>().copy_from_nonoverlapping(staged.as_ptr(), staged.len());
            Ok(())
        }
    }

    fn describe(&self, value: &OrtValue) -> Result<(DType, PerAxis<usize>)> {
        let (api, mut number, mut lengths, mut rank) = (self.api, 0i32, null(), 0);
        // SAFETY: the value owns `rank` lengths. The type is read as a number, as a runtime may have new ones.
        let shape = unsafe {
            let describe = api.ort.GetTensorElementTypeAndShapeDataReference;
            api.check(describe(value, (&raw mut number).cast(), &mut lengths, &mut rank))?;
            (0..rank).map(|axis| *lengths.add(axis) as usize).collect()
        };
        Ok((
            layouts::dtype(number).ok_or_else(|| format!("the runtime's type {number} is not known"))?,
            shape,
        ))
    }

    /// How a sub-byte type is stored is the runtime's business, so its own count of the bytes settles that.
    fn locate(&self, value: &OrtValue, data: *mut u8, dtype: DType, shape: &[usize]) -> Result<RawTensor> {
        let mut is_packed = true;
        if dtype.is_sub_byte() {
            let (spec, mut bytes) = (TensorSpec::new(dtype, shape)?, 0);
            // SAFETY: both pointers are valid.
            unsafe { self.api.check((self.api.ort.GetTensorSizeInBytes)(value, &mut bytes)) }?;
            is_packed = bytes < spec.len();
            if bytes < spec.byte_len() {
                return Err(
                    format!("the runtime holds {} elements of {dtype} in {bytes} bytes", spec.len()).into()
                );
            }
        }
        Ok(RawTensor::new(data, dtype, is_packed, shape, None)?)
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
}
