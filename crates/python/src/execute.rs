//! Runs an operator on Python's memory: the one place that borrows it, and that releases the GIL.

use narrowcast::{Context, TensorSpec, TensorView, TensorViewMut};
use narrowcast_foreign::{RawTensor, find_overlap};

use pyo3::prelude::*;

use crate::error::OrRaise;
use crate::operand::{Operand, interop};
use crate::settings;

/// Below this many elements a call takes microseconds, and getting the GIL back could take far longer.
const RELEASE_GIL_FROM: usize = 1 << 16;
/// Fewer elements, at 16 bytes each, cannot move the 4 MiB that threads need. Fetching the pool takes a system call.
const POOL_FROM: usize = 1 << 18;

/// Calls `work` with the current context, without the GIL if there are many `elements`.
pub fn with_context<R: Send>(
    py: Python<'_>,
    elements: usize,
    work: impl FnOnce(&Context) -> narrowcast::Result<R> + Send,
) -> PyResult<R> {
    let context = settings::context(elements >= POOL_FROM)?;
    if elements >= RELEASE_GIL_FROM { py.detach(|| work(&context)) } else { work(&context) }.or_raise()
}

/// Calls `work` on a view of `x`.
pub fn read<R: Send>(
    x: &Operand<'_>,
    work: impl FnOnce(&Context, &TensorView<'_>) -> narrowcast::Result<R> + Send,
) -> PyResult<R> {
    // SAFETY: `x` keeps its memory alive. As with NumPy's own functions, other threads must not write to it.
    let view = unsafe { x.locate(None)?.view() }.or_raise()?;
    with_context(x.array.py(), view.len(), |context| work(context, &view))
}

/// An input: numbers in foreign memory, or strings already taken out of Python.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Numbers(&'a RawTensor),
    Strings(&'a TensorView<'a>),
}

/// Has `work` fill `out`, whose axes are taken in `order`, as are those of `source`.
///
/// An output that is strided or overlaps the input gets its result by way of a temporary.
pub fn fill(
    source: Source<'_>,
    (out, spec): (&Operand<'_>, &TensorSpec),
    order: Option<&[usize]>,
    work: impl FnOnce(&Context, &TensorView<'_>, &mut TensorViewMut<'_>) -> narrowcast::Result<()> + Send,
) -> PyResult<()> {
    let (py, mut place) = (out.array.py(), out.locate(order)?);
    let mut temporary = None;
    if !place.is_contiguous() || matches!(source, Source::Numbers(input) if input.overlaps(&place)) {
        place = temporary.insert(Operand::empty(py, spec, out.packed.is_some(), order)?).locate(order)?;
    }
    // SAFETY: the operands keep their memory alive, and the output is writable and apart from the input.
    // As with NumPy's own functions, other threads must leave both alone meanwhile.
    let (x, mut y) = unsafe {
        let x = match source {
            Source::Numbers(input) => input.view().or_raise()?,
            Source::Strings(view) => view.clone(),
        };
        (x, place.view_mut().or_raise()?)
    };
    with_context(py, x.len().max(spec.len()), |context| work(context, &x, &mut y))?;
    drop(y);
    finish(out, temporary.as_ref())
}

/// Like `fill`, for several inputs and outputs, none of them strings.
pub fn fill_all<R: Send>(
    inputs: &[Operand<'_>],
    (outs, specs): (&[Operand<'_>], &[TensorSpec]),
    work: impl FnOnce(&Context, &[TensorView<'_>], &mut [TensorViewMut<'_>]) -> narrowcast::Result<R> + Send,
) -> PyResult<R> {
    let py = inputs[0].array.py();
    let locate = |all: &[Operand<'_>]| all.iter().map(|one| one.locate(None)).collect::<PyResult<Vec<_>>>();
    let (inputs, mut places) = (locate(inputs)?, locate(outs)?);
    if find_overlap(places.iter()).is_some() {
        // Strided outputs may interleave without sharing a byte.
        interop(py, "refuse_overlap")?.call1((outs.iter().map(|out| &out.array).collect::<Vec<_>>(),))?;
    }
    let mut temporaries = Vec::with_capacity(outs.len());
    for ((place, spec), out) in places.iter_mut().zip(specs).zip(outs) {
        let is_usable = place.is_contiguous() && !inputs.iter().any(|input| place.overlaps(input));
        let temporary =
            (!is_usable).then(|| Operand::empty(py, spec, out.packed.is_some(), None)).transpose()?;
        if let Some(temporary) = &temporary {
            *place = temporary.locate(None)?;
        }
        temporaries.push(temporary);
    }
    // SAFETY: as in `fill`, and the outputs are apart from each other too.
    let (xs, mut ys) = unsafe {
        let xs: narrowcast::Result<Vec<_>> = inputs.iter().map(|input| input.view()).collect();
        let ys: narrowcast::Result<Vec<_>> = places.iter().map(|place| place.view_mut()).collect();
        (xs.or_raise()?, ys.or_raise()?)
    };
    let result = with_context(py, xs[0].len(), |context| work(context, &xs, &mut ys))?;
    drop(ys);
    outs.iter().zip(&temporaries).try_for_each(|(out, temporary)| finish(out, temporary.as_ref()))?;
    Ok(result)
}

fn finish(out: &Operand<'_>, temporary: Option<&Operand<'_>>) -> PyResult<()> {
    if let Some(temporary) = temporary {
        interop(out.array.py(), "copy")?.call1((&temporary.array, &out.array))?;
    }
    Ok(())
}
