//! The two comparisons with the pattern in a step's attributes.

use core::marker::PhantomData;

use narrowcast_simd::block::Block;
use narrowcast_simd::codecs::{Attributes, Step};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;

/// The pattern at the top of a lane.
#[inline(always)]
fn pattern<T: Lane>(attributes: Attributes) -> T {
    T::from_bits(u64::from(attributes.pattern) << 48 >> (64 - T::BITS))
}

/// Whether a code in the lanes `T` equals the pattern.
pub struct Equal<T>(PhantomData<T>);

impl<T: Lane> Step for Equal<T> {
    type In = T;
    type Out = u8;
    const OUT_BITS: u32 = 1;
    const TAKES_EVERY_OTHER: bool = true;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, T>, attributes: Attributes) -> Block<S, u8> {
        let compared =
            T::from_bits(if attributes.ignores_sign { T::Signed::MAX.to_bits() } else { u64::MAX });
        x.map(|x| x & compared).equal(pattern(attributes)).keep(1u8).into()
    }
}

/// Whether the magnitude of a code in the signed lanes `T` is above the pattern.
pub struct Above<T>(PhantomData<T>);

impl<T: Lane> Step for Above<T> {
    type In = T;
    type Out = u8;
    const OUT_BITS: u32 = 1;
    const TAKES_EVERY_OTHER: bool = true;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, T>, attributes: Attributes) -> Block<S, u8> {
        x.map(Vector::without_sign).above(pattern(attributes)).keep(1u8).into()
    }
}
