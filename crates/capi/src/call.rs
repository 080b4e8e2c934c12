//! The one path from C's arguments to an operator.

use narrowcast::{Context, DType, TensorView, TensorViewMut};
use narrowcast_foreign::{Operands, PerOperand, RawTensor, memory};

use crate::context::or_default;
use crate::narrowcast_status::{NARROWCAST_BAD_DTYPE, NARROWCAST_OVERLAP};
use crate::status::{Failure, Result};
use crate::*;

/// An argument, with its name for messages.
pub(crate) type Named<T> = (&'static str, *const T);

/// Has `operator` fill `outputs` from `inputs`. Strings are taken only as the one input of an operator with at
/// most one output.
///
/// # Safety
/// The pointers are null, or what their types say. `operator` holds no reference into the caller's memory,
/// since that could be an output.
pub(crate) unsafe fn run<R>(
    context: *const narrowcast_context,
    inputs: &[Named<narrowcast_tensor>],
    outputs: &[Named<narrowcast_output>],
    operator: impl FnOnce(&Context, &[TensorView<'_>], &mut [TensorViewMut<'_>]) -> narrowcast::Result<R>,
) -> Result<R> {
    let (takes_strings, mut has_strings) = (inputs.len() == 1 && outputs.len() <= 1, false);
    // SAFETY: as the caller promises. The texts are borrowed beside the outputs only if they lie apart from them.
    unsafe {
        let context = or_default(context)?;
        let xs: PerOperand<_> = memory::try_collect(inputs.iter().map(|&(name, input)| {
            let input = pointers::one(name, input)?;
            has_strings |= input.holds_strings();
            if takes_strings { input.locate() } else { locate_numbers(name, input) }
        }))?;
        let ys: PerOperand<_> = memory::try_collect(outputs.iter().map(|&(name, output)| {
            let output = pointers::one(name, output)?;
            if output.dtype == DType::String.to_onnx() {
                let message = format!("`{name}` cannot hold strings; narrowcast_cast_to_strings makes them");
                return Err(Failure(NARROWCAST_BAD_DTYPE, message));
            }
            output.locate()
        }))?;
        let name = |index: usize| {
            let input = inputs.get(index).map(|input| input.0);
            format!("`{}`", input.unwrap_or_else(|| outputs[index - inputs.len()].0))
        };
        let operands = refuse_overlap(Operands::new(&xs, &ys)?, name)?;
        if !has_strings {
            return Ok(operands.run(|xs, ys| operator(context, xs, ys))?);
        }
        let texts = strings::texts(context, &xs[0].view()?)?;
        let addresses = |text: &str| text.as_ptr().addr()..text.as_ptr().addr() + text.len();
        if let Some(index) = texts.iter().position(|text| ys.iter().any(|y| y.overlaps(addresses(text)))) {
            return Err(overlap(&format!("string {index}"), &name(inputs.len())));
        }
        let x = TensorView::from_strs(&texts, xs[0].shape())?;
        Ok(operands.run(|_, ys| operator(context, &[x], ys))?)
    }
}

/// Like `run`, for an operator from `x` to `out`.
///
/// # Safety
/// As for `run`.
pub(crate) unsafe fn run_unary(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    out: *const narrowcast_output,
    operator: impl FnOnce(&Context, &TensorView<'_>, &mut TensorViewMut<'_>) -> narrowcast::Result<()>,
) -> Result<()> {
    // SAFETY: as the caller promises.
    unsafe {
        run(context, &[("x", x)], &[("out", out)], |context, xs, ys| operator(context, &xs[0], &mut ys[0]))
    }
}

/// # Safety
/// As for `narrowcast_tensor::locate`.
pub(crate) unsafe fn locate_numbers(name: &str, input: &narrowcast_tensor) -> Result<RawTensor> {
    if input.holds_strings() {
        return Err(Failure(NARROWCAST_BAD_DTYPE, format!("`{name}` holds strings; expected numbers")));
    }
    // SAFETY: as the caller promises.
    unsafe { input.locate() }
}

/// A C caller plans its own memory, so it hears of an overlap instead of paying for a hidden copy.
pub(crate) fn refuse_overlap(operands: Operands<'_>, name: impl Fn(usize) -> String) -> Result<Operands<'_>> {
    match operands.overlap() {
        Some([first, second]) => Err(overlap(&name(first), &name(second))),
        None => Ok(operands),
    }
}

pub(crate) fn overlap(first: &str, second: &str) -> Failure {
    Failure(NARROWCAST_OVERLAP, format!("{first} and {second} overlap in memory"))
}
