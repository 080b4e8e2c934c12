//! From integers and bools to integers.

use core::marker::PhantomData;

use narrowcast_types::Kind;

use super::formats::Format;
use super::{Attributes, Step};
use crate::block::Block;
use crate::isa::Isa;
use crate::lane::Lane;
use crate::vector::Vector;

/// Keeps the low bits of the two's complement.
pub struct Resize<From, To>(PhantomData<(From, To)>);

impl<From: Lane, To: Lane> Step for Resize<From, To> {
    type In = From;
    type Out = To;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, From>, _: Attributes) -> Block<S, To> {
        x.resize()
    }
}

/// Does nothing, but tells the driver that the bytes on this side of a kernel are `BITS`-bit codes.
pub struct Codes<const BITS: u32>;

impl<const BITS: u32> Step for Codes<BITS> {
    type In = u8;
    type Out = u8;
    const IN_BITS: u32 = BITS;
    const OUT_BITS: u32 = BITS;
    const PERMUTES_BYTES: bool = BITS == 6;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, u8>, _: Attributes) -> Block<S, u8> {
        x
    }
}

/// From a 4- or 2-bit integer to an i8.
pub struct Extend<From>(PhantomData<From>);

impl<From: Format> Step for Extend<From> {
    type In = u8;
    type Out = i8;
    const IN_BITS: u32 = From::BITS;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, u8>, _: Attributes) -> Block<S, i8> {
        if Kind::of(From::DTYPE) == Kind::Unsigned {
            return x.cast();
        }
        // Flipping the sign bit adds its weight to the value; the subtraction borrows through the top.
        // Knowing the bit, LLVM extends the sign by shifts, which bytes lack.
        let sign = Vector::splat(x.get(0).isa, 1u8 << (From::BITS - 1)).opaque();
        Block::from((x.get(0) ^ sign) - sign).cast()
    }
}

/// Any byte but 0 becomes 1.
pub struct Truth;

impl Step for Truth {
    type In = u8;
    type Out = u8;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, u8>, _: Attributes) -> Block<S, u8> {
        x.get(0).signum().into()
    }
}
