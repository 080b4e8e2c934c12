//! How wide the elements on one side of a kernel are, as a type, so that packing is chosen at compile time.

use core::marker::PhantomData;

use super::Step;
use super::formats::Format;
use crate::lane::Lane;
use crate::sealed::Sealed;

/// Codes of `BITS` bits, each held in a lane.
pub trait Width: Sealed {
    type Lane: Lane;
    const BITS: u32;
    /// For codes of under a byte, the bits of a byte that they take.
    const LOW_BITS: u8 = !u8::MAX.unbounded_shl(Self::BITS);
}

/// What the step `K` reads.
pub struct InputOf<K>(PhantomData<K>);

impl<K: Step> Sealed for InputOf<K> {}

impl<K: Step> Width for InputOf<K> {
    type Lane = K::In;
    const BITS: u32 = K::IN_BITS;
}

/// What the step `K` writes.
pub struct OutputOf<K>(PhantomData<K>);

impl<K: Step> Sealed for OutputOf<K> {}

impl<K: Step> Width for OutputOf<K> {
    type Lane = K::Out;
    const BITS: u32 = K::OUT_BITS;
}

/// The codes of `F`, which has a byte or less.
pub struct CodesOf<F>(PhantomData<F>);

impl<F: Format> Sealed for CodesOf<F> {}

impl<F: Format> Width for CodesOf<F> {
    type Lane = u8;
    const BITS: u32 = F::BITS;
}

/// Any other width, for a kernel that is no [`Step`].
pub struct Bits<T, const BITS: u32>(PhantomData<T>);

impl<T: Lane, const BITS: u32> Sealed for Bits<T, BITS> {}

impl<T: Lane, const BITS: u32> Width for Bits<T, BITS> {
    type Lane = T;
    const BITS: u32 = BITS;
}
