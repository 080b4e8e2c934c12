//! From blocks' largest magnitudes to their scales, a register of blocks at a time.

use narrowcast_simd::driver::enter;
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::pow2;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{DType, FloatFormat, Kind, Output, ScaleRule, Scheme};

use super::{EXPONENT, SINGLE};
use crate::steps::PLAIN_NAN;

/// Takes magnitudes that are padded to whole registers, and fills the output with their stored scales. It replaces
/// each magnitude by what its block is to be divided by.
pub type ScalesKernel = fn(&mut [f32], &Rule, Output<'_>);

/// The constants of a scheme's scale rule.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    stored: DType,
    reach: f32,
    /// For an MX rule, what to add to the bits of a magnitude so that its exponent carries where the rule goes up.
    nudge: u32,
    tensor_scale: f32,
}

impl Rule {
    /// `tensor_scale` is 1 where the rule has none.
    pub fn new(Scheme { element, scale_dtype: stored, scale_rule, .. }: Scheme, tensor_scale: f32) -> Self {
        let (reach, all) = (reach(element), SINGLE.mantissa() as u32);
        let nudge = match scale_rule {
            ScaleRule::Even => 1 << (SINGLE.mantissa_bits - 1 - FloatFormat::of(element).mantissa_bits),
            ScaleRule::Ceil => all,
            ScaleRule::RCeil => all - (reach.to_bits() & all),
            _ => 0,
        };
        Self { stored, reach, nudge, tensor_scale }
    }
}

/// The largest code's value, or half the range of integer codes.
#[inline]
pub fn reach(element: DType) -> f32 {
    let Kind::Float(format) = Kind::of(element) else { return (1 << (element.bits() - 1)) as f32 - 0.5 };
    let rebiased =
        format.max_finite() as u32 + (((SINGLE.bias - format.bias) as u32) << format.mantissa_bits);
    f32::from_bits(rebiased << (SINGLE.mantissa_bits - format.mantissa_bits))
}

/// Each lane's stored code, and the scale that it stands for.
type Scales<S> = (Vector<S, u32>, Vector<S, f32>);

pub fn scales<S: Isa>(values: &mut [f32], rule: &Rule, out: Output<'_>) {
    let values: &mut [u8] = bytemuck::cast_slice_mut(values);
    enter(
        #[inline(always)]
        move |isa: S| {
            let rule = *rule;
            match rule.stored {
                DType::F8E8M0 => map::<S, 1>(
                    isa,
                    (values, out),
                    0xFF,
                    #[inline(always)]
                    |amax| power_of_two(amax, rule),
                ),
                DType::F8E4M3Fn => map::<S, 1>(
                    isa,
                    (values, out),
                    FloatFormat::of(DType::F8E4M3Fn).nan(),
                    #[inline(always)]
                    |amax| two_level(amax, rule),
                ),
                DType::F32 => map::<S, 4>(
                    isa,
                    (values, out),
                    SINGLE.nan(),
                    #[inline(always)]
                    |amax| {
                        let scale = (amax / rule.reach).max(f32::MIN_POSITIVE);
                        (scale.cast(), scale)
                    },
                ),
                half => map::<S, 2>(
                    isa,
                    (values, out),
                    FloatFormat::of(half).nan(),
                    #[inline(always)]
                    |amax| {
                        if half == DType::F16 {
                            as_f16(amax / rule.reach)
                        } else {
                            as_bf16(amax / rule.reach)
                        }
                    },
                ),
            }
        },
    );
}

#[inline(always)]
fn power_of_two<S: Isa>(amax: Vector<S, f32>, Rule { reach, nudge, .. }: Rule) -> Scales<S> {
    let emax = (reach.to_bits() & EXPONENT) - 1f32.to_bits();
    // An E8M0 code is the exponent field of an f32, except that 0 stands for the subnormal 2^-127.
    let field = ((amax.unsigned() + nudge) & EXPONENT).max(emax) - emax;
    (field >> SINGLE.mantissa_bits, field.max((pow2(-127) as f32).to_bits()).cast())
}

#[inline(always)]
fn two_level<S: Isa>(amax: Vector<S, f32>, Rule { reach, tensor_scale, .. }: Rule) -> Scales<S> {
    const DROPPED: u32 = SINGLE.mantissa_bits - FloatFormat::of(DType::F8E4M3Fn).mantissa_bits;
    const LOWEST_NORMAL: u32 = (pow2(-6) as f32).to_bits();
    // These are the smallest and the largest E4M3FN above zero.
    let ratio = (amax / reach / tensor_scale).max(pow2(-9) as f32).min(448.0);
    // The last place of `magic` is E4M3FN's step in that binade. So the sum is rounded to whole steps, and its low
    // bits count them.
    let binade = (ratio.unsigned() & EXPONENT).max(LOWEST_NORMAL);
    let magic = (binade + (DROPPED << SINGLE.mantissa_bits)).cast::<f32>();
    let sum = ratio + magic;
    let code = (sum.unsigned() - magic.unsigned()) + ((binade - LOWEST_NORMAL) >> DROPPED);
    (code, (sum - magic) * tensor_scale)
}

#[inline(always)]
fn as_bf16<S: Isa>(ratio: Vector<S, f32>) -> Scales<S> {
    let bits = ratio.max(f32::MIN_POSITIVE).unsigned();
    // Just under half of the 16 dropped bits, plus the last kept bit, rounds ties to even.
    let code = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
    (code, (code << 16).cast())
}

#[inline(always)]
fn as_f16<S: Isa>(ratio: Vector<S, f32>) -> Scales<S> {
    // Unlike the wider types, f16 would lose too much range if its scales had to be normal.
    let (isa, ratio) = (ratio.isa, ratio.max(pow2(-24) as f32));
    let codes = isa.f32_to_f16(ratio.reg, ratio.reg);
    (Vector::new(isa, isa.widen::<u16>(codes)[0]), Vector::new(isa, isa.f16_to_f32(codes)[0]))
}

/// Applies `rule` to the finite magnitudes, and gives the others NaN. A stored scale has `SIZE` bytes.
#[inline(always)]
fn map<S: Isa, const SIZE: usize>(
    isa: S,
    (values, mut out): (&mut [u8], Output<'_>),
    nan_code: u64,
    rule: impl Fn(Vector<S, f32>) -> Scales<S>,
) {
    let stored = SIZE * S::BYTES / 4;
    for bytes in values.chunks_exact_mut(S::BYTES) {
        let amax = Vector::<S, f32>::load(isa, bytes, 0);
        let ((mut code, mut scale), is_finite) = (rule(amax), amax.lt(f32::INFINITY));
        if !is_finite.all() {
            (code, scale) = (is_finite.select(code, nan_code as u32), is_finite.select(scale, PLAIN_NAN));
        }
        // Zeros give the same codes under any scale, and their own would be too small for the fast kernels.
        bytes.copy_from_slice(amax.eq(0.0).select(1.0, scale).bytes());

        let code = match SIZE {
            1 => {
                let halves = code.narrow_mixed::<i16>(code);
                halves.narrow_mixed::<u8>(halves).unmix(4)
            }
            2 => code.narrow_mixed::<u16>(code).unmix(2).cast(),
            _ => code.cast(),
        };
        if out.len() >= stored {
            out.take_front(stored).write(0, &code.bytes()[..stored]);
        } else {
            code.store_partial(out.take_front(out.len()));
        }
    }
    assert!(out.is_empty());
}
