//! TopK.

use core::slice;

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{Backend, TopKSearch, Traffic};
use narrowcast_types::Output;

use super::lines::{Lines, Picker, Picks};
use crate::engine::strided::Strided;
use crate::engine::{Engine, Map, copy_for};
use crate::fill::Job;
use crate::{Result, TensorView, TensorViewMut, allocate};

/// The best `k` of each line. Its outputs are the indices and then the values, so that checked mode reports a wrong
/// index and not the value that follows from it.
pub struct FindTop<'a> {
    pub search: TopKSearch,
    pub k: usize,
    pub x: &'a TensorView<'a>,
    /// The product of the axes that follow the searched one in the results.
    pub inner: usize,
}

impl Picker for FindTop<'_> {
    fn k(&self) -> usize {
        self.k
    }

    fn room(&self, backend: Backend, len: usize) -> usize {
        TopKSearch::room(backend, self.k, len)
    }

    fn pick(
        &self,
        backend: Backend,
        src: &[u8],
        scratch: &mut [u128],
        found: &mut [u64],
        traffic: &Traffic<'_>,
    ) {
        for (line, found) in src.chunks(src.len() / (found.len() / self.k)).zip(found.chunks_mut(self.k)) {
            self.search.run(backend, line, scratch, found, traffic);
        }
    }
}

// SAFETY: the outputs hold `k` results for each line, and the indices are not bool, which is asserted. `Lines` visits
// every line, and it and `copy_for` make bools 0 or 1.
unsafe impl Job for FindTop<'_> {
    fn call(&self) -> Call {
        Call { operator: "TopK", input: self.x.dtype() }
    }

    fn can_write(&self, out: &TensorViewMut<'_>) -> bool {
        out.is_contiguous() && !out.is_packed()
    }

    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let ([indices, values], &Self { k, x, inner, .. }) = (outs, self) else {
            panic!("it has two outputs")
        };
        let (to, lines) = (indices.storage, x.shape()[..x.shape().len() - 1].iter().product::<usize>());
        assert!(indices.holds(to, lines * k) && !indices.is_rust_bool && values.holds(x.storage, lines * k));
        if lines * k == 0 {
            return Ok(());
        }
        let runs = &Strided::of(x);
        let search = Lines::new(engine, self, x, runs);
        if inner == 1 || k == 1 {
            let values = Some((values.bytes.reborrow(), values.is_rust_bool));
            return search.fill(engine, Picks { indices: (indices.bytes.reborrow(), to), values });
        }
        // The results come line by line, and are then transposed.
        allocate::with_scratch(indices.bytes.len() + values.bytes.len(), |both| {
            let (own_indices, own_values) = both.split_at_mut(indices.bytes.len());
            search.fill(
                engine,
                Picks {
                    indices: (Output::new(own_indices), to),
                    values: Some((Output::new(own_values), false)),
                },
            )?;
            for (results, out) in [(own_indices, indices), (own_values, values)] {
                let by_line =
                    TensorView::from_unpacked_bytes(out.dtype(), results, &[lines / inner, inner, k])?;
                Map { op: copy_for(out), x: &by_line.with_axis_last(1)? }
                    .run(engine, slice::from_mut(out))?;
            }
            Ok(())
        })
    }
}
