//! A few registers' worth of stack. Clearing it first would take as long as all the rest of a short call.

use core::mem::MaybeUninit;
use core::slice;

use crate::isa::Isa;
use crate::vector::Vector;

/// Room for [`Scratch::LEN`] values of 32 bits, of which only those that have been written can be read.
#[repr(align(64))]
pub struct Scratch([MaybeUninit<u32>; Self::LEN]);

impl Scratch {
    pub const LEN: usize = 128;

    #[inline(always)]
    #[expect(clippy::new_without_default, reason = "it has no value")]
    pub const fn new() -> Self {
        Self([MaybeUninit::uninit(); Self::LEN])
    }

    /// Writes a register to each of `all` until `next` has no more, and returns what each was given. It panics if that
    /// does not fit.
    #[inline(always)]
    pub fn fill_each<S: Isa, const N: usize>(
        all: &mut [Self; N],
        mut next: impl FnMut() -> Option<[Vector<S, u32>; N]>,
    ) -> [&[u32]; N] {
        let mut written = 0;
        while let Some(registers) = next() {
            let index = written;
            for (scratch, register) in all.iter_mut().zip(registers) {
                written = scratch.put(index, register);
            }
        }
        // SAFETY: these have just been written.
        all.each_ref().map(|scratch| unsafe { scratch.0[..written].assume_init_ref() })
    }

    /// Like `fill_each`, for one.
    #[inline(always)]
    pub fn fill<S: Isa>(&mut self, mut next: impl FnMut() -> Option<Vector<S, u32>>) -> &mut [u32] {
        let mut written = 0;
        while let Some(register) = next() {
            written = self.put(written, register);
        }
        // SAFETY: these have just been written.
        unsafe { self.0[..written].assume_init_mut() }
    }

    /// Returns the index after the lanes that it wrote.
    #[inline(always)]
    fn put<S: Isa>(&mut self, index: usize, register: Vector<S, u32>) -> usize {
        let lanes = bytemuck::cast_slice(slice::from_ref(&register.reg));
        self.0[index..][..lanes.len()].write_copy_of_slice(lanes);
        index + lanes.len()
    }

    /// Writes as many of `values` as fit, and returns those.
    #[inline(always)]
    pub fn collect(&mut self, values: impl Iterator<Item = f32>) -> &[f32] {
        let written =
            self.0.iter_mut().zip(values).map(|(place, value)| place.write(value.to_bits())).count();
        // SAFETY: these have just been written, and any bits are an f32.
        unsafe { slice::from_raw_parts(self.0.as_ptr().cast(), written) }
    }
}
