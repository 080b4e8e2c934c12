//! The roofline, which no kernel can beat: it reads a case's input and writes its output at full vector width, computing nothing.

use std::hint::black_box;
use std::time::Instant;

use pulp::{Arch, Simd, WithSimd};

const LINE: usize = 64;
const AHEAD: usize = 4096;

#[derive(Clone, Copy)]
struct Mode {
    prefetch: bool,
    stream: bool,
}

type Loop = fn(&[u8], &mut [u8], Mode) -> u64;

/// A loop for each count of lines read and written in a step, with the share of them that it writes.
const LOOPS: &[(f32, Loop)] = &[
    step::<8, 0>(),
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

/// The loop nearest to these buffers' sizes, with whichever of prefetching and streaming stores, both or
/// neither, is fastest on them.
///
/// Both buffers start a cache line. What the steps leave over at their ends is left out, in the roofline's favour.
pub fn fastest(src: &[u8], dst: &mut [u8]) -> impl Fn(&[u8], &mut [u8]) -> u64 + use<> {
    let written = dst.len() as f32 / (src.len() + dst.len()) as f32;
    let &(_, run) =
        LOOPS.iter().min_by(|a, b| (a.0 - written).abs().total_cmp(&(b.0 - written).abs())).unwrap();
    let modes = [false, true].map(|prefetch| [false, true].map(|stream| Mode { prefetch, stream }));
    let mut time = |mode| {
        let start = Instant::now();
        black_box(run(src, dst, mode));
        start.elapsed()
    };
    let mode = modes.into_iter().flatten().min_by_key(|&mode| (0..7).map(|_| time(mode)).min()).unwrap();
    move |src, dst| run(src, dst, mode)
}

struct Steps<'a, const READ: usize, const WRITTEN: usize> {
    src: &'a [u8],
    dst: &'a mut [u8],
    mode: Mode,
}

impl<const READ: usize, const WRITTEN: usize> WithSimd for Steps<'_, READ, WRITTEN> {
    type Output = u64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> u64 {
        let per_line = LINE / size_of::<S::u64s>();
        let (src, _) = S::as_simd_u64s(bytemuck::cast_slice(&self.src[..self.src.len() & !7]));
        let whole = self.dst.len() & !7;
        let (mut dst, _) = S::as_mut_simd_u64s(bytemuck::cast_slice_mut(&mut self.dst[..whole]));
        let mut seen = simd.splat_u64s(0);
        for step in src.chunks_exact(READ * per_line) {
            let mut sum = step[0];
            for (index, vector) in step.iter().enumerate() {
                if self.mode.prefetch && index % per_line == 0 {
                    hints::prefetch(std::ptr::from_ref(vector).wrapping_byte_add(AHEAD));
                }
                sum = simd.or_u64s(sum, *vector);
            }
            let Some(results) = dst.split_off_mut(..WRITTEN * per_line) else { break };
            for result in results {
                if self.mode.stream { hints::stream(result, sum) } else { *result = sum }
            }
            seen = simd.or_u64s(seen, sum);
        }
        hints::fence();
        bytemuck::cast_slice::<_, u64>(&[seen]).iter().fold(0, |all, lane| all | lane)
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
