//! GGUF's block formats. `narrowcast.gguf` gives these their public form.

use narrowcast::{DType, GgufFormat, infer};
use narrowcast_foreign::PerOperand;
use pyo3::prelude::*;

use crate::call::{self, Destination};
use crate::error::OrRaise;
use crate::objects::{Object, short_text};
use crate::operand::Operand;
use crate::{dtype, execute};

/// A name, or a number in ggml, as the enumeration of the `gguf` package is.
fn parse_format(object: &Object<'_>) -> PyResult<GgufFormat> {
    match object.extract() {
        Ok(number) => GgufFormat::from_ggml(number),
        Err(_) => short_text(&object.str()?)?.parse(),
    }
    .or_raise()
}

/// Each format's name, and the elements and the bytes of its block.
#[pyfunction]
pub fn gguf_formats() -> Vec<(&'static str, usize, usize)> {
    GgufFormat::all().map(|format| (format.name(), format.block_len(), format.block_bytes())).collect()
}

#[pyfunction]
pub fn quantize_gguf<'py>(
    x: &Object<'py>,
    format: &Object<'py>,
    importance: Option<&Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let inputs = [x].into_iter().chain(importance).map(|input| Operand::input_or(input, DType::F32));
    let (inputs, format) = (inputs.collect::<PyResult<PerOperand<_>>>()?, parse_format(format)?);
    let out = Destination::new(out, false)?;
    let threaded = execute::search_context(&inputs[0], true)?;
    call::run(
        &inputs,
        out,
        |xs| infer::quantize_gguf(xs[0].0, xs[0].1, format),
        |context, xs, y| {
            threaded.as_ref().unwrap_or(context).quantize_gguf_into(&xs[0], format, xs.get(1), y)
        },
    )
}

#[pyfunction]
pub fn dequantize_gguf<'py>(
    data: &Object<'py>,
    format: &Object<'py>,
    to: Option<&Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (data, format, to) =
        (Operand::input_or(data, DType::U8)?, parse_format(format)?, to.map(dtype::parse).transpose()?);
    let out = Destination::new(out, false)?;
    let to = out.dtype_or(to)?.unwrap_or(DType::F32);
    call::run(
        &[data],
        out,
        |xs| infer::dequantize_gguf(xs[0].0, xs[0].1, format, to),
        |context, xs, y| context.dequantize_gguf_into(&xs[0], format, y),
    )
}
