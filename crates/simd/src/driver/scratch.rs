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

    /// Writes a register to each of `planes` until `next` has no more, and returns all that each was given. It
    /// panics if that does not fit.
    #[inline(always)]
    pub fn fill<S: Isa, const N: usize>(
        planes: &mut [Self; N],
        mut next: impl FnMut() -> Option<[Vector<S, u32>; N]>,
    ) -> [&mut [u32]; N] {
        let (lanes, mut written) = (S::BYTES / 4, 0);
        while let Some(registers) = next() {
            for (plane, register) in planes.iter_mut().zip(&registers) {
                plane.0[written..][..lanes]
                    .write_copy_of_slice(bytemuck::cast_slice(slice::from_ref(&register.reg)));
            }
            written += lanes;
        }
        let mut planes = planes.iter_mut();
        // SAFETY: these have just been written.
        core::array::from_fn(|_| unsafe {
            planes.next().expect("there are `N`").0[..written].assume_init_mut()
        })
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
