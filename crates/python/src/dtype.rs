//! Between the library's types and the many ways in which Python names them.

use narrowcast::{DType, Error};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyString, PyType};

use crate::error::{OrRaise, exception};

/// NumPy's description of each type, in the order of ONNX's numbers.
fn descriptors(py: Python<'_>) -> PyResult<&'static [(DType, Py<PyArrayDescr>)]> {
    static DESCRIPTORS: PyOnceLock<Vec<(DType, Py<PyArrayDescr>)>> = PyOnceLock::new();
    let all = DESCRIPTORS.get_or_try_init(py, || {
        // Importing it registers the narrow types' names.
        py.import("ml_dtypes")?;
        // ONNX's own tools hold strings in arrays of objects.
        let name = |dtype: DType| if dtype == DType::String { "object" } else { dtype.name() };
        DType::all()
            .map(|dtype| Ok((dtype, PyArrayDescr::new(py, name(dtype))?.unbind())))
            .collect::<PyResult<_>>()
    });
    all.map(Vec::as_slice)
}

pub fn to_numpy(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    Ok(descriptors(py)?[dtype.to_onnx() as usize - 1].1.bind(py).clone())
}

pub fn from_numpy(descriptor: &Bound<'_, PyArrayDescr>) -> PyResult<DType> {
    let (py, known) = (descriptor.py(), descriptors(descriptor.py())?);
    // Nearly every array has the one shared descriptor of its type.
    if let Some((dtype, _)) = known.iter().find(|(_, known)| known.is(descriptor)) {
        return Ok(*dtype);
    }
    if descriptor.is_native_byteorder() == Some(false) {
        return Err(PyValueError::new_err(format!(
            "dtype {descriptor} is byte-swapped; convert it with x.astype(x.dtype.newbyteorder('='))"
        )));
    }
    // `kind` cannot tell ml_dtypes' types apart, but it does serve for NumPy's kinds of text.
    if b"OSTU".contains(&descriptor.kind()) {
        return Ok(DType::String);
    }
    let same = known.iter().find(|(_, known)| {
        known.bind(py).is_equiv_to(descriptor) && known.bind(py).kind() == descriptor.kind()
    });
    same.map(|(dtype, _)| *dtype)
        .ok_or_else(|| exception(Error::UnknownDType { name: descriptor.to_string() }))
}

/// A NumPy, ml_dtypes or torch dtype, its name, ONNX's name or ONNX's number.
pub fn parse(object: &Bound<'_, PyAny>) -> PyResult<DType> {
    if let Ok(descriptor) = object.cast::<PyArrayDescr>() {
        return from_numpy(descriptor);
    }
    if let Ok(name) = object.cast::<PyString>() {
        return name.to_string_lossy().parse().or_raise();
    }
    if object.is_instance_of::<PyType>() {
        // NumPy takes any class at all for `object`, which only `object` itself should mean.
        let descriptor = PyArrayDescr::new(object.py(), object).ok();
        if let Some(descriptor) =
            descriptor.filter(|found| found.kind() != b'O' || found.typeobj().is(object))
        {
            return from_numpy(&descriptor);
        }
    } else if let (Ok(number), false) = (object.extract(), object.is_instance_of::<PyBool>()) {
        return DType::from_onnx(number).or_raise();
    }
    let name = object.repr()?.to_string();
    name.strip_prefix("torch.").unwrap_or(&name).parse().or_raise()
}
