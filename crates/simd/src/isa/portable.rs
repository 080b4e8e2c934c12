//! The provided methods of [`Isa`]: compound steps built from the required ones.

use narrowcast_types::{DType, Output};

use super::Isa;
use crate::lane::{Float, Lane, mantissa_bits, pow2};
use crate::vector::Vector;

/// [`copy_in_line`] for the tails of kernels, where one copy of its code is enough.
#[inline(never)]
pub fn copy_short(bytes: &[u8], out: Output<'_>) {
    copy_in_line(bytes, out);
}

/// Copies `bytes` to the start of `out`. Up to 64 take two overlapping moves, which beats a general `memcpy`.
#[inline(always)]
pub fn copy_in_line(bytes: &[u8], mut out: Output<'_>) {
    #[inline(always)]
    fn both_ends<const N: usize>(bytes: &[u8], mut out: Output<'_>) {
        out.write(0, &bytes[..N]);
        out.write(bytes.len() - N, &bytes[bytes.len() - N..]);
    }
    match bytes.len() {
        65.. => out.write(0, bytes),
        32.. => both_ends::<32>(bytes, out),
        16.. => both_ends::<16>(bytes, out),
        8.. => both_ends::<8>(bytes, out),
        4.. => both_ends::<4>(bytes, out),
        2.. => both_ends::<2>(bytes, out),
        1 => out.write(0, &bytes[..1]),
        0 => {}
    }
}

#[inline(always)]
pub fn pow2_by_lookup<S: Isa>(base: u32, count: Vector<S, u16>) -> Vector<S, u16> {
    // Each lane's upper byte is 0, and must look up a 0.
    count.cast::<u8>().lookup(&[0, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0]).cast::<u16>() << base
}

/// Taking 1 off the fraction of an even number puts a tie below the half, and moves nothing else across it.
#[inline(always)]
pub fn round_16<S: Isa>(whole: Vector<S, u16>, fraction: Vector<S, u16>) -> Vector<S, u16> {
    whole + (fraction.saturating_sub((whole & 1) ^ 1) >> 15)
}

#[inline(always)]
pub fn with_signs<S: Isa, T: Lane>(magnitudes: Vector<S, T>, signs: Vector<S, T>) -> Vector<S, T> {
    let zero = Vector::splat(signs.isa, T::from_bits(0));
    signs.lt(zero).select(zero - magnitudes, magnitudes)
}

#[inline(always)]
pub fn either_nan<S: Isa, F: Lane>(a: Vector<S, F>, b: Vector<S, F>) -> Vector<S, F> {
    let (zeros, ones) = (F::from_bits(0), Vector::splat(a.isa, F::from_bits(u64::MAX)));
    a.eq(a).select(b.eq(b).select(zeros, ones), ones)
}

/// The plain maximum loses NaNs and the sign of zero. The result is negative only if both sides are, and all
/// ones is a NaN.
#[inline(always)]
pub fn maximum<S: Isa, F: Float>(a: Vector<S, F>, b: Vector<S, F>) -> Vector<S, F> {
    let signs = (a & b) | F::from_bits(F::Signed::MAX.to_bits());
    (a.max(b) & signs) | Vector::new(a.isa, a.isa.either_nan::<F>(a.reg, b.reg))
}

/// In f64 the product is exact. Rounding the sum to odd there lets the narrowing round as if it were the only rounding.
#[inline(always)]
pub fn mul_add_f32<S: Isa>(isa: S, [a, b, c]: [S::Reg; 3]) -> S::Reg {
    let [a, b, c] = [isa.f32_to_f64(a), isa.f32_to_f64(b), isa.f32_to_f64(c)];
    let [low, high] = u16::array(
        #[inline(always)]
        |half| {
            let wide = Vector::<S, f64>::new;
            let (product, addend) = (wide(isa, a[half]) * wide(isa, b[half]), wide(isa, c[half]));
            // Knuth's two-sum gives exactly what the sum lost, or NaN if it is not finite.
            let sum = product + addend;
            let taken = sum - product;
            let lost = (product - (sum - taken)) + (addend - taken);
            // A sum that was rounded away from zero steps back, so that setting its last bit rounds to odd.
            let truncated = sum.unsigned() - ((sum ^ lost).unsigned() >> 63);
            lost.without_sign().gt(0.0).select(truncated | 1, sum.unsigned()).reg
        },
    );
    isa.f64_to_f32(low, high)
}

