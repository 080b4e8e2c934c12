//! Gives blocks their palettes, where making those costs little beside what they save.

use alloc::boxed::Box;
use core::ops::Range;

use narrowcast_dispatch::{Backend, Palettes};

use super::factors::{Decoded, HELD, Stored};
use super::grid::Grid;
use crate::{DType, TensorView};

/// A palette costs as much as 16 elements, so it must serve many more.
const PAYBACK: usize = 128;

pub struct Keyed {
    palettes: Box<Palettes>,
    /// The blocks that have a palette each. Scales of one byte need no such thing, as they are the keys.
    held: Option<Range<usize>>,
}

impl Keyed {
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
        if !is_repaid || len < PAYBACK * Palettes::LEN || grid.block_cols < 16 {
            return None;
        }
        let mut palettes = Box::new(Palettes::new(backend, types)?);
        if scales_are_keys {
            let scales = &TensorView::contiguous(Palettes::KEYS, storage, &[Palettes::LEN]);
            palettes.fill(Decoded::new(backend).get(
                &Stored { scales, first: 0, ..*stored },
                0..Palettes::LEN,
                1,
            ));
        }
        Some(Self { palettes, held: (!scales_are_keys).then_some(0..0) })
    }

    /// The keys of the first of `blocks`, unless a scale among them needs the general kernel.
    pub fn get<'a>(
        &'a mut self,
        stored: &Stored<'a>,
        decoded: &mut Decoded,
        blocks: &Range<usize>,
    ) -> Option<(&'a Palettes, &'a [u8])> {
        let keys = match &mut self.held {
            None => {
                &stored.scales.contiguous_bytes()?[blocks.start - stored.first..][..blocks.len().min(HELD)]
            }
            Some(held) => {
                let len = blocks.len().min(Palettes::LEN);
                if blocks.start < held.start || blocks.start + len > held.end {
                    *held =
                        blocks.start..(blocks.start + Palettes::LEN).min(stored.first + stored.scales.len());
                    self.palettes.fill(decoded.get(stored, held.clone(), 1));
                }
                &Palettes::KEYS[blocks.start - held.start..][..len]
            }
        };
        self.palettes.has(keys).then_some((&self.palettes, keys))
    }
}
