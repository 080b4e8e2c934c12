//! From the scales of a block's sub-blocks to multipliers of one scale.

use narrowcast_simd::isa::Isa;
use narrowcast_types::gguf::{Items, Sharing};

use crate::arithmetic::{Floats, Ints, extreme, inverse, largest, nearest, nearest_within, over};
use crate::searches::{self, Weighed};

/// Fills `multipliers` for `values`, and returns what they multiply.
#[inline(always)]
pub fn share<S: Isa>(
    sharing: Sharing,
    items: &Items,
    values: Weighed<'_, S>,
    multipliers: &mut [Ints<S>],
) -> Floats<S> {
    let (bounds @ [lowest, highest], extreme) = (items.range(), extreme(values.x));
    let pairs = multipliers.iter_mut().zip(values.x);
    let shared = match sharing {
        Sharing::Largest { .. } => {
            let largest = largest(values.x);
            let factor = largest.gt(0.0).keep(over(highest as f32, largest));
            for (multiplier, &value) in pairs {
                *multiplier = nearest(factor * value) & 0xFF;
            }
            largest / highest as f32
        }
        Sharing::FittedUnsigned { .. } => searches::unsigned(values, highest, multipliers),
        Sharing::FittedSigned => searches::symmetric(values, bounds, multipliers),
        Sharing::Extreme { .. } => {
            let factor = over(lowest as f32, extreme);
            for (multiplier, &value) in pairs {
                *multiplier = extreme.eq(0.0).select(lowest, nearest_within(factor * value, bounds));
            }
            extreme.eq(0.0).select(0.0, over(1.0, factor))
        }
        Sharing::Unrounded | Sharing::None => {
            let shared = extreme / lowest as f32;
            for (multiplier, &value) in pairs {
                *multiplier = nearest_within(inverse(shared) * value, bounds);
            }
            shared
        }
    };
    if let Sharing::Largest { clamps: true } | Sharing::FittedUnsigned { clamps: true } = sharing {
        for multiplier in multipliers {
            *multiplier = multiplier.min(highest);
        }
    }
    shared
}
