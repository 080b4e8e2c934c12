//! The number types that a register can be cut into.

use core::ops::Index;

use narrowcast_types::DType;

use crate::sealed::Sealed;

/// A lane type. Floats narrower than f32 travel as unsigned integers.
pub trait Lane: Copy + Sealed + 'static {
    /// Names the lane in the `match` by which an instruction set picks its intrinsic.
    const TYPE: DType;
    const BYTES: usize = size_of::<Self>();
    const BITS: u32 = 8 * Self::BYTES as u32;
    const SIGNED: bool;
    const MIN: Self;
    const MAX: Self;
    /// The lanes of twice and of half the width, where there are such.
    type Wide: Lane;
    type Narrow: Lane;
    /// The integer lanes of the same width.
    type Signed: Integer;
    type Unsigned: Integer;
    /// The lanes in which it is shifted. x86 cannot shift bytes, so those go in pairs.
    type Shifted: AtLeast16;
    /// `[V; Self::BYTES]`, which stable Rust cannot spell for a generic `Self`.
    type Array<V: Copy>: Copy + Index<usize, Output = V>;

    /// Builds an array with no loop, so that its registers never depend on unrolling.
    fn array<V: Copy>(element: impl Fn(usize) -> V) -> Self::Array<V>;
    fn to_bits(self) -> u64;
    /// The lane with the low bits of `bits`.
    fn from_bits(bits: u64) -> Self;
    /// The conversions of `as`, for constants.
    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;
}

macro_rules! lanes {
    ($($lane:ty: $dtype:ident, $min:expr, $max:expr, [$wide:ty, $narrow:ty, $signed:ty, $unsigned:ty, $shifted:ty],
       [$($index:literal),*];)*) => {$(
        impl Sealed for $lane {}

        impl Lane for $lane {
            const TYPE: DType = DType::$dtype;
            const SIGNED: bool = $min != 0 as $lane;
            const MIN: Self = $min;
            const MAX: Self = $max;
            type Wide = $wide;
            type Narrow = $narrow;
            type Signed = $signed;
            type Unsigned = $unsigned;
            type Shifted = $shifted;
            type Array<V: Copy> = [V; size_of::<$lane>()];

            #[inline(always)]
            fn array<V: Copy>(element: impl Fn(usize) -> V) -> Self::Array<V> {
                [$(element($index)),*]
            }

            #[inline(always)]
            fn to_bits(self) -> u64 {
                <$unsigned>::from_ne_bytes(self.to_ne_bytes()).into()
            }

            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                Self::from_ne_bytes((bits as $unsigned).to_ne_bytes())
            }

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

lanes! {
    u8: U8, 0, u8::MAX, [u16, u8, i8, u8, u16], [0];
    i8: I8, i8::MIN, i8::MAX, [i16, i8, i8, u8, u16], [0];
    u16: U16, 0, u16::MAX, [u32, u8, i16, u16, u16], [0, 1];
    i16: I16, i16::MIN, i16::MAX, [i32, i8, i16, u16, u16], [0, 1];
    u32: U32, 0, u32::MAX, [u64, u16, i32, u32, u32], [0, 1, 2, 3];
    i32: I32, i32::MIN, i32::MAX, [i64, i16, i32, u32, u32], [0, 1, 2, 3];
    f32: F32, f32::NEG_INFINITY, f32::INFINITY, [f64, f32, i32, u32, u32], [0, 1, 2, 3];
    u64: U64, 0, u64::MAX, [u64, u32, i64, u64, u64], [0, 1, 2, 3, 4, 5, 6, 7];
    i64: I64, i64::MIN, i64::MAX, [i64, i32, i64, u64, u64], [0, 1, 2, 3, 4, 5, 6, 7];
    f64: F64, f64::NEG_INFINITY, f64::INFINITY, [f64, f32, i64, u64, u64], [0, 1, 2, 3, 4, 5, 6, 7];
}

/// Declares traits for the lanes that some instructions are limited to.
macro_rules! classes {
    ($($(#[$doc:meta])* $class:ident: $parent:path = $($lane:ty)*;)*) => {$(
        $(#[$doc])*
        pub trait $class: $parent {}
        $(impl $class for $lane {})*
    )*};
}

classes! {
    Float: Lane = f32 f64;
    Integer: Lane = u8 i8 u16 i16 u32 i32 u64 i64;
    /// An integer that can be widened.
    AtMost32: Integer = u8 i8 u16 i16 u32 i32;
    /// An integer that others can be narrowed to with saturation.
    AtMost16: AtMost32 = u8 i8 u16 i16;
    AtLeast16: Lane = u16 i16 u32 i32 f32 u64 i64 f64;
    AtLeast32: AtLeast16 = u32 i32 f32 u64 i64 f64;
}

/// An integer that can be widened three times.
pub trait Byte: AtMost32<Wide: AtMost32<Wide: AtMost32>> {}

impl Byte for u8 {}
impl Byte for i8 {}

/// 2^`exponent`, for the magic numbers of float tricks.
#[inline(always)]
pub const fn pow2(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Stored mantissa bits of the float lane `F`.
#[inline(always)]
pub const fn mantissa_bits<F: Lane>() -> i32 {
    if F::BYTES == 4 { 23 } else { 52 }
}
