//! Writes registers end to end, for a kernel that reads its input in a way of its own.

use narrowcast_types::Output;

use super::Traffic;
use super::traffic::Store;
use crate::isa::{Isa, stream_in_16s};

/// Fills an output from its start, past the caches if the traffic streams.
pub struct Appender<'a, 'o, S> {
    isa: S,
    rest: Output<'o>,
    store: Store,
    /// Whoever streams must be gone before the traffic fences.
    traffic: &'a Traffic<'o>,
}

impl<'a, 'o, S: Isa> Appender<'a, 'o, S> {
    #[inline(always)]
    pub fn new(isa: S, dst: Output<'o>, traffic: &'a Traffic<'o>) -> Self {
        Self { isa, store: traffic.store_at(dst.as_ptr()), rest: dst, traffic }
    }

    /// For a loop that is about to write `len` bytes.
    #[inline(always)]
    pub fn look_up_pages(&self, len: usize) {
        self.traffic.look_up_pages(self.rest.as_ptr(), len);
    }

    /// It panics if there is no room.
    #[inline(always)]
    pub fn extend(&mut self, regs: &[S::Reg]) {
        let (isa, mut dst) = (self.isa, self.rest.take_front(size_of_val(regs)));
        let places = (0..size_of_val(regs)).step_by(S::BYTES).zip(regs);
        // SAFETY: `dst` has the room, and lies whole registers past a start that `store_at` checked. It stays
        // borrowed until the traffic has fenced.
        unsafe {
            match self.store {
                Store::Cached => {
                    for (offset, reg) in places {
                        dst.write(offset, bytemuck::bytes_of(reg));
                    }
                }
                Store::Streamed => {
                    for (offset, &reg) in places {
                        isa.stream(reg, dst.as_mut_ptr().add(offset), S::BYTES);
                    }
                }
                Store::StreamedIn16s => {
                    for (offset, &reg) in places {
                        stream_in_16s(
                            isa,
                            bytemuck::bytes_of(&isa.opaque(reg)),
                            dst.as_mut_ptr().add(offset),
                        );
                    }
                }
            }
        }
    }

    /// What it has not written.
    #[inline(always)]
    pub fn into_rest(self) -> Output<'o> {
        self.rest
    }
}
