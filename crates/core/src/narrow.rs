//! The element types that Rust lacks. Each is one byte, and compares and prints as its value.

use core::cmp::Ordering;
use core::fmt;

use bytemuck::{Pod, Zeroable};
use narrowcast_scalar::cast_code;

use crate::element::sealed;
use crate::{CastOptions, DType, Element};

/// What all of these types share. `$value` is the wider type that holds their values exactly.
macro_rules! narrow {
    ($(#[$doc:meta])* $name:ident: $value:ty, $get:ident, $min:literal..=$max:literal) => {
        $(#[$doc])*
        ///
        /// The default has all bits zero.
        #[derive(Clone, Copy, Default, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $name(u8);

        impl $name {
            /// The lowest finite value.
            pub const MIN: Self = Self($min);
            /// The highest finite value.
            pub const MAX: Self = Self($max);

            /// The element with this code. Bits above the type's width are ignored.
            pub const fn from_bits(bits: u8) -> Self {
                Self(Self(bits).to_bits())
            }

            /// The element's code, in the low bits.
            pub const fn to_bits(self) -> u8 {
                self.0 & (u8::MAX >> (8 - DType::$name.bits()))
            }
        }

        impl sealed::Element for $name {}

        impl Element for $name {
            const DTYPE: DType = DType::$name;
        }

        impl From<$name> for $value {
            fn from(element: $name) -> Self {
                element.$get()
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.$get() == other.$get()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.$get(), f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.$get(), f)
            }
        }
    };
}

macro_rules! floats {
    ($($(#[$doc:meta])* $name:ident: $min:literal..=$max:literal;)*) => {$(
        narrow!($(#[$doc])* $name: f32, to_f32, $min..=$max);

        impl $name {
            /// Casts one value with ONNX's defaults. For many, [`cast_slice`](crate::cast_slice) is far faster.
            pub fn from_f32(value: f32) -> Self {
                Self(cast_code(value.to_bits().into(), DType::F32, DType::$name, CastOptions::new()) as u8)
            }

            /// The exact value.
            pub fn to_f32(self) -> f32 {
                f32::from_bits(cast_code(self.0.into(), DType::$name, DType::F32, CastOptions::new()) as u32)
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.to_f32().partial_cmp(&other.to_f32())
            }
        }
    )*};
}

macro_rules! integers {
    ($($(#[$doc:meta])* $name:ident: $value:ty, $min:literal..=$max:literal;)*) => {$(
        narrow!($(#[$doc])* $name: $value, get, $min..=$max);

        impl $name {
            /// The element with this value, if it is in range.
            pub const fn new(value: $value) -> Option<Self> {
                let element = Self::from_bits(value as u8);
                if element.get() == value { Some(element) } else { None }
            }

            /// The value.
            pub const fn get(self) -> $value {
                // Shifting back from the top extends the sign, where the type has one.
                let unused = 8 - DType::$name.bits();
                (self.0 << unused) as $value >> unused
            }
        }

        impl Eq for $name {}

        impl Ord for $name {
            fn cmp(&self, other: &Self) -> Ordering {
                self.get().cmp(&other.get())
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl core::hash::Hash for $name {
            fn hash<H: core::hash::Hasher>(&self, state: &mut H) {
                self.get().hash(state);
            }
        }
    )*};
}

floats! {
    /// An 8-bit float up to ±448, with NaN and no infinity.
    F8E4M3Fn: 0xFE..=0x7E;
    /// An 8-bit float up to ±240, with one NaN, one zero and no infinity.
    F8E4M3Fnuz: 0xFF..=0x7F;
    /// An 8-bit float up to ±57344, with NaN and infinities.
    F8E5M2: 0xFB..=0x7B;
    /// An 8-bit float up to ±57344, with one NaN, one zero and no infinity.
    F8E5M2Fnuz: 0xFF..=0x7F;
    /// A power of two from 2^-127 to 2^127, or NaN: the scale of the MX formats.
    F8E8M0: 0x00..=0xFE;
    /// A 6-bit float up to ±7.5, always finite.
    F6E2M3: 0x3F..=0x1F;
    /// A 6-bit float up to ±28, always finite.
    F6E3M2: 0x3F..=0x1F;
    /// A 4-bit float up to ±6, always finite.
    F4E2M1: 0xF..=0x7;
}

integers! {
    /// An integer from -8 to 7.
    I4: i8, 0x8..=0x7;
    /// An integer from 0 to 15.
    U4: u8, 0x0..=0xF;
    /// An integer from -2 to 1.
    I2: i8, 0x2..=0x1;
    /// An integer from 0 to 3.
    U2: u8, 0x0..=0x3;
}
