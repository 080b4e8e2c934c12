//! Interleaves channels that each have a buffer, writing the result once.

use narrowcast_types::Output;

use super::{Traffic, enter};
use crate::isa::{Isa, LINE, stream_in_16s, zip_channels};
use crate::lane::Lane;

/// Fills `dst` with an element of `size` bytes from each of `channels` in turn, where
/// [`are_channels`](super::are_channels) allows.
pub fn interleave<'o, S: Isa>(channels: &[&[u8]], size: usize, dst: Output<'o>, traffic: &Traffic<'o>) {
    fn of<'o, S: Isa, T: Lane>(channels: &[&[u8]], dst: Output<'o>, traffic: &Traffic<'o>) {
        match *channels {
            [a, b] => from_channels::<S, T, 2>([a, b], dst, traffic),
            [a, b, c] => from_channels::<S, T, 3>([a, b, c], dst, traffic),
            [a, b, c, d] => from_channels::<S, T, 4>([a, b, c, d], dst, traffic),
            _ => unreachable!("`are_channels` takes two to four"),
        }
    }
    match size {
        1 => of::<S, u8>(channels, dst, traffic),
        2 => of::<S, u16>(channels, dst, traffic),
        4 => of::<S, u32>(channels, dst, traffic),
        _ => of::<S, u64>(channels, dst, traffic),
    }
}

fn from_channels<'o, S: Isa, T: Lane, const N: usize>(
    channels: [&[u8]; N],
    mut dst: Output<'o>,
    traffic: &Traffic<'o>,
) {
    let (len, to, reader) = (channels[0].len(), dst.as_mut_ptr(), traffic.reader());
    assert!(len >= LINE && dst.len() == N * len && channels.iter().all(|channel| channel.len() == len));
    let stream = traffic.streams() && to.addr().is_multiple_of(16);
    enter(
        #[inline(always)]
        move |isa: S| {
            // The ragged end overlaps the whole registers. It goes first, because nothing may touch a streamed byte
            // before the fence.
            for (mut offset, stream) in [(len - S::BYTES, false), (0, stream)] {
                while offset <= len - S::BYTES {
                    let mut regs = [isa.splat(0u8); N];
                    for (reg, channel) in regs.iter_mut().zip(channels) {
                        reader.fetch(channel.as_ptr().wrapping_add(offset), S::BYTES);
                        // SAFETY: every channel has a register at `offset`.
                        *reg = unsafe { channel.as_ptr().add(offset).cast::<S::Reg>().read_unaligned() };
                    }
                    let regs = zip_channels::<S, T, N>(isa, regs);
                    // SAFETY: `dst` is as long as all the channels. If it streams, it starts at a multiple of 16, and
                    // stays borrowed until `traffic` has fenced.
                    unsafe {
                        let to = to.add(N * offset);
                        if stream {
                            write::<S, N>(isa, &regs, to, true)
                        } else {
                            write::<S, N>(isa, &regs, to, false)
                        }
                    }
                    offset += S::BYTES;
                }
            }
        },
    );
}

/// Stores what [`zip_channels`] gives. Storing each 16 bytes apart costs no more than the permutes that it saves.
///
/// # Safety
/// `to` has room for all the registers, and with `stream` is as [`stream_in_16s`] asks.
#[inline(always)]
unsafe fn write<S: Isa, const N: usize>(isa: S, regs: &[S::Reg; N], to: *mut u8, stream: bool) {
    for piece in 0..S::BYTES / 16 {
        for (index, reg) in regs.iter().enumerate() {
            let bytes = &bytemuck::bytes_of(reg)[16 * piece..][..16];
            // SAFETY: as the caller promises.
            unsafe {
                let to = to.add(16 * (piece * N + index));
                if stream {
                    stream_in_16s(isa, bytes, to)
                } else {
                    to.copy_from_nonoverlapping(bytes.as_ptr(), 16)
                }
            }
        }
    }
}
