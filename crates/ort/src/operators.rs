//! Each node as a call of narrowcast.

use std::ffi::CStr;

use narrowcast::{DType, ReduceOptions, ScopedContext, TensorSpec, TensorView, TensorViewMut, infer};
use narrowcast_foreign::memory;
use narrowcast_onnx::{Operator, Reduction};

use crate::Result;
use crate::runtime::call::Call;

/// The operators that the plugin registers.
pub const NAMES: &[&CStr] =
    &[c"Cast", c"ReduceMax", c"ReduceMin", c"IsInf", c"IsNaN", c"QuantizeLinear", c"DequantizeLinear"];

pub fn run(operator: &Operator, context: &ScopedContext<'_>, call: &Call<'_>) -> Result<()> {
    let same_shape = TensorSpec::new;
    match *operator {
        // The runtime has read `to` as well, and gives the output that type.
        Operator::Cast { options, .. } => {
            call.run(1..=1, same_shape, |xs, y| context.cast_into(&xs[0], options, y))
        }
        Operator::IsInf(options) => {
            call.run(1..=1, same_shape, |xs, y| context.is_inf_into(&xs[0], options, y))
        }
        Operator::IsNan => call.run(1..=1, same_shape, |xs, y| context.is_nan_into(&xs[0], y)),
        Operator::ReduceMax(ref node) => {
            reduce((infer::reduce_max, ScopedContext::reduce_max_into), node, context, call)
        }
        Operator::ReduceMin(ref node) => {
            reduce((infer::reduce_min, ScopedContext::reduce_min_into), node, context, call)
        }
        Operator::QuantizeLinear(options) => call.run(2..=3, same_shape, |xs, y| {
            context.quantize_linear_into(&xs[0], &xs[1], xs.get(2), options, y)
        }),
        Operator::DequantizeLinear(options) => call.run(2..=3, same_shape, |xs, y| {
            context.dequantize_linear_into(&xs[0], &xs[1], xs.get(2), options, y)
        }),
        // The runtime turns CastLike into Cast, and gives a plugin no way to return a sequence.
        Operator::CastLike(_) | Operator::SplitToSequence(_) => {
            Err("the plugin does not run this operator".into())
        }
    }
}

type Infer = fn(DType, &[usize], &[i64], ReduceOptions) -> narrowcast::Result<TensorSpec>;
type Reduce<'e> = fn(
    &ScopedContext<'e>,
    &TensorView<'_>,
    &[i64],
    ReduceOptions,
    &mut TensorViewMut<'_>,
) -> narrowcast::Result<()>;

fn reduce<'e>(
    (infer, reduce): (Infer, Reduce<'e>),
    node: &Reduction,
    context: &ScopedContext<'e>,
    call: &Call<'_>,
) -> Result<()> {
    let axes = match call.integers(1)? {
        Some(axes) => axes,
        None => memory::collect(node.axes.iter().flatten().copied())?,
    };
    let axes = &lenient_axes(axes, call.rank(0)? as i64);
    call.run(
        1..=1,
        |dtype, shape| infer(dtype, shape, axes, node.options),
        |xs, y| reduce(context, &xs[0], axes, node.options, y),
    )
}

/// The runtime's own kernels let an axis be named twice, and let a scalar have one. Models rely on that.
fn lenient_axes(mut axes: Vec<i64>, rank: i64) -> Vec<i64> {
    axes.retain(|axis| rank > 0 || !matches!(axis, -1 | 0));
    axes.iter_mut().filter(|axis| (-rank..0).contains(axis)).for_each(|axis| *axis += rank);
    axes.sort_unstable();
    axes.dedup();
    axes
}
