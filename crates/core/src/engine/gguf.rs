//! GGUF's block formats over any layout. The blocks of all rows lie end to end, so a tensor is one list of blocks.

use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{Backend, Elementwise, Traffic, Volume};
use narrowcast_scalar::gguf::limits;
use narrowcast_types::gguf::{GgufFormat, Importance, Recipe};
use narrowcast_types::{Output, Run, Storage};

use super::window::Window;
use super::{Engine, TILE, Tile};
use crate::fill::Job;
use crate::{DType, Result, TensorView, TensorViewMut, allocate};

const WIDE: Storage = Storage::onnx(DType::F32);

/// Quantizes rows of whole blocks of f32, f16 or bf16. They are finite, unless the backend measures them.
#[derive(Clone, Copy)]
pub struct QuantizeGguf<'a> {
    pub format: GgufFormat,
    pub x: &'a TensorView<'a>,
    /// The bytes of an f32 for each column.
    pub importance: Option<&'a [u8]>,
    pub watch: Watch<'a>,
}

/// How a job shows that its blocks may be unsound.
#[derive(Clone, Copy)]
pub enum Watch<'a> {
    /// It raises the flag if the backend measures a NaN, or a magnitude above this one.
    Magnitudes(f32, &'a AtomicBool),
    /// It reads its blocks back, and lowers this to the index of each whose scale or minimum is not finite.
    Blocks(&'a AtomicUsize),
}

// SAFETY: the output is not bool and holds a block for each of the input's, which is asserted. `in_pieces` cuts all of
// it into ranges, and `each_stretch` goes on until a range is used up.
unsafe impl Job for QuantizeGguf<'_> {
    fn call(&self) -> Call {
        Call { operator: "QuantizeGguf", input: self.x.dtype() }
    }

    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let ([out], &Self { format, x, importance, watch }) = (outs, self) else {
            panic!("it has one output")
        };
        let (len, bytes, recipe) =
            (format.block_len(), format.block_bytes(), Recipe::of(format, importance.is_some()));
        assert!(!out.is_rust_bool && out.bytes.len() == x.len() / len * bytes);
        let row_spreads =
            if recipe.needs_row_spreads() && !x.is_empty() { self.row_spreads(engine)? } else { Vec::new() };
        // See `Volume::or_work`. A search takes 2 to 10 ns for an element, and a formula a third of one.
        let (volume, cost) =
            (engine.volume_of(x, out.bytes.len()), if let Recipe::Direct(_) = recipe { 20 } else { 256 });
        let work = |scratch: &mut [u8], blocks: Range<usize>, mut out: Output<'_>| {
            self.each_stretch(
                engine.backend,
                scratch,
                blocks.start * len..blocks.end * len,
                &mut |first, src| {
                    let importance =
                        importance.map(|columns| Importance { columns, row_spreads: &row_spreads, first });
                    let dst = out.take_front(src.len() / WIDE.bytes(len) * bytes);
                    let traffic =
                        if x.storage == WIDE { Traffic::reading(volume) } else { Traffic::cached() };
                    let quantize = |dst: Output<'_>| {
                        engine.backend.quantize_gguf(format, src, importance, dst, &traffic)
                    };
                    match watch {
                        Watch::Magnitudes(limit, alarm) => {
                            if quantize(dst) > Some(limit.to_bits()) {
                                alarm.store(true, Relaxed);
                            }
                        }
                        Watch::Blocks(overflow) => {
                            let blocks = dst.into_zeroed();
                            quantize(Output::new(blocks));
                            if let Some(block) = limits::first_overflow(format, blocks) {
                                overflow.fetch_min(first / len + block, Relaxed);
                            }
                        }
                    }
                },
            );
        };
        in_pieces(
            engine,
            volume.or_work(x.len(), cost),
            Window::scratch_len(x, WIDE),
            (out.bytes.reborrow(), bytes),
            &work,
        )
    }
}

impl QuantizeGguf<'_> {
    /// Gives `work` the `elements` as f32, a stretch of whole blocks at a time, with the index of the first.
    fn each_stretch(
        &self,
        backend: Backend,
        scratch: &mut [u8],
        mut elements: Range<usize>,
        work: &mut dyn FnMut(usize, &[u8]),
    ) {
        // Naming these casts keeps the others out of the program.
        let widen = match self.x.dtype() {
            DType::F16 => const { Elementwise::cast(DType::F16, DType::F32) },
            DType::BF16 => const { Elementwise::cast(DType::BF16, DType::F32) },
            _ => Elementwise::COPY,
        };
        Window::open(backend, self.x, (widen, WIDE), scratch, |window| {
            while !elements.is_empty() {
                // A window ends with a row or with its buffer, and both are whole blocks.
                let (src, count) = window.show(elements.clone());
                work(elements.start, src);
                elements.start += count;
            }
        });
    }

    /// The mean square of each row.
    fn row_spreads(&self, engine: Engine<'_>) -> Result<Vec<f32>> {
        /// What an element costs, for `Volume::or_work`.
        const COST: usize = 16;
        /// Rows that are summed side by side: the lanes of the widest register.
        const ROWS: usize = 16;
        let (x, row_len) = (self.x, self.x.shape()[self.x.shape().len() - 1]);
        let mut spreads = allocate::repeat(0f32, x.len() / row_len)?;
        let work = |scratch: &mut [u8], rows: Range<usize>, mut out: Output<'_>| {
            let mut sums = [0.0; ROWS];
            let elements = rows.start * row_len..rows.end * row_len;
            self.each_stretch(engine.backend, scratch, elements, &mut |mut index, mut src| {
                while !src.is_empty() {
                    // Whole rows, or else what there is of one.
                    let len = (row_len - index % row_len).min(src.len() / WIDE.size());
                    let sums =
                        &mut sums[..if len == row_len { ROWS.min(src.len() / WIDE.bytes(len)) } else { 1 }];
                    let own = src.split_off(..WIDE.bytes(len * sums.len())).expect("it has so many");
                    engine.backend.add_squares(own, sums);
                    index += len * sums.len();
                    for sum in sums.iter_mut().filter(|_| index.is_multiple_of(row_len)) {
                        let mean = core::mem::take(sum) / row_len as f32;
                        out.take_front(WIDE.size()).write(0, &mean.to_le_bytes());
                    }
                }
            });
        };
        let (volume, out) = (
            engine.volume_of(x, 0).or_work(x.len(), COST),
            Output::new(bytemuck::cast_slice_mut(&mut spreads)),
        );
        in_pieces(engine, volume, Window::scratch_len(x, WIDE), (out, WIDE.size()), &work)?;
        Ok(spreads)
    }
}

