//! From blocks' largest magnitudes to their scales, still in f32.

use narrowcast_simd::driver::enter;
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::pow2;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{DType, FloatFormat, Kind, Output, ScaleRule, Scheme};

use crate::steps::PLAIN_NAN;

const SINGLE: FloatFormat = FloatFormat::of(DType::F32);

/// Replaces each magnitude by a value whose saturating cast to the scheme's type is the stored scale.
pub fn apply_scale_rule<S: Isa>(values: &mut [f32], scheme: Scheme, tensor_scale: f32) {
    let reach = reach(scheme.element);
    enter(
        #[inline(always)]
        move |isa: S| match nudge(scheme, reach) {
            Some(nudge) => {
                let (exponent, emax) = (SINGLE.exponent() as u32, reach.to_bits() >> SINGLE.mantissa_bits);
                let emax = (emax - SINGLE.bias as u32) << SINGLE.mantissa_bits;
                // An exponent field of 0 leaves 0.0, which casts to the lowest code as it should.
                map(
                    isa,
                    values,
                    #[inline(always)]
                    |amax| (((amax.unsigned() + nudge) & exponent).max(emax) - emax).cast(),
                );
            }
            None => {
                // f32 and bf16 stay normal. The others would lose too much range by that.
                let format = FloatFormat::of(scheme.scale_dtype);
                let subnormal_bits = if format.bias == SINGLE.bias { 0 } else { format.mantissa_bits as i32 };
                let smallest = pow2(1 - format.bias - subnormal_bits) as f32;
                map(
                    isa,
                    values,
                    #[inline(always)]
                    |amax| (amax / reach / tensor_scale).max(smallest),
                );
            }
        },
    );
}

/// A float type's largest value, or half the range of an integer type.
#[inline]
fn reach(element: DType) -> f32 {
    let Kind::Float(format) = Kind::of(element) else { return (1 << (element.bits() - 1)) as f32 - 0.5 };
    let rebiased =
        format.max_finite() as u32 + (((SINGLE.bias - format.bias) as u32) << format.mantissa_bits);
    f32::from_bits(rebiased << (SINGLE.mantissa_bits - format.mantissa_bits))
}

/// For an MX rule, what to add to the bits of a magnitude so that its exponent carries where the rule goes up.
fn nudge(scheme: Scheme, reach: f32) -> Option<u32> {
    let all = SINGLE.mantissa() as u32;
    match scheme.scale_rule {
        ScaleRule::Floor => Some(0),
        ScaleRule::Even => {
            Some(1 << (SINGLE.mantissa_bits - 1 - FloatFormat::of(scheme.element).mantissa_bits))
        }
        ScaleRule::Ceil => Some(all),
        ScaleRule::RCeil => Some(all - (reach.to_bits() & all)),
        _ => None,
    }
}

/// Applies `rule` to the finite values, and makes the others NaN.
#[inline(always)]
fn map<S: Isa>(isa: S, values: &mut [f32], rule: impl Fn(Vector<S, f32>) -> Vector<S, f32>) {
    for bytes in bytemuck::cast_slice_mut(values).chunks_mut(S::BYTES) {
        let amax = Vector::<S, f32>::load_partial(isa, bytes);
        amax.lt(f32::INFINITY).select(rule(amax), PLAIN_NAN).store_partial(Output::new(bytes));
    }
}
