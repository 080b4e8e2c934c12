//! Lays a matrix out for products.

use alloc::format;
use alloc::vec::Vec;

use narrowcast_dispatch::product::prepare::Source;
use narrowcast_dispatch::with_default_float_env;
use narrowcast_scalar::product::code_values;
use narrowcast_scalar::{read_code, to_f32};
use narrowcast_types::gguf::Layout;
use narrowcast_types::product::{Codes, Format, Scales, Tiling};
use narrowcast_types::{Storage, TensorScale};

use super::Prepared;
use super::format::{self, Oddities};
use crate::engine::product::prepare::panels;
use crate::operators::quantize::check_parts;
use crate::operators::{VALUES, is_value, require};
use crate::{DType, Error, GgufFormat, QuantizedView, Result, Scheme, ScopedContext, TensorView, allocate};

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Copies a quantized matrix of any scheme into the order in which [`linear`](Self::linear) reads it. It has a row
    /// for each output, as the weight of torch's `Linear` has. No value changes, and the codes stay packed.
    ///
    /// # Errors
    ///
    /// If it does not have two axes, or its parts do not fit together.
    pub fn prepare(&self, q: &QuantizedView<'_>) -> Result<Prepared> {
        let (blocking, tensor_scale) = check_parts(q, DType::F32)?;
        let shape = matrix(blocking.value_shape(q.codes.shape()))?;
        with_default_float_env(|| match q.scheme.gguf_format() {
            Some(GgufFormat::F8_E4M3) => {
                let (codes, one) = (q.codes.retyped(DType::F8E4M3Fn)?, TensorView::new(&[1f32], &[])?);
                let scales = (one.as_bytes()?, TensorScale::Times(1.0));
                let prepared =
                    self.prepare_scaled(&QuantizedView::new(Scheme::FP8_TENSOR, codes, one), shape, scales)?;
                Ok(Prepared { scheme: Some(q.scheme), element: q.scheme.element, ..prepared })
            }
            Some(gguf) => self.lay_out(
                &q.codes,
                (shape, Some(q.scheme)),
                Format::gguf(gguf),
                Source::Gguf(Layout::of(gguf)),
            ),
            None => self.with_bytes(&q.scales, |scales| {
                self.prepare_scaled(q, shape, (scales, tensor_scale.unwrap_or(TensorScale::Times(1.0))))
            }),
        })
    }

    /// Like [`prepare`](Self::prepare), for a matrix of f32, f16 or bf16.
    ///
    /// # Errors
    ///
    /// If it has another type, or does not have two axes.
    pub fn prepare_plain(&self, w: &TensorView<'_>) -> Result<Prepared> {
        require(is_value(w.dtype()), "Prepare", w.dtype(), VALUES)?;
        let unscaled = Source::Elements(Tiling { band: 1, group: 1, across: 0 }, &[]);
        self.lay_out(w, (matrix(w.shape())?, None), Format::plain(w.dtype()), unscaled)
    }

    fn prepare_scaled(
        &self,
        &QuantizedView { scheme, ref codes, .. }: &QuantizedView<'_>,
        shape: [usize; 2],
        (scales, tensor_scale): (&[u8], TensorScale),
    ) -> Result<Prepared> {
        let odd = Oddities {
            codes: format::can_be_odd(scheme.element)
                && self.with_bytes(codes, |codes| Ok(format::has_nan(codes, scheme.element)))?,
            scales: format::are_odd(scales, scheme.scale_dtype, tensor_scale),
        };
        let (tiling, widened) =
            (format::tiling(scheme, shape[1]), || widen(scales, scheme.scale_dtype, tensor_scale));
        let lay_out = |format, scales| {
            self.lay_out(codes, (shape, Some(scheme)), format, Source::Elements(tiling, scales))
        };
        let Some(format) = format::choose(scheme, tiling, tensor_scale, odd) else {
            let irregular = Some((tiling, widened()?));
            return Ok(Prepared { irregular, ..lay_out(Format::unscaled(Codes::of(scheme.element)), &[])? });
        };
        if matches!(format.scales, Scales::Shared | Scales::Wide(DType::F32))
            && scheme.scale_dtype != DType::F32
        {
            let scales = widened()?;
            return self.lay_out(
                codes,
                (shape, Some(scheme)),
                format,
                Source::Elements(tiling, bytemuck::cast_slice(&scales)),
            );
        }
        lay_out(format, scales)
    }

    fn lay_out(
        &self,
        codes: &TensorView<'_>,
        (shape, scheme): ([usize; 2], Option<Scheme>),
        format: Format,
        source: Source<'_>,
    ) -> Result<Prepared> {
        let panels = panels(self.engine(), (&format, shape[1]), codes, source)?;
        let values = allocate::collect(code_values(format.codes).map(Ok))?;
        Ok(Prepared { shape, element: codes.dtype(), scheme, format, panels, values, irregular: None })
    }
}

fn matrix(shape: &[usize]) -> Result<[usize; 2]> {
    shape.try_into().map_err(|_| Error::InvalidSetting {
        name: "the shape of the weights",
        value: format!("{shape:?}"),
        expected: "two axes: a row for each output, and a column for each input",
    })
}

/// The scales as dequantizing applies them.
fn widen(scales: &[u8], dtype: DType, tensor_scale: TensorScale) -> Result<Vec<f32>> {
    let storage = Storage::onnx(dtype);
    let indices = 0..scales.len() / storage.size();
    allocate::collect(
        indices.map(|index| Ok(tensor_scale.apply(to_f32(read_code(scales, storage, index), dtype)))),
    )
}
