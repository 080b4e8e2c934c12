//! Split and SplitToSequence.

use narrowcast::{Context, DType, Error};
use narrowcast_foreign::{Operands, PerOperand, memory};

use crate::call::refuse_overlap;
use crate::context::or_default;
use crate::options::SplitInput;
use crate::status::guard;
use crate::*;

/// Split or SplitToSequence without copying: fills `parts` with views into `x`. Packed parts must keep to whole bytes.
///
/// `split` is ONNX's input: null, or a scalar or list of int32 or int64. `count` is the number of parts, as
/// inference gives it. Their shapes and strides are kept in `dims`, which needs `2 * x->rank * count` entries.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_split_to_sequence_views(
    x: *const narrowcast_tensor,
    split: *const narrowcast_tensor,
    options: *const narrowcast_split_options,
    parts: *mut narrowcast_tensor,
    count: usize,
    dims: *mut i64,
    dims_capacity: usize,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say. The inputs are done with before the results are borrowed.
    guard(|| unsafe {
        let (x, split) = (*pointers::one("x", x)?, SplitInput::read(split, options)?);
        let input = x.locate()?;
        let views = Context::from(narrowcast::Backend::SCALAR).split_to_sequence(
            &input.view()?,
            split.get(),
            split.options,
        )?;
        if views.len() != count {
            return Err(Error::LengthMismatch { what: "parts", expected: views.len(), actual: count }.into());
        }
        pointers::check_capacity("dims", 2 * x.rank * count, dims_capacity)?;
        let (parts, entries) =
            (pointers::room("parts", parts, count)?, pointers::room("dims", dims, 2 * x.rank * count)?);
        for (index, (part, view)) in parts.iter_mut().zip(&views).enumerate() {
            let (rank, first) = (view.shape().len(), 2 * x.rank * index);
            let numbers = view
                .shape()
                .iter()
                .map(|&len| len as i64)
                .chain(view.strides().iter().map(|&step| step as i64));
            entries[first..].iter_mut().zip(numbers).for_each(|(entry, number)| _ = entry.write(number));
            let data = if view.is_empty() { x.data } else { input.address_of(view).cast() };
            part.write(narrowcast_tensor {
                data,
                rank,
                shape: dims.add(first),
                strides: dims.add(first + rank),
                ..x
            });
        }
        Ok(())
    })
}

/// Split or SplitToSequence: copies the parts into the `count` outputs, which are as inference gives them.
///
/// `split` is ONNX's input: null, or a scalar or list of int32 or int64.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_split_to_sequence_into(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    split: *const narrowcast_tensor,
    options: *const narrowcast_split_options,
    outs: *const narrowcast_output,
    count: usize,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say, and `split` is copied before an output is borrowed.
    guard(|| unsafe {
        let (context, x) = (or_default(context)?, pointers::one("x", x)?);
        let (inputs, split) = ([x.locate()?], SplitInput::read(split, options)?);
        let locate =
            |out: &narrowcast_output| match (DType::from_onnx(x.dtype)?, DType::from_onnx(out.dtype)?) {
                (expected, actual) if expected != actual => {
                    Err(Error::ArgumentDTypeMismatch { argument: "outs", expected, actual }.into())
                }
                _ => out.locate(),
            };
        let outputs: PerOperand<_> =
            memory::try_collect(pointers::many("outs", outs, count)?.iter().map(locate))?;
        let name = |index| if index == 0 { "`x`".into() } else { format!("output {}", index - 1) };
        let operands = refuse_overlap(Operands::new(&inputs, &outputs)?, name)?;
        Ok(operands.run(|xs, ys| context.split_to_sequence_into(&xs[0], split.get(), split.options, ys))?)
    })
}
