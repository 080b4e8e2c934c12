//! Reads two tensors of one shape side by side.

use anyhow::Result;
use narrowcast::{DType, Difference};
use narrowcast_checkpoint::files::pieces::{Cutter, Piece, Stack, USUAL};
use narrowcast_checkpoint::values::{Reader, Values};

use crate::workers::{Buffers, Workers};

/// If one tensor is stored transposed, each row or column of a piece takes a read of its own. A square has the fewest.
const SIDE: usize = 512;

/// Neither the pieces nor the order in which they are added depend on the threads, and so the sums do not.
pub fn difference(workers: &Workers, pair: [&Values<'_>; 2]) -> Result<Difference> {
    let (context, spec) = (&workers.context, pair[0].spec());
    let (grid, is_transposed) = (Stack::of(&spec.shape), pair.iter().any(|values| values.is_transposed()));
    let (cutter, [a, b]) = match pair {
        // The matrices of a convolution are tiny, so the shape is left out of it where it can be.
        [Values::Plain(a), Values::Plain(b)] if !is_transposed => {
            // A complex number is two floats.
            let is_complex = spec.dtype == DType::Complex64;
            let len = if is_complex { 2 * spec.len() } else { spec.len() };
            let [a, b] = [a, b].map(|tensor| {
                tensor.open(if is_complex { DType::F32 } else { tensor.spec.dtype }, Stack::flat(len))
            });
            (Cutter::flat(len), [a?, b?].map(Reader::Plain))
        }
        [a, b] if is_transposed => (Cutter::new(grid, [SIDE; 2], SIDE * SIDE), [a.open()?, b.open()?]),
        [a, b] => (Cutter::new(grid, [1, 1], USUAL), [a.open()?, b.open()?]),
    };
    let work = |piece: &Piece, Buffers { values, codes, scales, spare }: &mut Buffers| {
        let reference = a.read(context, piece, values, [codes, scales])?;
        Ok(vec![context.difference(&reference, &b.read(context, piece, spare, [codes, scales])?)?])
    };
    let in_order = workers.each_piece(&cutter, work, |mut first, mut second| {
        first.append(&mut second);
        first
    })?;
    let mut whole = Difference::default();
    in_order.into_iter().for_each(|piece| whole.merge(piece));
    Ok(whole)
}
