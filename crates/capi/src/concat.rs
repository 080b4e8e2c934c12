//! Concat and ConcatFromSequence.

use narrowcast::{DType, Error, MAX_PARTS};
use narrowcast_foreign::{Operands, PerOperand, memory};

use crate::call::refuse_overlap;
use crate::context::or_default;
use crate::options::Options;
use crate::status::{Result, guard};
use crate::*;

/// # Safety
/// `parts` is null, or points to `count` tensors that last for `'a`.
pub(crate) unsafe fn parts<'a>(
    parts: *const narrowcast_tensor,
    count: usize,
) -> Result<&'a [narrowcast_tensor]> {
    if count > MAX_PARTS {
        return Err(Error::TooManyParts { parts: count, limit: MAX_PARTS }.into());
    }
    // SAFETY: as the caller promises.
    unsafe { pointers::many("parts", parts, count) }
}

/// Concat and ConcatFromSequence: copies the `count` parts into `out`, which is as inference gives it.
/// Of strings, it copies the `narrowcast_string`s and not their text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_concat(
    context: *const narrowcast_context,
    parts: *const narrowcast_tensor,
    count: usize,
    options: *const narrowcast_concat_options,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say, and the descriptions are done with before `out` is borrowed.
    guard(|| unsafe {
        let (context, options, out) =
            (or_default(context)?, Options::read(options)?, pointers::one("out", out)?);
        let locate =
            |part: &narrowcast_tensor| match (DType::from_onnx(part.dtype)?, DType::from_onnx(out.dtype)?) {
                (expected, actual) if expected != actual => {
                    Err(Error::ArgumentDTypeMismatch { argument: "out", expected, actual }.into())
                }
                _ => part.locate(),
            };
        let inputs: PerOperand<_> = memory::try_collect(self::parts(parts, count)?.iter().map(locate))?;
        let (outputs, name) =
            ([out.locate()?], |index| if index == count { "`out`".into() } else { format!("part {index}") });
        let operands = refuse_overlap(Operands::new(&inputs, &outputs)?, name)?;
        Ok(operands.run(|xs, ys| context.concat_into(xs, options, &mut ys[0]))?)
    })
}
