//! The loops that move bytes. Each checks its bounds once and then works through pointers.

mod copy;
mod map;
mod pick;
mod pipeline;
mod traffic;
mod transpose;
mod windows;

pub use copy::copy_rows;
pub use map::MapKernel;
pub use pipeline::Pipeline;
pub use traffic::{TURN, Traffic, by_turns, read_ahead, read_ahead_by};
pub use windows::Windows;

use crate::isa::Isa;

/// Runs `kernel` compiled for `S`. Tables are handed out only where their instruction set was found.
#[inline(always)]
pub fn enter<S: Isa, R>(kernel: impl FnOnce(S) -> R) -> R {
    let isa = S::detect().expect("a kernel table was used on a CPU that cannot run it");
    isa.vectorize(
        #[inline(always)]
        move || kernel(isa),
    )
}
