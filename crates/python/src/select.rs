//! ArgMax, ArgMin and TopK.

use narrowcast::{
    ArgOptions, Context, DType, Result, TensorSpec, TensorView, TensorViewMut, TopKOptions, infer,
};
use pyo3::prelude::*;

use crate::arguments::{Flag, count};
use crate::call::{self, Destination};
use crate::dtype;
use crate::objects::Object;
use crate::operand::{Operand, describe};

/// The index of the largest element along `axis`, as ONNX's ArgMax gives it.
///
/// Unlike in NumPy, `axis` defaults to 0 and `keepdims` to True. A NaN beats every number. Of equal values the first
/// wins, or with `select_last_index` the last. `dtype` is any integer type of 8 to 64 bits that holds the indices; it
/// defaults to that of `out`, or else int64. Returns `out` if it is given.
#[pyfunction]
#[pyo3(
    signature = (x, axis = 0, *, keepdims = Flag(true), select_last_index = Flag(false), dtype = None, out = None),
    text_signature = "(x, axis=0, *, keepdims=True, select_last_index=False, dtype=None, out=None)"
)]
pub fn arg_max<'py>(
    x: &Object<'py>,
    axis: i64,
    keepdims: Flag,
    select_last_index: Flag,
    dtype: Option<&Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    search((infer::arg_max, Context::arg_max_into), x, (axis, keepdims, select_last_index), dtype, out)
}

/// The mirror image of `arg_max`. A NaN beats every number here too.
#[pyfunction]
#[pyo3(
    signature = (x, axis = 0, *, keepdims = Flag(true), select_last_index = Flag(false), dtype = None, out = None),
    text_signature = "(x, axis=0, *, keepdims=True, select_last_index=False, dtype=None, out=None)"
)]
pub fn arg_min<'py>(
    x: &Object<'py>,
    axis: i64,
    keepdims: Flag,
    select_last_index: Flag,
    dtype: Option<&Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    search((infer::arg_min, Context::arg_min_into), x, (axis, keepdims, select_last_index), dtype, out)
}

type Infer = fn(DType, &[usize], ArgOptions) -> Result<TensorSpec>;
type Search = fn(&Context, &TensorView<'_>, ArgOptions, &mut TensorViewMut<'_>) -> Result<()>;

fn search<'py>(
    (infer, search): (Infer, Search),
    x: &Object<'py>,
    (axis, keepdims, last): (i64, Flag, Flag),
    dtype: Option<&Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (x, named, out) =
        (Operand::input(x)?, dtype.map(dtype::parse).transpose()?, Destination::new(out, false)?);
    let options = ArgOptions::new()
        .axis(axis)
        .keepdims(keepdims.0)
        .select_last_index(last.0)
        .index_dtype(out.dtype_or(named)?);
    call::run(
        &[x],
        out,
        |xs| infer(xs[0].0, xs[0].1, options),
        |context, xs, y| search(context, &xs[0], options, y),
    )
}

/// The `k` largest or smallest elements along `axis`, best first, and their indices, as ONNX's TopK gives them.
///
/// Of equal values the one with the lower index comes first, and NaN is the largest. `index_dtype` is as `dtype` is
/// in `arg_max`. `out` is a pair of arrays, for the values and the indices.
#[pyfunction]
#[pyo3(
    signature = (x, k, axis = -1, *, largest = Flag(true), index_dtype = None, out = None),
    text_signature = "(x, k, axis=-1, *, largest=True, index_dtype=None, out=None)"
)]
pub fn top_k<'py>(
    x: &Object<'py>,
    k: &Object<'py>,
    axis: i64,
    largest: Flag,
    index_dtype: Option<&Object<'py>>,
    out: Option<(Object<'py>, Object<'py>)>,
) -> PyResult<(Object<'py>, Object<'py>)> {
    let (x, k, named, (values, indices)) =
        (Operand::input(x)?, count("k", k)?, index_dtype.map(dtype::parse).transpose()?, out.unzip());
    let outs = [Destination::like(&x, values)?, Destination::new(indices, false)?];
    let options = TopKOptions::new().axis(axis).largest(largest.0).index_dtype(outs[1].dtype_or(named)?);
    let inputs = &[x];
    let specs = describe(inputs, |xs| infer::top_k(xs[0].0, xs[0].1, k, options))?;
    let (values, indices, ()) = call::run_into_two(inputs, outs, specs, |context, xs, values, indices| {
        context.top_k_into(&xs[0], k, options, values, indices)
    })?;
    Ok((values, indices))
}
