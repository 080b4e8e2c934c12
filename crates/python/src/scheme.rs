//! Block quantization schemes.

use narrowcast::{BlockShape, GgufFormat, ScaleRule};
use numpy::PyArrayDescr;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};

use crate::arguments::Integers;
use crate::dtype;
use crate::error::OrRaise;
use crate::objects::{Object, short_text};

/// How a tensor is cut into blocks, and how each block gets the scale that its codes share.
///
/// It is `base`, which is a name such as "mxfp4" or another `Scheme`, with the given parts replaced. Without
/// a base it needs `element` and `block`. `block` is "tensor", "row", the length of a group, or a pair for
/// the last two axes. `scale_rule` is "ratio"; "floor", "even", "ceil" or "rceil" for MX; "two-level"; or "search".
/// Rows and groups run along `axis`, which is the last unless it is given. No part of a GGUF format, such as
/// "gguf:q4_k", can be replaced.
#[pyclass(frozen, eq, hash, from_py_object, module = "narrowcast")]
#[derive(Clone, PartialEq, Hash)]
pub struct Scheme(pub narrowcast::Scheme);

/// A `Scheme`, or the name of one.
pub fn parse(object: &Object<'_>) -> PyResult<narrowcast::Scheme> {
    if let Ok(scheme) = object.cast::<Scheme>() {
        return Ok(scheme.get().0);
    }
    short_text(&object.str()?)?.parse().or_raise()
}

/// The name of each GGUF format, its number in ggml, and its scheme.
#[pyfunction]
pub fn gguf_formats() -> Vec<(&'static str, u32, Scheme)> {
    GgufFormat::all().map(|format| (format.name(), format.to_ggml(), Scheme(format.into()))).collect()
}

fn parse_block(object: &Object<'_>) -> PyResult<BlockShape> {
    let length = |&len: &i64| usize::try_from(len).ok();
    let block = match object.extract::<&str>() {
        Ok("tensor") => Some(BlockShape::Tensor),
        Ok("row") => Some(BlockShape::Row),
        Ok(_) => None,
        Err(_) => match &object.extract::<Integers>()?.values[..] {
            [len] => length(len).map(BlockShape::Group),
            [rows, cols] => length(rows).zip(length(cols)).map(|(rows, cols)| BlockShape::Tile(rows, cols)),
            _ => None,
        },
    };
    let Some(block) = block else {
        return Err(PyValueError::new_err(format!(
            "block is {}; expected 'tensor', 'row', a positive length, or a pair of them",
            short_text(&object.repr()?)?
        )));
    };
    Ok(block)
}

#[pymethods]
impl Scheme {
    #[new]
    #[pyo3(signature = (base = None, element = None, block = None, scale_dtype = None, scale_rule = None, axis = None))]
    fn new(
        base: Option<&Object<'_>>,
        element: Option<&Object<'_>>,
        block: Option<&Object<'_>>,
        scale_dtype: Option<&Object<'_>>,
        scale_rule: Option<&str>,
        axis: Option<i64>,
    ) -> PyResult<Self> {
        let (base, element) = (base.map(parse).transpose()?, element.map(dtype::parse).transpose()?);
        let (block, rule) =
            (block.map(parse_block).transpose()?, scale_rule.map(str::parse).transpose().or_raise()?);
        let mut scheme = match (base, element, block) {
            (Some(base), ..) => base
                .element(element.unwrap_or(base.element))
                .block(block.unwrap_or(base.block))
                .scale_rule(rule.unwrap_or(base.scale_rule)),
            (None, Some(element), Some(block)) => {
                narrowcast::Scheme::new(element, block, rule.unwrap_or(ScaleRule::Ratio))
            }
            _ => return Err(PyTypeError::new_err("a Scheme needs a base, or else both element and block")),
        };
        scheme.scale_dtype = scale_dtype.map_or(Ok(scheme.scale_dtype), dtype::parse)?;
        scheme.axis = axis.unwrap_or(scheme.axis);
        scheme.validate().or_raise()?;
        Ok(Self(scheme))
    }

    /// The type of the codes.
    #[getter]
    fn element<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        dtype::to_numpy(py, self.0.element)
    }

    /// The elements that share a scale.
    #[getter]
    fn block<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        match self.0.block {
            BlockShape::Group(len) => len.into_bound_py_any(py),
            BlockShape::Tile(rows, cols) => (rows, cols).into_bound_py_any(py),
            BlockShape::Row => "row".into_bound_py_any(py),
            _ => "tensor".into_bound_py_any(py),
        }
    }

    /// The type in which scales are stored.
    #[getter]
    fn scale_dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        dtype::to_numpy(py, self.0.scale_dtype)
    }

    /// How a scale follows from its block's largest magnitude.
    #[getter]
    fn scale_rule(&self) -> &'static str {
        self.0.scale_rule.name()
    }

    /// The axis along which rows and groups run.
    #[getter]
    fn axis(&self) -> i64 {
        self.0.axis
    }

    #[getter]
    fn _has_tensor_scale(&self) -> bool {
        self.0.has_tensor_scale()
    }

    #[getter]
    fn _holds_scales(&self) -> bool {
        self.0.gguf_format().is_some()
    }

    /// The fewest neighbours in a row that have codes of their own, and the number of those.
    #[getter]
    fn _unit(&self) -> (usize, usize) {
        self.0.gguf_format().map_or((1, 1), |format| (format.block_len(), format.block_bytes()))
    }

    /// The arguments that make it, in plain values, on which `torch.compile` can guard.
    #[getter]
    fn _parts<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let (narrowcast::Scheme { element, scale_dtype, axis, .. }, none) = (self.0, None::<&str>);
        if self._holds_scales() {
            return (self.0.to_string(), none, none, none, none, none).into_pyobject(py);
        }
        (none, element.name(), self.block(py)?, scale_dtype.name(), self.scale_rule(), axis).into_pyobject(py)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        if self._holds_scales() {
            return Ok(format!("Scheme('{}')", self.0));
        }
        let (narrowcast::Scheme { element, scale_dtype, .. }, block, rule) =
            (self.0, self.block(py)?, self.scale_rule());
        let axis = if self.0.axis == -1 { String::new() } else { format!(", axis={}", self.0.axis) };
        Ok(format!(
            "Scheme(element='{element}', block={block:?}, scale_dtype='{scale_dtype}', scale_rule='{rule}'{axis})"
        ))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, Bound<'py, PyTuple>)> {
        Ok((py.get_type::<Self>(), self._parts(py)?))
    }
}
