//! Safetensors files. `narrowcast._checkpoint` gives these functions their public form.

use std::io;
use std::path::PathBuf;

use anyhow::Context as _;
use narrowcast::{CastOptions, ConcatOptions, Context, Error};
use narrowcast_checkpoint::files::tensor::{Elements, Spec};
use narrowcast_checkpoint::layouts::weight::TensorScale;
use narrowcast_checkpoint::load::Loader;
use narrowcast_checkpoint::save::{self, Entry, Quantization};
use narrowcast_checkpoint::values::Values;
use numpy::PyArray1;
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;

use crate::error::exception;
use crate::objects::Object;
use crate::operand::{Operand, describe};
use crate::quantize::{Parts, TensorFactors};
use crate::scheme::Scheme;
use crate::{execute, settings};

/// The bytes of a tensor, the name of its type, and its shape.
type Loaded<'py> = (Bound<'py, PyArray1<u8>>, &'static str, Vec<usize>);

/// A checkpoint whose headers have been read.
#[pyclass(frozen, module = "narrowcast")]
pub struct Checkpoint(Loader);

#[pymethods]
impl Checkpoint {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, variant: Option<&str>, raw: bool) -> PyResult<Self> {
        py.detach(|| Loader::open(&path, variant, raw)).map(Self).map_err(raise)
    }

    fn names(&self) -> Vec<&str> {
        self.0.names().collect()
    }

    fn check_all_readable(&self) -> PyResult<()> {
        self.0.check_all_readable().map_err(raise)
    }

    /// A plain tensor alone; or codes and scales, with their scheme and the factors of the whole tensor.
    fn read<'py>(
        &self,
        py: Python<'py>,
        name: &str,
    ) -> PyResult<(Vec<Loaded<'py>>, Option<Scheme>, TensorFactors)> {
        let context = settings::context(false)?;
        let (parts, scheme, factors) = py
            .detach(|| self.parts(&context, name).with_context(|| format!("cannot load `{name}`")))
            .map_err(raise)?;
        let loaded = |Elements { dtype, shape, bytes }| (PyArray1::from_vec(py, bytes), dtype.name(), shape);
        Ok((parts.into_iter().map(loaded).collect(), scheme, factors))
    }
}

impl Checkpoint {
    fn parts(
        &self,
        context: &Context,
        name: &str,
    ) -> anyhow::Result<(Vec<Elements>, Option<Scheme>, TensorFactors)> {
        Ok(match self.0.get(name)? {
            Values::Plain(tensor) => {
                let (Spec { dtype, shape, .. }, mut bytes) = (tensor.spec.clone(), Vec::new());
                tensor.read_bytes(&mut bytes)?;
                (vec![Elements { dtype, shape, bytes }], None, (None, None))
            }
            Values::Quantized(weight, _) => {
                let (scheme, parts) = weight.read_parts(context)?;
                let factors = match weight.tensor_scale {
                    TensorScale::None => (None, None),
                    TensorScale::Times(factor, _) => (Some(factor), None),
                    TensorScale::Over(divisor, _) => (None, Some(divisor)),
                };
                (parts.into(), Some(Scheme(scheme)), factors)
            }
        })
    }
}

/// Each of `tensors` is a name, with a plain tensor or the parts of a quantized one.
#[pyfunction]
#[pyo3(name = "save")]
pub fn save_file<'py>(
    py: Python<'py>,
    path: PathBuf,
    tensors: Vec<(String, Object<'py>, Option<Parts<'py>>)>,
) -> PyResult<()> {
    let (mut entries, mut operands) = (Vec::new(), Vec::new());
    for (name, plain, parts) in tensors {
        let named = |error: PyErr| {
            let (py, message) = (plain.py(), format!("cannot save `{name}`: {}", error.value(plain.py())));
            PyErr::from_type(error.get_type(py), message)
        };
        let own = match &parts {
            Some(parts) => parts.validated().map(Vec::from),
            None => Operand::input(&plain).map(|operand| vec![operand]),
        };
        let own = own.map_err(named)?;
        let (dtype, shape) = describe(&own, |xs| Ok((xs[0].0, xs[0].1.to_vec()))).map_err(named)?;
        let quantization = parts.map(|Parts(Scheme(scheme), .., (tensor_scale, global_scale))| {
            Quantization { scheme, tensor_scale, global_scale }
        });
        entries.push(Entry { spec: Spec { name, dtype, shape }, quantization });
        operands.push(own);
    }
    let fetch = |index: usize, part: usize| {
        // Either gives a dense copy. A cast also packs it, but takes no complex numbers.
        Ok(execute::read(&operands[index][part], |context, x| match x.dtype() {
            dtype if dtype.is_numeric() => context.cast(x, dtype, CastOptions::new()),
            _ => context.concat(std::slice::from_ref(x), ConcatOptions::new().new_axis(true)),
        })?)
    };
    save::save(&path, &entries, fetch, || Ok(py.check_signals()?)).map_err(raise)
}

/// The exception that Python's own functions would raise for the cause, with the whole message.
fn raise(error: anyhow::Error) -> PyErr {
    let message = format!("{error:#}");
    match (error.downcast_ref::<io::Error>(), error.downcast_ref()) {
        (Some(cause), _) => os_error(cause, message),
        (_, Some(&Error::OutOfMemory { bytes })) => exception(Error::OutOfMemory { bytes }),
        _ => error.downcast().unwrap_or_else(|_| PyValueError::new_err(message)),
    }
}

/// From its number, Python picks the subclass and sets `errno`.
fn os_error(cause: &io::Error, message: String) -> PyErr {
    match cause.raw_os_error() {
        // On Windows it is the system's own number, which comes fourth.
        Some(number) if cfg!(windows) => PyOSError::new_err((0, message, None::<&str>, number)),
        Some(number) => PyOSError::new_err((number, message)),
        None => io::Error::new(cause.kind(), message).into(),
    }
}