/// The even bytes and the odd ones are multiplied apart, in 16-bit lanes, which can hold two such products.
#[inline(always)]
pub fn dot_bytes<S: Isa>(sums: Vector<S, u32>, a: Vector<S, u16>, b: Vector<S, u16>) -> Vector<S, u32> {
    /// Flipping a sign bit and subtracting it again extends the sign.
    #[inline(always)]
    fn extended<S: Isa>(low_bytes: Vector<S, u16>) -> Vector<S, u16> {
        (low_bytes ^ 0x80) - 0x80
    }
    let (even, odd) = (
        extended(a & 0xFF).wrapping_mul(extended(b & 0xFF)),
        extended(a >> 8).wrapping_mul(extended(b >> 8)),
    );
    let pairs = ((even + odd) ^ 0x8000).cast::<u32>();
    sums + (pairs & 0xFFFF) + (pairs >> 16) - 2 * 0x8000
}

#[inline(always)]
pub fn join_fields<S: Isa, T: Lane>(x: Vector<S, T>, bits: u32) -> Vector<S, T> {
    let half = T::BITS / 2;
    (x & T::from_bits((1 << half) - 1)) | ((x >> half) << bits)
}

/// The difference of the two exponent biases, in f32's exponent field.
const F16_REBIAS: u32 = (127 - 15) << 23;

/// `code` holds an f16 in the low half of each lane.
#[inline(always)]
pub fn f16_to_f32<S: Isa>(code: Vector<S, u32>) -> Vector<S, u32> {
    let magnitude = code & 0x7FFF;
    let normal = (magnitude << 13) + F16_REBIAS;
    // Read with an exponent field of 1, a subnormal is too large by exactly the leading 2^-14.
    let subnormal = ((normal + (1 << 23)).cast::<f32>() - pow2(-14) as f32).cast::<u32>();
    let finite = magnitude.signed().lt(0x0400).select(subnormal, normal);
    let all_ones_exponent = magnitude.signed().gt(0x7BFF).keep(Vector::splat(code.isa, 0x7F80_0000u32));
    let quiet_bit = magnitude.signed().gt(0x7C00).keep(Vector::splat(code.isa, 0x0040_0000u32));
    finite | all_ones_exponent | quiet_bit | ((code ^ magnitude) << 16)
}

#[inline(always)]
pub fn f32_to_f16<S: Isa>(a: Vector<S, u32>, b: Vector<S, u32>) -> Vector<S, u16> {
    #[inline(always)]
    fn unsigned_code<S: Isa>(x: Vector<S, u32>) -> Vector<S, u32> {
        let x = x.without_sign();
        // Just under half of the 13 dropped bits, plus the last kept bit, rounds ties to even.
        let normal = (x - F16_REBIAS + 0x0FFF + ((x >> 13) & 1)) >> 13;
        // The last place of 0.5 is 2^-24, the step of f16 subnormals, so the sum rounds to their grid.
        let subnormal = (x.cast::<f32>() + 0.5).cast::<u32>() - 0.5f32.to_bits();
        let finite = x.signed().lt((F16_REBIAS + (1 << 23)) as i32).select(subnormal, normal);
        let number = finite.signed().min(0x7C00).unsigned();
        x.signed().gt(0x7F80_0000).select(((x >> 13) & 0x01FF) | 0x7E00, number)
    }
    let magnitude = unsigned_code(a).narrow_mixed::<i16>(unsigned_code(b));
    // Saturation keeps the signs.
    ((a.narrow_mixed::<i16>(b) & i16::MIN) | magnitude).unsigned().unmix(2)
}

