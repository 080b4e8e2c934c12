//! The factors that a whole tensor has one of.

use narrowcast_kernels_scaled::whole_tensor as kernels;
use narrowcast_scalar as scalar;
use narrowcast_types::{DType, Error, ScaleRule, Scheme, Storage};

use crate::Backend;
use crate::self_test::Trial;

impl Backend {
    /// The two-level rule's scale for a tensor whose largest finite magnitude is `amax`.
    pub fn tensor_scale(self, scheme: Scheme, amax: f32) -> f32 {
        match self.tier {
            Some(_) if self.has_fault("tensor scale") => amax,
            Some(_) => kernels::tensor_scale(scheme, amax),
            None => scalar::tensor_scale(scheme, amax),
        }
    }

    /// DynamicQuantizeLinear's scale and zero point, for finite values from `min` to `max`.
    pub fn dynamic_factors(self, min: f32, max: f32) -> (f32, u8) {
        match self.tier {
            Some(_) if self.has_fault("DynamicQuantizeLinear") => (1.0, 0),
            Some(_) => kernels::dynamic_factors(min, max),
            None => scalar::dynamic_factors(min, max),
        }
    }
}

pub fn self_test(trial: &Trial<'_>) -> Result<(), Error> {
    const WORD: Storage = Storage::onnx(DType::U32);
    if trial.from.dtype() != DType::F32 {
        return Ok(());
    }
    let values =
        trial.src.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).filter(|x| x.is_finite());
    for (a, b) in values.clone().zip(values.skip(1)) {
        trial.compare("DynamicQuantizeLinear", (WORD, 2), &|backend, mut dst| {
            let (scale, zero) = backend.dynamic_factors(a.min(b), a.max(b));
            dst.write(0, bytemuck::cast_slice(&[scale.to_bits(), zero.into()]));
        })?;
        trial.compare("Quantize", (WORD, 2), &|backend, mut dst| {
            let schemes = [Scheme::NVFP4, Scheme::NVFP4.scale_rule(ScaleRule::Search)];
            dst.write(0, bytemuck::cast_slice(&schemes.map(|scheme| backend.tensor_scale(scheme, a.abs()))));
        })?;
    }
    Ok(())
}
