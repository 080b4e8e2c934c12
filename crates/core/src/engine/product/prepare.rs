//! Fills the panels of a matrix.

use alloc::vec::Vec;

use bytemuck::{Pod, Zeroable};
use narrowcast_dispatch::product::prepare::{Rows, Source, fill_panel};
use narrowcast_dispatch::{Elementwise, Traffic};
use narrowcast_types::product::{Format, LINE, PANEL};
use narrowcast_types::{Output, Storage};

use crate::engine::{Engine, map_range};
use crate::{Result, TensorView, allocate};

/// What a weight costs, for `Volume::or_work`.
const COST: usize = 16;

/// A line of a panel, on a boundary of its own size.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(128))]
pub struct Line([u8; LINE]);

/// The panels of a matrix whose rows have so many `columns`, and are those of `codes`.
pub fn panels(
    engine: Engine<'_>,
    (format, columns): (&Format, usize),
    codes: &TensorView<'_>,
    source: Source<'_>,
) -> Result<Vec<Line>> {
    let (&[rows, row_len], storage) = (codes.shape(), Storage::unpacked(codes.dtype())) else {
        panic!("the codes are a matrix")
    };
    let (lines, width) = (format.panel_bytes(columns) / LINE, storage.bytes(row_len));
    let mut panels = allocate::repeat(Line::zeroed(), rows.div_ceil(PANEL).saturating_mul(lines))?;
    if panels.is_empty() {
        return Ok(panels);
    }
    // The rows of a panel are first copied in order, as memory likes them, and unpacked on the way.
    let copy = Elementwise::normalize(codes.dtype());
    let run = |scratch: &mut [u8], (panel, first): (&mut [Line], usize)| {
        let count = PANEL.min(rows - first);
        let (range, bytes) = (first * row_len..(first + count) * row_len, &mut scratch[..count * width]);
        map_range(engine.backend, &copy, codes, range, (Output::new(bytes), storage), &Traffic::cached());
        fill_panel(format, source, Rows { first, columns, width, bytes }, bytemuck::cast_slice_mut(panel));
    };
    let (pieces, room) = (panels.chunks_exact_mut(lines).zip((0..).step_by(PANEL)), PANEL.min(rows) * width);
    match engine.workers(engine.volume(0).or_work(rows.saturating_mul(columns), COST)) {
        Some(workers) => workers.share_with_scratch(room, pieces, run)?,
        None => {
            let scratch = &mut allocate::repeat(0, room)?;
            pieces.for_each(|piece| run(scratch, piece));
        }
    }
    Ok(panels)
}
