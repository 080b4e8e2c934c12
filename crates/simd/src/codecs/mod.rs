//! What casts and tests do to a block. A kernel is a tuple of these steps, run in registers.

pub mod decode;
pub mod encode;
mod encode_fp4;
pub mod formats;
pub mod integer;
pub mod numeric;
pub mod packing;
pub mod power_of_two;
pub mod predicate;
pub mod scaled;
pub mod wide_float;

use narrowcast_types::{CastOptions, IsInfOptions};

use crate::block::Block;
use crate::isa::Isa;
use crate::lane::Lane;

/// The operator's attributes. What a step derives from them is hoisted out of the loop.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes {
    /// For casts.
    pub cast: CastOptions,
    /// For IsInf.
    pub is_inf: IsInfOptions,
}

/// An elementwise function.
pub trait Step<S: Isa> {
    type In: Lane;
    type Out: Lane;
    /// Below 8, each input byte holds a code of this many bits, with zeros above it.
    const IN_BITS: u32 = Self::In::BITS;
    /// Below 8, only this many low bits of each output byte count.
    const OUT_BITS: u32 = Self::Out::BITS;

    fn apply(x: Block<S, Self::In>, attributes: Attributes) -> Block<S, Self::Out>;
}

/// `A` and then `B`.
impl<S: Isa, A: Step<S>, B: Step<S>> Step<S> for (A, B) {
    type In = A::In;
    type Out = B::Out;
    const IN_BITS: u32 = A::IN_BITS;
    const OUT_BITS: u32 = B::OUT_BITS;

    #[inline(always)]
    fn apply(x: Block<S, A::In>, attributes: Attributes) -> Block<S, B::Out> {
        const { assert!(A::Out::BYTES == B::In::BYTES) };
        B::apply(A::apply(x, attributes).cast(), attributes)
    }
}
