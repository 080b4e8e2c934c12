//! Quantizing and dequantizing in f32, under any factors.

use narrowcast_types::{Encoding, Factors, Output, Storage};

use super::groups::Groups;
use crate::block::Block;
use crate::codecs::Step;
use crate::codecs::scaled::{Operands, ScaledStep};
use crate::driver::{Place, PlacedRun, Traffic, enter, load_tail};
use crate::isa::Isa;
use crate::vector::Vector;

pub fn run_scaled<S: Isa, K: ScaledStep<S>>(
    src: (&[u8], Storage),
    (dst, to): (Output<'_>, Storage),
    count: usize,
    &Factors { scales, zeros, group }: &Factors<'_>,
    encoding: Encoding,
    traffic: &Traffic,
) {
    enter(
        #[inline(always)]
        move |isa: S| {
            let (scales, zeros) =
                (Groups::new(scales, group, count), zeros.map(|zeros| Groups::new(zeros, group, count)));
            let bits = [K::First::IN_BITS, K::Last::OUT_BITS];
            PlacedRun::new(isa, bits, src, (dst, to), count, traffic).map_in_halves(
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
    if factors.are_single_elements() {
        let rest = &factors.values[place.start..];
        return load_tail(isa, bytemuck::cast_slice(if place.is_whole { &rest[..S::BYTES] } else { rest }));
    }
    Block::from_fn(
        // Narrow registers that share 16 elements also share the lookup.
        #[inline(always)]
        |register| Vector::splat(isa, factors.of(place, (register * S::BYTES / 4) & !15)),
    )
}
