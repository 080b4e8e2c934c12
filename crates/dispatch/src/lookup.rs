//! Dequantizing by lookup. The general kernel works out what 16 codes give under each scale, so the bits are its own.

use core::ops::Range;

use narrowcast_kernels_scaled::{
    Keys, LookupKernel, Planes, dequantize_by_lookup, is_moderate, shortest_group,
};
use narrowcast_types::{DType, Factors, Output, Run, Storage};

use crate::{Backend, LINE, Traffic};

/// Codes in a table.
const CODES: usize = 16;
/// Tables that are made in one call.
const BATCH: usize = 64;

/// A table for each value of a byte, which is its *key*.
#[derive(Debug)]
pub struct LookupTables {
    backend: Backend,
    kernel: LookupKernel,
    types: [DType; 2],
    planes: Planes,
    /// Keys that can be looked up.
    usable: Range<usize>,
}

impl LookupTables {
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

    /// None as yet, from codes to values of these `types`, if the backend has a kernel for such a `group`.
    pub fn new(backend: Backend, types @ [from, to]: [DType; 2], group: usize) -> Option<Self> {
        let kernel =
            dequantize_by_lookup(backend.tier?, from, to).filter(|_| group >= shortest_group(from))?;
        Some(Self { backend, kernel, types, planes: [[[0; CODES]; Self::LEN]; 2], usable: 0..0 })
    }

    /// Makes the tables of the keys from 0 on, one for each of the factors.
    pub fn fill(&mut self, Factors { scales, zeros, .. }: Factors<'_>) {
        let [from, to] = self.types.map(Storage::unpacked);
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
            self.backend.dequantize(Run { src, from, dst, to, count }, factors, &Traffic::cached());
            // Deinterleaving takes a cache line at least. What it takes past the factors is never looked up.
            let room = count.next_multiple_of(LINE);
            // Shuffles look up bytes, so the low bytes of the values go to one plane and the high bytes to another.
            let mut planes = self
                .planes
                .each_mut()
                .map(|plane| Output::new(&mut plane[first..].as_flattened_mut()[..room]));
            self.backend.deinterleave(&values[..2 * room], 1, &mut planes, &Traffic::cached());
        }
        // Wider codes than the table's are found by adding to its exponents.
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
    pub fn dequantize<'o>(&self, run: Run<'_, 'o>, keys: &[u8], group: usize, traffic: &Traffic<'o>) {
        let keys = Keys { planes: &self.planes, keys, group };
        (self.kernel)(run, &keys, traffic);
    }
}
