//! What the quantizers share. Each choice is a comparison and a selection, so that NaNs and zeros go as in ggml.

use narrowcast_simd::isa::Isa;
use narrowcast_simd::vector::Vector;

pub type Floats<S> = Vector<S, f32>;
pub type Ints<S> = Vector<S, i32>;

/// Its last place is 1, so a sum with it is rounded to an integer, ties to even, and holds that in its low bits.
pub const MAGIC: f32 = 1.5 * (1 << 23) as f32;

#[inline(always)]
pub fn to_float<S: Isa>(x: Ints<S>) -> Floats<S> {
    Vector::new(x.isa, x.isa.i32_to_f32(x.reg))
}

/// The nearest integer. Like ggml it looks only at the mantissa, so that large values wrap round and NaN gives 0.
#[inline(always)]
pub fn nearest<S: Isa>(x: Floats<S>) -> Ints<S> {
    const MANTISSA: i32 = (1 << 23) - 1;
    ((x + MAGIC).signed() & MANTISSA) - (MAGIC.to_bits() as i32 & MANTISSA)
}

#[inline(always)]
pub fn nearest_within<S: Isa>(x: Floats<S>, [lowest, highest]: [i32; 2]) -> Ints<S> {
    nearest(x).max(lowest).min(highest)
}

/// Whether numbers of this magnitude are *tame* in every lane: neither NaN, nor so large that [`nearest`] wraps round.
#[inline(always)]
pub fn is_tame<S: Isa>(magnitude: Floats<S>) -> bool {
    magnitude.without_sign().lt(MAGIC / 8.0).all()
}

/// [`nearest_within`] as a float, which for tame numbers takes half the instructions. A zero may then have either sign.
#[inline(always)]
pub fn rounded_within<S: Isa>(x: Floats<S>, bounds: [i32; 2], is_tame: bool) -> Floats<S> {
    if is_tame {
        Floats::new(x.isa, x.isa.round_f32(x.reg)).max(bounds[0] as f32).min(bounds[1] as f32)
    } else {
        to_float(nearest_within(x, bounds))
    }
}

/// `number / x`
#[inline(always)]
pub fn over<S: Isa>(number: f32, x: Floats<S>) -> Floats<S> {
    Vector::splat(x.isa, number) / x
}

/// `1 / x`, or 0 for 0.
#[inline(always)]
pub fn inverse<S: Isa>(x: Floats<S>) -> Floats<S> {
    x.eq(0.0).select(0.0, over(1.0, x))
}

#[inline(always)]
pub fn negated<S: Isa>(x: Floats<S>) -> Floats<S> {
    x ^ -0.0
}

/// Drops the fraction.
#[inline(always)]
pub fn truncated<S: Isa>(x: Floats<S>) -> Ints<S> {
    Vector::new(x.isa, x.isa.f32_to_i32(x.reg))
}

/// Adding the number just below a half rounds halves away from zero, and lifts nothing that is less.
#[inline(always)]
pub fn rounded_away<S: Isa>(x: Floats<S>) -> Ints<S> {
    truncated(x + ((x & -0.0) | 0.5f32.next_down()))
}

/// The largest magnitude. Magnitudes rank as their bits do, with NaNs on top, and integers compare sooner.
#[inline(always)]
pub fn magnitude<S: Isa>(x: &[Floats<S>]) -> Floats<S> {
    let mut best = Vector::splat(x[0].isa, 0);
    for x in x {
        best = best.max(x.without_sign().signed());
    }
    best.cast()
}

/// The largest positive value and the largest negative one, or zeros, in each lane of `count` registers. They are maxima
/// of bits: as signed numbers the positive values rank highest, and as unsigned ones the negative.
#[inline(always)]
pub fn ends<S: Isa>(isa: S, count: usize, x: impl Fn(usize) -> Floats<S>) -> [Ints<S>; 2] {
    let (mut positive, mut negative) = (Vector::splat(isa, 0), Vector::splat(isa, (-0f32).to_bits()));
    for index in 0..count {
        let x = x(index);
        (positive, negative) = (positive.max(x.signed()), negative.max(x.unsigned()));
    }
    [positive, negative.signed()]
}

/// The first value of the largest magnitude, or +0.
#[inline(always)]
pub fn extreme<S: Isa>(values: &[Floats<S>]) -> Floats<S> {
    let mut best = Vector::splat(values[0].isa, 0.0);
    for &x in values {
        best = x.without_sign().gt(best.without_sign()).select(x, best);
    }
    best
}

/// The largest value, or +0 if none is above that.
#[inline(always)]
pub fn largest<S: Isa>(values: &[Floats<S>]) -> Floats<S> {
    let mut best = Vector::splat(values[0].isa, 0.0);
    for &x in values {
        best = x.gt(best).select(x, best);
    }
    best
}

/// The first of the smallest values, and the first of the largest.
#[inline(always)]
pub fn range<S: Isa>(values: &[Floats<S>]) -> [Floats<S>; 2] {
    let [mut low, mut high] = [values[0]; 2];
    for &x in &values[1..] {
        (low, high) = (x.lt(low).select(x, low), x.gt(high).select(x, high));
    }
    [low, high]
}

/// 2^(`byte` - 128). The two lowest are subnormal, and so have their one bit in the mantissa.
#[inline(always)]
pub fn power_of_two<S: Isa>(byte: Ints<S>) -> Floats<S> {
    byte.gt(1).select((byte - 1) << 23, (byte + 1) << 21).cast()
}

/// Half the magnitude of an E4M3. As in ggml, the positive NaN is 0, and the negative one is the number after 448.
#[inline(always)]
pub fn half_of_e4m3<S: Isa>(byte: Ints<S>) -> Floats<S> {
    let code = byte.eq(0x7F).select(0, byte & 0x7F);
    // The fields move to their places in f32, and the exponent's bias goes from 8 to 127.
    let normal = ((code << 20) + ((127 - 8) << 23)).cast::<f32>();
    code.gt(7).select(normal, to_float(code) * (1.0 / 1024.0))
}
