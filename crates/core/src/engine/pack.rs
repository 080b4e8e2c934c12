//! Pack and Unpack of contiguous bytes.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{Backend, Traffic};
use narrowcast_types::{Output, Packing, Slab};

use super::Engine;
use crate::fill::Job;
use crate::{DType, Result, TensorViewMut};

/// Pack or Unpack. Each names its own kernels, so that a program links only those that it calls.
#[derive(Clone, Copy)]
pub struct Direction {
    name: &'static str,
    /// Which of [`Packing::bytes`] is the input's.
    side: usize,
    kernel: for<'o> fn(Backend, &Packing, Slab, &[u8], Output<'o>, &Traffic<'o>) -> bool,
}

impl Direction {
    pub const PACK: Self = Self { name: "Pack", side: 0, kernel: Backend::pack };
    pub const UNPACK: Self = Self { name: "Unpack", side: 1, kernel: Backend::unpack };

    pub fn packs(self) -> bool {
        self.side == 0
    }
}

pub struct Repack<'a> {
    pub direction: Direction,
    pub packing: Packing,
    pub slab: Slab,
    pub src: &'a [u8],
    /// It is raised if the input is out of range.
    pub alarm: &'a AtomicBool,
}

// SAFETY: the output is not bool, and the pieces use all of it up, which is asserted. A backend fills what it is given.
unsafe impl Job for Repack<'_> {
    fn call(&self) -> Call {
        let input = if self.direction.packs() || self.packing.word == 1 { DType::U8 } else { DType::U32 };
        Call { operator: self.direction.name, input }
    }

    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let (
            [out],
            &Self { direction: Direction { side, kernel, .. }, ref packing, mut slab, mut src, alarm },
        ) = (outs, self)
        else {
            panic!("it has one output")
        };
        assert!(!out.is_rust_bool && out.bytes.is_empty() == src.is_empty());
        if src.is_empty() {
            return Ok(());
        }
        let (mut out, mut count) = (out.bytes.reborrow(), src.len() / packing.bytes(slab)[side]);
        assert!(out.len() == count * packing.bytes(slab)[1 - side]);
        // Slabs that have no padding between them are one long slab.
        if packing.fills_words(slab.codes) {
            (slab.codes, count) = (slab.codes * count, 1);
        }
        let volume = engine.volume(src.len() + out.len());
        let run = |(slab, src, dst)| {
            if !Traffic::scope(volume, |traffic| kernel(engine.backend, packing, slab, src, dst, traffic)) {
                alarm.store(true, Relaxed);
            }
        };
        // See `Volume::or_work`. Groups of over a byte have no kernel.
        let cost = if packing.width > 8 { 256 } else { 0 };
        let Some(workers) = engine.workers(volume.or_work(count * slab.codes * slab.inner, cost)) else {
            run((slab, src, out));
            return Ok(());
        };
        // One slab is cut where it fills whole cache lines, or at least whole words. Of several, a piece takes some.
        let (total, unit) = match count {
            1 => (slab.codes, packing.group * if slab.inner == 1 { 512 } else { 32 }),
            _ => (count, 1),
        };
        let step = total.div_ceil(workers.pieces()).next_multiple_of(unit);
        let pieces = (0..total).step_by(step).map(|first| {
            let len = step.min(total - first);
            let (slab, count) = if count == 1 { (Slab { codes: len, ..slab }, 1) } else { (slab, len) };
            let bytes = packing.bytes(slab).map(|bytes| bytes * count);
            (slab, src.split_off(..bytes[side]).expect("it has so many"), out.take_front(bytes[1 - side]))
        });
        workers.share(pieces, run);
        assert!(out.is_empty());
        Ok(())
    }
}
