//! Outputs that start out uninitialised, and become readable once a [`Job`] has filled them.

use alloc::vec::Vec;
use core::slice;

use narrowcast_dispatch::Traffic;
use narrowcast_types::{Output, Storage};

use super::{Buffer, Job};
use crate::engine::MapSlice;
use crate::{DType, Element, Error, Result, ScopedContext, Slot, Tensor, TensorViewMut, allocate};

/// The bytes of `slots`.
///
/// # Safety
/// If they are bools, only 0 and 1 are written. Every other element type takes any bits.
#[inline(always)]
unsafe fn bytes_of<S: Slot>(slots: &mut [S]) -> Output<'_> {
    // SAFETY: the length is the same, and `Output` cannot uninitialise a byte. The caller promises the rest.
    Output::uninit(unsafe { slice::from_raw_parts_mut(slots.as_mut_ptr().cast(), size_of_val(slots)) })
}

/// `slots` as an output with no shape.
#[inline(always)]
pub fn view_of<S: Slot>(slots: &mut [S], storage: Storage) -> TensorViewMut<'_> {
    // SAFETY: only jobs write to a view, and this one tells them if it is Rust's `bool`.
    TensorViewMut::flat(unsafe { bytes_of(slots) }, storage, S::Element::DTYPE == DType::Bool)
}

/// # Safety
/// Every slot has been written.
#[inline(always)]
unsafe fn assume_written<S: Slot>(slots: &mut [S]) -> &mut [S::Element] {
    // SAFETY: a slot is laid out as its element, and the caller promises the rest.
    unsafe { slice::from_raw_parts_mut(slots.as_mut_ptr().cast(), slots.len()) }
}

/// The bytes of `out`, if a job has filled them.
pub fn written_bytes<'v>(out: &'v TensorViewMut<'_>) -> Result<&'v [u8]> {
    let reason = match (out.is_written, out.is_contiguous()) {
        // SAFETY: a job has written them all, and nothing can write to them while the view is borrowed.
        (true, true) => return Ok(unsafe { slice::from_raw_parts(out.bytes.as_ptr(), out.bytes.len()) }),
        (true, false) => "an output with gaps cannot be read back",
        (false, _) => "no operator has filled this output yet",
    };
    Err(Error::InvalidLayout { dtype: out.dtype(), reason })
}

pub fn into_written_bytes(out: TensorViewMut<'_>) -> Result<&[u8]> {
    // SAFETY: the view had its buffer to itself for that long, and is used up.
    written_bytes(&out).map(|bytes| unsafe { &*core::ptr::from_ref(bytes) })
}

impl ScopedContext<'_> {
    /// Has `job` fill `slots`, and returns them as elements.
    #[inline]
    pub(crate) fn run_into_slots<'a, S: Slot>(
        &self,
        job: &dyn Job,
        slots: &'a mut [S],
        storage: Storage,
    ) -> Result<&'a mut [S::Element]> {
        self.run_directly(job, &mut [view_of(slots, storage)])?;
        // SAFETY: the job has succeeded.
        Ok(unsafe { assume_written(slots) })
    }

    /// Like `run_into_slots`, for a short job.
    #[inline(always)]
    pub(crate) fn run_in_line_into_slots<'a, S: Slot>(
        &self,
        job: &impl Job,
        slots: &'a mut [S],
        storage: Storage,
    ) -> Result<&'a mut [S::Element]> {
        self.run_in_line(job, &mut [view_of(slots, storage)])?;
        // SAFETY: the job has succeeded.
        Ok(unsafe { assume_written(slots) })
    }

    /// Like `run_in_line_into_slots`, for a job with two outputs.
    #[inline(always)]
    #[expect(clippy::type_complexity, reason = "it is the two outputs")]
    pub(crate) fn run_into_pair<'a, 'b, A: Slot, B: Slot>(
        &self,
        job: &impl Job,
        ((a, a_storage), (b, b_storage)): ((&'a mut [A], Storage), (&'b mut [B], Storage)),
    ) -> Result<(&'a mut [A::Element], &'b mut [B::Element])> {
        self.run_in_line(job, &mut [view_of(a, a_storage), view_of(b, b_storage)])?;
        // SAFETY: the job has succeeded.
        Ok(unsafe { (assume_written(a), assume_written(b)) })
    }

    /// Like `run_into_slots`. In line and with constant types, a short call comes down to calling its kernel.
    #[inline(always)]
    pub(crate) fn map_slice<'a, S: Slot>(
        &self,
        job: MapSlice<'_>,
        slots: &'a mut [S],
        storage: Storage,
    ) -> Result<&'a mut [S::Element]> {
        if !self.can_run_directly(job.count) {
            // Moving the job here spares the short path from laying it out in memory.
            return self.run_into_slots(&{ job }, slots, storage);
        }
        job.run_on(self.engine().backend, &mut view_of(slots, storage), &Traffic::cached());
        // SAFETY: `run_on` is what the job does on one thread.
        Ok(unsafe { assume_written(slots) })
    }

    /// Has `job` fill a new vector of `len` elements.
    pub(crate) fn run_into_vec<T: Element>(
        &self,
        job: &dyn Job,
        len: usize,
        storage: Storage,
    ) -> Result<Vec<T>> {
        let mut elements = allocate::reserve(len)?;
        self.run_into_slots(job, &mut elements.spare_capacity_mut()[..len], storage)?;
        // SAFETY: they have all been written.
        unsafe { elements.set_len(len) };
        Ok(elements)
    }

    /// Has `job` fill a new tensor of numbers.
    pub(crate) fn run_into_tensor(&self, job: &dyn Job, storage: Storage, shape: &[usize]) -> Result<Tensor> {
        // SAFETY: the tensor is dropped unread unless the job succeeds.
        let mut tensor = Tensor::of_numbers(storage, shape, |len| unsafe { Buffer::uninit(len, storage) })?;
        self.run_into(job, &mut tensor.try_view_mut()?)?;
        Ok(tensor)
    }

    /// Has `job` fill a new tensor of numbers for each storage and shape.
    pub(crate) fn run_into_tensors(
        &self,
        job: &dyn Job,
        specs: impl ExactSizeIterator<Item = Result<(Storage, impl AsRef<[usize]>)>>,
    ) -> Result<Vec<Tensor>> {
        // SAFETY: the tensors are dropped unread unless the job succeeds.
        let buffer = |storage| move |len| unsafe { Buffer::uninit(len, storage) };
        let mut tensors = allocate::collect(specs.map(|spec| {
            spec.and_then(|(storage, shape)| Tensor::of_numbers(storage, shape.as_ref(), buffer(storage)))
        }))?;
        self.run(job, &mut allocate::collect(tensors.iter_mut().map(Tensor::try_view_mut))?)?;
        Ok(tensors)
    }
}
