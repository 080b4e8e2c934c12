//! One run of one node: the one path from its inputs and its outputs to an operator.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::ptr::{null, null_mut};
use std::slice;

use narrowcast::{DType, TensorSpec, TensorView, TensorViewMut};
use narrowcast_foreign::memory::{self, List};
use narrowcast_foreign::{Operands, PerAxis, PerOperand};
use ort_sys::OrtKernelContext;

use super::Api;
use super::tensor::Tensor;
use crate::Result;

pub struct Call<'a> {
    pub(super) api: Api,
    pub(super) raw: *mut OrtKernelContext,
    run: PhantomData<&'a OrtKernelContext>,
}

impl<'a> Call<'a> {
    /// # Safety
    /// `raw` is what this runtime passed to a kernel, and lasts for `'a`.
    pub(super) unsafe fn new(api: Api, raw: *mut OrtKernelContext) -> Self {
        Self { api, raw, run: PhantomData }
    }

    /// The number of axes of an input.
    pub fn rank(&self, index: usize) -> Result<usize> {
        Ok(self.required_input(index)?.shape().len())
    }

    /// A copy of an optional input of int64.
    pub fn integers(&self, index: usize) -> Result<Option<Vec<i64>>> {
        let Some(input) = self.input(index)? else { return Ok(None) };
        // SAFETY: an input lasts through the run, and no output is borrowed while this view is.
        Ok(Some(unsafe { input.locate()?.view() }?.to_vec()?))
    }

    /// Has `operator` fill the output from the node's first inputs, of which there are as many as `count` allows.
    /// Only a sole input may hold strings.
    ///
    /// The output has the shape that `infer` gives for the first input, and the type that the graph gives it.
    /// The caller of the runtime may have bound it over an input.
    ///
    /// `operator` is `Send`, so it cannot use this call to borrow a tensor a second time.
    #[inline]
    pub fn run(
        &self,
        count: RangeInclusive<usize>,
        infer: impl FnOnce(DType, &[usize]) -> narrowcast::Result<TensorSpec>,
        operator: impl FnOnce(&[TensorView<'_>], &mut TensorViewMut<'_>) -> narrowcast::Result<()> + Send,
    ) -> Result<()> {
        let (first, mut inputs) = (self.required_input(0)?, PerOperand::new());
        let texts = (first.dtype() == DType::String && *count.end() == 1)
            .then(|| first.read_strings())
            .transpose()?;
        let text_view =
            texts.as_ref().map(|texts| TensorView::from_strings(texts, first.shape())).transpose()?;
        if text_view.is_none() {
            inputs.try_push(first.locate()?)?;
        }
        for index in 1..*count.end() {
            let input =
                if index < *count.start() { Some(self.required_input(index)?) } else { self.input(index)? };
            let Some(input) = input else { break };
            inputs.try_push(input.locate()?)?;
        }
        let operator = |xs: &[TensorView<'_>], y: &mut TensorViewMut<'_>| {
            operator(text_view.as_ref().map_or(xs, slice::from_ref), y)
        };

        let output = self.output(0, infer(first.dtype(), first.shape())?.shape())?;
        // SAFETY: the tensors last through the run. Nothing else writes to an input, or touches the output.
        unsafe {
            if output.dtype() != DType::String {
                return Ok(
                    Operands::new(&inputs, &[output.locate()?])?.run(|xs, ys| operator(xs, &mut ys[0]))?
                );
            }
            let mut strings = memory::defaults(output.count())?;
            Operands::new(&inputs, &[])?
                .run(|xs, _| operator(xs, &mut TensorViewMut::from_strings(&mut strings, output.shape())?))?;
            output.write_strings(&strings)
        }
    }

    /// Like `run`, for an operator on numbers that has any number of outputs. `infer` gives a spec for each, from the
    /// types and shapes of the first `count` inputs.
    pub fn run_many<Specs: AsRef<[TensorSpec]>>(
        &self,
        count: usize,
        infer: impl FnOnce(&[(DType, &[usize])]) -> narrowcast::Result<Specs>,
        operator: impl FnOnce(&[TensorView<'_>], &mut [TensorViewMut<'_>]) -> narrowcast::Result<()> + Send,
    ) -> Result<()> {
        let inputs: PerOperand<_> =
            memory::try_collect((0..count).map(|index| self.required_input(index)?.locate()))?;
        let described: PerOperand<_> = memory::collect(inputs.iter().map(|x| (x.dtype(), x.shape())))?;
        let specs = infer(&described)?;
        let outputs =
            specs.as_ref().iter().enumerate().map(|(index, spec)| self.output(index, spec.shape())?.locate());
        let outputs: PerOperand<_> = memory::try_collect(outputs)?;
        // SAFETY: the tensors last through the run. Nothing else writes to an input, or touches an output.
        Ok(unsafe { Operands::new(&inputs, &outputs) }?.run(operator)?)
    }

    /// The numbers of the node's inputs and of its outputs.
    pub fn counts(&self) -> Result<[usize; 2]> {
        let (api, mut counts) = (self.api, [0; 2]);
        // SAFETY: the pointers are valid.
        unsafe {
            api.check((api.ort.KernelContext_GetInputCount)(self.raw, &mut counts[0]))?;
            api.check((api.ort.KernelContext_GetOutputCount)(self.raw, &mut counts[1]))?;
        }
        Ok(counts)
    }

    /// Nothing for an optional one that is left out.
    #[inline]
    fn input(&self, index: usize) -> Result<Option<Tensor<'a>>> {
        let (api, mut count, mut value) = (self.api, 0, null());
        // SAFETY: the index is checked, and an input lasts through the run.
        unsafe {
            api.check((api.ort.KernelContext_GetInputCount)(self.raw, &mut count))?;
            if index < count {
                api.check((api.ort.KernelContext_GetInput)(self.raw, index, &mut value))?;
            }
            (!value.is_null()).then(|| Tensor::new(api, value)).transpose()
        }
    }

    #[inline]
    fn required_input(&self, index: usize) -> Result<Tensor<'a>> {
        self.input(index)?.ok_or_else(|| format!("input {index} is missing").into())
    }

    /// Has the runtime make an output.
    #[inline]
    fn output(&self, index: usize, shape: &[usize]) -> Result<Tensor<'a>> {
        let (api, mut value) = (self.api, null_mut());
        let lengths: PerAxis<i64> = memory::collect(shape.iter().map(|&len| len as i64))?;
        // SAFETY: the lengths are as many as is said, and the output lasts through the run.
        unsafe {
            api.check((api.ort.KernelContext_GetOutput)(
                self.raw,
                index,
                lengths.as_ptr(),
                lengths.len(),
                &mut value,
            ))?;
            if value.is_null() {
                Err(format!("output {index} is missing").into())
            } else {
                Tensor::new(api, value)
            }
        }
    }
}
