//! Quantizing and dequantizing in f32, under any factors.

use narrowcast_simd::block::Block;
use narrowcast_simd::codecs::width::{InputOf, OutputOf};
use narrowcast_simd::driver::{Groups, IndexedRun, Traffic, enter};
use narrowcast_simd::isa::{Isa, MAX_BYTES};
use narrowcast_simd::vector::Vector;
use narrowcast_types::{DType, Encoding, Factors, Run};

use crate::steps::{Operands, ScaledStep};

/// The scales and the zero points of a last, partial block whose elements each have their own.
type LastFactors = [[f32; MAX_BYTES]; 2];

/// The scales and the zero points of a run, in that order.
#[derive(Clone, Copy)]
enum Planes<'a> {
    Uniform([f32; 2]),
    Grouped(Groups<'a, f32, 2>),
    Single([&'a [f32]; 2], &'a LastFactors),
}

pub fn run_scaled<'o, S: Isa, K: ScaledStep>(
    mut run: Run<'_, 'o>,
    factors: &Factors<'_>,
    encoding: Encoding,
    traffic: &Traffic<'o>,
) {
    enter(
        #[inline(always)]
        |isa: S| {
            // The compiler would load anything behind a reference again after each store.
            let (Factors { scales, zeros, group }, run, encoding) = (*factors, run.take(), encoding);
            let (to, planes, mut last) = (run.to.dtype(), [scales, zeros.unwrap_or(scales)], None);
            let (count, run) =
                (run.count, IndexedRun::<S, InputOf<K::First>, OutputOf<K::Last>>::new(isa, run, traffic));
            let is_uniform = scales.len() == 1 && encoding.precision == DType::F32;
            if const { K::HAS_UNIFORM_LOOP && !S::IS_BASELINE } && is_uniform {
                // Below, half of all instructions only choose among the kinds of factors and precisions.
                let factors = Planes::Uniform([scales[0], zeros.map_or(0.0, |zeros| zeros[0])]);
                let operands =
                    Operands { scales: factors.spread(isa, 0, 0), zeros: Some(factors.spread(isa, 1, 0)) };
                return run.map_in_halves(
                    #[inline(always)]
                    |x, _| K::scale(x, operands, DType::F32),
                    #[inline(always)]
                    |y| K::finish(y, encoding, to),
                );
            }
            let planes = match group {
                _ if scales.len() == 1 => Planes::Uniform([planes[0][0], planes[1][0]]),
                1 => Planes::Single(planes, pad_last(planes, count - count % S::BYTES, &mut last)),
                _ => Planes::Grouped(Groups::new(planes, group)),
            };
            run.map_in_halves(
                #[inline(always)]
                |x, start| {
                    let zeros = zeros.map(
                        #[inline(always)]
                        |_| planes.spread(isa, 1, start),
                    );
                    K::scale(x, Operands { scales: planes.spread(isa, 0, start), zeros }, encoding.precision)
                },
                #[inline(always)]
                |y| K::finish(y, encoding, to),
            );
        },
    );
}

/// The factors from the element `start` on, as far as a block goes.
#[inline(never)]
fn pad_last<'a>(planes: [&[f32]; 2], start: usize, room: &'a mut Option<LastFactors>) -> &'a LastFactors {
    let last = room.insert([[0.0; _]; _]);
    for (padded, plane) in last.iter_mut().zip(planes) {
        padded.iter_mut().zip(&plane[start..]).for_each(|(to, &from)| *to = from);
    }
    last
}

impl Planes<'_> {
    /// Gives each lane of the block at `start` its factor from `plane`.
    #[inline(always)]
    fn spread<S: Isa>(self, isa: S, plane: usize, start: usize) -> Block<S, f32> {
        match self {
            Self::Uniform(factors) => Block::from_fn(
                #[inline(always)]
                |_| Vector::splat(isa, factors[plane]),
            ),
            Self::Grouped(groups) => Block::from_fn(
                // Narrow registers that share 16 elements also share the lookup.
                #[inline(always)]
                |register| Vector::splat(isa, groups.of(plane, start + ((register * S::BYTES / 4) & !15))),
            ),
            Self::Single(planes, last) => {
                let own = planes[plane].get(start..start + S::BYTES).unwrap_or(&last[plane][..S::BYTES]);
                Block::load(isa, bytemuck::cast_slice(own))
            }
        }
    }
}
