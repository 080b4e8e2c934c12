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
        let is_repaid = scales_are_keys || grid.block_len() >= PAYBACK;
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
        Some(Self { tables, held: (!scales_are_keys).then_some(0..0) })
    }

    /// The keys of the first of `blocks`, unless a scale among them needs the general kernel.
    pub fn get<'a>(
        &'a mut self,
        stored: &Stored<'a>,
        decoded: &mut Decoded,
        blocks: &Range<usize>,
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
        self.tables.has(keys).then_some((&self.tables, keys))
    }
}
