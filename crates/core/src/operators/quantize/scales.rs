//! The scale rules on their own, for callers that find the largest magnitudes themselves.

use core::ops::RangeInclusive;

use narrowcast_dispatch::with_default_float_env;
use narrowcast_types::{Output, Storage};

use super::options::{check_magnitude, check_tensor_scale, invalid, refuse_search};
use crate::{Backend, Context, Error, QuantizeOptions, Result, Scheme};

/// The scale that [`quantize`](crate::quantize) gives a tensor whose largest finite magnitude is `amax`, under
/// the two-level rule of NVFP4.
///
/// ```
/// assert_eq!(narrowcast::tensor_scale(42.0, narrowcast::Scheme::NVFP4)?, 1.0 / 64.0);
/// # Ok::<(), narrowcast::Error>(())
/// ```
///
/// # Errors
///
/// If the scheme is invalid or has another rule, or `amax` is negative or not finite.
pub fn tensor_scale(amax: f32, scheme: Scheme) -> Result<f32> {
    scheme.validate()?;
    let scale = Context::from(Backend::SCALAR)
        .given_tensor_scale(scheme, QuantizeOptions::new().tensor_amax(Some(amax)))?;
    Ok(scale.expect("a magnitude settles it"))
}

/// The largest magnitudes that values may have, to be quantized well under a `tensor_scale` that was not found from them.
///
/// Larger values are clamped. If even the largest is below the range, they lose their precision or become zeros.
///
/// ```
/// assert_eq!(narrowcast::tensor_amax_range(0.5, narrowcast::Scheme::NVFP4)?, 0.0234375..=1392.0);
/// # Ok::<(), narrowcast::Error>(())
/// ```
///
/// # Errors
///
/// If the scheme is invalid or has no such scale, or `tensor_scale` is not a positive normal number.
pub fn tensor_amax_range(tensor_scale: f32, scheme: Scheme) -> Result<RangeInclusive<f32>> {
    scheme.validate()?;
    Context::from(Backend::SCALAR)
        .given_tensor_scale(scheme, QuantizeOptions::new().tensor_scale(Some(tensor_scale)))?;
    let [least, greatest] =
        with_default_float_env(|| narrowcast_scalar::held_magnitudes(scheme, tensor_scale));
    Ok(least..=greatest)
}

/// The scale that [`quantize`](crate::quantize) stores for a block whose largest magnitude is `amax`.
///
/// The scheme's type of scale holds the result exactly. It is NaN if `amax` is not finite. The two-level rule needs
/// the [`tensor_scale`], and the other rules take `None`.
///
/// ```
/// use narrowcast::Scheme;
///
/// assert_eq!(narrowcast::block_scale(112.0, Scheme::FP8_TENSOR, None)?, 0.25);
/// assert_eq!(narrowcast::block_scale(3.0, Scheme::NVFP4, Some(1.0 / 64.0))?, 32.0);
/// # Ok::<(), narrowcast::Error>(())
/// ```
///
/// # Errors
///
/// If the scheme is invalid, searches or is a GGUF format, `amax` is negative or too large for a scale of f16, or `tensor_scale` does
/// not suit the rule.
pub fn block_scale(amax: f32, scheme: Scheme, tensor_scale: Option<f32>) -> Result<f32> {
    scheme.validate()?;
    refuse_search(scheme, "one that needs only the largest magnitude")?;
    if scheme.gguf_format().is_some() {
        let (value, expected) = (alloc::format!("{scheme}"), "one whose scales lie in a tensor of their own");
        return Err(Error::InvalidSetting { name: "scheme", value, expected });
    }
    check_tensor_scale(scheme, tensor_scale)?;
    with_default_float_env(|| {
        if amax < 0.0 {
            return Err(invalid("amax", Some(amax), "a magnitude, which is not negative"));
        }
        check_magnitude(amax, scheme)?;
        let mut code = [0; 8];
        let out = Output::new(&mut code[..Storage::onnx(scheme.scale_dtype).size()]);
        narrowcast_scalar::block_scales(&[amax], out, scheme, tensor_scale.unwrap_or(1.0));
        Ok(narrowcast_scalar::to_f64(u64::from_le_bytes(code), scheme.scale_dtype) as f32)
    })
}
