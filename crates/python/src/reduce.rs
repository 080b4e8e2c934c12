//! The reductions, and statistics.

use narrowcast::{Context, DType, ReduceOptions, Result, TensorSpec, TensorView, TensorViewMut, infer};
use pyo3::prelude::*;

use crate::arguments::{Flag, Integers};
use crate::call::{self, Destination};
use crate::execute;
use crate::objects::Object;
use crate::operand::Operand;

/// The maximum of `x` along `axes`, which is an integer or several, or over everything if there are none.
///
/// Any NaN gives NaN, +0 is above -0, and no elements give -Inf or the type's lowest value. Unlike in NumPy,
/// `keepdims` defaults to True. With `noop_with_empty_axes`, no axes mean a copy. Returns `out` if it is given.
#[pyfunction]
#[pyo3(
    signature = (x, axes = None, *, keepdims = Flag(true), noop_with_empty_axes = Flag(false), out = None),
    text_signature = "(x, axes=None, *, keepdims=True, noop_with_empty_axes=False, out=None)"
)]
pub fn reduce_max<'py>(
    x: &Object<'py>,
    axes: Option<Integers>,
    keepdims: Flag,
    noop_with_empty_axes: Flag,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    reduce((infer::reduce_max, Context::reduce_max_into), x, axes, [keepdims, noop_with_empty_axes], out)
}

/// The mirror image of `reduce_max`. Any NaN gives NaN here too, and -0 is below +0.
#[pyfunction]
#[pyo3(
    signature = (x, axes = None, *, keepdims = Flag(true), noop_with_empty_axes = Flag(false), out = None),
    text_signature = "(x, axes=None, *, keepdims=True, noop_with_empty_axes=False, out=None)"
)]
pub fn reduce_min<'py>(
    x: &Object<'py>,
    axes: Option<Integers>,
    keepdims: Flag,
    noop_with_empty_axes: Flag,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    reduce((infer::reduce_min, Context::reduce_min_into), x, axes, [keepdims, noop_with_empty_axes], out)
}

/// `reduce_max` of the magnitudes of the floats `x`. No elements give +0.
#[pyfunction]
#[pyo3(
    signature = (x, axes = None, *, keepdims = Flag(true), noop_with_empty_axes = Flag(false), out = None),
    text_signature = "(x, axes=None, *, keepdims=True, noop_with_empty_axes=False, out=None)"
)]
pub fn reduce_max_abs<'py>(
    x: &Object<'py>,
    axes: Option<Integers>,
    keepdims: Flag,
    noop_with_empty_axes: Flag,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    reduce(
        (infer::reduce_max_abs, Context::reduce_max_abs_into),
        x,
        axes,
        [keepdims, noop_with_empty_axes],
        out,
    )
}

type Infer = fn(DType, &[usize], &[i64], ReduceOptions) -> Result<TensorSpec>;
type Reduce = fn(&Context, &TensorView<'_>, &[i64], ReduceOptions, &mut TensorViewMut<'_>) -> Result<()>;

fn reduce<'py>(
    (infer, reduce): (Infer, Reduce),
    x: &Object<'py>,
    axes: Option<Integers>,
    [keepdims, noop]: [Flag; 2],
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let x = Operand::input(x)?;
    let out = Destination::like(&x, out)?;
    let axes = axes.as_ref().map_or(&[][..], |axes| &axes.values);
    let options = ReduceOptions::new().keepdims(keepdims.0).noop_with_empty_axes(noop.0);
    call::run(
        &[x],
        out,
        |xs| infer(xs[0].0, xs[0].1, axes, options),
        |context, xs, y| reduce(context, &xs[0], axes, options, y),
    )
}

/// The fields of `narrowcast.Stats`, in order.
#[pyfunction]
pub fn stats<'py>(x: &Object<'py>) -> PyResult<Object<'py>> {
    let stats = execute::read(&Operand::input(x)?, Context::stats)?;
    (stats.nan_count, stats.pos_inf_count, stats.neg_inf_count, stats.first_non_finite, stats.min, stats.max)
        .into_pyobject(x.py())
        .map(Bound::into_any)
}
