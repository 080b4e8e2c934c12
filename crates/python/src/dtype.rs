//! Between the library's types and the many ways in which Python names them.

use narrowcast::{DType, Error};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyString, PyType};

use crate::error::{OrRaise, exception};
use crate::objects::short_text;

/// The first of the numbers that NumPy gives the types of other libraries.
const FIRST_USER_TYPE: i32 = 256;

/// torch's type for a byte that holds two FP4 codes.
const TORCH_PAIRS: &str = "float4_e2m1fn_x2";

struct Descriptors {
    /// NumPy's description of each type, in the order of ONNX's numbers.
    all: Vec<(DType, Py<PyArrayDescr>)>,
    /// The place in `all` for each of NumPy's own type numbers. A search would be a tenth of a small call.
    places: Vec<Option<u8>>,
}

static DESCRIPTORS: PyOnceLock<Descriptors> = PyOnceLock::new();

impl Descriptors {
    #[inline]
    fn get(py: Python<'_>) -> PyResult<&'static Self> {
        DESCRIPTORS.get_or_try_init(py, || Self::new(py))
    }

    #[cold]
    fn new(py: Python<'_>) -> PyResult<Self> {
        // Importing it registers the narrow types' names.
        py.import("ml_dtypes")?;
        let (mut all, mut places) = (Vec::new(), Vec::new());
        for (dtype, place) in DType::all().zip(0..) {
            // ONNX's own tools hold strings in arrays of objects.
            let descriptor =
                PyArrayDescr::new(py, if dtype == DType::String { "object" } else { dtype.name() })?;
            if let Ok(number) = usize::try_from(descriptor.num()) {
                places.resize(places.len().max(number + 1), None);
                places[number] = Some(place);
            }
            all.push((dtype, descriptor.unbind()));
        }
        Ok(Self { all, places })
    }
}

/// The type of `descriptor`, if that is the one which nearly all arrays of the type share.
#[inline(always)]
pub fn shared(descriptor: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    let Descriptors { all, places } = DESCRIPTORS.get(descriptor.py())?;
    let (dtype, known) = &all[usize::from((*places.get(descriptor.num() as usize)?)?)];
    known.is(descriptor).then_some(*dtype)
}

/// Does the importing now, so that telling an array's type never has to.
pub fn init(py: Python<'_>) -> PyResult<()> {
    Descriptors::get(py).map(drop)
}

pub fn to_numpy(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    Ok(Descriptors::get(py)?.all[dtype.to_onnx() as usize - 1].1.bind(py).clone())
}

/// It runs no Python code unless it fails.
#[inline]
pub fn from_numpy(descriptor: &Bound<'_, PyArrayDescr>) -> PyResult<DType> {
    shared(descriptor).map_or_else(|| from_unshared(descriptor), Ok)
}

fn from_unshared(descriptor: &Bound<'_, PyArrayDescr>) -> PyResult<DType> {
    if descriptor.is_native_byteorder() == Some(false) {
        return Err(PyValueError::new_err(format!(
            "dtype {descriptor} is byte-swapped; convert it with x.astype(x.dtype.newbyteorder('='))"
        )));
    }
    // `kind` cannot tell ml_dtypes' types apart, but it does serve for NumPy's kinds of text.
    if b"OSTU".contains(&descriptor.kind()) {
        return Ok(DType::String);
    }
    // NumPy's own test of equivalence can make objects, and so start a garbage collection.
    let is_builtin = |descriptor: &Bound<'_, PyArrayDescr>| (0..FIRST_USER_TYPE).contains(&descriptor.num());
    let is_same = |known: &Bound<'_, PyArrayDescr>| {
        (known.kind(), known.itemsize()) == (descriptor.kind(), descriptor.itemsize())
            && (known.num() == descriptor.num() || (is_builtin(known) && is_builtin(descriptor)))
    };
    match Descriptors::get(descriptor.py())?
        .all
        .iter()
        .find(|(_, known)| is_same(known.bind(descriptor.py())))
    {
        Some((dtype, _)) => Ok(*dtype),
        None => Err(exception(Error::UnknownDType { name: short_text(&descriptor.str()?)?.into_owned() })),
    }
}

/// A NumPy, ml_dtypes or torch dtype, its name, ONNX's name or ONNX's number.
pub fn parse(object: &Bound<'_, PyAny>) -> PyResult<DType> {
    if let Ok(descriptor) = object.cast::<PyArrayDescr>() {
        return from_numpy(descriptor);
    }
    if let Ok(name) = object.cast::<PyString>() {
        return from_name(&short_text(name)?);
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
    let name = object.repr()?;
    let name = short_text(&name)?;
    from_name(name.strip_prefix("torch.").unwrap_or(&name))
}

fn from_name(name: &str) -> PyResult<DType> {
    if name == TORCH_PAIRS { Ok(DType::F4E2M1) } else { name.parse().or_raise() }
}

/// Whether `object`, which `parse` took for `dtype`, asks for torch's packed form of it.
#[inline]
pub fn names_torch_pairs(object: &Bound<'_, PyAny>, dtype: DType) -> PyResult<bool> {
    // NumPy has no such type, and takes microseconds to spell one of its own.
    Ok(dtype == DType::F4E2M1
        && !object.is_instance_of::<PyArrayDescr>()
        && short_text(&object.str()?)?.ends_with(TORCH_PAIRS))
}