/// The float whose last place is 2^`place`, in the middle of its binade. Adding it to a smaller float
/// of either sign rounds that to a multiple of 2^`place`, and leaves the multiple in the low bits.
#[inline(always)]
fn magic<F: Lane>(place: i32) -> F {
    F::from_f64(1.5 * pow2(mantissa_bits::<F>() + place))
}

#[inline(always)]
fn bits_of<F: Lane>(value: F) -> F::Unsigned {
    F::Unsigned::from_bits(value.to_bits())
}

#[inline(always)]
pub fn int_to_float<S: Isa, I: Lane, F: Lane>(x: Vector<S, F::Unsigned>) -> Vector<S, F> {
    if const { F::BYTES == 4 && !matches!(I::TYPE, DType::U32) } {
        return Vector::new(x.isa, x.isa.i32_to_f32(x.reg));
    }
    if const { I::BYTES < F::BYTES } {
        return (x + bits_of(magic::<F>(0))).cast::<F>() - magic::<F>(0);
    }
    // Each half goes into the mantissa of its own magic number. Taking both magic numbers off the upper
    // half is exact, so only the last addition rounds. Signed lanes are made unsigned by an offset.
    let half = F::BITS / 2;
    let (top_bit, offset) = if I::SIGNED { (1 << (F::BITS - 1), pow2(F::BITS as i32 - 1)) } else { (0, 0.0) };
    let (high_magic, low_magic) = (magic::<F>(half as i32), magic::<F>(0));
    let high = ((x ^ F::Unsigned::from_bits(top_bit)) >> half) | bits_of(high_magic);
    let low = (x & F::Unsigned::from_bits((1 << half) - 1)) | bits_of(low_magic);
    (high.cast::<F>() - F::from_f64(high_magic.to_f64() + low_magic.to_f64() + offset)) + low.cast::<F>()
}

#[inline(always)]
pub fn float_to_int<S: Isa, F: Lane, I: Lane>(x: Vector<S, F>) -> Vector<S, F::Unsigned> {
    let isa = x.isa;
    if const { F::BYTES == 4 && matches!(I::TYPE, DType::U32) } {
        // The upper half of the range is converted less 2^31, which the top bit then puts back.
        let top = F::from_f64(pow2(31));
        let as_it_is = Vector::<S, F::Unsigned>::new(isa, isa.f32_to_i32(x.reg));
        let reduced = Vector::new(isa, isa.f32_to_i32((x - top).reg));
        x.lt(top).select(as_it_is, reduced | F::Unsigned::from_bits(1 << 31))
    } else if const { F::BYTES == 4 } {
        Vector::new(isa, isa.f32_to_i32(x.reg))
    } else if const { I::BYTES < 8 } {
        (Vector::<S, F>::new(isa, isa.trunc_f64(x.reg)) + magic::<F>(0)).unsigned() - bits_of(magic::<F>(0))
    } else {
        round_wrapping(Vector::<S, F>::new(isa, isa.trunc_f64(x.reg)))
    }
}

/// The nearest integer, modulo the lane, to floats no larger than the lane's range.
#[inline(always)]
fn round_wrapping<S: Isa, F: Lane>(x: Vector<S, F>) -> Vector<S, F::Unsigned> {
    // One magic number takes the multiples of 2^half; the exact remainder fits the other.
    let half = F::BITS / 2;
    let (high_magic, low_magic) = (magic::<F>(half as i32), magic::<F>(0));
    let high = x + high_magic;
    let low = (x - (high - high_magic)) + low_magic;
    (high.unsigned() << half) + (low.unsigned() - bits_of(low_magic))
}

#[inline(always)]
pub fn round_low_bits<S: Isa, F: Lane>(x: Vector<S, F>) -> Vector<S, F::Unsigned> {
    // Floats past the lane's range are multiples of 16, so they give zero just as NaN and Inf do.
    let in_range = x.without_sign().lt(F::from_f64(pow2(F::BITS as i32 - 1)));
    in_range.keep(round_wrapping(x))
}

