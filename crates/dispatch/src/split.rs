//! Taking interleaved channels apart.

use narrowcast_kernels_split::DEINTERLEAVE;
use narrowcast_types::Output;

use crate::{Backend, Traffic};

impl Backend {
    /// Gives each output one element of `size` bytes in turn, where [`can_deinterleave`](crate::can_deinterleave)
    /// allows.
    pub fn deinterleave<'o>(self, src: &[u8], size: usize, outs: &mut [Output<'o>], traffic: &Traffic<'o>) {
        match self.tier {
            Some(tier) => DEINTERLEAVE.get(tier)(src, size, outs, traffic),
            None => narrowcast_scalar::deinterleave(src, size, outs),
        }
    }
}
