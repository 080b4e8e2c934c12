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

    /// Writes a register to each of two scratches until `next` has no more, and returns all that each was given. It
    /// panics if that does not fit.
    #[inline(always)]
    pub fn fill_both<S: Isa>(
        [first, second]: &mut [Self; 2],
        mut next: impl FnMut() -> Option<[Vector<S, u32>; 2]>,
    ) -> [&[u32]; 2] {
        let mut written = 0;
        while let Some([a, b]) = next() {
            first.put(written, a);
            written = second.put(written, b);
        }
        // SAFETY: these have just been written.
        unsafe { [first.0[..written].assume_init_ref(), second.0[..written].assume_init_ref()] }
    }

    /// Like `fill_both`, for one.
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