/// Each 16 bytes of the registers take apart a stretch of their own, so nothing has to cross between them.
#[inline(always)]
pub fn load_channels<S: Isa, T: Lane, const N: usize>(isa: S, bytes: &[u8]) -> [S::Reg; N] {
    let mut regs = [isa.splat(0u8); N];
    for (index, reg) in regs.iter_mut().enumerate() {
        *reg = isa.load_16s(&bytes[16 * index..], 16 * N);
    }
    if N != 3 {
        return unzip_all(isa, regs, N, T::BYTES);
    }
    // Three is odd, so a channel's elements lie in different lanes of the three registers. Blend, then sort.
    let (lanes, loaded) = (16 / T::BYTES, regs);
    let phases = &const { byte_table!(16, |byte| (byte / T::BYTES % 3) as u8) };
    let thirds = &const { byte_table!(16, |byte| ((3 * byte - byte % T::BYTES * 2) % 16) as u8) };
    for (channel, reg) in regs.iter_mut().enumerate() {
        let mut blend = loaded[0];
        for (source, &next) in loaded.iter().enumerate().skip(1) {
            // Lane `l` of this source is element `source * lanes + l`, and -1 is 2 modulo 3.
            let phase = isa.splat(((channel + 2 * source * lanes) % 3) as u8);
            blend = isa.select::<u8>(isa.eq::<u8>(isa.splat_16(phases), phase), next, blend);
        }
        let order = (Vector::<S, u8>::new(isa, isa.splat_16(thirds)) + (channel * T::BYTES) as u8) & 15;
        *reg = isa.shuffle_within_16(blend, order.opaque().reg);
    }
    regs
}

/// Interleaves 2, 3 or 4 channels of `T` lanes, as the inverse of `load_channels`. The first 16 bytes of all the
/// results come first in memory, then the second 16 bytes of all, and so on.
#[inline(always)]
pub fn zip_channels<S: Isa, T: Lane, const N: usize>(isa: S, mut regs: [S::Reg; N]) -> [S::Reg; N] {
    if N != 3 {
        // Each round undoes one of `unzip_all`.
        for _ in 0..N.ilog2() {
            let old = regs;
            for pair in 0..N / 2 {
                [regs[2 * pair], regs[2 * pair + 1]] = isa.zip_mixed(old[pair], old[N / 2 + pair], T::BYTES);
            }
        }
        return regs;
    }
    // Sort, then blend. Element `i` of a channel belongs in lane `3 * i + channel`, and 11 is a third modulo 16.
    let (lanes, mut placed) = (16 / T::BYTES, regs);
    let phases = &const { byte_table!(16, |byte| (byte / T::BYTES % 3) as u8) };
    let triples = &const { byte_table!(16, |byte| ((11 * byte - byte % T::BYTES * 10) % 16) as u8) };
    for (channel, reg) in placed.iter_mut().enumerate() {
        let order = (Vector::<S, u8>::new(isa, isa.splat_16(triples)) - (11 * channel * T::BYTES) as u8) & 15;
        *reg = isa.shuffle_within_16(*reg, order.opaque().reg);
    }
    for (target, reg) in regs.iter_mut().enumerate() {
        *reg = placed[0];
        for (channel, &next) in placed.iter().enumerate().skip(1) {
            let phase = isa.splat(((channel + 2 * target * lanes) % 3) as u8);
            *reg = isa.select::<u8>(isa.eq::<u8>(isa.splat_16(phases), phase), next, *reg);
        }
    }
    regs
}

/// Hands the pieces of the first `count` registers, a power of two, to each of them in turn, within each 16 bytes.
#[inline(always)]
pub fn unzip_all<S: Isa, const N: usize>(
    isa: S,
    mut regs: [S::Reg; N],
    count: usize,
    piece: usize,
) -> [S::Reg; N] {
    // Each round moves one bit of a piece's place to its register's number, and one the other way.
    for _ in 0..count.ilog2() {
        let old = regs;
        for pair in 0..count / 2 {
            [regs[pair], regs[count / 2 + pair]] = isa.unzip_mixed(old[2 * pair], old[2 * pair + 1], piece);
        }
    }
    regs
}
