//! From strings to numbers.

use alloc::string::String;
use core::ops::RangeInclusive;

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{Backend, Elementwise, Traffic};
use narrowcast_types::{Kind, Run, Storage};

use super::BATCH;
use crate::engine::Engine;
use crate::fill::Job;
use crate::{CastOptions, DType, Element, Error, Result, TensorView, TensorViewMut, allocate};

enum Fault {
    NotANumber,
    OutOfRange,
}

/// Cast of a tensor of strings to numbers.
pub struct Parse<'a> {
    pub x: &'a TensorView<'a>,
    pub options: CastOptions,
}

// SAFETY: the output holds as many elements as there are strings, which is asserted, and a cast writes each batch.
// A cast to bool gives 0 or 1.
unsafe impl Job for Parse<'_> {
    fn call(&self) -> Call {
        Call { operator: "Cast", input: DType::String }
    }

    fn run(&self, Engine { backend, .. }: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let [out] = outs else { panic!("a cast has one output") };
        assert!(out.holds(out.storage, self.x.len()));
        let bits = out.dtype().bits();
        match Kind::of(out.dtype()) {
            Kind::Signed => {
                self.read(backend, out, &|text| integer(text, -1 << (bits - 1)..=(1 << (bits - 1)) - 1))
            }
            Kind::Unsigned => self.read(backend, out, &|text| integer(text, 0..=(1 << bits) - 1)),
            Kind::Bool => self.read(backend, out, &truth),
            // Going through f64 would round twice.
            _ if out.dtype() == DType::F32 => self.read(backend, out, &float::<f32>),
            _ => self.read(backend, out, &float::<f64>),
        }
    }
}

impl Parse<'_> {
    /// Reads each string as a `T`, and casts those to the output.
    #[inline(never)]
    fn read<T: Element>(
        &self,
        backend: Backend,
        out: &mut TensorViewMut<'_>,
        read: &dyn Fn(&str) -> Result<T, Fault>,
    ) -> Result<()> {
        let (from, to, mut out) = (Storage::onnx(T::DTYPE), out.storage, out.bytes.reborrow());
        let read = |(index, text)| read(trimmed(text)).map_err(|fault| fault.at(index, text, to.dtype()));
        // Parsing twice is what leaves the output untouched by a late error, with no allocation.
        self.x.strings()?.enumerate().try_for_each(|string| read(string).map(drop))?;
        let op = Elementwise::cast(T::DTYPE, to.dtype()).with_options(self.options);
        let (mut numbers, mut batch) = (self.x.strings()?.enumerate().map(read), [T::zeroed(); BATCH]);
        while numbers.len() > 0 {
            let count = numbers.len().min(BATCH);
            for (slot, number) in batch[..count].iter_mut().zip(&mut numbers) {
                *slot = number?;
            }
            let (src, dst) = (bytemuck::cast_slice(&batch[..count]), out.take_front(to.bytes(count)));
            op.apply(backend, Run { src, from, dst, to, count }, &Traffic::cached());
        }
        Ok(())
    }
}

impl Fault {
    #[cold]
    fn at(self, index: usize, original: &str, dtype: DType) -> Error {
        let mut text = String::new();
        if let Err(refusal) = allocate::make_room(&mut text, original.len()) {
            return refusal;
        }
        text.push_str(original);
        match self {
            Self::NotANumber => Error::NotANumber { index, text },
            Self::OutOfRange => Error::NumberOutOfRange { index, text, dtype },
        }
    }
}

/// By C's `isspace`, which unlike Rust's `trim_ascii` includes the vertical tab.
#[inline(never)]
fn trimmed(text: &str) -> &str {
    text.trim_matches([' ', '\t', '\n', '\x0B', '\x0C', '\r'])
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
