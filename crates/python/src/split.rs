//! Split and SplitToSequence.

use narrowcast::{DType, Error, Split, SplitOptions, TensorSpec, infer};
use narrowcast_foreign::{PerOperand, memory};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PySequence, PyTuple};

use crate::arguments::{Flag, Integers, count};
use crate::error::{Raised, exception};
use crate::objects::{self, Object, interop};
use crate::operand::{Operand, describe};
use crate::{execute, strings};

/// Cuts `x` along `axis`, and returns a list of views.
///
/// `split` is the length of each part, of which the last may be shorter, or a list of lengths. Without it the
/// parts have length 1, and `keepdims=False` drops the axis. Given a list `out`, the parts are copied into
/// its arrays, and it is returned. The parts of a `Packed` are copies if they cannot all be views of whole bytes.
#[pyfunction]
#[pyo3(
    signature = (x, split = None, *, axis = None, keepdims = Flag(true), out = None),
    text_signature = "(x, split=None, *, axis=0, keepdims=True, out=None)"
)]
pub fn split_to_sequence<'py>(
    x: &Object<'py>,
    split: Option<Integers>,
    axis: Option<Integers>,
    keepdims: Flag,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let split = match &split {
        None => Split::Ones,
        Some(Integers { values, is_scalar: true }) => Split::Every(values[0]),
        Some(Integers { values, .. }) => Split::Lengths(values),
    };
    cut(x, split, axis, keepdims.0, out)
}

/// Like `split_to_sequence`, with the arguments of ONNX's Split: a list of lengths, or else the number of parts.
///
/// `num_outputs` parts are equally long, rounded up, until the axis runs out.
#[pyfunction]
#[pyo3(
    signature = (x, split = None, *, num_outputs = None, axis = None, out = None),
    text_signature = "(x, split=None, *, num_outputs=None, axis=0, out=None)"
)]
pub fn split<'py>(
    x: &Object<'py>,
    split: Option<Integers>,
    num_outputs: Option<&Object<'py>>,
    axis: Option<Integers>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let split = match (&split, num_outputs) {
        (Some(Integers { values, is_scalar: false }), None) if values.is_empty() => {
            return Err(exception(Error::NoParts));
        }
        (Some(Integers { values, is_scalar: false }), None) => Split::Lengths(values),
        (None, Some(number)) => Split::Parts(count("num_outputs", number)?),
        _ => {
            return Err(PyTypeError::new_err(
                "give either split, which is a list of lengths, or num_outputs",
            ));
        }
    };
    cut(x, split, axis, true, out)
}

fn cut<'py>(
    x: &Object<'py>,
    split: Split<'_>,
    axis: Option<Integers>,
    keepdims: bool,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (py, inputs, outputs) = (x.py(), [Operand::input(x)?], out.as_ref().map(outputs).transpose()?);
    let axis = match axis {
        None => 0,
        Some(Integers { values, is_scalar: true }) => values[0],
        Some(_) => return Err(PyValueError::new_err("axis must be one integer")),
    };
    let options = SplitOptions::new().axis(axis).keepdims(keepdims);
    let (specs, dtype, rank) = describe(&inputs, |xs| {
        let (dtype, shape) = xs[0];
        Ok((infer::split_to_sequence(dtype, shape, split, options)?, dtype, shape.len()))
    })?;
    // Slicing is what keeps a view's base, flags and kind as its library would have them.
    let views = || {
        let whole = match &inputs[0].packed {
            Some(packed) => packed.as_any(),
            None if inputs[0].is_torch => x,
            None => &inputs[0].snapshot()?,
        };
        let axis = axis.rem_euclid(rank as i64);
        let length = |spec: &TensorSpec| match spec.shape() {
            shape if shape.len() == rank => objects::integer(py, shape[axis as usize] as i64),
            _ => Ok(py.None().into_bound(py)),
        };
        let lengths = objects::list(py, specs.iter().map(length))?;
        interop(c"slices", [whole, &objects::integer(py, axis)?, lengths.as_any()])
    };
    let (out, outputs) = match out.zip(outputs) {
        Some(given) => given,
        None if inputs[0].packed.is_none() => return views(),
        None => match views() {
            // A `Packed` refuses a cut through a byte, and an index that drops an axis.
            Err(error)
                if error.is_instance_of::<PyValueError>(py) || error.is_instance_of::<PyTypeError>(py) =>
            {
                let parts: PerOperand<_> = memory::try_collect(
                    specs.iter().map(|spec| Operand::empty(py, spec, true, None).map_err(Raised)),
                )?;
                (objects::list(py, parts.iter().map(|part| part.clone().into_result(&[])))?.into_any(), parts)
            }
            views => return views,
        },
    };

    if outputs.len() != specs.len() {
        let (expected, actual) = (specs.len(), outputs.len());
        return Err(exception(Error::LengthMismatch { what: "arrays in out", expected, actual }));
    }
    if dtype == DType::String {
        strings::copy(&views()?, &outputs, &specs)?;
    } else {
        execute::fill(py, &inputs, (&outputs, &specs), None, |context, xs, ys| {
            context.split_to_sequence_into(&xs[0], split, options, ys)
        })?;
    }
    Ok(out)
}

fn outputs<'py>(out: &Object<'py>) -> PyResult<PerOperand<Operand<'py>>> {
    if !out.is_instance_of::<PyList>() && !out.is_instance_of::<PyTuple>() {
        let message = format!("out must be a list of arrays, not {}", out.get_type().name()?);
        return Err(PyTypeError::new_err(message));
    }
    // Converting one of them can run code that changes the list.
    let objects = out.cast::<PySequence>()?.to_tuple()?;
    Ok(memory::try_collect(objects.iter().map(|out| Operand::output(&out).map_err(Raised)))?)
}