/// Dequantizes rows of whole blocks to f32, f16 or bf16.
pub struct DequantizeGguf<'a> {
    pub format: GgufFormat,
    pub blocks: &'a TensorView<'a>,
}

// SAFETY: `fill` gives all of the output to `dequantize_gguf`, which fills what it is given.
unsafe impl Job for DequantizeGguf<'_> {
    fn call(&self) -> Call {
        Call { operator: "DequantizeGguf", input: DType::U8 }
    }

    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let to = outs[0].storage.dtype();
        self.fill(engine, outs, &|src, dst, traffic| {
            engine.backend.dequantize_gguf(self.format, src, (dst, to), traffic)
        })
    }
}

/// The same to f64, through a tile of f32.
pub struct DequantizeToDoubles<'a>(pub DequantizeGguf<'a>);

// SAFETY: `fill` gives all of the output to the closure, which asserts that its casts use that up.
unsafe impl Job for DequantizeToDoubles<'_> {
    fn call(&self) -> Call {
        self.0.call()
    }

    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let (backend, format, to) = (engine.backend, self.0.format, Storage::onnx(DType::F64));
        self.0.fill(engine, outs, &|src, mut dst, traffic| {
            let Tile(tile) = &mut Tile::new();
            for blocks in src.chunks(TILE / WIDE.bytes(format.block_len()) * format.block_bytes()) {
                let count = blocks.len() / format.block_bytes() * format.block_len();
                let src = &mut tile[..WIDE.bytes(count)];
                backend.dequantize_gguf(format, blocks, (Output::new(src), DType::F32), &Traffic::cached());
                let run = Run { src, from: WIDE, dst: dst.take_front(to.bytes(count)), to, count };
                const { Elementwise::cast(DType::F32, DType::F64) }.apply(backend, run, traffic);
            }
            assert!(dst.is_empty());
        })
    }
}

/// Fills an output with the values of some blocks.
type Convert<'a> = dyn for<'o> Fn(&[u8], Output<'o>, &Traffic<'o>) + Sync + 'a;

impl DequantizeGguf<'_> {
    /// It asserts that the output is not bool and holds the elements of each block. `in_pieces` cuts all of it into
    /// ranges, and the loop goes on until a range is used up.
    fn fill(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>], convert: &Convert<'_>) -> Result<()> {
        /// What an element costs, for `Volume::or_work`.
        const COST: usize = 8;
        let ([out], &Self { format, blocks }) = (outs, self) else { panic!("it has one output") };
        let (to, bytes) = (out.storage, format.block_bytes());
        let (count, volume) =
            (blocks.len() / bytes * format.block_len(), engine.volume(blocks.len() + out.bytes.len()));
        assert!(!out.is_rust_bool && out.holds(to, count));
        let (len, backend) = (to.bytes(format.block_len()), engine.backend);
        let work = |scratch: &mut [u8], mut own: Range<usize>, mut out: Output<'_>| {
            Window::open(backend, blocks, (Elementwise::COPY, blocks.storage), scratch, |window| {
                Traffic::scope(volume, |traffic| {
                    while !own.is_empty() {
                        // A window ends with a row or with its buffer, which holds many blocks.
                        let (src, shown) = window.show(own.start * bytes..own.end * bytes);
                        let (count, dst) = (shown / bytes, out.take_front(shown / bytes * len));
                        convert(&src[..count * bytes], dst, traffic);
                        own.start += count;
                    }
                });
            });
        };
        let scratch_len = Window::scratch_len(blocks, blocks.storage);
        in_pieces(engine, volume.or_work(count, COST), scratch_len, (out.bytes.reborrow(), len), &work)
    }
}

/// Takes its scratch, a range of items, and their part of the output.
type Piece<'a> = dyn Fn(&mut [u8], Range<usize>, Output<'_>) + Sync + 'a;

/// Has `work` fill `out`, which holds items of so many `bytes`, on as many threads as `volume` deserves.
fn in_pieces(
    engine: Engine<'_>,
    volume: Volume,
    scratch_len: usize,
    (mut out, bytes): (Output<'_>, usize),
    work: &Piece<'_>,
) -> Result<()> {
    let count = out.len() / bytes;
    let Some(workers) = engine.workers(volume) else {
        if count > 0 {
            work(&mut allocate::repeat(0, scratch_len)?, 0..count, out);
        }
        return Ok(());
    };
    // A multiple of 16 leaves no lane of any register idle.
    let len = count.div_ceil(workers.pieces()).max(1).next_multiple_of(16);
    let pieces = (0..count).step_by(len).map(|first| first..count.min(first + len));
    let pieces = pieces.map(|items| (out.take_front(items.len() * bytes), items));
    workers.share_with_scratch(scratch_len, pieces, |scratch, (out, items)| work(scratch, items, out))
}
