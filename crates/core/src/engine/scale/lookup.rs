//! Gives blocks their lookup tables, where making those costs little beside what they save.

use core::ops::Range;

use narrowcast_dispatch::{Backend, LookupTables};

use super::factors::{Decoded, HELD, Stored};
use super::grid::Grid;
use crate::{DType, TensorView};

/// A table costs as much as 16 elements, so it must serve many more.
const PAYBACK: usize = 128;

pub struct Lookup {
    tables: LookupTables,
    /// The blocks that have a table each. Scales of one byte need no such thing, as they are the keys.
    held: Option<Range<usize>>,
    /// The keys of a row, several times over.
    repeated: [u8; HELD],
}

impl Lookup {
    /// For dequantizing `len` elements between `types`.
    pub fn new(
        backend: Backend,
        types: [DType; 2],
        grid: &Grid,
        stored: &Stored<'_>,
        len: usize,
    ) -> Option<Self> {
        let storage = stored.scales.storage;
        let scales_are_keys = storage.bits() == 8 && stored.zeros.is_none() && stored.scales.is_contiguous();
        let is_needless =
            stored.zeros.is_none() && LookupTables::are_needless(backend, types, grid.block_cols);
        let is_repaid = scales_are_keys || (grid.block_len() >= PAYBACK && !is_needless);
        if !is_repaid || len < PAYBACK * LookupTables::LEN {
            return None;
        }
        let mut tables = LookupTables::new(backend, types, grid.block_cols)?;
        if scales_are_keys {
            let scales = &TensorView::flat(LookupTables::KEYS, storage, LookupTables::LEN);
            tables.fill(Decoded::new(backend).get(
                &Stored { scales, first: 0, ..*stored },
                0..LookupTables::LEN,
                1,
            ));
        }
        Some(Self { tables, held: (!scales_are_keys).then_some(0..0), repeated: [0; _] })
    }

    /// The keys of the first of `blocks`, unless a scale among them needs the general kernel. Where several whole `rows`
    /// lie in these blocks, the keys are repeated for as many of those as fit, which saves a kernel call for each.
    pub fn get<'a>(
        &'a mut self,
        stored: &Stored<'a>,
        decoded: &mut Decoded,
        (blocks, rows): (&Range<usize>, usize),
    ) -> Option<(&'a LookupTables, &'a [u8])> {
        let keys = match &mut self.held {
            None => {
                &stored.scales.contiguous_bytes()?[blocks.start - stored.first..][..blocks.len().min(HELD)]
            }
            Some(held) => {
                let len = blocks.len().min(LookupTables::LEN);
                if blocks.start < held.start || blocks.start + len > held.end {
                    *held = blocks.start
                        ..(blocks.start + LookupTables::LEN).min(stored.first + stored.scales.len());
                    self.tables.fill(decoded.get(stored, held.clone(), 1));
                }
                &LookupTables::KEYS[blocks.start - held.start..][..len]
            }
        };
        if !self.tables.has(keys) {
            return None;
        }
        if rows == 1 || keys.len() < blocks.len() {
            return Some((&self.tables, keys));
        }
        let repeated = &mut self.repeated[..rows.min(HELD / keys.len()) * keys.len()];
        repeated.chunks_exact_mut(keys.len()).for_each(|row| row.copy_from_slice(keys));
        Some((&self.tables, repeated))
    }
}
