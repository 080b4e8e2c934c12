//! From numbers to strings.

use alloc::string::String;
use core::fmt::{Display, Write};

use narrowcast_dispatch::{Traffic, with_default_float_env};
use narrowcast_types::{Kind, Storage};

use super::BATCH;
use crate::engine::{Elementwise, map_range};
use crate::{CastOptions, Context, DType, Element, Result, TensorView, memory};

pub fn format(context: &Context, x: &TensorView<'_>, out: &mut [String]) -> Result<()> {
    match Kind::of(x.dtype()) {
        Kind::Signed => format_as::<i64>(context, x, out),
        Kind::Unsigned | Kind::Bool => format_as::<u64>(context, x, out),
        _ if x.dtype() == DType::F64 => format_as::<f64>(context, x, out),
        _ => format_as::<f32>(context, x, out),
    }
}

/// `T` holds every value of `x` exactly.
fn format_as<T: Element + Display>(context: &Context, x: &TensorView<'_>, out: &mut [String]) -> Result<()> {
    let (op, to) = (Elementwise::Cast(CastOptions::new()), Storage::onnx(T::DTYPE));
    if context.is_checked() {
        // Find any difference before the first string is overwritten.
        context.cast(x, T::DTYPE, CastOptions::new())?;
    }
    let mut numbers = [T::zeroed(); BATCH];
    with_default_float_env(|| {
        for (strings, first) in out.chunks_mut(BATCH).zip((0..).step_by(BATCH)) {
            let (range, numbers) = (first..first + strings.len(), &mut numbers[..strings.len()]);
            map_range(context.backend().0, op, x, range, (memory::output(numbers), to), &Traffic::of(0));
            numbers.iter().zip(strings).for_each(|(number, string)| spell(number, string));
        }
    });
    Ok(())
}

/// Rust already prints the shortest plain decimal that reads back the same. Only infinity differs in ONNX.
fn spell(number: &impl Display, string: &mut String) {
    string.clear();
    write!(string, "{number}").expect("a string takes any text");
    if string.ends_with("inf") {
        string.make_ascii_uppercase();
    }
}
