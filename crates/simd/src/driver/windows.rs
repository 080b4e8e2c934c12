//! Walks equally spaced stretches of a buffer with one bounds check, and no call inside the loop.

use core::slice;

use crate::isa::MAX_BYTES;

/// The longest window.
const ROOM: usize = 8 * MAX_BYTES;

/// `count` stretches of `len` bytes, `step` apart, of which the last few may reach past the buffer.
#[derive(Clone, Copy)]
pub struct Windows<'a> {
    pub bytes: &'a [u8],
    pub start: usize,
    pub count: usize,
    pub step: usize,
    pub len: usize,
}

impl Windows<'_> {
    /// Calls `visit` with each window's index and bytes. What lies past the buffer reads as zero.
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(usize, &[u8])) {
        let mut padded;
        let (mut done, mut batch) = (0, self.inside());
        let mut next = self.bytes.as_ptr().wrapping_add(self.start);
        // The first pass takes all the windows inside the buffer, and each later pass a padded copy of one
        // more. So `visit` is compiled once, in a loop that no call forces to spill its registers.
        loop {
            for index in done..done + batch {
                // SAFETY: `inside` counted the windows that lie in the buffer, and `pad` checks `len`.
                visit(index, unsafe { slice::from_raw_parts(next, self.len) });
                next = next.wrapping_add(self.step);
            }
            done += batch;
            if done >= self.count {
                return;
            }
            padded = pad(self.bytes, self.start + done * self.step, self.len);
            (next, batch) = (padded.as_ptr(), 1);
        }
    }

    /// How many windows, from the first, lie wholly inside the buffer.
    #[inline(always)]
    fn inside(self) -> usize {
        let Some(slack) =
            self.bytes.len().checked_sub(self.len).and_then(|last| last.checked_sub(self.start))
        else {
            return 0;
        };
        match self.count.saturating_sub(1).checked_mul(self.step) {
            Some(reach) if reach <= slack => self.count,
            _ => slack / self.step + 1,
        }
    }
}

#[cold]
#[inline(never)]
fn pad(bytes: &[u8], start: usize, len: usize) -> [u8; ROOM] {
    let (mut padded, rest) = ([0; ROOM], bytes.get(start..).unwrap_or_default());
    padded[..len][..rest.len()].copy_from_slice(rest);
    padded
}
