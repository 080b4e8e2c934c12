//! What stochastic rounding does to a block of f32, for each kind of target.
//!
//! Each magnitude is written as the target's code with 16 bits of fraction. Adding 16 random bits carries into the
//! code as often as the fraction says. Values past the largest finite one are rare, so a branch sees to those.

use narrowcast_simd::block::Block;
use narrowcast_simd::codecs::wide_float::{F32ToBf16, F32ToF16};
use narrowcast_simd::codecs::width::{Bits, Width};
use narrowcast_simd::codecs::{Attributes, Step};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::pow2;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{DType, FloatFormat, Specials};

const SINGLE: FloatFormat = FloatFormat::of(DType::F32);
const FRACTION_BITS: u32 = 16;

pub trait Target: Copy {
    type Codes: Width;

    fn new(dtype: DType, saturate: bool) -> Self;
    /// `x` holds the bits of f32, and `random` a number below 2^16 for each.
    fn round<S: Isa>(self, x: Block<S, u32>, random: Block<S, u32>)
    -> Block<S, <Self::Codes as Width>::Lane>;
}

/// How a float format lies among the values of f32.
#[derive(Clone, Copy)]
struct Scale {
    /// The bits of its smallest normal value.
    normal: u32,
    /// What turns a value up to that one into its code and fraction.
    factor: f32,
    /// The mantissa bits of f32 that it lacks.
    dropped: u32,
}

impl Scale {
    const fn of(format: FloatFormat) -> Self {
        let lowest_binade = 1 - format.bias;
        Self {
            normal: (pow2(lowest_binade) as f32).to_bits(),
            factor: pow2((FRACTION_BITS + format.mantissa_bits) as i32 - lowest_binade) as f32,
            dropped: SINGLE.mantissa_bits - format.mantissa_bits,
        }
    }

    /// The bits of the value that lies so many `halves` of a code above zero, if that is normal.
    const fn value_of(self, halves: u64) -> u32 {
        self.normal + ((halves as u32) << (self.dropped - 1)) - (1 << SINGLE.mantissa_bits)
    }

    /// Up to the smallest normal value, codes count in equal steps. From there they count as the bits of f32 do. So
    /// the code is the sum of a product and a shift, with no comparison. `shift` brings `dropped` bits to 16.
    #[inline(always)]
    fn round<S: Isa>(
        self,
        magnitude: Vector<S, u32>,
        random: Vector<S, u32>,
        shift: impl Fn(Vector<S, u32>) -> Vector<S, u32>,
    ) -> Vector<S, u32> {
        let (isa, low) = (magnitude.isa, magnitude.signed().min(self.normal as i32).unsigned());
        let steps = Vector::<S, u32>::new(isa, isa.f32_to_i32((low.cast::<f32>() * self.factor).reg));
        (shift(magnitude - low) + random + steps) >> FRACTION_BITS
    }
}

/// Whether any magnitude has higher bits than `limit`.
#[inline(always)]
fn any_above<S: Isa>(x: Block<S, u32>, limit: u32) -> bool {
    let magnitudes = x.cast::<i32>().map(Vector::without_sign);
    let largest = magnitudes.get(0).max(magnitudes.get(1)).max(magnitudes.get(2).max(magnitudes.get(3)));
    !largest.lt(limit as i32 + 1).all()
}

/// `codes`, except that the plain cast `K` gives those of the magnitudes above `limit`.
#[inline(always)]
fn or_plain<S: Isa, K: Step<Out = u16>>(codes: Block<S, u16>, x: Block<S, u32>, limit: u32) -> Block<S, u16> {
    if !any_above(x, limit) {
        return codes.in_order();
    }
    // Saturation keeps the signs of the differences.
    let room = x
        .map(
            #[inline(always)]
            |x| Vector::splat(x.isa, limit as i32) - x.without_sign().signed(),
        )
        .resize_in_range::<i16>();
    let plain = K::apply(x.cast(), Attributes::default());
    Block::from_fn(
        #[inline(always)]
        |index| room.get(index).lt(0).select(plain.get(index), codes.get(index)),
    )
}

/// The lower half of an f32 is the fraction already.
#[derive(Clone, Copy)]
pub struct Bf16;

impl Target for Bf16 {
    type Codes = Bits<u16, 16>;

    fn new(_: DType, _: bool) -> Self {
        Self
    }

    #[inline(always)]
    fn round<S: Isa>(self, x: Block<S, u32>, random: Block<S, u32>) -> Block<S, u16> {
        let codes = x.zip(
            random,
            #[inline(always)]
            |x, random| (x + random) >> FRACTION_BITS,
        );
        let largest = (FloatFormat::of(DType::BF16).max_finite() as u32) << FRACTION_BITS;
        or_plain::<S, F32ToBf16>(codes.resize_in_range(), x, largest)
    }
}

#[derive(Clone, Copy)]
pub struct F16;

impl Target for F16 {
    type Codes = Bits<u16, 16>;

    fn new(_: DType, _: bool) -> Self {
        Self
    }

