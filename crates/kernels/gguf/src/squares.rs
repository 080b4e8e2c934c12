//! The sum of the squares of each row, with a row in each lane, since the order of the sum is fixed.

use narrowcast_simd::driver::enter;
use narrowcast_simd::isa::Isa;
use narrowcast_simd::transposed::{self, lanes};
use narrowcast_types::Output;

use crate::arithmetic::Floats;

/// Columns at a time: a cache line of each row.
const STEP: usize = 16;

pub fn add_squares<S: Isa>(src: &[u8], sums: &mut [f32]) {
    enter(
        #[inline(always)]
        move |isa: S| {
            let (width, mut x) = (src.len() / sums.len(), [Floats::splat(isa, 0.0); STEP]);
            for (rows, sums) in src.chunks(lanes::<S>() * width).zip(sums.chunks_mut(lanes::<S>())) {
                let (rows, sums) = (transposed::rows_of::<S>(rows, width), bytemuck::cast_slice_mut(sums));
                let mut sum = Floats::load_partial(isa, sums);
                for first in (0..width / size_of::<f32>()).step_by(STEP) {
                    transposed::load(isa, &rows, first, &mut x);
                    for x in x {
                        sum = sum + x * x;
                    }
                }
                sum.store_partial(Output::new(sums));
            }
        },
    );
}
