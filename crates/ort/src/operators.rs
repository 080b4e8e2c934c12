//! A node's attributes and inputs, as calls of narrowcast.

use std::ffi::CStr;

use narrowcast::{
    CastOptions, Context, DType, DequantizeLinearOptions, IsInfOptions, QuantizeLinearOptions, ReduceOptions,
    TensorView, infer,
};

use crate::Result;
use crate::runtime::attributes::Attributes;
use crate::runtime::call::Call;

/// The last opset whose definitions are known. Nodes of a later one are left to the runtime.
pub const LAST_OPSET: i32 = 28;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Cast,
    ReduceMax,
    ReduceMin,
    IsInf,
    IsNan,
    QuantizeLinear,
    DequantizeLinear,
}

pub const KINDS: [(Kind, &CStr); 7] = [
    (Kind::Cast, c"Cast"),
    (Kind::ReduceMax, c"ReduceMax"),
    (Kind::ReduceMin, c"ReduceMin"),
    (Kind::IsInf, c"IsInf"),
    (Kind::IsNan, c"IsNaN"),
    (Kind::QuantizeLinear, c"QuantizeLinear"),
    (Kind::DequantizeLinear, c"DequantizeLinear"),
];

/// A node with its attributes. It never changes, so any number of runs can share it.
pub enum Operator {
    /// The runtime has read `to`, and gives the output that type.
    Cast(CastOptions),
    /// The axes are an attribute up to opset 17, and an input since.
    Reduce {
        kind: Kind,
        axes: Vec<i64>,
        options: ReduceOptions,
    },
    IsInf(IsInfOptions),
    IsNan,
    QuantizeLinear(QuantizeLinearOptions),
    DequantizeLinear(DequantizeLinearOptions),
}

impl Operator {
    pub fn new(kind: Kind, attributes: Attributes<'_>) -> Result<Self> {
        let flag = |name, default| attributes.int(name).map_or(default, |value| value != 0);
        // These are ONNX's numbers, of which 0 leaves the type out.
        let dtype = |name| -> Result<_> {
            let number = attributes.int(name).filter(|&number| number != 0);
            Ok(number.map(i32::try_from).transpose()?.map(DType::from_onnx).transpose()?)
        };
        let (axis, block_size) =
            (attributes.int(c"axis").unwrap_or(1), attributes.int(c"block_size").unwrap_or(0));
        Ok(match kind {
            Kind::Cast => {
                let round_mode = attributes.string(c"round_mode").map(|name| name.parse()).transpose()?;
                Self::Cast(
                    CastOptions::new()
                        .saturate(flag(c"saturate", true))
                        .round_mode(round_mode.unwrap_or_default()),
                )
            }
            Kind::ReduceMax | Kind::ReduceMin => Self::Reduce {
                kind,
                axes: attributes.ints(c"axes").unwrap_or_default(),
                options: ReduceOptions::new()
                    .keepdims(flag(c"keepdims", true))
                    .noop_with_empty_axes(flag(c"noop_with_empty_axes", false)),
            },
            Kind::IsInf => Self::IsInf(
                IsInfOptions::new()
                    .detect_negative(flag(c"detect_negative", true))
                    .detect_positive(flag(c"detect_positive", true)),
            ),
            Kind::IsNan => Self::IsNan,
            Kind::QuantizeLinear => Self::QuantizeLinear(
                QuantizeLinearOptions::new()
                    .axis(axis)
                    .block_size(block_size)
                    .output_dtype(dtype(c"output_dtype")?)
                    // Before it had this attribute, ONNX left the matter open, and the runtime divides in f32.
                    .precision(if attributes.opset()? < 23 { Some(DType::F32) } else { dtype(c"precision")? })
                    .saturate(flag(c"saturate", true)),
            ),
            Kind::DequantizeLinear => Self::DequantizeLinear(
                DequantizeLinearOptions::new()
                    .axis(axis)
                    .block_size(block_size)
                    .output_dtype(dtype(c"output_dtype")?),
            ),
        })
    }

    pub fn run(&self, context: &Context, call: &Call<'_>) -> Result<()> {
        let x = call.input(0)?.ok_or("the input is missing")?;
        let x = &x.view()?;
        match *self {
            Self::Cast(options) => call.fill_output(x.shape(), |y| context.cast_into(x, options, y)),
            Self::IsInf(options) => call.fill_output(x.shape(), |y| context.is_inf_into(x, options, y)),
            Self::IsNan => call.fill_output(x.shape(), |y| context.is_nan_into(x, y)),
            Self::Reduce { kind, ref axes, options } => {
                let given = call.input(1)?.map(|axes| axes.view()?.to_vec()).transpose()?;
                let axes = &lenient_axes(given.unwrap_or_else(|| axes.clone()), x.shape().len() as i64);
                if kind == Kind::ReduceMax {
                    let spec = infer::reduce_max(x.dtype(), x.shape(), axes, options)?;
                    call.fill_output(spec.shape(), |y| context.reduce_max_into(x, axes, options, y))
                } else {
                    let spec = infer::reduce_min(x.dtype(), x.shape(), axes, options)?;
                    call.fill_output(spec.shape(), |y| context.reduce_min_into(x, axes, options, y))
                }
            }
            Self::QuantizeLinear(options) => with_factors(call, |scale, zero| {
                call.fill_output(x.shape(), |y| context.quantize_linear_into(x, scale, zero, options, y))
            }),
            Self::DequantizeLinear(options) => with_factors(call, |scale, zero| {
                call.fill_output(x.shape(), |y| context.dequantize_linear_into(x, scale, zero, options, y))
            }),
        }
    }
}

/// The runtime's own kernels let an axis be named twice, and let a scalar have one. Models rely on that.
fn lenient_axes(mut axes: Vec<i64>, rank: i64) -> Vec<i64> {
    axes.retain(|axis| rank > 0 || !matches!(axis, -1 | 0));
    axes.iter_mut().filter(|axis| (-rank..0).contains(axis)).for_each(|axis| *axis += rank);
    axes.sort_unstable();
    axes.dedup();
    axes
}

fn with_factors(
    call: &Call<'_>,
    run: impl FnOnce(&TensorView<'_>, Option<&TensorView<'_>>) -> Result<()>,
) -> Result<()> {
    let (scale, zero) = (call.input(1)?.ok_or("the scale is missing")?, call.input(2)?);
    run(&scale.view()?, zero.as_ref().map(|zero| zero.view()).transpose()?.as_ref())
}
