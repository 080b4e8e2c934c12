//! Quantizing bf16 under powers of two, as MX does. The encoder subtracts from each exponent anyway, so the
//! division costs nothing, and nothing is widened.

use narrowcast_types::{DType, Encoding, Factors, Output, Storage};

use super::groups::Groups;
use super::is_moderate;
use crate::block::Block;
use crate::codecs::encode::Encode;
use crate::codecs::formats::{BF16, F32, Format};
use crate::codecs::scaled::nan_code;
use crate::driver::{PlacedRun, Traffic, enter};
use crate::isa::{Isa, MAX_BYTES};
use crate::vector::Vector;

/// Whether [`quantize`] takes these.
pub fn suits(&Factors { scales, zeros, group }: &Factors<'_>, encoding: Encoding) -> bool {
    let fits = |scale: &f32| (scale.to_bits() & F32::FLOAT.mantissa() as u32 == 0) & is_moderate(*scale);
    // The first scale turns most others away. The rest are tested with no early exit, which vectorizes.
    zeros.is_none()
        && group >= MAX_BYTES / 2
        && encoding.precision != DType::F16
        && scales.first().is_some_and(fits)
        && scales.iter().fold(true, |all, scale| all & fits(scale))
}

pub fn quantize<S: Isa, F: Format>(
    src: (&[u8], Storage),
    dst: (Output<'_>, Storage),
    count: usize,
    &Factors { scales, group, .. }: &Factors<'_>,
    encoding: Encoding,
    traffic: &Traffic,
) {
    // The upper half of a power of two is the same number in bf16.
    let scales: &[[u16; 2]] = bytemuck::cast_slice(scales);
    enter(
        #[inline(always)]
        move |isa: S| {
            let scales = Groups::new(scales, group, count);
            PlacedRun::new(isa, [16, F::BITS], src, dst, count, traffic).map_in_halves(
                #[inline(always)]
                |x, place| {
                    let divisors = Block::from_fn(
                        #[inline(always)]
                        |register| Vector::splat(isa, scales.of(place, (register * S::BYTES / 2) & !31)[1]),
                    );
                    Encode::<BF16, F>::encode_quotient(
                        x,
                        divisors,
                        encoding.saturate,
                        nan_code::<F>(encoding),
                    )
                },
                // That leaves packing the codes for the second half.
                #[inline(always)]
                |codes| codes,
            );
        },
    );
}
