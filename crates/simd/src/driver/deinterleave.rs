//! Copies interleaved channels to a buffer each, reading the source once.

use narrowcast_types::Output;

use super::{Traffic, enter, store};
use crate::isa::{Isa, LINE};
use crate::lane::Lane;

/// Whether [`deinterleave`] and its inverse take this many channels of `len` bytes each, with elements of `size` bytes.
#[inline]
pub fn are_channels(channels: usize, len: usize, size: usize) -> bool {
    matches!((channels, size), (2..=4, 1 | 2 | 4 | 8)) && len >= LINE
}

/// Gives element `i` of `src` to output `i % outs.len()`, and so fills them all. It leaves `outs` empty.
pub fn deinterleave<'o, S: Isa>(src: &[u8], size: usize, outs: &mut [Output<'o>], traffic: &Traffic<'o>) {
    fn of<'o, S: Isa, T: Lane>(src: &[u8], outs: &mut [Output<'o>], traffic: &Traffic<'o>) {
        match outs {
            [a, b] => into_channels::<S, T, 2>(src, [a, b], traffic),
            [a, b, c] => into_channels::<S, T, 3>(src, [a, b, c], traffic),
            [a, b, c, d] => into_channels::<S, T, 4>(src, [a, b, c, d], traffic),
            _ => unreachable!("`are_channels` takes two to four channels"),
        }
    }
    match size {
        1 => of::<S, u8>(src, outs, traffic),
        2 => of::<S, u16>(src, outs, traffic),
        4 => of::<S, u32>(src, outs, traffic),
        _ => of::<S, u64>(src, outs, traffic),
    }
}

fn into_channels<'o, S: Isa, T: Lane, const N: usize>(
    src: &[u8],
    outs: [&mut Output<'o>; N],
    traffic: &Traffic<'o>,
) {
    let len = src.len() / N;
    assert!(len >= LINE && outs.iter().all(|out| out.len() == len));
    // Taking the bytes out of the list keeps the caller from touching them before the fence.
    let (outs, reader) = (outs.map(|out| out.take_front(len).as_mut_ptr()), traffic.reader());
    let gap = outs[0].align_offset(LINE) / T::BYTES * T::BYTES;
    let stream = traffic.streams() && outs.iter().all(|out| (out.addr() + gap).is_multiple_of(LINE));
    enter(
        #[inline(always)]
        move |isa: S| {
            // The two ends overlap the aligned lines between them. They go first, because nothing may touch
            // a streamed byte before the fence.
            for (start, bytes, stream) in
                [(0, LINE, false), (len - LINE, LINE, false), (gap, len - gap, stream)]
            {
                let lines = src[N * start..][..N * bytes].chunks_exact(N * LINE);
                for (line, offset) in lines.zip((start..).step_by(LINE)) {
                    reader.fetch(line.as_ptr(), N * LINE);
                    // SAFETY: `src` has a line for each output at `offset`, so each output has room for one.
                    // They stream only from the start of a line, and `traffic` fences.
                    unsafe { write_lines::<S, T, N>(isa, line, outs, offset, stream) }
                }
            }
        },
    );
}

/// Writes each line whole before the next, so that streaming stores can combine.
///
/// # Safety
/// Each of `outs` has room for a line at `offset`, and with `stream` that is as [`Isa::stream`] asks.
#[inline(always)]
unsafe fn write_lines<S: Isa, T: Lane, const N: usize>(
    isa: S,
    src: &[u8],
    outs: [*mut u8; N],
    offset: usize,
    stream: bool,
) {
    let mut parts = [[isa.splat(0u8); N]; LINE / 16];
    let parts = &mut parts[..LINE / S::BYTES];
    for (index, part) in parts.iter_mut().enumerate() {
        *part = isa.load_channels::<T, N>(&src[index * N * S::BYTES..]);
    }
    for (channel, out) in outs.into_iter().enumerate() {
        for (index, part) in parts.iter().enumerate() {
            // SAFETY: as the caller promises.
            unsafe { store(isa, part[channel], out.add(offset + index * S::BYTES), stream) }
        }
    }
}
