//! The loops that move bytes. Each checks its bounds once and then works through pointers.

mod appender;
mod blocks;
mod copy;
mod deinterleave;
mod every_other;
mod groups;
mod indexed;
mod interleave;
mod lookahead;
mod map;
mod packing;
mod pipeline;
mod policy;
mod reader;
mod scratch;
mod tail;
mod traffic;
mod volume;
mod windows;

use core::hint::black_box;
use core::mem::MaybeUninit;

pub use appender::Appender;
pub use blocks::Blocks;
pub use copy::{Part, copy_rows, move_parts, move_rows_apart};
pub use deinterleave::{are_channels, deinterleave};
pub use groups::{Groups, Shared};
pub use indexed::IndexedRun;
pub use interleave::interleave;
pub use lookahead::{Follower, Lookahead};
pub use map::MapKernel;
pub use pipeline::{Pipeline, Route, Shortcut};
pub use policy::{Pace, Policy};
pub use reader::{Reader, STREAMS, stagger};
pub use scratch::Scratch;
pub use traffic::Traffic;
pub use volume::Volume;
pub use windows::Windows;

use crate::isa::{Dot, Isa};

/// Runs `kernel` compiled for `S`. It panics on a CPU that lacks the instruction set.
#[inline(always)]
pub fn enter<S: Isa, R>(kernel: impl FnOnce(S) -> R) -> R {
    let isa = S::detect().expect("a kernel was called on a CPU that cannot run it");
    isa.vectorize(
        #[inline(always)]
        move || {
            align_stack::<S>();
            kernel(isa)
        },
    )
}

/// Like [`enter`], with an instruction for dot products.
#[inline(always)]
pub fn enter_dot<D: Dot, R>(kernel: impl FnOnce(D) -> R) -> R {
    let dot = D::detect().expect("a kernel was called on a CPU that cannot run it");
    dot.vectorize(
        #[inline(always)]
        move || {
            align_stack::<D::Isa>();
            kernel(dot)
        },
    )
}

/// LLVM aligns the stack only for a variable, and not for the registers that it spills. In some runs of a program one of
/// those would then straddle two pages, which halves the speed of its loop.
#[inline(always)]
fn align_stack<S: Isa>() {
    if const { S::BYTES > 16 } {
        black_box(&MaybeUninit::<S::Reg>::uninit());
    }
}

/// # Safety
/// `to` has room for a register, and with `stream` is as [`Isa::stream`] asks.
#[inline(always)]
unsafe fn store<S: Isa>(isa: S, reg: S::Reg, to: *mut u8, stream: bool) {
    // SAFETY: as the caller promises.
    unsafe { if stream { isa.stream(reg, to, S::BYTES) } else { to.cast::<S::Reg>().write_unaligned(reg) } }
}
