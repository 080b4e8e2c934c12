//! ReduceMax.

use narrowcast::{ReduceOptions, infer};
use pyo3::prelude::*;

use crate::arguments::{Flag, Integers};
use crate::error::OrRaise;
use crate::execute::{self, Source};
use crate::operand::Operand;

/// The maximum of `x` along `axes`, which is an integer or several, or over everything if there are none.
///
/// Any NaN gives NaN, +0 is above -0, and no elements give -Inf or the type's lowest value. Unlike in NumPy,
/// `keepdims` defaults to True. With `noop_with_empty_axes`, no axes mean a copy. Returns `out` if it is given.
#[pyfunction]
#[pyo3(
    signature = (x, axes = None, *, keepdims = Flag(true), noop_with_empty_axes = Flag(false), out = None),
    text_signature = "(x, axes=None, *, keepdims=True, noop_with_empty_axes=False, out=None)"
)]
pub fn reduce_max<'py>(
    x: &Bound<'py, PyAny>,
    axes: Option<Integers>,
    keepdims: Flag,
    noop_with_empty_axes: Flag,
    out: Option<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (x, axes) = (Operand::input(x)?, axes.as_ref().map_or(&[][..], |axes| &axes.values));
    let options = ReduceOptions::new().keepdims(keepdims.0).noop_with_empty_axes(noop_with_empty_axes.0);
    let spec = infer::reduce_max(x.dtype, x.shape(), axes, options).or_raise()?;
    let y = match &out {
        Some(out) => Operand::output(out, &spec)?,
        None => Operand::empty(x.array.py(), &spec, false, None)?,
    };
    execute::fill(Source::Numbers(&x.locate(None)?), (&y, &spec), None, |context, x, y| {
        context.reduce_max_into(x, axes, options, y)
    })?;
    out.map_or_else(|| y.into_result(&x), Ok)
}
