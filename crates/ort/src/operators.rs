//! Each node as a call of narrowcast.

use std::ffi::CStr;

use narrowcast::{
    CastOptions, DType, ReduceOptions, ScopedContext, Split, TensorSpec, TensorView, TensorViewMut, infer,
};
use narrowcast_foreign::memory;
use narrowcast_onnx::{Operator, Reduction, check_split};

use crate::Result;
use crate::runtime::call::Call;

/// The operators that the plugin registers.
pub const NAMES: &[&CStr] = &[
    c"Cast",
    c"ReduceMax",
    c"ReduceMin",
    c"IsInf",
    c"IsNaN",
    c"QuantizeLinear",
    c"DequantizeLinear",
    c"DynamicQuantizeLinear",
    c"ArgMax",
    c"ArgMin",
    c"TopK",
    c"Split",
    c"Concat",
    c"BitCast",
    c"Pack",
    c"Unpack",
    c"DequantizePacked",
];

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
        Operator::DynamicQuantizeLinear => dynamic_quantize_linear(context, call),
        Operator::ArgMax(options) => call.run(
            1..=1,
            |dtype, shape| infer::arg_max(dtype, shape, options),
            |xs, y| context.arg_max_into(&xs[0], options, y),
        ),
        Operator::ArgMin(options) => call.run(
            1..=1,
            |dtype, shape| infer::arg_min(dtype, shape, options),
            |xs, y| context.arg_min_into(&xs[0], options, y),
        ),
        Operator::TopK { k, options } => {
            let k = one_count("k", call.integers(1)?.as_deref().unwrap_or(k.as_slice()))?;
            call.run_many(
                1,
                |xs| infer::top_k(xs[0].0, xs[0].1, k, options).map(<[_; 2]>::from),
                |xs, ys| {
                    let [values, indices] = ys else { unreachable!("there are two outputs") };
                    context.top_k_into(&xs[0], k, options, values, indices)
                },
            )
        }
        Operator::Split { ref lengths, num_outputs, options } => {
            let (given, [_, outputs]) = (call.integers(1)?, call.counts()?);
            let lengths = given.as_deref().or(lengths.as_deref()).filter(|lengths| !lengths.is_empty());
            check_split(lengths.map(<[_]>::len), num_outputs, outputs)?;
            let split = lengths.map_or(Split::Parts(outputs), Split::Lengths);
            call.run_many(
                1,
                |xs| infer::split_to_sequence(xs[0].0, xs[0].1, split, options),
                |xs, ys| context.split_to_sequence_into(&xs[0], split, options, ys),
            )
        }
        Operator::Concat(options) => call.run_many(
            call.counts()?[0],
            |xs| Ok([infer::concat(xs, options)?]),
            |xs, ys| context.concat_into(xs, options, &mut ys[0]),
        ),
        Operator::BitCast(_) => call.run(1..=1, same_shape, |xs, y| context.bit_cast_into(&xs[0], y)),
        Operator::Pack(options) => call.run(
            1..=1,
            |dtype, shape| infer::pack_codes(dtype, shape, options),
            |xs, y| context.pack_codes_into(&xs[0], options, y),
        ),
        Operator::Unpack(options) => {
            let count = one_count("count", &call.integers(1)?.unwrap_or_default())?;
            call.run(
                1..=1,
                |dtype, shape| infer::unpack_codes(dtype, shape, count, options),
                |xs, y| context.unpack_codes_into(&xs[0], options, y),
            )
        }
        Operator::DequantizePacked { format, ref shape, to } => call.run(
            1..=1,
            |dtype, bytes| infer::dequantize_packed((dtype, bytes), format, shape, to),
            |xs, y| context.dequantize_packed_into(&xs[0], format, y),
        ),
        // The runtime turns CastLike into Cast, and gives a plugin no way to return a sequence.
        Operator::CastLike(_) | Operator::SplitToSequence(_) => {
            Err("the plugin does not run this operator".into())
        }
    }
}

fn one_count(name: &str, input: &[i64]) -> Result<usize> {
    match *input {
        [count] => Ok(usize::try_from(count).map_err(|_| format!("{name} is {count}; expected 0 or more"))?),
        _ => Err(format!("{name} has {} elements; expected one", input.len()).into()),
    }
}

fn dynamic_quantize_linear(context: &ScopedContext<'_>, call: &Call<'_>) -> Result<()> {
    call.run_many(
        1,
        |xs| {
            let codes = infer::dynamic_quantize_linear(xs[0].0, xs[0].1)?;
            Ok([codes, TensorSpec::new(DType::F32, &[])?, TensorSpec::new(DType::U8, &[])?])
        },
        |xs, ys| {
            let (scale, zero_point) = context.dynamic_quantize_linear_into(&xs[0], &mut ys[0])?;
            context.cast_into(&TensorView::new(&[scale], &[])?, CastOptions::new(), &mut ys[1])?;
            context.cast_into(&TensorView::new(&[zero_point], &[])?, CastOptions::new(), &mut ys[2])
        },
    )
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
