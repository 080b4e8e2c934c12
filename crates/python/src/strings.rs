//! Casts from and to strings, which NumPy holds as objects or as text of a fixed width.

use std::slice;

use narrowcast::{CastOptions, DType, TensorSpec, TensorView, infer};
use narrowcast_foreign::memory;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use crate::call::Destination;
use crate::error::{OrRaise, Raised};
use crate::execute;
use crate::objects::{self, Object, interop};
use crate::operand::{Operand, describe};

/// Casts `x` to `to`, where at least one of the two is strings.
pub fn cast<'py>(
    x: &Operand<'py>,
    to: DType,
    options: CastOptions,
    out: Destination<'py>,
) -> PyResult<Object<'py>> {
    let spec = describe(slice::from_ref(x), |xs| infer::cast(xs[0].0, xs[0].1, to))?;
    if let Some(out) = out.given() {
        out.check_output(&spec)?;
    }
    if to == DType::String { to_strings(x, &spec, out) } else { to_numbers(x, &spec, options, out) }
}

fn to_numbers<'py>(
    x: &Operand<'py>,
    spec: &TensorSpec,
    options: CastOptions,
    out: Destination<'py>,
) -> PyResult<Object<'py>> {
    let (py, source) = (x.array.py(), x.snapshot()?);
    let y = out.place(py, spec, None)?;
    // Neither a tuple nor a string can change, so the texts can be borrowed whatever else runs.
    let strings = interop(c"strings_of", [&source])?.cast_into::<PyTuple>()?;
    let texts = strings.iter_borrowed().map(|string| string.extract::<&str>().map_err(Raised));
    let texts: Vec<_> = memory::try_collect(texts)?;
    let view = TensorView::from_strs(&texts, spec.shape()).or_raise()?;
    let outputs = (slice::from_ref(&y), slice::from_ref(spec));
    execute::fill(py, &[], outputs, None, |context, _, ys| context.cast_into(&view, options, &mut ys[0]))?;
    out.into_result(y, slice::from_ref(x))
}

fn to_strings<'py>(x: &Operand<'py>, spec: &TensorSpec, out: Destination<'py>) -> PyResult<Object<'py>> {
    let py = x.array.py();
    let strings = if x.dtype()? == DType::String {
        interop(c"strings_of", [&x.snapshot()?])?
    } else {
        let tensor = execute::read(x, |context, x| context.cast(x, DType::String, CastOptions::new()))?;
        let strings = tensor.as_strings().or_raise()?.iter();
        objects::list(py, strings.map(|string| PyString::from_bytes(py, string.as_bytes())))?.into_any()
    };
    let shape = objects::list(py, spec.shape().iter().map(|&len| objects::integer(py, len as i64)))?;
    deliver(&interop(c"string_array", [&strings, shape.as_any()])?, spec, out)
}

/// What a call returns whose result is the new `array` of strings.
pub fn deliver<'py>(array: &Object<'py>, spec: &TensorSpec, out: Destination<'py>) -> PyResult<Object<'py>> {
    let py = array.py();
    if let Some(out) = out.given() {
        copy(objects::list(py, [Ok(array.clone())])?.as_any(), slice::from_ref(out), slice::from_ref(spec))?;
    }
    // torch has no strings, so no input decides the kind of the result.
    out.into_result(Operand::input(array)?, &[])
}

/// Copies each array of strings in the list `parts` to its output, which must suit its spec.
pub fn copy(parts: &Object<'_>, outputs: &[Operand<'_>], specs: &[TensorSpec]) -> PyResult<()> {
    outputs.iter().zip(specs).try_for_each(|(output, spec)| output.check_output(spec))?;
    let arrays = objects::list(parts.py(), outputs.iter().map(Operand::snapshot))?;
    interop(c"copy_strings", [parts, arrays.as_any()]).map(drop)
}
