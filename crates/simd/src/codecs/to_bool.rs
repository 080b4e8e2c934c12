//! From numbers to bools, by their bits.

use core::marker::PhantomData;

use super::{Attributes, Step};
use crate::block::Block;
use crate::isa::Isa;
use crate::lane::Lane;
use crate::vector::Vector;

/// The cast to bool, for `T`-sized codes. `HAS_NEGATIVE_ZERO` says that the sign alone is false.
pub struct NonZero<T, const HAS_NEGATIVE_ZERO: bool>(PhantomData<T>);

impl<T: Lane, const HAS_NEGATIVE_ZERO: bool> Step for NonZero<T, HAS_NEGATIVE_ZERO> {
    type In = T;
    type Out = u8;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, T>, _: Attributes) -> Block<S, u8> {
        let counted = if HAS_NEGATIVE_ZERO { x.map(Vector::without_sign) } else { x };
        counted.equal(T::from_bits(0)).select(0, 1u8).into()
    }
}

/// The cast to bool from E8M0, which has no zero.
pub struct AlwaysTrue;

impl Step for AlwaysTrue {
    type In = u8;
    type Out = u8;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, u8>, _: Attributes) -> Block<S, u8> {
        Vector::splat(x.get(0).isa, 1u8).into()
    }
}
