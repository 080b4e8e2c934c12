//! The scale of a whole tensor, and the checks of what a caller says about it.

use alloc::format;
use alloc::string::ToString;

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{Scanner, with_default_float_env};

use crate::{DType, Error, QuantizeOptions, Result, ScaleRule, Scheme, ScopedContext, TensorView};

pub(super) fn invalid(name: &'static str, value: Option<f32>, expected: &'static str) -> Error {
    Error::InvalidSetting { name, value: value.map_or("none".into(), |value| value.to_string()), expected }
}

impl ScopedContext<'_> {
    /// The scale of the two-level rule: the one `given`, or else that of the largest finite magnitude of `x`. It also
    /// refuses values that no scale of the scheme can hold.
    pub(super) fn tensor_scale(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        given: Option<f32>,
    ) -> Result<Option<f32>> {
        if given.is_some() || !(scheme.has_tensor_scale() || scales_can_overflow(scheme, x.dtype())) {
            return Ok(given);
        }
        with_default_float_env(|| {
            let stats = self.stats_by(Scanner::of_values(x.dtype()), x)?;
            let amax = stats.min.zip(stats.max).map_or(0.0, |(min, max)| max.max(-min) as f32);
            check_magnitude(amax, scheme)?;
            scheme.has_tensor_scale().then(|| self.tensor_scale_for(amax, scheme)).transpose()
        })
    }

    /// The tensor's scale, if the options settle it.
    pub(super) fn given_tensor_scale(&self, scheme: Scheme, options: QuantizeOptions) -> Result<Option<f32>> {
        let (QuantizeOptions { tensor_amax, tensor_scale, .. }, fits) = (options, scheme.has_tensor_scale());
        match (tensor_amax, tensor_scale) {
            (None, None) => Ok(None),
            (Some(amax), None) if fits && (0.0..=f32::MAX).contains(&amax) => {
                self.tensor_scale_for(amax, scheme).map(Some)
            }
            (Some(_), None) => Err(invalid(
                "tensor_amax",
                tensor_amax,
                "a finite magnitude, and only for the two-level rule of nvfp4",
            )),
            (None, Some(scale)) if fits && scale.is_normal() && scale > 0.0 => Ok(tensor_scale),
            _ => Err(invalid(
                "tensor_scale",
                tensor_scale,
                "a positive normal number, only for the two-level rule of nvfp4, and not together with tensor_amax",
            )),
        }
    }

    fn tensor_scale_for(&self, amax: f32, scheme: Scheme) -> Result<f32> {
        let (call, bits) =
            (Call { operator: "Quantize", input: DType::F32 }, |scale: f32| [scale.to_bits().into()]);
        self.summarise(call, bits, |engine| Ok(engine.backend.tensor_scale(scheme, amax)))
    }
}

/// Whether a finite value of this type can be too large for the scheme's scales.
pub(super) fn scales_can_overflow(scheme: Scheme, values: DType) -> bool {
    scheme.scale_dtype == DType::F16 && values != DType::F16
}

pub(super) fn check_magnitude(amax: f32, scheme: Scheme) -> Result<()> {
    if scheme.scale_dtype == DType::F16 && narrowcast_scalar::overflows_scale(amax, scheme) {
        return Err(Error::ValueTooLarge {
            what: format!("the magnitude {amax}"),
            format: "a scale of float16",
            instead: "a scale_dtype of bfloat16 or float32",
        });
    }
    Ok(())
}

pub(super) fn refuse_search(scheme: Scheme, expected: &'static str) -> Result<()> {
    match scheme.scale_rule {
        rule @ ScaleRule::Search => {
            Err(Error::InvalidSetting { name: "scale_rule", value: rule.name().into(), expected })
        }
        _ => Ok(()),
    }
}

pub(super) fn check_tensor_scale(scheme: Scheme, tensor_scale: Option<f32>) -> Result<()> {
    if tensor_scale.is_some() != scheme.has_tensor_scale() {
        return Err(invalid(
            "tensor_scale",
            tensor_scale,
            "one for the two-level rule of nvfp4, and none for others",
        ));
    }
    Ok(())
}
