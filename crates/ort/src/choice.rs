//! Which nodes are taken. The runtime fuses only nodes of its own provider, so those that it would fuse are left.

use narrowcast::DType;

use crate::Result;
use crate::runtime::graph::{Node, Value};

/// Operators that work on f16 as it is: ours, and those that only move elements.
const KEEP_F16: &str = "Cast ReduceMax ReduceMin IsInf IsNaN QuantizeLinear DequantizeLinear \
    BitCast DequantizePacked \
    Identity Reshape Shape Flatten Squeeze Unsqueeze Transpose Gather Slice Split Concat";

/// Whether `node`, which is one of our operators at an opset that we know, should run here.
pub fn takes(node: Node<'_>) -> Result<bool> {
    let (inputs, outputs) = (node.inputs()?, node.outputs()?);
    let (Some(&Some(input)), Some(&Some(output))) = (inputs.first(), outputs.first()) else {
        return Ok(false);
    };
    let (Some(from), Some(to)) = (input.dtype()?, output.dtype()?) else { return Ok(false) };
    Ok(match node.operator()? {
        "Cast" => {
            narrowcast::infer::cast(from, &[], to).is_ok() && !is_fused_cast(input, output, [from, to])?
        }
        // The runtime searches the codes themselves, and drops the DequantizeLinear.
        "ArgMax" | "ArgMin" if is_from(input, &["DequantizeLinear"])? => false,
        "ReduceMax" | "ReduceMin" | "ArgMax" | "ArgMin" | "TopK" => {
            !(is_quantized_group(node)? || (from == DType::F16 && any(input.producer()?, is_widened)?))
        }
        // Integer codes have too many fusions to list. Floats have two: with a clamp before them, and in groups.
        "QuantizeLinear" => {
            is_float_code(to)
                && !is_from(input, &["Relu", "Clip"])?
                && !any(input.producer()?, is_quantized_group)?
        }
        "DequantizeLinear" => is_float_code(from) && !any(output.consumers()?, is_quantized_group)?,
        // It fuses with a MatMulInteger that has its codes to itself.
        "DynamicQuantizeLinear" => {
            is_large(input)? && (output.consumers()?.len() != 1 || !goes_to(output, &["MatMulInteger"])?)
        }
        "Concat" => has_narrow_parts(output, &inputs, to)? && !is_quantized_group(node)?,
        "Split" => has_narrow_parts(input, &outputs, to)? && !is_quantized_group(node)?,
        _ => true,
    })
}

/// Whether the graph shows that `parts` are a few columns each of the matrix `whole`. Wider ones the runtime copies as
/// fast as we do, and its changes of layout and its fusions of attention go through those.
fn has_narrow_parts(whole: Value<'_>, parts: &[Option<Value<'_>>], dtype: DType) -> Result<bool> {
    const NARROW_BITS: i64 = 8 * 32;
    let (&[_, .., columns], 8..) = (&whole.shape()?[..], dtype.bits()) else { return Ok(false) };
    let is_wide = |part: &Option<Value<'_>>| {
        let own = part.map(Value::shape).transpose()?.and_then(|shape| shape.last().copied());
        Ok(!own.is_some_and(|own| (1..columns).contains(&own) && own <= NARROW_BITS / dtype.bits() as i64))
    };
    Ok(!any(parts, is_wide)?)
}

/// Whether the graph shows that `value` has enough elements to repay a call into code that a whole model has pushed out
/// of the caches. That matters where the runtime's own kernel is nearly as fast as ours.
fn is_large(value: Value<'_>) -> Result<bool> {
    const ELEMENTS: i64 = 1 << 20;
    Ok(value.shape()?.iter().fold(1, |count: i64, &len| count.saturating_mul(len.max(1))) >= ELEMENTS)
}

fn is_float_code(dtype: DType) -> bool {
    dtype.is_quantized() && dtype.is_float()
}

/// A node from DequantizeLinear to QuantizeLinear, which the runtime may run on the codes themselves.
fn is_quantized_group(node: Node<'_>) -> Result<bool> {
    let is_dequantized = |input: Value<'_>| is_from(input, &["DequantizeLinear"]);
    let is_quantized = |output: Value<'_>| goes_to(output, &["QuantizeLinear"]);
    Ok(any(node.inputs()?.into_iter().flatten(), is_dequantized)?
        && any(node.outputs()?.into_iter().flatten(), is_quantized)?)
}

fn is_fused_cast(input: Value<'_>, output: Value<'_>, [from, to]: [DType; 2]) -> Result<bool> {
    // The runtime's own casts of these are slow or absent, which costs more than a fusion saves.
    let is_narrow = |dtype: DType| dtype.is_sub_byte() || (dtype.is_float() && dtype.bits() == 8);
    if is_narrow(from) || is_narrow(to) {
        return Ok(false);
    }
    Ok((to == DType::F16 && any(output.consumers()?, is_widened)?)
        || (from == DType::F16 && any(input.producer()?, is_widened)?)
        || is_from(input, &["MatMulInteger"])?)
}

/// The runtime computes most f16 nodes in f32, and stays in f32 through its own casts and reductions beside them.
/// Taking those would add a round trip through f16, which can also overflow.
fn is_widened(node: Node<'_>) -> Result<bool> {
    let operator = node.operator()?;
    Ok(!KEEP_F16.split(' ').any(|name| name == operator))
}

fn is_from(value: Value<'_>, operators: &[&str]) -> Result<bool> {
    any(value.producer()?, |node| Ok(operators.contains(&node.operator()?)))
}

fn goes_to(value: Value<'_>, operators: &[&str]) -> Result<bool> {
    any(value.consumers()?, |node| Ok(operators.contains(&node.operator()?)))
}

fn any<T>(items: impl IntoIterator<Item = T>, test: impl Fn(T) -> Result<bool>) -> Result<bool> {
    items.into_iter().try_fold(false, |found, item| Ok(found || test(item)?))
}
