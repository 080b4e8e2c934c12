//! An ONNX node's attributes, as the keywords of this package's functions.

use std::ffi::CStr;

use narrowcast::{CastOptions, DType, PackOptions, RoundMode};
use narrowcast_foreign::memory;
use narrowcast_onnx::{Attributes, Operator, Reduction};
use pyo3::exceptions::{PyNotImplementedError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyInt, PyList, PyString};

use crate::error::Raised;
use crate::objects::{self, Object, short_text};

/// Attributes by name, as `onnx.helper.get_attribute_value` gives them.
struct Node<'a, 'py>(&'a Bound<'py, PyDict>);

impl<'py> Node<'_, 'py> {
    fn get<T: pyo3::PyTypeCheck>(&self, name: &CStr) -> PyResult<Option<Bound<'py, T>>> {
        Ok(self.0.get_item(name)?.and_then(|value| value.cast_into().ok()))
    }
}

impl Attributes for Node<'_, '_> {
    type Error = Raised;

    fn int(&self, name: &CStr) -> Result<Option<i64>, Raised> {
        Ok(self.get::<PyInt>(name)?.map(|value| value.extract()).transpose()?)
    }

    fn ints(&self, name: &CStr) -> Result<Option<Vec<i64>>, Raised> {
        let integer = |item: Object<'_>| item.extract().map_err(Raised);
        self.get::<PyList>(name)?.map(|list| memory::try_collect(list.iter().map(integer))).transpose()
    }

    fn string(&self, name: &CStr) -> Result<Option<String>, Raised> {
        let Some(bytes) = self.get::<PyBytes>(name)? else { return Ok(None) };
        let text = PyString::from_bytes(bytes.py(), bytes.as_bytes())?;
        Ok(Some(short_text(&text)?.into_owned()))
    }
}

/// The keywords under which this package's function does what a node with these attributes does.
#[pyfunction]
pub fn onnx_keywords<'py>(
    op_type: &Bound<'py, PyString>,
    opset: i32,
    attributes: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyDict>> {
    let (py, op_type) = (attributes.py(), short_text(op_type)?);
    let Some(operator) = Operator::parse(&op_type, opset, &Node(attributes))? else {
        return Err(PyNotImplementedError::new_err(format!("narrowcast does not run {op_type}")));
    };
    let keywords = PyDict::new(py);
    let name = |dtype: Option<DType>| dtype.map(DType::name);
    match operator {
        Operator::Cast { to, options } => {
            keywords.set_item("to", name(to))?;
            set_cast_options(&keywords, options)?;
        }
        Operator::CastLike(options) => set_cast_options(&keywords, options)?,
        Operator::ReduceMax(Reduction { axes, options })
        | Operator::ReduceMin(Reduction { axes, options }) => {
            set_list(&keywords, "axes", axes)?;
            keywords.set_item("keepdims", options.keepdims)?;
            keywords.set_item("noop_with_empty_axes", options.noop_with_empty_axes)?;
        }
        Operator::IsInf(options) => {
            keywords.set_item("detect_negative", options.detect_negative)?;
            keywords.set_item("detect_positive", options.detect_positive)?;
        }
        Operator::IsNan | Operator::DynamicQuantizeLinear => {}
        Operator::ArgMax(options) | Operator::ArgMin(options) => {
            keywords.set_item("axis", options.axis)?;
            keywords.set_item("keepdims", options.keepdims)?;
            keywords.set_item("select_last_index", options.select_last_index)?;
        }
        Operator::TopK { k, options } => {
            k.map(|k| keywords.set_item("k", k)).transpose()?;
            keywords.set_item("axis", options.axis)?;
            keywords.set_item("largest", options.largest)?;
        }
        Operator::Split { lengths, num_outputs, options } => {
            keywords.set_item("num_outputs", num_outputs)?;
            set_list(&keywords, "split", lengths)?;
            keywords.set_item("axis", options.axis)?;
        }
        Operator::Concat(options) => {
            keywords.set_item("axis", options.axis)?;
            keywords.set_item("new_axis", options.new_axis)?;
        }
        Operator::QuantizeLinear(options) => {
            keywords.set_item("axis", options.axis)?;
            keywords.set_item("block_size", options.block_size)?;
            keywords.set_item("output_dtype", name(options.output_dtype))?;
            keywords.set_item("saturate", options.saturate)?;
            keywords.set_item("precision", name(options.precision))?;
        }
        Operator::DequantizeLinear(options) => {
            keywords.set_item("axis", options.axis)?;
            keywords.set_item("block_size", options.block_size)?;
            keywords.set_item("output_dtype", name(options.output_dtype))?;
        }
        Operator::BitCast(to) => keywords.set_item("to", to.name())?,
        Operator::Pack(options) => {
            set_pack_options(&keywords, options)?;
            keywords.set_item("output_type", options.output_type.name())?;
        }
        Operator::Unpack(options) => set_pack_options(&keywords, options)?,
        Operator::DequantizePacked { format, shape, to } => {
            keywords.set_item("format", format.name())?;
            keywords.set_item("shape", shape)?;
            keywords.set_item("output_dtype", to.name())?;
        }
        Operator::SplitToSequence(options) => {
            keywords.set_item("axis", options.axis)?;
            keywords.set_item("keepdims", options.keepdims)?;
        }
    }
    Ok(keywords)
}

/// Raises unless a Split node with so many `outputs` has as many parts, by its number of `lengths` or by `num_outputs`.
#[pyfunction]
pub fn check_split(lengths: Option<usize>, num_outputs: Option<i64>, outputs: usize) -> PyResult<()> {
    narrowcast_onnx::check_split(lengths, num_outputs, outputs).map_err(PyValueError::new_err)
}

fn set_list(keywords: &Bound<'_, PyDict>, name: &str, list: Option<Vec<i64>>) -> PyResult<()> {
    let (py, Some(list)) = (keywords.py(), list) else { return Ok(()) };
    keywords.set_item(name, objects::list(py, list.iter().map(|&item| objects::integer(py, item)))?)
}

fn set_pack_options(keywords: &Bound<'_, PyDict>, options: PackOptions) -> PyResult<()> {
    keywords.set_item("bits", options.bits)?;
    keywords.set_item("radix", options.radix)?;
    keywords.set_item("group_size", options.group_size)?;
    keywords.set_item("axis", options.axis)
}

fn set_cast_options(keywords: &Bound<'_, PyDict>, options: CastOptions) -> PyResult<()> {
    let round_mode = match options.round_mode {
        RoundMode::Up => "up",
        RoundMode::Down => "down",
        RoundMode::Nearest => "nearest",
        other => {
            return Err(PyNotImplementedError::new_err(format!("round_mode {other:?} has no name here")));
        }
    };
    keywords.set_item("round_mode", round_mode)?;
    keywords.set_item("saturate", options.saturate)
}
