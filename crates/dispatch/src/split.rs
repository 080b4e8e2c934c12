//! Taking interleaved channels and wide parts apart, and putting them together.

use narrowcast_kernels_split::{DEINTERLEAVE, INTERLEAVE, MOVE_PARTS};
use narrowcast_simd::driver::Part;
use narrowcast_types::{Error, Output, OutputRows, Rows};

use crate::self_test::{COUNT, Trial};
use crate::{Backend, Reader, Traffic};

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

    /// Copies the rows of each part to their places, a row of each part in turn. That suits wide parts. All have equally many.
    #[inline(always)]
    pub fn move_parts<'a>(self, parts: impl Iterator<Item = (Rows<'a>, OutputRows<'a>)>, reader: Reader) {
        /// The parts that take turns. Each is a stream that the hardware must follow.
        const GROUP: usize = 8;
        let Some(tier) = self.tier else {
            return parts.for_each(|(src, dst)| narrowcast_scalar::scatter_rows(src, dst));
        };
        let (mut group, mut count, mut rows) = ([Part::NONE; GROUP], 0, None);
        for (src, dst) in parts {
            assert!(*rows.get_or_insert(src.count) == src.count);
            if count == GROUP {
                MOVE_PARTS.get(tier)(&mut group, reader);
                count = 0;
            }
            (group[count], count) = (Part::new(src, dst), count + 1);
        }
        MOVE_PARTS.get(tier)(&mut group[..count], reader);
    }
}

pub fn self_test(trial @ &Trial { src, from, .. }: &Trial<'_>) -> Result<(), Error> {
    if from.is_packed() {
        return Ok(());
    }
    let size = from.size();
    for channels in 2..=4 {
        let len = COUNT / channels * size;
        trial.compare("SplitToSequence", (from, channels * len / size), &|backend, mut dst| {
            let mut outs =
                [0, 1, 2, 3].map(|channel| dst.take_front(if channel < channels { len } else { 0 }));
            backend.deinterleave(&src[..channels * len], size, &mut outs[..channels], &Traffic::cached());
        })?;
        trial.compare("Concat", (from, channels * len / size), &|backend, dst| {
            let parts = [0, 1, 2, 3].map(|channel| &src[channel % channels * len..][..len]);
            backend.interleave(&parts[..channels], size, dst, &Traffic::cached());
        })?;
    }
    // Two rows, whose parts change places.
    let (rows, cut) = (Rows::dense(src, COUNT / 2 * size), COUNT / 7 * size);
    trial.compare("Concat", (from, rows.count * rows.width / size), &|backend, dst| {
        let mut dst = OutputRows::dense(dst, rows.width);
        let parts =
            [cut..rows.width, 0..cut].map(|part| (rows.columns(part.clone()), dst.take_columns(part.len())));
        backend.move_parts(parts.into_iter(), Reader::PLAIN);
    })
}
