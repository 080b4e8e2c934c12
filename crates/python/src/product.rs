//! Products with weights that stay packed.

use narrowcast::{Activations, DType, LinearOptions, infer};
use numpy::PyArrayDescr;
use pyo3::prelude::*;

use crate::call::{self, Destination};
use crate::error::OrRaise;
use crate::objects::Object;
use crate::operand::Operand;
use crate::quantized::{Parts, view};
use crate::scheme::Scheme;
use crate::{dtype, execute};

/// A matrix of weights, still packed, in the order in which `linear` reads it. `prepare` makes one.
///
/// It holds its own copy, which never changes. It cannot be pickled or saved; keep the `Quantized` for that.
#[pyclass(frozen, weakref, module = "narrowcast")]
pub struct Prepared(narrowcast::Prepared);

#[pymethods]
impl Prepared {
    /// Its rows, one for each output, and its columns, one for each input.
    #[getter]
    fn shape(&self) -> (usize, usize) {
        self.0.shape().into()
    }

    /// The bytes that it holds.
    #[getter]
    fn nbytes(&self) -> usize {
        self.0.nbytes()
    }

    /// The scheme that it was quantized in, or None for a plain matrix.
    #[getter]
    fn scheme(&self) -> Option<Scheme> {
        self.0.scheme().map(Scheme)
    }

    /// The type of a plain matrix, or else that of its scheme's codes.
    #[getter]
    fn element<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        dtype::to_numpy(py, self.0.element())
    }

    /// "int8" if it takes those activations, and otherwise "float".
    #[getter]
    fn fastest_activations(&self) -> &'static str {
        self.0.fastest_activations().name()
    }

    fn __repr__(&self) -> String {
        let format =
            self.0.scheme().map_or_else(|| self.0.element().to_string(), |scheme| scheme.to_string());
        format!("<narrowcast.Prepared {:?} of {format}>", self.shape())
    }

    fn __copy__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __deepcopy__(this: Py<Self>, _memo: &Object<'_>) -> Py<Self> {
        this
    }
}

#[pyfunction]
pub fn prepare(py: Python<'_>, parts: Parts<'_>) -> PyResult<Prepared> {
    let (inputs, own) = (parts.operands()?, parts.quantization());
    execute::fill(py, &inputs, (&[], &[]), None, |context, xs, _| context.prepare(&view(own, xs)?))
        .map(Prepared)
}

#[pyfunction]
pub fn prepare_plain(w: &Object<'_>) -> PyResult<Prepared> {
    execute::read(&Operand::input_or(w, DType::F32)?, |context, w| context.prepare_plain(w)).map(Prepared)
}

/// `x @ w.T + bias`, summed in float32 and rounded once to the type of `out`, or else of `x`.
///
/// `x` is float32, float16 or bfloat16, and may have any leading axes. With `activations="int8"`, each 32 neighbours in
/// a row of `x` are first rounded to integers under one scale, which is much faster. That needs weights whose codes are
/// integers, as those of FP4 and GGUF are too. An output depends only on its own row of `x` and of `w`, and has the
/// same bits on every CPU.
#[pyfunction]
#[pyo3(signature = (x, w, bias = None, *, activations = "float", out = None))]
pub fn linear<'py>(
    x: &Object<'py>,
    w: &Prepared,
    bias: Option<&Object<'py>>,
    activations: &str,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (Prepared(w), options) =
        (w, LinearOptions::new().activations(activations.parse::<Activations>().or_raise()?));
    let (x, bias) = (
        Operand::input_or(x, DType::F32)?,
        bias.map(|bias| Operand::input_or(bias, DType::F32)).transpose()?,
    );
    let out = Destination::new(out, false)?;
    let (to, work) = (out.dtype_or(None)?, x.count().saturating_mul(w.shape()[0]));
    let inputs: &[_] = match bias {
        Some(bias) => &[x, bias],
        None => &[x],
    };
    call::run_costing(
        (inputs, work),
        out,
        |xs| {
            let spec = infer::linear(xs[0], w, xs.get(1).copied(), options)?;
            to.map_or(Ok(spec.clone()), |to| narrowcast::TensorSpec::new(to, spec.shape()))
        },
        |context, xs, y| context.linear_into(&xs[0], w, xs.get(1), options, y),
    )
}

#[pyfunction]
pub fn gather_prepared<'py>(
    w: &Prepared,
    ids: &Object<'py>,
    to: &Object<'py>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (Prepared(w), to) = (w, dtype::parse(to)?);
    call::run(
        &[Operand::input_or(ids, DType::I64)?],
        Destination::new(out, false)?,
        |xs| infer::gather_prepared(w, xs[0], to),
        |context, xs, y| context.gather_prepared_into(w, &xs[0], y),
    )
}
