//! The difference between two tensors of any types and layouts.

use narrowcast_dispatch::{Elementwise, Traffic};
use narrowcast_types::{Output, Storage};

use super::{Engine, map_range};
use crate::{DType, Difference, Result, TensorView, allocate};

/// Pairs in a call of the kernel. As f64, both sides together fit the first-level cache.
const RUN: usize = 2048;
/// Pairs that a thread takes at a time. Sums are added run by run and then stretch by stretch, however many threads
/// there are.
const STRETCH: usize = 64 * RUN;
/// Stretches whose results are held at once.
const HELD: usize = 4096;

pub fn difference(engine: Engine<'_>, sides: [&TensorView<'_>; 2]) -> Result<Difference> {
    let fits_f32 = |side: &&TensorView<'_>| side.dtype() == DType::F32 || side.dtype().bits() <= 16;
    let wide = Storage::onnx(if sides.iter().all(fits_f32) { DType::F32 } else { DType::F64 });
    let (backend, len) = (engine.backend, sides[0].len());
    let of_stretch = |stretch: usize| {
        let (mut found, mut tiles, end) =
            (Difference::default(), [[0; 8 * RUN]; 2], len.min((stretch + 1) * STRETCH));
        for start in (stretch * STRETCH..end).step_by(RUN) {
            let (range, mut runs) = (start..end.min(start + RUN), [&[][..]; 2]);
            for ((side, tile), run) in sides.iter().zip(&mut tiles).zip(&mut runs) {
                *run = match side.contiguous_bytes().filter(|_| side.storage == wide) {
                    Some(bytes) => &bytes[wide.bytes(range.start)..wide.bytes(range.end)],
                    None => {
                        let (op, tile) = (
                            Elementwise::cast(side.dtype(), wide.dtype()),
                            &mut tile[..wide.bytes(range.len())],
                        );
                        map_range(
                            backend,
                            &op,
                            side,
                            range.clone(),
                            (Output::new(tile), wide),
                            &Traffic::cached(),
                        );
                        tile
                    }
                };
            }
            found.merge(backend.difference(runs, wide, range.len()));
        }
        found
    };
    let (mut all, stretches) = (Difference::default(), len.div_ceil(STRETCH));
    let Some(workers) = engine.workers(engine.volume(len.saturating_mul(2 * wide.size()))) else {
        (0..stretches).for_each(|stretch| all.merge(of_stretch(stretch)));
        return Ok(all);
    };
    let mut found = allocate::repeat(Difference::default(), stretches.min(HELD))?;
    for first in (0..stretches).step_by(HELD) {
        let found = &mut found[..HELD.min(stretches - first)];
        workers.share(found.iter_mut().zip(first..), |(found, stretch)| *found = of_stretch(stretch));
        found.iter().for_each(|&stretch| all.merge(stretch));
    }
    Ok(all)
}
