//! Outputs that a job cannot fill itself. It fills contiguous stand-ins, which are then copied or packed into them.

use narrowcast_types::{Output, Storage};
use smallvec::SmallVec;

use super::Job;
use crate::engine::{Map, repack};
use crate::{Error, Result, ScopedContext, TensorView, TensorViewMut, allocate};

impl ScopedContext<'_> {
    #[inline(never)]
    pub(super) fn run_staged(&self, job: &dyn Job, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        // How each stand-in is stored, and its elements. It is packed like its output, if the job can write that.
        let stand_in_for = |out: &TensorViewMut<'_>| {
            let dense = out.stand_in(Output::new(&mut []));
            let storage = if job.can_write(&dense) { out.storage } else { Storage::unpacked(out.dtype()) };
            (!out.is_contiguous() || storage != out.storage)
                .then(|| (storage, out.shape().iter().product::<usize>()))
        };
        let bytes = outs.iter().filter_map(stand_in_for).map(|(storage, count)| storage.bytes(count));
        allocate::with_scratch(bytes.fold(0, usize::saturating_add), |all| {
            let (mut rest, mut stand_ins) = (&mut *all, SmallVec::<[_; 2]>::new());
            let refused = Error::OutOfMemory { bytes: size_of_val(outs) };
            stand_ins.try_reserve_exact(outs.len()).or(Err(refused))?;
            for out in &mut *outs {
                stand_ins.push(match stand_in_for(out) {
                    Some((storage, count)) => {
                        let own = rest.split_off_mut(..storage.bytes(count)).expect("there is room for all");
                        TensorViewMut::flat(Output::new(own), storage, out.is_rust_bool)
                    }
                    None => out.reborrow()?,
                });
            }
            self.run_directly(job, &mut stand_ins)?;
            drop(stand_ins);
            let mut rest = &*all;
            for out in outs {
                if let Some((storage, count)) = stand_in_for(out) {
                    let own = rest.split_off(..storage.bytes(count)).expect("there is room for all");
                    let copy = Map { op: repack(storage, out), x: &TensorView::flat(own, storage, count) };
                    copy.run(self.engine(), core::slice::from_mut(out))?;
                }
            }
            Ok(())
        })
    }
}
