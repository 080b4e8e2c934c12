//! Stochastic casts over any layout.

use narrowcast_dispatch::Elementwise;
use narrowcast_dispatch::verify::Call;
use narrowcast_types::Run;

use super::Engine;
use super::map::fill_by_stretches;
use super::window::Window;
use crate::fill::Job;
use crate::{RandomBits, Result, TensorView, TensorViewMut};

/// What an element costs, for [`Volume::or_work`](narrowcast_dispatch::Volume::or_work).
const COST: usize = 12;

/// A cast of a tensor of numbers to another type, which is a signed float of at most 16 bits.
pub struct RoundStochastically<'a> {
    pub x: &'a TensorView<'a>,
    pub saturate: bool,
    pub bits: RandomBits,
}

// SAFETY: the output is not bool, which is asserted. `fill_by_stretches` cuts all of it into ranges, and the loop goes
// on until a range is used up.
unsafe impl Job for RoundStochastically<'_> {
    fn call(&self) -> Call {
        Call { operator: "Cast", input: self.x.dtype() }
    }

    fn can_write(&self, _: &TensorViewMut<'_>) -> bool {
        true
    }

    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let ([out], &Self { x, saturate, bits }) = (outs, self) else { panic!("it has one output") };
        let (backend, from, to) = (engine.backend, x.storage, out.storage);
        assert!(!out.is_rust_bool);
        fill_by_stretches(engine, (x, COST), out, None, &|mut range, mut out, traffic| {
            Window::open(backend, x, (Elementwise::COPY, from), &mut [], |window| {
                while !range.is_empty() {
                    let (src, count) = window.show(range.clone());
                    let run = Run { src, from, dst: out.take_front(to.bytes(count)), to, count };
                    backend.round_stochastically(run, saturate, bits.skip(range.start as u64), traffic);
                    range.start += count;
                }
            });
        });
        Ok(())
    }
}