    #[inline(always)]
    fn round<S: Isa>(self, x: Block<S, u32>, random: Block<S, u32>) -> Block<S, u16> {
        const FORMAT: FloatFormat = FloatFormat::of(DType::F16);
        const SCALE: Scale = Scale::of(FORMAT);
        let magnitudes = x.zip(
            random,
            #[inline(always)]
            |x, random| {
                SCALE.round(
                    x.without_sign(),
                    random,
                    #[inline(always)]
                    |bits| bits << (FRACTION_BITS - SCALE.dropped),
                )
            },
        );
        let codes = magnitudes.resize_in_range::<i16>().zip(
            x.cast::<i32>().resize_in_range::<i16>(),
            #[inline(always)]
            |magnitude, sign| magnitude | (sign & i16::MIN),
        );
        or_plain::<S, F32ToF16>(codes.cast(), x, SCALE.value_of(2 * FORMAT.max_finite()))
    }
}

/// Any signed float of a byte or less.
#[derive(Clone, Copy)]
pub struct SmallFloat {
    scale: Scale,
    largest: u8,
    sign: u8,
    nan: u8,
    /// The codes up to this one, as signed bytes, take no sign. In the FNUZ formats those are zero and NaN.
    unsigned_up_to: i8,
    /// The bits of the largest magnitude that gives a finite code.
    limit: u32,
}

impl Target for SmallFloat {
    type Codes = Bits<u8, 8>;

    fn new(dtype: DType, saturate: bool) -> Self {
        let format = FloatFormat::of(dtype);
        let (scale, largest) = (Scale::of(format), format.max_finite());
        Self {
            scale,
            largest: largest as u8,
            sign: format.sign() as u8,
            nan: format.nan() as u8,
            unsigned_up_to: if format.specials == Specials::NegativeZeroIsNan { 0 } else { i8::MIN },
            limit: match saturate || format.specials == Specials::AllFinite {
                true => f32::INFINITY.to_bits(),
                // The midpoint above an odd code overflows.
                false => scale.value_of(2 * largest + 1) - largest as u32 % 2,
            },
        }
    }

    #[inline(always)]
    fn round<S: Isa>(self, x: Block<S, u32>, random: Block<S, u32>) -> Block<S, u8> {
        let magnitudes = x.zip(
            random,
            #[inline(always)]
            |x, random| {
                self.scale.round(
                    x.without_sign(),
                    random,
                    #[inline(always)]
                    |bits| bits >> (self.scale.dropped - FRACTION_BITS),
                )
            },
        );
        // Saturation keeps the signs.
        let signs = x.cast::<i32>().resize_in_range::<i8>().cast::<u8>();
        let codes = magnitudes.resize_in_range::<u8>().zip(
            signs,
            #[inline(always)]
            |code, sign| self.with_sign(code.min(self.largest), sign),
        );
        if !any_above(x, self.limit) {
            return codes.in_order();
        }
        let [overflows, is_nan] = [
            x.test(
                #[inline(always)]
                |x| x.without_sign().signed().gt(self.limit as i32),
            ),
            x.test(
                #[inline(always)]
                |x| x.without_sign().signed().gt(SINGLE.exponent() as i32),
            ),
        ];
        // The code after the largest finite one is what overflow gives.
        let special = self.with_sign(is_nan.select(self.nan, self.largest + 1), signs.get(0));
        overflows.select(special, codes.get(0)).into()
    }
}

impl SmallFloat {
    /// Where there is no NaN its code is the sign bit, so this flips the sign as ONNX does.
    #[inline(always)]
    fn with_sign<S: Isa>(self, code: Vector<S, u8>, sign: Vector<S, u8>) -> Vector<S, u8> {
        let sign = sign.signed().lt(0).keep(Vector::splat(code.isa, self.sign));
        code ^ code.signed().gt(self.unsigned_up_to).keep(sign)
    }
}

/// Any signed integer of at most 16 bits, from values that are not NaN. It holds the largest code.
#[derive(Clone, Copy)]
pub struct Integer(i16);

impl Target for Integer {
    type Codes = Bits<i16, 16>;

    fn new(dtype: DType, _: bool) -> Self {
        Self(i16::MAX >> (16 - dtype.bits()))
    }

    #[inline(always)]
    fn round<S: Isa>(self, x: Block<S, u32>, random: Block<S, u32>) -> Block<S, i16> {
        let whole = x.zip(
            random,
            #[inline(always)]
            |x, random| {
                // With its fraction, the magnitude of the lowest code just fits an unsigned lane.
                let fixed = x.without_sign().cast::<f32>().min(32768.0) * pow2(FRACTION_BITS as i32) as f32;
                let fixed = Vector::<S, u32>::new(x.isa, x.isa.float_to_int::<f32, u32>(fixed.reg));
                ((fixed + random) >> FRACTION_BITS).signed().with_signs(x.signed()).unsigned()
            },
        );
        whole.cast::<i32>().resize_in_range::<i16>().map(
            #[inline(always)]
            |code| code.max(!self.0).min(self.0),
        )
    }
}
