//! What casts and tests do to a block. A kernel is a tuple of these steps, run in registers.

pub mod decode;
pub mod encode;
mod encode_fp4;
pub mod formats;
pub mod integer;
pub mod numeric;
pub mod packing;
pub mod planes;
pub mod power_of_two;
pub mod to_bool;
pub mod wide_float;
pub mod width;

use narrowcast_types::CastOptions;

use crate::block::Block;
use crate::isa::Isa;
use crate::lane::Lane;

/// The operator's attributes. What a step derives from them is hoisted out of the loop.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes {
    /// For casts.
    pub cast: CastOptions,
    /// For tests: the top 16 bits of the code to compare with. Its other bits are zero.
    pub pattern: u16,
    /// For tests: whether the sign bit is cleared before the comparison.
    pub ignores_sign: bool,
}

impl Attributes {
    /// The attributes of a cast.
    #[inline(always)]
    pub const fn of_cast(cast: CastOptions) -> Self {
        Self { cast, pattern: 0, ignores_sign: false }
    }
}

/// An elementwise function.
pub trait Step {
    type In: Lane;
    type Out: Lane;
    /// Below 8, each input byte holds a code of this many bits, with zeros above it.
    const IN_BITS: u32 = Self::In::BITS;
    /// Below 8, only this many low bits of each output byte count.
    const OUT_BITS: u32 = Self::Out::BITS;
    /// Whether it gains from byte permutes across the whole register, and so is compiled again where they exist.
    const PERMUTES_BYTES: bool = false;
    /// Whether it is so light that a second loop, for every other element of a strided tensor, earns its bytes.
    const TAKES_EVERY_OTHER: bool = false;

    fn apply<S: Isa>(x: Block<S, Self::In>, attributes: Attributes) -> Block<S, Self::Out>;
}

/// `A` and then `B`.
impl<A: Step, B: Step> Step for (A, B) {
    type In = A::In;
    type Out = B::Out;
    const IN_BITS: u32 = A::IN_BITS;
    const OUT_BITS: u32 = B::OUT_BITS;
    const PERMUTES_BYTES: bool = A::PERMUTES_BYTES || B::PERMUTES_BYTES;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, A::In>, attributes: Attributes) -> Block<S, B::Out> {
        const { assert!(A::Out::BYTES == B::In::BYTES) };
        B::apply(A::apply(x, attributes).cast(), attributes)
    }
}
