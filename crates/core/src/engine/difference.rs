//! The difference between two tensors of any types and layouts.

use core::ops::Range;

use narrowcast_dispatch::{Backend, Elementwise, Traffic};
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
/// While both sums are below this, both sides are below 2^53, and so f64 holds their integers.
const SURELY_EXACT: f64 = (1u128 << 102) as f64;

pub fn difference(engine: Engine<'_>, sides: [&TensorView<'_>; 2]) -> Result<Difference> {
    let fits_f32 = |side: &&TensorView<'_>| side.dtype() == DType::F32 || side.dtype().bits() <= 16;
    let wide = Storage::onnx(if sides.iter().all(fits_f32) { DType::F32 } else { DType::F64 });
    let (backend, len, has_long_integers) =
        (engine.backend, sides[0].len(), sides.into_iter().any(is_long_integer));
    let of_stretch = |stretch: usize| {
        let (mut found, mut tiles, end) =
            (Difference::default(), [[0; 8 * RUN]; 2], len.min((stretch + 1) * STRETCH));
        for start in (stretch * STRETCH..end).step_by(RUN) {
            let range = start..end.min(start + RUN);
            let mut runs = read(backend, sides, [wide; 2], &range, &mut tiles);
            let mut own = backend.difference(runs.map(|run| run.0), wide, range.len());
            if has_long_integers && own.squared_reference.max(own.squared_error) >= SURELY_EXACT {
                let exact = sides.map(|side| if is_long_integer(side) { side.storage } else { wide });
                runs = read(backend, sides, exact, &range, &mut tiles);
                own = narrowcast_scalar::difference(runs, range.len());
            }
            narrowcast_scalar::shift_sums(&mut own, runs, range.len());
            found.merge(own);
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

fn is_long_integer(side: &TensorView<'_>) -> bool {
    matches!(side.dtype(), DType::I64 | DType::U64)
}

/// The elements `range` of each side as it is `wanted`, in a tile unless they lie so already.
fn read<'a>(
    backend: Backend,
    sides: [&'a TensorView<'_>; 2],
    wanted: [Storage; 2],
    range: &Range<usize>,
    tiles: &'a mut [[u8; 8 * RUN]; 2],
) -> [(&'a [u8], Storage); 2] {
    let mut runs = wanted.map(|to| (&[][..], to));
    for ((side, tile), &mut (ref mut run, to)) in sides.into_iter().zip(tiles).zip(&mut runs) {
        *run = match side.contiguous_bytes().filter(|_| side.storage == to) {
            Some(bytes) => &bytes[to.bytes(range.start)..to.bytes(range.end)],
            None => {
                let (op, tile) =
                    (Elementwise::cast(side.dtype(), to.dtype()), &mut tile[..to.bytes(range.len())]);
                map_range(backend, &op, side, range.clone(), (Output::new(tile), to), &Traffic::cached());
                tile
            }
        };
    }
    runs
}
