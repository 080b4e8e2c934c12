//! Block quantization under scales so large that a code could overflow the type of its value.

use narrowcast_scalar as scalar;
use narrowcast_types::{DType, Factors, Output, Run, Storage};

use crate::{Backend, Traffic, conversion};

/// Elements at a time. Their codes are whole bytes.
const TILE: usize = 256;

/// Whether one of `scales` reaches `safe`. It does not stop early, so that it runs in vectors.
#[inline]
pub fn any_reaches(scales: &[f32], safe: f32) -> bool {
    scales.iter().fold(false, |found, &scale| found | (scale >= safe))
}

impl Backend {
    /// Gives `encode` each piece of `run` with its offset, changed so that no code can overflow. That is too rare for
    /// the kernels to spend instructions on.
    #[cold]
    pub fn keeping_finite<'o>(
        self,
        mut run: Run<'_, 'o>,
        factors: Factors<'_>,
        encode: &mut dyn FnMut(Run<'_, 'o>, Factors<'_>, usize),
    ) {
        const WIDE: Storage = Storage::onnx(DType::F32);
        let (types, mut last) = ([run.from.dtype(), run.to.dtype()], (0.0, f32::INFINITY));
        for start in (0..run.count).step_by(TILE) {
            let Run { src, from, dst, to, count } = run.take_front(TILE.min(run.count));
            let (values, scales) = (&mut [0f32; TILE][..count], &mut [0f32; TILE][..count]);
            let widen =
                Run { src, from, dst: Output::new(bytemuck::cast_slice_mut(values)), to: WIDE, count };
            conversion(from.dtype(), DType::F32).apply(self, widen, &Traffic::cached());
            for (index, (value, own)) in (start..).zip(values.iter_mut().zip(&mut *scales)) {
                let scale = factors.scales[index / factors.group];
                if scale != last.0 {
                    last = (scale, scalar::largest_finite_code(scale, types));
                }
                (*value, *own) = scalar::within(last.1, *value, scale);
            }
            let run = Run { src: bytemuck::cast_slice(values), from: WIDE, dst, to, count };
            encode(run, Factors { scales, zeros: None, group: 1 }, start);
        }
    }
}
