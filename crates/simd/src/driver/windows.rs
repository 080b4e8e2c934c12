//! Walks equally spaced stretches of a buffer with one bounds check, and no call inside the loop.

use core::slice;

use narrowcast_types::Rows;

use crate::isa::MAX_BYTES;

/// The longest window that may reach past the buffer.
const ROOM: usize = 8 * MAX_BYTES;

/// `count` stretches of `len` bytes, `step` apart, of which the last few may reach past the buffer.
#[derive(Clone, Copy)]
pub struct Windows<'a> {
    first: *const u8,
    count: usize,
    step: usize,
    len: usize,
    /// How many, from the first, can be read where they lie.
    inside: usize,
    /// The buffer from the first window on. It is empty if each window lies within a row.
    rest: &'a [u8],
}

impl<'a> Windows<'a> {
    /// Each row, whole.
    #[inline(always)]
    pub fn of_rows(rows: &Rows<'a>) -> Self {
        let (count, step) = (rows.count, rows.stride as usize);
        Self { first: rows.address(0), count, step, len: rows.width, inside: count, rest: &[] }
    }

    /// Windows from the start of the first row on. It panics if they reach into gaps that may not be read.
    #[inline(always)]
    pub fn from_start_of(rows: &Rows<'a>, count: usize, step: usize, len: usize) -> Self {
        if step == rows.stride as usize && count <= rows.count && len <= rows.width {
            return Self { count, len, inside: count, ..Self::of_rows(rows) };
        }
        let (bytes, start) = rows.surroundings().expect("the caller has seen to gaps");
        let rest = &bytes[start..];
        let inside = match (rest.len().checked_sub(len), count.saturating_sub(1).checked_mul(step)) {
            (None, _) => 0,
            (Some(slack), Some(reach)) if reach <= slack => count,
            (Some(slack), _) => slack / step + 1,
        };
        Self { first: rest.as_ptr(), count, step, len, inside, rest }
    }

    /// Calls `visit` with each window's index and bytes. What lies past the buffer reads as zero.
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(usize, &[u8])) {
        let mut padded;
        let (mut done, mut batch, mut next) = (0, self.inside, self.first);
        // The first pass takes all the windows inside the buffer, and each later pass a padded copy of one
        // more. So `visit` is compiled once, in a loop that no call forces to spill its registers.
        loop {
            for index in done..done + batch {
                // SAFETY: the first `inside` windows can be read, and `pad` checks `len`.
                visit(index, unsafe { slice::from_raw_parts(next, self.len) });
                next = next.wrapping_add(self.step);
            }
            done += batch;
            if done >= self.count {
                return;
            }
            padded = pad(self.rest, done * self.step, self.len);
            (next, batch) = (padded.as_ptr(), 1);
        }
    }

    /// Like `for_each`, with four windows at a time. Windows of zeros make up the last four.
    ///
    /// It panics if a window is longer than two of the widest registers.
    #[inline(always)]
    pub fn for_each_four(self, mut visit: impl FnMut(usize, [&[u8]; 4])) {
        assert!(self.len <= ROOM / 4);
        let mut padded;
        let (mut done, mut batch, mut next, mut step) = (0, self.inside / 4, self.first, self.step);
        loop {
            for index in done..done + batch {
                // SAFETY: the first `inside` windows can be read, and a padded one fits its quarter, as asserted above.
                let window = |place: usize| unsafe {
                    slice::from_raw_parts(next.wrapping_add(place * step), self.len)
                };
                visit(index, [window(0), window(1), window(2), window(3)]);
                next = next.wrapping_add(step.wrapping_mul(4));
            }
            done += batch;
            if 4 * done >= self.count {
                return;
            }
            padded = self.pad_four(4 * done);
            (next, step, batch) = (padded.as_ptr(), ROOM / 4, 1);
        }
    }

    /// The windows from `first` on, each in a quarter of the room.
    #[cold]
    #[inline(never)]
    fn pad_four(self, first: usize) -> [u8; ROOM] {
        let mut padded = [0; ROOM];
        for (index, room) in (first..self.count).zip(padded.chunks_exact_mut(ROOM / 4)) {
            let bytes = match index < self.inside {
                // SAFETY: the first `inside` windows can be read.
                true => unsafe {
                    slice::from_raw_parts(self.first.wrapping_add(index * self.step), self.len)
                },
                false => self.rest.get(index * self.step..).unwrap_or_default(),
            };
            room[..self.len][..bytes.len()].copy_from_slice(bytes);
        }
        padded
    }
}

#[cold]
#[inline(never)]
fn pad(bytes: &[u8], start: usize, len: usize) -> [u8; ROOM] {
    let (mut padded, rest) = ([0; ROOM], bytes.get(start..).unwrap_or_default());
    padded[..len][..rest.len()].copy_from_slice(rest);
    padded
}
