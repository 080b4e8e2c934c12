//! SplitToSequence.

use narrowcast::{DType, Error, Split, SplitOptions, TensorSpec, infer};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::arguments::{Flag, Integers};
use crate::error::{OrRaise, exception};
use crate::execute;
use crate::operand::{Operand, interop};

/// Cuts `x` along `axis`, and returns a list of views.
///
/// `split` is the length of each part, of which the last may be shorter, or a list of lengths. Without it the
/// parts have length 1, and `keepdims=False` drops the axis. Given a list `out`, the parts are copied into
/// its arrays, and it is returned.
#[pyfunction]
#[pyo3(
    signature = (x, split = None, *, axis = None, keepdims = Flag(true), out = None),
    text_signature = "(x, split=None, *, axis=0, keepdims=True, out=None)"
)]
pub fn split_to_sequence<'py>(
    x: &Bound<'py, PyAny>,
    split: Option<Integers>,
    axis: Option<Integers>,
    keepdims: Flag,
    out: Option<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, input) = (x.py(), Operand::input(x)?);
    let split = match &split {
        None => Split::Ones,
        Some(Integers { values, is_scalar: true }) => Split::Every(values[0]),
        Some(Integers { values, .. }) => Split::Lengths(values),
    };
    let axis = match axis {
        None => 0,
        Some(Integers { values, is_scalar: true }) => values[0],
        Some(_) => return Err(PyValueError::new_err("axis must be one integer")),
    };
    let options = SplitOptions::new().axis(axis).keepdims(keepdims.0);
    let specs = infer::split_to_sequence(input.dtype, input.shape(), split, options).or_raise()?;
    // Slicing is what keeps a view's base, flags and kind as its library would have them.
    let views = || {
        let (rank, whole) = (input.shape().len(), if input.is_torch { x } else { input.array.as_any() });
        let axis = axis.rem_euclid(rank as i64) as usize;
        let length = |spec: &TensorSpec| (spec.shape().len() == rank).then(|| spec.shape()[axis]);
        interop(py, "slices")?.call1((whole, axis, specs.iter().map(length).collect::<Vec<_>>()))
    };
    let Some(out) = out else { return views() };

    if !out.is_instance_of::<PyList>() && !out.is_instance_of::<PyTuple>() {
        return Err(PyTypeError::new_err(format!(
            "out must be a list of arrays, not {}",
            out.get_type().name()?
        )));
    }
    let objects: Vec<Bound<'py, PyAny>> = out.extract()?;
    if objects.len() != specs.len() {
        return Err(exception(Error::LengthMismatch {
            what: "arrays in out",
            expected: specs.len(),
            actual: objects.len(),
        }));
    }
    let outs: Vec<_> =
        objects.iter().zip(&specs).map(|(out, spec)| Operand::output(out, spec)).collect::<PyResult<_>>()?;
    if input.dtype == DType::String {
        interop(py, "copy_strings")?
            .call1((views()?, outs.iter().map(|out| &out.array).collect::<Vec<_>>()))?;
    } else {
        execute::fill_all(std::slice::from_ref(&input), (&outs, &specs), |context, xs, ys| {
            context.split_to_sequence_into(&xs[0], split, options, ys)
        })?;
    }
    Ok(out)
}
