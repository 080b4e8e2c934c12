//! Quantizing bf16 under powers of two, as MX does. The encoder subtracts from each exponent anyway, so the
//! division costs nothing, and nothing is widened.

use narrowcast_simd::block::Block;
use narrowcast_simd::codecs::encode::Encode;
use narrowcast_simd::codecs::formats::{BF16, Format};
use narrowcast_simd::codecs::width::{InputOf, OutputOf};
use narrowcast_simd::driver::{PlacedRun, Traffic, enter};
use narrowcast_simd::isa::{Isa, MAX_BYTES};
use narrowcast_simd::vector::Vector;
use narrowcast_types::{DType, Encoding, Factors, FloatFormat, Run};

use crate::groups::Groups;
use crate::is_moderate;
use crate::steps::nan_code;

/// Whether [`quantize`] takes these.
pub fn suits(&Factors { scales, zeros, group }: &Factors<'_>, encoding: Encoding) -> bool {
    let fits = |scale: &f32| {
        (scale.to_bits() & const { FloatFormat::of(DType::F32).mantissa() } as u32 == 0) & is_moderate(*scale)
    };
    // The first scale turns most others away. The rest are tested with no early exit, which vectorizes.
    zeros.is_none()
        && group >= MAX_BYTES / 2
        && encoding.precision != DType::F16
        && scales.first().is_some_and(fits)
        && scales.iter().fold(true, |all, scale| all & fits(scale))
}

pub fn quantize<'o, S: Isa, F: Format>(
    run: Run<'_, 'o>,
    &Factors { scales, group, .. }: &Factors<'_>,
    encoding: Encoding,
    traffic: &Traffic<'o>,
) {
    // The upper half of a power of two is the same number in bf16.
    let scales: &[[u16; 2]] = bytemuck::cast_slice(scales);
    enter(
        #[inline(always)]
        move |isa: S| {
            let scales = Groups::new(scales, group, run.count);
            PlacedRun::<S, InputOf<Encode<BF16, F>>, OutputOf<Encode<BF16, F>>>::new(isa, run, traffic)
                .map_in_halves(
                    #[inline(always)]
                    |x, place| {
                        let divisors = Block::from_fn(
                            #[inline(always)]
                            |register| {
                                Vector::splat(isa, scales.of(place, (register * S::BYTES / 2) & !31)[1])
                            },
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
