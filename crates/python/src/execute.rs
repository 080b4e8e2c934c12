//! Runs a kernel on Python's memory: the one place that borrows it, and that releases the GIL.

use std::mem::MaybeUninit;
use std::slice;

use narrowcast::{Context, DType, ScaleRule, Scheme, TensorSpec, TensorView, TensorViewMut};
use narrowcast_foreign::memory::List;
use narrowcast_foreign::{Operands, PerOperand, RawTensor, overlap_among};
use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;

use crate::array::{self, AxisOrder};
use crate::error::OrRaise;
use crate::objects::{self, interop};
use crate::operand::Operand;
use crate::settings;

/// Below this many elements a call takes microseconds, and getting the GIL back could take far longer.
const RELEASE_GIL_FROM: usize = 1 << 16;
/// Fewer elements never cost as much as threads need, which is moving 4 MiB. Fetching the pool takes a system call.
const POOL_FROM: usize = 1 << 17;
/// The same for a search for scales, in which an element costs far more.
const SEARCH_POOL_FROM: usize = 1 << 14;

/// Has `kernel` fill `outputs`, one for each of `specs`, from `inputs`. The axes of all are taken in `order`.
///
/// The operands may have changed since `specs` were inferred. The kernel checks them against each other again.
#[inline]
pub fn fill<R: Send>(
    py: Python<'_>,
    inputs: &[Operand<'_>],
    (outputs, specs): (&[Operand<'_>], &[TensorSpec]),
    order: Option<&AxisOrder>,
    kernel: impl FnOnce(&Context, &[TensorView<'_>], &mut [TensorViewMut<'_>]) -> narrowcast::Result<R> + Send,
) -> PyResult<R> {
    fill_costing(py, (inputs, 0), (outputs, specs), order, kernel)
}

/// Like `fill`, for a call that costs as much as one on so many elements, if that is more than its tensors have.
#[inline]
pub fn fill_costing<R: Send>(
    py: Python<'_>,
    (inputs, cost): (&[Operand<'_>], usize),
    (outputs, specs): (&[Operand<'_>], &[TensorSpec]),
    order: Option<&AxisOrder>,
    kernel: impl FnOnce(&Context, &[TensorView<'_>], &mut [TensorViewMut<'_>]) -> narrowcast::Result<R> + Send,
) -> PyResult<R> {
    // From locating a tensor until the kernel starts, nothing may run Python code. Making an object can, since
    // it may start a garbage collection, and so can releasing one.
    if let ([input], [output], [spec]) = (inputs, outputs, specs) {
        // Building the lists below would be a tenth of what a small call costs.
        output.check_output(spec)?;
        if let (None, None, None) = (order, &input.packed, &output.packed)
            && let Some(y) = array::dense_bytes(&output.array)?
            && let Some(x) = array::dense_bytes(&input.array)?
            && (x.1.addr() + x.1.len() <= y.1.addr() || y.1.addr() + y.1.len() <= x.1.addr())
        {
            // SAFETY: both were found just now and lie apart, the output is writable, and the operands keep them alive.
            return unsafe { lend_dense((py, cost), (x, input.array.shape()), (y, spec.shape()), kernel) };
        }
        let (y, x) = (output.locate(order)?, input.locate(order)?);
        // SAFETY: both were located just now, the output is writable, and the operands keep them alive.
        return unsafe { lend((py, cost), slice::from_ref(&x), slice::from_ref(&y), kernel) };
    }
    let (mut xs, mut ys) = (PerOperand::new(), PerOperand::new());
    locate_outputs(&mut ys, outputs, specs, order)?;
    if ys.len() > 1 && overlap_among(&ys).or_raise()?.is_some() {
        refuse_shared_elements(py, outputs)?;
        // That ran Python code, so what was located is stale.
        ys.clear();
        locate_outputs(&mut ys, outputs, specs, order)?;
    }
    for input in inputs {
        xs.try_push(input.locate(order)?).or_raise()?;
    }
    // SAFETY: as above.
    unsafe { lend((py, cost), &xs, &ys, kernel) }
}

/// # Safety
/// No Python code has run since the tensors were located. Their arrays outlive the call, and the outputs are writable.
unsafe fn lend<R: Send>(
    (py, cost): (Python<'_>, usize),
    inputs: &[RawTensor],
    outputs: &[RawTensor],
    kernel: impl FnOnce(&Context, &[TensorView<'_>], &mut [TensorViewMut<'_>]) -> narrowcast::Result<R> + Send,
) -> PyResult<R> {
    let largest = |tensors: &[RawTensor]| tensors.iter().map(RawTensor::count).fold(cost, usize::max);
    // SAFETY: as the caller promises; and `kernel` is `Send`, so it holds no Python object by which to change an
    // array. As with NumPy's own functions, other threads must leave the memory alone meanwhile.
    let operands = unsafe { Operands::new(inputs, outputs) }.or_raise()?;
    with_context(py, largest(inputs).max(largest(outputs)), |context| {
        operands.run(|xs, ys| kernel(context, xs, ys))
    })
}

/// Like `lend`, for the types, bytes and shapes of two plain arrays. Describing those as `RawTensor`s would be a
/// quarter of what a small call costs.
///
/// # Safety
/// As for `lend`, and the two lie apart.
#[inline(always)]
unsafe fn lend_dense<R: Send>(
    (py, cost): (Python<'_>, usize),
    ((from, src), src_shape): ((DType, *mut [u8]), &[usize]),
    ((to, dst), dst_shape): ((DType, *mut [u8]), &[usize]),
    kernel: impl FnOnce(&Context, &[TensorView<'_>], &mut [TensorViewMut<'_>]) -> narrowcast::Result<R> + Send,
) -> PyResult<R> {
    // SAFETY: as for `lend`. The output may be uninitialised.
    let (src, dst) = unsafe { (&*src, &mut *(dst as *mut [MaybeUninit<u8>])) };
    // The views stay in their `Result`s, since each move of one is a measurable part of the call.
    let x = TensorView::from_unpacked_bytes(from, src, src_shape);
    match (&x, &mut TensorViewMut::from_unpacked_bytes(to, dst, dst_shape)) {
        (Ok(x), Ok(y)) => with_context(py, x.len().max(cost).max(dst_shape.iter().product()), |context| {
            kernel(context, slice::from_ref(x), slice::from_mut(y))
        }),
        (&Err(ref error), _) | (_, &mut Err(ref error)) => Err(error.clone()).or_raise(),
    }
}

/// Runs a call on so many `elements`.
#[inline(always)]
fn with_context<R: Send>(
    py: Python<'_>,
    elements: usize,
    run: impl FnOnce(&Context) -> narrowcast::Result<R> + Send,
) -> PyResult<R> {
    let context = settings::context(elements >= POOL_FROM)?;
    if elements >= RELEASE_GIL_FROM { py.detach(|| run(&context)) } else { run(&context) }.or_raise()
}

/// The context for a call that quantizes `x` by `scheme`, if the one that its kernel is given might lack threads.
pub fn search_context(x: &Operand<'_>, scheme: Scheme) -> PyResult<Option<Context>> {
    let searches = matches!(scheme.scale_rule, ScaleRule::Search | ScaleRule::Gguf(_));
    (searches && x.count() >= SEARCH_POOL_FROM).then(|| settings::context(true)).transpose()
}

/// Calls `kernel` on a view of `x`.
pub fn read<R: Send>(
    x: &Operand<'_>,
    kernel: impl FnOnce(&Context, &TensorView<'_>) -> narrowcast::Result<R> + Send,
) -> PyResult<R> {
    fill(x.array.py(), slice::from_ref(x), (&[], &[]), None, |context, xs, _| kernel(context, &xs[0]))
}

#[inline]
fn locate_outputs(
    places: &mut PerOperand<RawTensor>,
    outputs: &[Operand<'_>],
    specs: &[TensorSpec],
    order: Option<&AxisOrder>,
) -> PyResult<()> {
    places.make_room(outputs.len()).or_raise()?;
    for (output, spec) in outputs.iter().zip(specs) {
        output.check_output(spec)?;
        places.try_push(output.locate(order)?).or_raise()?;
    }
    Ok(())
}

/// Strided outputs may interleave without sharing a byte, and only NumPy can tell.
fn refuse_shared_elements(py: Python<'_>, outputs: &[Operand<'_>]) -> PyResult<()> {
    let arrays = objects::list(py, outputs.iter().map(|output| Ok(output.array.clone())))?;
    interop(c"refuse_overlap", [arrays.as_any()]).map(drop)
}
