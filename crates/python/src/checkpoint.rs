//! Checkpoints. `narrowcast._checkpoint` gives these functions their public form.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::io;
use std::path::PathBuf;

use narrowcast::{CastOptions, ConcatOptions, Error, Tensor};
use narrowcast_checkpoint::files::tensor::Spec;
use narrowcast_checkpoint::save::{self, Entry};
use narrowcast_checkpoint::{ErrorKind, OpenOptions, Stored, Value};
use numpy::PyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;

use crate::error::exception;
use crate::objects::Object;
use crate::operand::{Operand, describe};
use crate::quantized::{Parts, TensorFactors};
use crate::scheme::Scheme;
use crate::{execute, settings};

/// The bytes of a tensor, the name of its type, and its shape.
type Loaded<'py> = (Bound<'py, PyArray1<u8>>, &'static str, Vec<usize>);

/// A checkpoint whose headers have been read.
#[pyclass(frozen, module = "narrowcast")]
pub struct Checkpoint(narrowcast_checkpoint::Checkpoint);

#[pymethods]
impl Checkpoint {
    #[new]
    #[pyo3(signature = (path, variant, raw, *, only_weights = false))]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        variant: Option<&str>,
        raw: bool,
        only_weights: bool,
    ) -> PyResult<Self> {
        let options = OpenOptions::new()
            .variant(variant)
            .raw(raw)
            .only_weights(only_weights)
            .context(settings::context(false)?);
        py.detach(|| options.open(path)).map(Self).map_err(cannot_read)
    }

    fn names(&self) -> Vec<&str> {
        self.0.names().collect()
    }

    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        object_of(py, Value::Map(self.0.metadata()))
    }

    fn check_all_readable(&self) -> PyResult<()> {
        self.0.check().map_err(cannot_read)
    }

    /// A plain tensor alone; or codes and scales, with their scheme and the factors of the whole tensor.
    fn read<'py>(
        &self,
        py: Python<'py>,
        name: &str,
    ) -> PyResult<(Vec<Loaded<'py>>, Option<Scheme>, TensorFactors)> {
        let loaded = |x: Tensor| {
            let (dtype, shape) = (x.dtype().name(), x.shape().to_vec());
            (PyArray1::from_vec(py, x.into_bytes()), dtype, shape)
        };
        Ok(match py.detach(|| self.0.get(name)).map_err(cannot_read)? {
            Stored::Plain(x) => (vec![loaded(x)], None, (None, None)),
            Stored::Quantized(q) => (
                vec![loaded(q.codes), loaded(q.scales)],
                Some(Scheme(q.scheme)),
                (q.tensor_scale, q.global_scale),
            ),
        })
    }
}

fn object_of(py: Python<'_>, value: Value) -> PyResult<Object<'_>> {
    match value {
        Value::Bool(truth) => truth.into_bound_py_any(py),
        Value::Integer(number) => number.into_bound_py_any(py),
        Value::Float(number) => number.into_bound_py_any(py),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::List(items) => items
            .into_iter()
            .map(|item| object_of(py, item))
            .collect::<PyResult<Vec<_>>>()?
            .into_bound_py_any(py),
        Value::Map(notes) => {
            let notes = notes.into_iter().map(|(key, note)| Ok((key, object_of(py, note)?)));
            notes.collect::<PyResult<BTreeMap<_, _>>>()?.into_bound_py_any(py)
        }
        _ => py.None().into_bound_py_any(py),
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
        let quantization = parts.as_ref().map(Parts::quantization);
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
    save::save(&path, &entries, fetch, || Ok(py.check_signals()?))
        .map_err(|error| error.downcast().unwrap_or_else(|error| raise(error.chain(), format!("{error:#}"))))
}

fn cannot_read(error: narrowcast_checkpoint::Error) -> PyErr {
    let hint = if error.kind() == ErrorKind::Layout {
        "; `raw=True` gives the tensors as they are stored"
    } else {
        ""
    };
    raise(error.source(), format!("{error}{hint}"))
}

/// The exception that Python's own functions would raise for one of the causes.
fn raise<'a>(
    causes: impl IntoIterator<Item = &'a (dyn std::error::Error + 'static)>,
    message: String,
) -> PyErr {
    for cause in causes {
        match (cause.downcast_ref::<io::Error>(), cause.downcast_ref()) {
            (Some(cause), _) => return os_error(cause, message),
            (_, Some(&Error::OutOfMemory { bytes })) => return exception(Error::OutOfMemory { bytes }),
            _ => {}
        }
    }
    PyValueError::new_err(message)
}

/// From its number, Python picks the subclass and sets `errno`.
fn os_error(cause: &io::Error, message: String) -> PyErr {
    match cause.raw_os_error() {
        // On Windows it is the system's own number, which comes fourth.
        Some(number) if cfg!(windows) => PyOSError::new_err((0, message, None::<&str>, number)),
        Some(number) => PyOSError::new_err((number, message)),
        // We find a folder in the way before the system does. EISDIR is 21 on every system.
        None if cause.kind() == io::ErrorKind::IsADirectory => PyOSError::new_err((21, message)),
        None => io::Error::new(cause.kind(), message).into(),
    }
}
