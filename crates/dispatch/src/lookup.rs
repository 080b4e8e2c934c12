//! Dequantizing by lookup. A table holds what 16 codes give under one scale.

use core::ops::Range;

use narrowcast_kernels_scaled::{
    Keys, LookupKernel, Planes, TablesKernel, blocks, dequantize_by_lookup, is_moderate,
};
use narrowcast_types::{DType, Factors, Output, Run, Storage};

use crate::{Backend, Traffic, conversion};

/// Codes in a table.
const CODES: usize = 16;

/// A table for each value of a byte, which is its *key*.
#[derive(Debug)]
pub struct LookupTables {
    kernels: (TablesKernel, LookupKernel),
    from: DType,
    /// What the codes stand for.
    values: [f32; CODES],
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
    pub fn new(backend: Backend, [from, to]: [DType; 2], group: usize) -> Option<Self> {
        let kernels = dequantize_by_lookup(backend.tier?, [from, to], group)?;
        let mut values = [0.0; CODES];
        let (src, dst) = (&Self::KEYS[..CODES], Output::new(bytemuck::cast_slice_mut(&mut values)));
        let run =
            Run { src, from: Storage::unpacked(from), dst, to: Storage::onnx(DType::F32), count: CODES };
        conversion(from, DType::F32).apply(backend, run, &Traffic::cached());
        Some(Self { kernels, from, values, planes: [[[0; CODES]; Self::LEN]; 2], usable: 0..0 })
    }

    /// Whether [`Backend::dequantize`] is faster without them, where there are no zero points.
    pub fn are_needless(backend: Backend, types: [DType; 2], group: usize) -> bool {
        backend.tier.is_some_and(|tier| blocks::makes_own_tables(tier, types, group))
    }

    /// Makes the tables of the keys from 0 on, one for each of the factors.
    pub fn fill(&mut self, factors @ Factors { scales, zeros, .. }: Factors<'_>) {
        assert!(scales.len() <= Self::LEN);
        self.kernels.0(&self.values, &factors, &mut self.planes);
        self.usable = 0..scales.len();
        if self.from.bits() > 4 {
            // Wider codes than the table's are found by adding to its exponents.
            let works = |scale: &f32| zeros.is_none() && is_moderate(scale.abs());
            let first = scales.iter().position(works).unwrap_or(0);
            self.usable = first..first + scales[first..].iter().take_while(|scale| works(scale)).count();
        }
    }

    /// Whether all these keys can be looked up.
    pub fn has(&self, keys: &[u8]) -> bool {
        if self.usable.len() == Self::LEN {
            return true;
        }
        let (low, high) = keys.iter().fold((u8::MAX, 0), |(low, high), &key| (key.min(low), key.max(high)));
        self.usable.contains(&low.into()) && self.usable.contains(&high.into())
    }

    /// Dequantizes groups of `group` codes, under keys that it [has](Self::has).
    pub fn dequantize<'o>(&self, run: Run<'_, 'o>, keys: &[u8], group: usize, traffic: &Traffic<'o>) {
        let keys = Keys { planes: &self.planes, keys, group };
        self.kernels.1(run, &keys, traffic);
    }
}
