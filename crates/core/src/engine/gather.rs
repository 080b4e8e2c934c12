//! Dequantizes chosen rows. A batch of them is copied into the cache, so that their loads overlap, and is there an
//! ordinary quantized tensor.

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{Backend, Elementwise, Traffic};
use narrowcast_types::{Output, Storage};

use super::quantized::Dequantize;
use super::{Engine, map_range};
use crate::fill::Job;
use crate::{Result, TensorView, TensorViewMut, allocate};

/// Elements in a batch, unless one row has more. Its codes fit the first-level cache.
const BATCH: usize = 16 << 10;
/// What an element costs, for `Volume::or_work`.
const COST: usize = 8;
/// A row that starts within a byte is unpacked from a multiple of this many codes.
const LEAD: usize = 8;

pub struct Gather<'a> {
    /// All the codes and scales, with the blocks of one row.
    pub table: Dequantize<'a>,
    /// The values in a row, and its scales.
    pub row_len: usize,
    pub row_scales: usize,
    /// How many neighbouring rows share their scales.
    pub band: usize,
    pub rows: &'a [usize],
}

// SAFETY: the output holds all the rows and is not bool, which is asserted. The batches are all of the rows, and
// `Dequantize` fills the output of each.
unsafe impl Job for Gather<'_> {
    fn call(&self) -> Call {
        Call { operator: "Gather", input: self.table.codes.dtype() }
    }

    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let ([out], &Self { table, row_len, rows, .. }) = (outs, self) else { panic!("it has one output") };
        let (to, count) = (out.storage, rows.len() * row_len);
        assert!(out.holds(to, count) && !out.is_rust_bool);
        if count == 0 {
            return Ok(());
        }
        let codes = Part::new(table.codes, table.codes.len() / table.codes.shape()[0], 1);
        let scales = Part::new(table.scales, self.row_scales, self.band);
        let batch = (BATCH / row_len).clamp(1, rows.len());
        let run = |scratch: &mut [u8], (rows, mut out): (&[usize], Output<'_>)| {
            let (for_codes, for_scales) = scratch.split_at_mut(codes.room(batch));
            for rows in rows.chunks(batch) {
                let job = Dequantize {
                    blocks: table.blocks.repeated(rows.len()),
                    codes: &codes.copy(engine.backend, rows, for_codes),
                    scales: &scales.copy(engine.backend, rows, for_scales),
                    ..table
                };
                let out = TensorViewMut::flat(out.take_front(to.bytes(rows.len() * row_len)), to, false);
                job.run(Engine { executor: None, ..engine }, &mut [out])
                    .expect("contiguous parts need no memory");
            }
        };
        let (scratch_len, mut out) = (codes.room(batch) + scales.room(batch), out.bytes.reborrow());
        let Some(workers) = engine.workers(engine.volume(out.len()).or_work(count, COST)) else {
            run(&mut allocate::repeat(0, scratch_len)?, (rows, out));
            return Ok(());
        };
        let pieces = rows.chunks(rows.len().div_ceil(workers.pieces()));
        workers.share_with_scratch(
            scratch_len,
            pieces.map(|rows| (rows, out.take_front(to.bytes(rows.len() * row_len)))),
            run,
        )
    }
}

/// The codes or the scales of the table, as rows.
struct Part<'a> {
    all: &'a TensorView<'a>,
    row_len: usize,
    band: usize,
    /// How a copy is stored. It is unpacked if a row is not whole bytes.
    storage: Storage,
}

impl<'a> Part<'a> {
    fn new(all: &'a TensorView<'a>, row_len: usize, band: usize) -> Self {
        let storage =
            if all.storage.is_whole(row_len) { all.storage } else { Storage::unpacked(all.dtype()) };
        Self { all, row_len, band, storage }
    }

    /// The bytes that `copy` needs for so many rows.
    fn room(&self, rows: usize) -> usize {
        self.storage.bytes(rows * self.row_len) + LEAD
    }

    fn copy<'b>(&self, backend: Backend, rows: &[usize], scratch: &'b mut [u8]) -> TensorView<'b> {
        let Self { all, row_len, band, storage } = *self;
        let (width, is_copy, contiguous) =
            (storage.bytes(row_len), storage == all.storage, all.contiguous_bytes());
        for (place, row) in rows.iter().map(|row| row / band).enumerate().filter(|_| width > 0) {
            let (start, out) = (row * row_len, &mut scratch[place * width..]);
            if let Some(bytes) = contiguous.filter(|_| is_copy) {
                out[..width].copy_from_slice(&bytes[row * width..][..width]);
                continue;
            }
            let (op, lead) = if is_copy {
                (Elementwise::COPY, 0)
            } else {
                (Elementwise::normalize(all.dtype()), start % LEAD)
            };
            let read = (Output::new(&mut out[..lead + width]), storage);
            map_range(backend, &op, all, start - lead..start + row_len, read, &Traffic::cached());
            out.copy_within(lead..lead + width, 0);
        }
        TensorView::flat(&scratch[..rows.len() * width], storage, rows.len() * row_len)
    }
}
