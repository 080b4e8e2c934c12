//! Taking interleaved channels apart, and putting them together.

use narrowcast_kernels_split::{DEINTERLEAVE, INTERLEAVE};
use narrowcast_types::Output;

use crate::{Backend, Traffic};

impl Backend {
    /// Gives each output one element of `size` bytes in turn, where [`are_channels`](crate::are_channels)
    /// allows.
    pub fn deinterleave<'o>(self, src: &[u8], size: usize, outs: &mut [Output<'o>], traffic: &Traffic<'o>) {
        match self.tier {
            Some(tier) => DEINTERLEAVE.get(tier)(src, size, outs, traffic),
            None => narrowcast_scalar::deinterleave(src, size, outs),
        }
    }

    /// The inverse of [`deinterleave`](Self::deinterleave).
    pub fn interleave<'o>(self, channels: &[&[u8]], size: usize, dst: Output<'o>, traffic: &Traffic<'o>) {
        match self.tier {
            Some(tier) => INTERLEAVE.get(tier)(channels, size, dst, traffic),
            None => narrowcast_scalar::interleave(channels, size, dst),
        }
    }
}
