//! The sums that say how far one run lies from another. They are taken in f64, in which no square of an f32 overflows
//! or vanishes.

use narrowcast_simd::driver::enter;
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;
use narrowcast_types::Difference;

/// Pairs in a step of the loop, which is the widest register of f32.
const STEP: usize = 16;
/// Bytes in all the lanes of one partial sum.
const SUM_BYTES: usize = 8 * Difference::LANES;

/// `F` is f32 or f64. A NaN or an infinity on either side leaves a sum that is not finite.
pub fn difference<S: Isa, F: Lane>([reference, x]: [&[u8]; 2]) -> Difference {
    let step = STEP * F::BYTES;
    // Pairs of zeros change no sum, so they fill up the last step.
    let last = [reference, x].map(|run| {
        let (mut padded, rest) = ([0; 8 * STEP], run.chunks_exact(step).remainder());
        padded[..rest.len()].copy_from_slice(rest);
        padded
    });
    enter(
        #[inline(always)]
        move |isa: S| {
            let mut sums = [Sums::new(isa); SUM_BYTES / 16];
            for (reference, x) in reference.chunks_exact(step).zip(x.chunks_exact(step)) {
                take_step::<S, F>(isa, &mut sums, [reference, x]);
            }
            take_step::<S, F>(isa, &mut sums, [&last[0], &last[1]]);
            let mut all = Difference::default();
            for sums in &sums[..SUM_BYTES / S::BYTES] {
                sums.merge_into(&mut all);
            }
            all
        },
    )
}

#[inline(always)]
fn take_step<S: Isa, F: Lane>(isa: S, sums: &mut [Sums<S>], [reference, x]: [&[u8]; 2]) {
    for index in 0..8 * STEP / S::BYTES {
        sums[index % (SUM_BYTES / S::BYTES)]
            .add(widened::<S, F>(isa, reference, index), widened::<S, F>(isa, x, index));
    }
}

/// Register `index` of those that `bytes` fill as f64.
#[inline(always)]
fn widened<S: Isa, F: Lane>(isa: S, bytes: &[u8], index: usize) -> Vector<S, f64> {
    if F::BYTES == 8 {
        return Vector::load(isa, bytes, index * S::BYTES);
    }
    Vector::new(isa, isa.f32_to_f64(Vector::<S, f32>::load(isa, bytes, index / 2 * S::BYTES).reg)[index % 2])
}

/// One register of each of the three results.
#[derive(Clone, Copy)]
struct Sums<S: Isa> {
    squared_error: Vector<S, f64>,
    squared_reference: Vector<S, f64>,
    max_abs_error: Vector<S, f64>,
}

impl<S: Isa> Sums<S> {
    #[inline(always)]
    fn new(isa: S) -> Self {
        let zero = Vector::splat(isa, 0.0);
        Self { squared_error: zero, squared_reference: zero, max_abs_error: zero }
    }

    #[inline(always)]
    fn add(&mut self, reference: Vector<S, f64>, x: Vector<S, f64>) {
        let error = x - reference;
        self.squared_error = self.squared_error + error * error;
        self.squared_reference = self.squared_reference + reference * reference;
        self.max_abs_error = self.max_abs_error.max(error.without_sign());
    }

    /// Lane by lane, in the order of the reference.
    #[inline(always)]
    fn merge_into(&self, all: &mut Difference) {
        let lane = |sum: &Vector<S, f64>, index: usize| f64::from_le_bytes(sum.bytes().as_chunks().0[index]);
        for index in 0..S::BYTES / 8 {
            all.squared_error += lane(&self.squared_error, index);
            all.squared_reference += lane(&self.squared_reference, index);
            all.max_abs_error = all.max_abs_error.max(lane(&self.max_abs_error, index));
        }
    }
}
