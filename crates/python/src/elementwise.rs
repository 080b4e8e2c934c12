//! Cast, CastLike, IsInf, IsNaN, pack and unpack.

use narrowcast::{CastOptions, Context, DType, IsInfOptions, TensorSpec, TensorView, TensorViewMut, infer};
use pyo3::prelude::*;

use crate::arguments::{Flag, Object};
use crate::dtype;
use crate::error::OrRaise;
use crate::execute::{self, Source};
use crate::operand::{Operand, interop};
use crate::packed::require_sub_byte;

/// Casts `x` to the type `to`, rounding each exact value once, as ONNX's Cast does.
///
/// `to` is a NumPy, ml_dtypes or torch dtype, its name, or ONNX's name or number. With `saturate`, a float8
/// target clamps what it cannot hold. `round_mode` is "up", "down" or "nearest", and matters only for E8M0.
/// A sub-byte result has one element a byte, unless `packed` is set or `out` is a `Packed`.
/// Returns `out` if it is given.
#[pyfunction]
#[pyo3(
    signature = (x, to, *, saturate = Flag(true), round_mode = "up", packed = Flag(false), out = None),
    text_signature = "(x, to, *, saturate=True, round_mode='up', packed=False, out=None)"
)]
pub fn cast<'py>(
    x: &Object<'py>,
    to: &Object<'py>,
    saturate: Flag,
    round_mode: &str,
    packed: Flag,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    cast_to(&Operand::input(x)?, dtype::parse(to)?, options(saturate, round_mode)?, packed.0, out)
}

/// Like `cast`, to the type of the tensor `like`.
#[pyfunction]
#[pyo3(
    signature = (x, like, *, saturate = Flag(true), round_mode = "up", packed = Flag(false), out = None),
    text_signature = "(x, like, *, saturate=True, round_mode='up', packed=False, out=None)"
)]
pub fn cast_like<'py>(
    x: &Object<'py>,
    like: &Object<'py>,
    saturate: Flag,
    round_mode: &str,
    packed: Flag,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    cast_to(&Operand::input(x)?, Operand::input(like)?.dtype, options(saturate, round_mode)?, packed.0, out)
}

/// Packs an array of 6-, 4- or 2-bit elements into ONNX's layout.
#[pyfunction]
pub fn pack<'py>(x: &Object<'py>) -> PyResult<Object<'py>> {
    let x = Operand::input(x)?;
    require_sub_byte("pack", x.dtype)?;
    cast_to(&x, x.dtype, CastOptions::new(), true, None)
}

/// Unpacks a `Packed` into an ml_dtypes array, with one element a byte.
#[pyfunction]
pub fn unpack<'py>(packed: &Object<'py>) -> PyResult<Object<'py>> {
    let x = Operand::input(packed)?;
    require_sub_byte("unpack", x.dtype)?;
    cast_to(&x, x.dtype, CastOptions::new(), false, None)
}

/// Marks the infinities of `x`, which has any float type. Returns `out` if it is given.
#[pyfunction]
#[pyo3(
    signature = (x, *, detect_negative = Flag(true), detect_positive = Flag(true), out = None),
    text_signature = "(x, *, detect_negative=True, detect_positive=True, out=None)"
)]
pub fn is_inf<'py>(
    x: &Object<'py>,
    detect_negative: Flag,
    detect_positive: Flag,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let x = Operand::input(x)?;
    let options = IsInfOptions::new().detect_negative(detect_negative.0).detect_positive(detect_positive.0);
    let spec = infer::is_inf(x.dtype, x.shape()).or_raise()?;
    map(&x, &spec, false, out, |context, x, y| context.is_inf_into(x, options, y))
}

/// Marks the NaNs of `x`, which has any float type. Returns `out` if it is given.
#[pyfunction]
#[pyo3(signature = (x, *, out = None))]
pub fn is_nan<'py>(x: &Object<'py>, out: Option<Object<'py>>) -> PyResult<Object<'py>> {
    let x = Operand::input(x)?;
    map(&x, &infer::is_nan(x.dtype, x.shape()).or_raise()?, false, out, Context::is_nan_into)
}

fn options(saturate: Flag, round_mode: &str) -> PyResult<CastOptions> {
    Ok(CastOptions::new().saturate(saturate.0).round_mode(round_mode.parse().or_raise()?))
}

fn cast_to<'py>(
    x: &Operand<'py>,
    to: DType,
    options: CastOptions,
    packed: bool,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let spec = infer::cast(x.dtype, x.shape(), to).or_raise()?;
    if to == DType::String {
        return to_strings(x, &spec, out);
    }
    map(x, &spec, packed && to.is_sub_byte(), out, |context, x, y| context.cast_into(x, options, y))
}

fn map<'py>(
    x: &Operand<'py>,
    spec: &TensorSpec,
    packed: bool,
    out: Option<Object<'py>>,
    work: impl FnOnce(&Context, &TensorView<'_>, &mut TensorViewMut<'_>) -> narrowcast::Result<()> + Send,
) -> PyResult<Object<'py>> {
    // As in NumPy, the work follows the output's order in memory, and a new output follows the input's.
    // So a transposed array costs no more than a plain one.
    let may_reorder = x.packed.is_none() && x.dtype != DType::String && !packed;
    let (y, order) = match &out {
        Some(out) => {
            let y = Operand::place(out.py(), Some(out), spec, packed)?;
            let order = may_reorder.then(|| y.memory_order()).flatten();
            (y, order)
        }
        None => {
            let order = may_reorder.then(|| x.memory_order()).flatten();
            (Operand::empty(x.array.py(), spec, packed, order.as_deref())?, order)
        }
    };
    if x.dtype == DType::String {
        let strings = strings_of(x)?;
        let view = TensorView::from_strings(&strings, spec.shape()).or_raise()?;
        execute::fill(Source::Strings(&view), (&y, spec), None, work)?;
    } else {
        execute::fill(Source::Numbers(&x.locate(order.as_deref())?), (&y, spec), order.as_deref(), work)?;
    }
    out.map_or_else(|| y.into_result(x), Ok)
}

fn strings_of(x: &Operand<'_>) -> PyResult<Vec<String>> {
    interop(x.array.py(), "strings_of")?.call1((&x.array,))?.extract()
}

fn to_strings<'py>(x: &Operand<'py>, spec: &TensorSpec, out: Option<Object<'py>>) -> PyResult<Object<'py>> {
    let py = x.array.py();
    let y = out.as_ref().map(|out| Operand::output(out, spec)).transpose()?.map(|y| y.array);
    let strings = match x.dtype {
        DType::String => strings_of(x)?.into_pyobject(py)?,
        _ => execute::read(x, |context, x| context.cast(x, DType::String, CastOptions::new()))?
            .as_strings()
            .or_raise()?
            .into_pyobject(py)?,
    };
    let result = interop(py, "string_array")?.call1((strings, spec.shape(), y))?;
    Ok(out.unwrap_or(result))
}
