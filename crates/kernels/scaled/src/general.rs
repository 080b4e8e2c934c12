//! Quantizing and dequantizing in f32, under any factors.

use narrowcast_simd::block::Block;
use narrowcast_simd::codecs::width::{InputOf, OutputOf};
use narrowcast_simd::driver::{Groups, Place, PlacedRun, Traffic, enter, load_tail};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{Encoding, Factors, Run};

use crate::steps::{Operands, ScaledStep};

pub fn run_scaled<'o, S: Isa, K: ScaledStep>(
    run: Run<'_, 'o>,
    &Factors { scales, zeros, group }: &Factors<'_>,
    encoding: Encoding,
    traffic: &Traffic<'o>,
) {
    let to = run.to;
    enter(
        #[inline(always)]
        move |isa: S| {
            let (scales, zeros) = (Groups::new(scales, group), zeros.map(|zeros| Groups::new(zeros, group)));
            PlacedRun::<S, InputOf<K::First>, OutputOf<K::Last>>::new(isa, run, traffic).map_in_halves(
                #[inline(always)]
                |x, place| {
                    let zeros = zeros.map(
                        #[inline(always)]
                        |zeros| spread(isa, zeros, place),
                    );
                    K::scale(x, Operands { scales: spread(isa, scales, place), zeros }, encoding.precision)
                },
                #[inline(always)]
                |y| K::finish(y, encoding, to.dtype()),
            );
        },
    );
}

/// Gives each lane of a block its factor.
#[inline(always)]
fn spread<S: Isa>(isa: S, factors: Groups<'_, f32>, place: Place) -> Block<S, f32> {
    if let Some(rest) = factors.of_single_elements(place.start) {
        return load_tail(isa, bytemuck::cast_slice(if place.is_whole { &rest[..S::BYTES] } else { rest }));
    }
    Block::from_fn(
        // Narrow registers that share 16 elements also share the lookup.
        #[inline(always)]
        |register| Vector::splat(isa, factors.of(place.start + ((register * S::BYTES / 4) & !15))),
    )
}
