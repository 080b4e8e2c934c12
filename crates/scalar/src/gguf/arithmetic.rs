//! The roundings and the sums that the formats share.

/// The f32 that `bytes` hold.
pub fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> + Clone {
    bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes))
}

/// The sum from left to right. Starting from -0 leaves the first term as it is, even if that is a zero.
pub fn sum(terms: impl Iterator<Item = f32>) -> f32 {
    terms.fold(-0.0, |sum, term| sum + term)
}

/// The first value of the largest magnitude, or +0.
pub fn extreme(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |best: f32, &x| if x.abs() > best.abs() { x } else { best })
}

/// The largest value, or +0 if none is above that.
pub fn largest(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |best, &x| if x > best { x } else { best })
}

/// The first of the smallest values, and the first of the largest.
pub fn range(values: &[f32]) -> [f32; 2] {
    let widen =
        |[low, high]: [f32; 2], &x: &f32| [if x < low { x } else { low }, if x > high { x } else { high }];
    values.iter().fold([values[0]; 2], widen)
}

/// `1 / x`, or 0 for 0.
pub fn inverse(x: f32) -> f32 {
    if x == 0.0 { 0.0 } else { 1.0 / x }
}

/// The nearest integer, with ties to even, if `x` lies within 2^22 of zero. Beyond that it is what ggml gets: the
/// mantissa of the sum with 1.5 * 2^23, less the mantissa of that number.
pub fn nearest(x: f32) -> i32 {
    const BASE: f32 = 1.5 * (1 << 23) as f32;
    let mantissa = |x: f32| (x.to_bits() % (1 << 23)) as i32;
    if x.is_nan() { 0 } else { mantissa(x + BASE) - mantissa(BASE) }
}

/// 2^`exponent`, for any that f32 holds.
pub fn power_of_two(exponent: i32) -> f32 {
    f64::from_bits(((exponent + 1023) as u64) << 52) as f32
}

/// The correctly rounded root of a number that is not negative, which `core` lacks.
pub fn sqrt(x: f32) -> f32 {
    if x == 0.0 || !x.is_finite() {
        return x;
    }
    let bits = f64::from(x).to_bits();
    let (significand, exponent) = (bits % (1 << 52) + (1 << 52), (bits >> 52) as i32 - 1023 - 52);
    let square = significand << exponent.rem_euclid(2);
    // The root has 27 bits. One more, which says whether any was lost, is enough to round it once.
    let root = square.isqrt();
    (2 * root + u64::from(root * root != square)) as f32 * power_of_two(exponent.div_euclid(2) - 1)
}
