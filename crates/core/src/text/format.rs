//! From numbers to strings.

use alloc::string::String;
use core::fmt::{self, Display, Write};

use bytemuck::Pod;
use narrowcast_dispatch::{Elementwise, Traffic, with_default_float_env};
use narrowcast_types::{Kind, Output, Storage};

use super::BATCH;
use crate::engine::map_range;
use crate::{CastOptions, DType, Element, Result, ScopedContext, TensorView, allocate};

pub fn format(context: &ScopedContext<'_>, x: &TensorView<'_>, out: &mut [String]) -> Result<()> {
    match Kind::of(x.dtype()) {
        Kind::Signed => format_as::<i64>(context, x, out),
        Kind::Unsigned | Kind::Bool => format_as::<u64>(context, x, out),
        _ if x.dtype() == DType::F64 => format_as::<f64>(context, x, out),
        _ => format_as::<f32>(context, x, out),
    }
}

/// `T` holds every value of `x` exactly.
fn format_as<T: Element + Pod + Display>(
    context: &ScopedContext<'_>,
    x: &TensorView<'_>,
    out: &mut [String],
) -> Result<()> {
    if context.is_checked() {
        // Find any difference before the first string is overwritten.
        context.cast(x, T::DTYPE, CastOptions::new())?;
    }
    let (op, to) = (&Elementwise::cast(x.dtype(), T::DTYPE), Storage::onnx(T::DTYPE));
    let pass = |out: &mut [String], overwrites: bool| {
        let (mut numbers, mut spelling) = ([T::zeroed(); BATCH], Spelling { bytes: [0; _], len: 0 });
        for (strings, first) in out.chunks_mut(BATCH).zip((0..).step_by(BATCH)) {
            let (range, numbers) = (first..first + strings.len(), &mut numbers[..strings.len()]);
            let batch = Output::new(bytemuck::cast_slice_mut(numbers));
            map_range(context.engine().backend, op, x, range, (batch, to), &Traffic::cached());
            for (number, string) in numbers.iter().zip(strings) {
                spelling.store(number, string, overwrites)?;
            }
        }
        Ok(())
    };
    // If memory is refused, the strings must be as they were. Empty ones can be emptied again, and others need a
    // first pass that only makes room.
    with_default_float_env(|| {
        if out.iter().all(String::is_empty) {
            pass(out, true).inspect_err(|_| out.iter_mut().for_each(String::clear))
        } else {
            pass(out, false).and_then(|()| pass(out, true))
        }
    })
}

/// One number's text, on the stack.
struct Spelling {
    /// The longest is a small f64: a sign, `0.`, and at most 323 zeros and 17 digits.
    bytes: [u8; 343],
    len: usize,
}

impl Spelling {
    /// Makes room in `string` for the text of `number`, and if it `overwrites`, puts that there. All types share this.
    #[inline(never)]
    fn store(&mut self, number: &dyn Display, string: &mut String, overwrites: bool) -> Result<()> {
        let text = self.of(number);
        allocate::make_room(string, text.len())?;
        if overwrites {
            string.clear();
            string.push_str(text);
        }
        Ok(())
    }

    /// Rust already prints the shortest plain decimal that reads back the same. Only infinity differs in ONNX.
    fn of(&mut self, number: &dyn Display) -> &str {
        self.len = 0;
        write!(self, "{number}").expect("there is room for any number");
        match &self.bytes[..self.len] {
            b"inf" => "INF",
            b"-inf" => "-INF",
            bytes => str::from_utf8(bytes).expect("only text was written"),
        }
    }
}

impl Write for Spelling {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.bytes
            .get_mut(self.len..self.len + text.len())
            .ok_or(fmt::Error)?
            .copy_from_slice(text.as_bytes());
        self.len += text.len();
        Ok(())
    }
}
