//! Concat and ConcatFromSequence.

use narrowcast::{ConcatOptions, DType, MAX_PARTS, infer};
use narrowcast_foreign::{PerOperand, memory};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

use crate::arguments::Flag;
use crate::call::{self, Destination};
use crate::error::Raised;
use crate::objects::{self, Object, interop};
use crate::operand::{Operand, describe};
use crate::strings;

/// Joins `parts`, which have one type, along `axis`; or with `new_axis` stacks them along a new one.
///
/// A new result is a `Packed` if the first part is. Parts that are `Quantized` give one, unless that would change a
/// value. Returns `out` if it is given.
#[pyfunction]
#[pyo3(
    signature = (parts, axis = 0, *, new_axis = Flag(false), out = None),
    text_signature = "(parts, axis=0, *, new_axis=False, out=None)"
)]
pub fn concat<'py>(
    parts: &Object<'py>,
    axis: i64,
    new_axis: Flag,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (py, options) = (parts.py(), ConcatOptions::new().axis(axis).new_axis(new_axis.0));
    // One past the limit is enough to be refused, even from an endless iterator.
    let mut parts = parts.try_iter()?.take(MAX_PARTS + 1).peekable();
    static QUANTIZED: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let quantized = QUANTIZED.import(py, "narrowcast._quantized", "Quantized")?;
    if parts
        .peek()
        .is_some_and(|first| first.as_ref().is_ok_and(|first| first.is_instance(quantized).unwrap_or(false)))
    {
        return quantized.call_method1("_join", (objects::list(py, parts)?, axis, new_axis.0, out));
    }
    let parts = parts.map(|part| Operand::input(&part?).map_err(Raised));
    let inputs: PerOperand<_> = memory::try_collect(parts)?;
    let out = match inputs.first() {
        Some(first) => Destination::like(first, out)?,
        None => Destination::new(out, false)?,
    };
    if inputs.first().map(Operand::dtype).transpose()? != Some(DType::String) {
        return call::run(
            &inputs,
            out,
            |xs| infer::concat(xs, options),
            |context, xs, y| context.concat_into(xs, options, y),
        );
    }
    let spec = describe(&inputs, |xs| infer::concat(xs, options))?;
    let (arrays, axis) =
        (objects::list(py, inputs.iter().map(Operand::snapshot))?, objects::integer(py, axis)?);
    let function = if new_axis.0 { c"stack_strings" } else { c"join_strings" };
    strings::deliver(&interop(function, [arrays.as_any(), &axis])?, &spec, out)
}
