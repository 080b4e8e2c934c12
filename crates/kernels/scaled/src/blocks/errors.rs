//! The squared error that a scale leaves in a group. Each lane takes a group, so that its sum has a fixed order.

use narrowcast_simd::driver::enter;
use narrowcast_simd::isa::Isa;
use narrowcast_simd::transposed::{self, lanes};
use narrowcast_simd::vector::Vector;
use narrowcast_types::DType;

use super::{EXPONENT, SINGLE};

/// Takes whole groups of the given length, and replaces the scale of each by the error under it. The scales are padded
/// to whole registers. The codes are E2M1 or int4.
pub type ErrorsKernel = fn(&[f32], usize, &mut [f32], DType);

pub fn errors<S: Isa>(x: &[f32], group: usize, scales: &mut [f32], element: DType) {
    // E2M1 counts in halves up to 2, and its step doubles with each binade from there. An integer's step is always 1.
    // Adding 1.5 * 2^23 steps rounds to whole ones, so `magic` is that many halves of the binade, or of 2.
    let ([lowest, highest], binades) =
        if element.is_float() { ([-6.0, 6.0], [1f32, 4.0]) } else { ([-8.0, 7.0], [2.0, 2.0]) };
    let to_magic = ((SINGLE.mantissa_bits - 1) << SINGLE.mantissa_bits) | (1 << (SINGLE.mantissa_bits - 1));
    let (x, scales): (&[u8], &mut [u8]) = (bytemuck::cast_slice(x), bytemuck::cast_slice_mut(scales));
    enter(
        #[inline(always)]
        move |isa: S| {
            for (groups, scales) in x.chunks(lanes::<S>() * 4 * group).zip(scales.chunks_exact_mut(S::BYTES))
            {
                let (rows, scale) =
                    (transposed::rows_of::<S>(groups, 4 * group), Vector::<S, f32>::load(isa, scales, 0));
                let mut sum = Vector::splat(isa, 0f32);
                for first in (0..group).step_by(4) {
                    let mut columns = [sum; 4];
                    transposed::load(isa, &rows, first, &mut columns);
                    for x in columns {
                        let quotient = (x / scale).max(lowest).min(highest);
                        let binade =
                            (quotient.unsigned() & EXPONENT).cast::<f32>().max(binades[0]).min(binades[1]);
                        let magic = (binade.unsigned() + to_magic).cast::<f32>();
                        let error = x - (quotient + magic - magic) * scale;
                        sum = sum + error * error;
                    }
                }
                scales.copy_from_slice(sum.bytes());
            }
        },
    );
}
