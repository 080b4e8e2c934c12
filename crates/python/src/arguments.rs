//! Small arguments, in the forms that NumPy and ONNX users write them.

use narrowcast::{MAX_PARTS, RandomBits};
use narrowcast_foreign::{PerAxis, memory};
use pyo3::exceptions::{PyOverflowError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyTuple};

use crate::error::Raised;
use crate::objects::{Object, short_text};

/// Any truth value, since ONNX's attributes are 0 and 1.
#[derive(Clone, Copy)]
pub struct Flag(pub bool);

impl FromPyObject<'_, '_> for Flag {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        object.is_truthy().map(Self)
    }
}

/// One integer or several.
pub struct Integers {
    pub values: PerAxis<i64>,
    pub is_scalar: bool,
}

impl FromPyObject<'_, '_> for Integers {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let values = if let Ok(tuple) = object.cast::<PyTuple>() {
            memory::try_collect(tuple.iter_borrowed().map(|item| integer(&item)))
        } else if let Some(items) =
            (!object.is_instance_of::<PyInt>()).then(|| object.try_iter().ok()).flatten()
        {
            // Iteration is tried first, because a torch list of one also passes for an integer.
            // One past the limit is enough to be refused, even from an endless iterator.
            memory::try_collect(items.take(MAX_PARTS + 1).map(|item| integer(&item?)))
        } else {
            return Ok(Self { values: [integer(&object)?].into_iter().collect(), is_scalar: true });
        };
        Ok(Self { values: values?, is_scalar: false })
    }
}

/// One integer. It is a `ValueError` if it is negative.
pub fn count(name: &str, object: &Object<'_>) -> PyResult<usize> {
    let value = integer(object)?;
    usize::try_from(value)
        .map_err(|_| PyValueError::new_err(format!("{name} is {value}; expected 0 or more")))
}

/// The random bits, if `round_mode` asks for them.
pub fn random_bits(round_mode: &str, seed: Option<u64>, offset: u64) -> PyResult<Option<RandomBits>> {
    match (round_mode == "stochastic", seed, offset) {
        (true, Some(seed), _) => Ok(Some(RandomBits::new(seed).skip(offset))),
        (true, None, _) => Err(PyValueError::new_err("round_mode='stochastic' needs a seed")),
        (false, None, 0) => Ok(None),
        (false, ..) => Err(PyValueError::new_err("seed and offset are only for round_mode='stochastic'")),
    }
}

fn integer(item: &Object<'_>) -> Result<i64, Raised> {
    match item.extract::<i64>() {
        Err(error) if error.is_instance_of::<PyOverflowError>(item.py()) => {
            // Python refuses to print an integer of thousands of digits.
            let text = item.str();
            let text = text.as_ref().map_or(Ok("an integer".into()), short_text)?;
            Err(PyValueError::new_err(format!("{text} does not fit 64 bits")).into())
        }
        result => Ok(result?),
    }
}
