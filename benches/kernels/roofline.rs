//! The roofline, which no kernel can beat: it reads a case's input and writes its output at full vector width, computing nothing.

use std::hint::black_box;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use pulp::{Arch, Simd, WithSimd};

const LINE: usize = 64;
const PAGE: usize = 4096;
/// The bytes whose pages share a line of the page table, which one prefetch brings in for streaming stores.
const PAGES: usize = 8 * PAGE;
/// The lines that are read from one part of the input before the next has its turn.
const TURN: usize = 4;
/// The ways to read that may be the fastest: how many parts take turns, and how many bytes are prefetched ahead in each.
const READINGS: [(usize, usize); 8] =
    [(1, 0), (1, 4096), (1, 8192), (2, 0), (2, 4096), (4, 128), (8, 128), (8, 512)];

#[derive(Clone, Copy)]
struct Mode {
    parts: usize,
    ahead: usize,
    /// Whether the stores bypass the cache.
    stream: bool,
}

type Loop = fn(&[u8], &mut [u8], Mode) -> usize;

/// A loop for each count of lines that are written in so many turns, with the share of its bytes that it writes.
const LOOPS: &[(f32, Loop)] = &[
    writing::<0, 1>(),
    writing::<1, 8>(),
    writing::<1, 2>(),
    writing::<3, 4>(),
    writing::<1, 1>(),
    writing::<4, 3>(),
    writing::<2, 1>(),
    writing::<4, 1>(),
    writing::<8, 1>(),
    writing::<16, 1>(),
    writing::<21, 1>(),
    writing::<32, 1>(),
];

const fn writing<const LINES: usize, const TURNS: usize>() -> (f32, Loop) {
    let run: Loop = |src, dst, mode| Arch::new().dispatch(Steps::<LINES, TURNS> { src, dst, mode });
    (LINES as f32 / (TURNS * TURN + LINES) as f32, run)
}

/// The loop nearest to buffers of these sizes, for each of the [`READINGS`]. Each comes with and without streaming stores,
/// if it writes.
///
/// Both buffers start a cache line. A loop stops near the end of either, and returns how many bytes it has moved.
pub fn loops(read: usize, written: usize) -> Vec<impl Fn(&[u8], &mut [u8]) -> usize + Copy> {
    let share = written as f32 / (read + written) as f32;
    let &(nearest, run) =
        LOOPS.iter().min_by(|a, b| (a.0 - share).abs().total_cmp(&(b.0 - share).abs())).unwrap();
    [false, true]
        .into_iter()
        .flat_map(|stream| READINGS.map(|(parts, ahead)| Mode { parts, ahead, stream }))
        .filter(|mode| nearest > 0.0 || !mode.stream)
        .map(|mode| move |src: &[u8], dst: &mut [u8]| run(src, dst, mode))
        .collect()
}

/// A step is `TURNS` turns in each part, after the last of which it writes `LINES` lines.
struct Steps<'a, const LINES: usize, const TURNS: usize> {
    src: &'a [u8],
    dst: &'a mut [u8],
    mode: Mode,
}

impl<const LINES: usize, const TURNS: usize> WithSimd for Steps<'_, LINES, TURNS> {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        let per_line = LINE / size_of::<S::u64s>();
        let (src, _) = S::as_simd_u64s(bytemuck::cast_slice(&self.src[..self.src.len() & !7]));
        let whole = self.dst.len() & !7;
        let (dst, _) = S::as_mut_simd_u64s(bytemuck::cast_slice_mut(&mut self.dst[..whole]));
        let (Mode { parts, ahead, stream }, read, written) = (self.mode, TURN * per_line, LINES * per_line);
        // The parts are fastest if they reach new pages at different times. A long input can spare the turns for that.
        let most = src.len() / read / parts;
        let is_staggered = |turns: &usize| parts == 1 || turns * TURN * LINE % PAGE == PAGE / 8;
        let apart = (most - most / 64..=most).rev().find(is_staggered).unwrap_or(most);
        let steps = (apart / TURNS).min(dst.len().checked_div(parts * written).unwrap_or(usize::MAX));
        let mut seen = simd.splat_u64s(0);
        // In order, the parts would look like a stride, and the hardware would fetch beyond them.
        let order = if parts > 2 { &[0, 2, 1, 3, 4, 6, 5, 7][..parts] } else { &[0, 1][..parts] };
        for turn in 0..steps * TURNS {
            for part in order {
                let src = &src[(part * apart + turn) * read..][..read];
                if ahead > 0 {
                    (0..TURN).for_each(|line| {
                        hints::prefetch(src.as_ptr().wrapping_byte_add(ahead + line * LINE))
                    });
                }
                let mut sum = src[0];
                for vector in &src[1..] {
                    // LLVM may load the lines backwards, which hinders the hardware in following them.
                    compiler_fence(SeqCst);
                    sum = simd.or_u64s(sum, *vector);
                }
                seen = simd.or_u64s(seen, sum);
                if turn % TURNS < TURNS - 1 {
                    continue;
                }
                let dst = &mut dst[(part * steps + turn / TURNS) * written..][..written];
                if ahead > 0 && stream && dst.as_ptr().addr() % PAGES < size_of_val(dst) {
                    hints::prefetch(dst.as_ptr().wrapping_byte_add(2 * PAGES));
                }
                for result in dst {
                    if stream { hints::stream(result, sum) } else { *result = sum }
                }
            }
        }
        hints::fence();
        black_box(seen);
        parts * steps * (TURNS * TURN + LINES) * LINE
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
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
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
