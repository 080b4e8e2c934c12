//! From strings to numbers.

use core::ops::RangeInclusive;

use narrowcast_dispatch::with_default_float_env;
use narrowcast_types::{Kind, Output, Storage};

use super::BATCH;
use crate::engine::Elementwise;
use crate::{CastOptions, Context, DType, Element, Error, Result, TensorView};

enum Fault {
    NotANumber,
    OutOfRange,
}

pub fn parse(
    context: &Context,
    x: &TensorView<'_>,
    options: CastOptions,
    out: (Output<'_>, Storage),
) -> Result<()> {
    let to = out.1.dtype();
    let parser = Parser { context, x, options };
    with_default_float_env(|| match Kind::of(to) {
        Kind::Signed => {
            parser.run(out, |text| integer(text, -1 << (to.bits() - 1)..=(1 << (to.bits() - 1)) - 1))
        }
        Kind::Unsigned => parser.run(out, |text| integer(text, 0..=(1 << to.bits()) - 1)),
        Kind::Bool => parser.run(out, truth),
        // Going through f64 would round twice.
        _ if to == DType::F32 => parser.run(out, float::<f32>),
        _ => parser.run(out, float::<f64>),
    })
}

struct Parser<'a> {
    context: &'a Context,
    x: &'a TensorView<'a>,
    options: CastOptions,
}

impl Parser<'_> {
    /// Reads each string as a `T`, and casts those to the output.
    fn run<T: Element>(
        &self,
        (mut out, to): (Output<'_>, Storage),
        read: impl Fn(&str) -> Result<T, Fault>,
    ) -> Result<()> {
        let read = |(index, text): (usize, &str)| {
            // C's `isspace`, which unlike Rust's `trim_ascii` includes the vertical tab.
            read(text.trim_matches([' ', '\t', '\n', '\x0B', '\x0C', '\r'])).map_err(|fault| match fault {
                Fault::NotANumber => Error::NotANumber { index, text: text.into() },
                Fault::OutOfRange => Error::NumberOutOfRange { index, text: text.into(), dtype: to.dtype() },
            })
        };
        let (op, from) = (Elementwise::Cast(self.options), Storage::onnx(T::DTYPE));
        let mut numbers = self.x.strings()?.enumerate().map(read);
        if self.context.is_checked() {
            // As one call, a difference is found before anything is written, and has its true index.
            let numbers = crate::ops::collect(numbers)?;
            return self.context.map_slice(
                op,
                (bytemuck::cast_slice(&numbers), from),
                (out, to),
                numbers.len(),
            );
        }
        // Parsing twice is what leaves the output untouched by a late error, with no allocation.
        self.x.strings()?.enumerate().try_for_each(|string| read(string).map(drop))?;
        let mut batch = [T::zeroed(); BATCH];
        while numbers.len() > 0 {
            let batch = &mut batch[..numbers.len().min(BATCH)];
            for (slot, number) in batch.iter_mut().zip(&mut numbers) {
                *slot = number?;
            }
            let out = (out.take_front(to.bytes(batch.len())), to);
            self.context.map_slice(op, (bytemuck::cast_slice(batch), from), out, batch.len())?;
        }
        Ok(())
    }
}

fn float<T: core::str::FromStr>(text: &str) -> Result<T, Fault> {
    text.parse().or(Err(Fault::NotANumber))
}

/// The low 64 bits of an integer in `range`.
fn integer(text: &str, range: RangeInclusive<i128>) -> Result<u64, Fault> {
    let value = match text.parse::<i128>() {
        Ok(exact) => exact,
        Err(_) => match float::<f64>(text)? {
            value if value.is_nan() => return Err(Fault::OutOfRange),
            // This truncates, and saturates far outside every range.
            value => value as i128,
        },
    };
    if range.contains(&value) { Ok(value as u64) } else { Err(Fault::OutOfRange) }
}

fn truth(text: &str) -> Result<bool, Fault> {
    if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
        return Ok(text.eq_ignore_ascii_case("true"));
    }
    Ok(float::<f64>(text)? != 0.0)
}
