//! Dequantizing by lookup. The general kernel works out what 16 codes give under each scale, so the bits are its own.

use core::ops::Range;

use narrowcast_simd::{Keys, PaletteKernel, Planes, Traffic, is_moderate};
use narrowcast_types::{DType, Factors, Output, Storage};

use crate::{Backend, Run};

/// Codes in a palette.
const CODES: usize = 16;
/// Palettes that are made in one call.
const BATCH: usize = 64;

/// A palette for each value of a byte, which is its *key*.
#[derive(Debug)]
pub struct Palettes {
    backend: Backend,
    kernel: PaletteKernel,
    types: [DType; 2],
    planes: Planes,
    /// Keys that can be looked up.
    usable: Range<usize>,
}

impl Palettes {
    /// How many it holds.
    pub const LEN: usize = 256;
    /// All keys, in order.
    pub const KEYS: &[u8; Self::LEN] = &{
        let (mut keys, mut key) = ([0; _], 0);
        while key < keys.len() {
            keys[key] = key as u8;
            key += 1;
        }
        keys
    };

    /// None as yet, from codes to values of these `types`, if the backend has a kernel for them.
    pub fn new(backend: Backend, types @ [from, to]: [DType; 2]) -> Option<Self> {
        let kernel = backend.table?.by_palette(from, to)?;
        Some(Self { backend, kernel, types, planes: [[[0; CODES]; Self::LEN]; 2], usable: 0..0 })
    }

    /// Makes the palettes of the keys from 0 on, one for each of the factors.
    pub fn fill(&mut self, Factors { scales, zeros, .. }: Factors<'_>) {
        let ([from, to], traffic) = (self.types.map(Storage::unpacked), &Traffic::of(0));
        let codes = [Self::KEYS.as_chunks::<CODES>().0[0]; BATCH];
        let mut values = [0; 2 * CODES * BATCH];
        for first in (0..scales.len()).step_by(BATCH) {
            let batch = first..scales.len().min(first + BATCH);
            let factors = Factors {
                scales: &scales[batch.clone()],
                zeros: zeros.map(|zeros| &zeros[batch]),
                group: CODES,
            };
            let count = CODES * factors.scales.len();
            let (src, dst) = (&codes.as_flattened()[..count], Output::new(&mut values[..2 * count]));
            self.backend.kernels.dequantize(Run { src, from, dst, to, count }, factors, traffic);
            // Dealing takes a cache line at least. What it takes past the factors is never looked up.
            let dealt = (count / CODES).next_multiple_of(4);
            let mut planes =
                self.planes.each_mut().map(|plane| Output::new(plane[first..][..dealt].as_flattened_mut()));
            self.backend.kernels.deal(&values[..2 * CODES * dealt], 1, &mut planes, traffic);
        }
        // Wider codes than the palette's are found by adding to its exponents.
        let works = |scale: &f32| from.dtype().bits() == 4 || (zeros.is_none() && is_moderate(scale.abs()));
        let first = scales.iter().position(works).unwrap_or(0);
        self.usable = first..first + scales[first..].iter().take_while(|scale| works(scale)).count();
    }

    /// Whether all these keys can be looked up.
    pub fn has(&self, keys: &[u8]) -> bool {
        let (low, high) = keys.iter().fold((u8::MAX, 0), |(low, high), &key| (key.min(low), key.max(high)));
        self.usable.contains(&low.into()) && self.usable.contains(&high.into())
    }

    /// Dequantizes groups of `group` codes, under keys that it [has](Self::has).
    pub fn dequantize(&self, run: Run<'_>, keys: &[u8], group: usize, traffic: &Traffic) {
        let keys = Keys { planes: &self.planes, keys, group };
        (self.kernel)((run.src, run.from), (run.dst, run.to), run.count, &keys, traffic);
    }
}
