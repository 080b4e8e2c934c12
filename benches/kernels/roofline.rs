//! The roofline, which no kernel can beat: it reads a case's input and writes its output at full vector width, computing nothing.

use std::hint::black_box;

use pulp::{Arch, Simd, WithSimd};

const LINE: usize = 64;
/// The bytes that are prefetched ahead, over all streams.
const AHEAD: usize = 4096;
/// The bytes whose pages share a line of the page table, which one prefetch brings in for streaming stores.
const PAGES: usize = 32 << 10;
/// The lines that are moved in one stream before the next has its turn.
const TURN: usize = 8;

#[derive(Clone, Copy)]
struct Mode {
    prefetch: bool,
    /// Whether the stores bypass the cache.
    stream: bool,
    /// How many parts of the buffers it works on by turns.
    parts: usize,
}

type Loop = fn(&[u8], &mut [u8], Mode) -> usize;

/// A loop for each count of lines read and written in a step, with the share of them that it writes.
const LOOPS: &[(f32, Loop)] = &[
    step::<8, 0>(),
    step::<32, 1>(),
    step::<8, 1>(),
    step::<16, 3>(),
    step::<4, 1>(),
    step::<3, 1>(),
    step::<2, 1>(),
    step::<1, 1>(),
    step::<1, 2>(),
    step::<1, 4>(),
    step::<3, 16>(),
    step::<1, 8>(),
];

const fn step<const READ: usize, const WRITTEN: usize>() -> (f32, Loop) {
    let run: Loop = |src, dst, mode| Arch::new().dispatch(Steps::<READ, WRITTEN> { src, dst, mode });
    (WRITTEN as f32 / (READ + WRITTEN) as f32, run)
}

/// The loop nearest to buffers of these sizes, in each way that may be the fastest: plain, with prefetching, and with
/// prefetching in four parts by turns. Each comes with and without streaming stores, if it writes.
///
/// Both buffers start a cache line. A loop stops near the end of either, and returns how many bytes it has moved.
pub fn loops(read: usize, written: usize) -> Vec<impl Fn(&[u8], &mut [u8]) -> usize + Copy> {
    let share = written as f32 / (read + written) as f32;
    let &(nearest, run) =
        LOOPS.iter().min_by(|a, b| (a.0 - share).abs().total_cmp(&(b.0 - share).abs())).unwrap();
    // A loop pays for writing back what the one before left in the cache. So the fastest come after another that streams.
    [false, true]
        .into_iter()
        .flat_map(|stream| {
            [(false, 1), (true, 1), (true, 4)].map(|(prefetch, parts)| Mode { prefetch, stream, parts })
        })
        .filter(|mode| nearest > 0.0 || !mode.stream)
        .map(|mode| move |src: &[u8], dst: &mut [u8]| run(src, dst, mode))
        .collect()
}

struct Steps<'a, const READ: usize, const WRITTEN: usize> {
    src: &'a [u8],
    dst: &'a mut [u8],
    mode: Mode,
}

impl<const READ: usize, const WRITTEN: usize> WithSimd for Steps<'_, READ, WRITTEN> {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        let per_line = LINE / size_of::<S::u64s>();
        let (src, _) = S::as_simd_u64s(bytemuck::cast_slice(&self.src[..self.src.len() & !7]));
        let whole = self.dst.len() & !7;
        let (dst, _) = S::as_mut_simd_u64s(bytemuck::cast_slice_mut(&mut self.dst[..whole]));
        let (Mode { prefetch, stream, parts }, steps) = (self.mode, TURN.div_ceil(READ));
        let (read, written) = (steps * READ * per_line, steps * WRITTEN * per_line);
        let most = (src.len() / read).min(dst.len().checked_div(written).unwrap_or(usize::MAX)) / parts;
        // The parts are fastest if they lie whole quarters of a page apart, but not whole pages.
        let is_staggered = |turns: &usize| matches!(turns * steps * READ * LINE % 4096, 1024 | 2048 | 3072);
        let turns = (1..=most).rev().find(is_staggered).unwrap_or(most);
        let mut seen = simd.splat_u64s(0);
        for turn in 0..turns {
            // In order, the parts would look like a stride, and the hardware would fetch beyond them.
            for place in [0, 2, 1, 3][..parts].iter().map(|part| part * turns + turn) {
                let mut dst = &mut dst[place * written..][..written];
                if prefetch && stream && dst.as_ptr().addr() % PAGES < size_of_val(dst) {
                    hints::prefetch(dst.as_ptr().wrapping_byte_add(2 * PAGES));
                }
                for step in src[place * read..][..read].chunks_exact(READ * per_line) {
                    let mut sum = step[0];
                    for (index, vector) in step.iter().enumerate() {
                        if prefetch && index % per_line == 0 {
                            hints::prefetch(std::ptr::from_ref(vector).wrapping_byte_add(AHEAD / parts));
                        }
                        sum = simd.or_u64s(sum, *vector);
                    }
                    for result in dst.split_off_mut(..WRITTEN * per_line).unwrap() {
                        if stream { hints::stream(result, sum) } else { *result = sum }
                    }
                    seen = simd.or_u64s(seen, sum);
                }
            }
        }
        hints::fence();
        black_box(seen);
        parts * turns * steps * (READ + WRITTEN) * LINE
    }
}

#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code, reason = "a roofline without these would be too low to mean anything")]
mod hints {
    use std::arch::x86_64::*;

    use bytemuck::{Pod, cast};

    #[inline(always)]
    pub fn prefetch<T>(address: *const T) {
        // SAFETY: a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
    }

    #[inline(always)]
    pub fn stream<T: Pod>(to: &mut T, value: T) {
        // SAFETY: pulp picked vectors of this size because the CPU has them. The buffer starts a line, so
        // they are aligned, and `fence` runs before it is used again.
        unsafe {
            match size_of::<T>() {
                64 => _mm512_stream_si512(std::ptr::from_mut(to).cast(), cast(value)),
                32 => _mm256_stream_si256(std::ptr::from_mut(to).cast(), cast(value)),
                _ => *to = value,
            }
        }
    }

    pub fn fence() {
        // SAFETY: SSE is part of x86-64.
        unsafe { _mm_sfence() }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod hints {
    pub fn prefetch<T>(_: *const T) {}

    pub fn stream<T>(to: &mut T, value: T) {
        *to = value;
    }

    pub fn fence() {}
}
