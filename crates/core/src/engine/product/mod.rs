//! `x · Wᵀ + bias` on prepared weights.
//!
//! The rows of `x` go a *batch* at a time. A batch is first put in the form that the kernels take, and then meets
//! every panel. Threads share the spans of the batch, and then the panels, so each reads its own weights once.

pub mod gather;
pub mod prepare;

use core::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use narrowcast_dispatch::product::{Lanes, Multiplier, Strip};
use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{Backend, Elementwise, LINE, Reader, Traffic};
use narrowcast_types::product::{PANEL, SPAN, Weights};
use narrowcast_types::{Activations, Output, OutputRows, Run, Storage};

use super::Engine;
use crate::fill::Job;
use crate::{DType, Result, TensorViewMut, allocate};

/// The most rows in a batch. Decoding the weights costs about as much as two rows, and the sums of these fill half of
/// the first-level cache.
const BATCH: usize = 132;
/// A multiple of the rows that each kernel takes at a time.
const WHOLE_ROWS: usize = 12;
/// The most sums of a panel and a row that one call of the kernels gives, for one row and for more.
const STRIP: [usize; 2] = [48, 4 * BATCH];
/// What a multiply-add costs, for `Volume::or_work`. Weights are seldom in the cache, so one row costs more than this.
const COST: usize = 2;

const SINGLE: Storage = Storage::onnx(DType::F32);

/// Contiguous values of f32, f16 or bf16.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    pub bytes: &'a [u8],
    pub dtype: DType,
}

impl Values<'_> {
    /// Fills `out` with the values `range`, and then zeros.
    fn widen(self, backend: Backend, range: Range<usize>, out: &mut [f32]) {
        let (from, (dst, padding)) = (Storage::onnx(self.dtype), out.split_at_mut(range.len()));
        let (src, dst) = (&self.bytes[from.bytes(range.start)..from.bytes(range.end)], cast_slice_mut(dst));
        padding.fill(0.0);
        let cast = match self.dtype {
            DType::F32 => return dst.copy_from_slice(src),
            DType::F16 => const { &Elementwise::cast(DType::F16, DType::F32) },
            _ => const { &Elementwise::cast(DType::BF16, DType::F32) },
        };
        let run = Run { src, from, dst: Output::new(dst), to: SINGLE, count: range.len() };
        super::map::apply(backend, cast, run, &Traffic::cached());
    }
}

/// Fills `dst` with `values`, rounded to f32, f16 or bf16.
fn narrow(backend: Backend, values: &[f32], (mut dst, to): (Output<'_>, Storage)) {
    let cast = match to.dtype() {
        DType::F32 => return dst.write(0, cast_slice(values)),
        DType::F16 => const { &Elementwise::cast(DType::F32, DType::F16) },
        _ => const { &Elementwise::cast(DType::F32, DType::BF16) },
    };
    let run = Run { src: cast_slice(values), from: SINGLE, dst, to, count: values.len() };
    super::map::apply(backend, cast, run, &Traffic::cached());
}

pub struct Linear<'a> {
    pub x: Values<'a>,
    /// The rows of `x`.
    pub rows: usize,
    pub weights: Weights<'a>,
    pub bias: Option<Values<'a>>,
    pub activations: Activations,
}

// SAFETY: the output holds a value for each row of `x` and of the weights, and is not bool, which is asserted. The
// batches are all of its rows, and the pieces of each are all of its columns.
unsafe impl Job for Linear<'_> {
    fn call(&self) -> Call {
        Call { operator: "Linear", input: self.x.dtype }
    }

    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let ([out], &Self { rows, ref weights, .. }) = (outs, self) else { panic!("it has one output") };
        let to = out.storage;
        assert!(out.holds(to, rows * weights.rows) && !out.is_rust_bool);
        if out.bytes.is_empty() {
            return Ok(());
        }
        let batch = rows.div_ceil(rows.div_ceil(BATCH)).next_multiple_of(WHOLE_ROWS).min(rows);
        let (multiplier, panels) =
            (Multiplier::new(engine.backend, weights, self.activations), weights.rows.div_ceil(PANEL));
        let volume = engine.volume(weights.panels.len());
        let workers =
            engine.workers(volume.or_work((weights.rows * weights.columns).saturating_mul(batch), COST));
        let strip = (STRIP[usize::from(batch > 1)] / batch).min(panels);
        let reader = multiplier.reader(engine.policy);
        let room = [strip * batch, self.bias.map_or(0, |_| strip), Strip::scratch_len(weights, reader)];
        let work = Work { job: self, backend: engine.backend, multiplier, reader, strip, room, to };

        let taken_bytes = weights.columns.div_ceil(SPAN).saturating_mul(batch * multiplier.span_bytes());
        let strip_bytes = room.iter().sum::<usize>() * size_of::<Lanes>();
        let strips_bytes = strip_bytes * workers.map_or(1, |workers| workers.threads());
        allocate::with_scratch(taken_bytes.saturating_add(strips_bytes + LINE), |scratch| {
            let aligned = scratch.as_ptr().align_offset(LINE);
            let (strips, taken) = scratch[aligned..].split_at_mut(strips_bytes);
            let mut out = out.bytes.reborrow();
            for rows in (0..rows).step_by(batch).map(|first| first..rows.min(first + batch)) {
                let span_bytes = rows.len() * multiplier.span_bytes();
                let taken = &mut taken[..weights.columns.div_ceil(SPAN) * span_bytes];
                let spans = taken.chunks_exact_mut(span_bytes).enumerate();
                match workers.filter(|_| rows.len() >= WHOLE_ROWS) {
                    Some(workers) => workers.share(spans, |span| work.take(rows.clone(), span)),
                    None => spans.for_each(|span| work.take(rows.clone(), span)),
                }

                let width = to.bytes(weights.rows);
                let mut out = OutputRows::dense(out.take_front(rows.len() * width), width);
                let Some(workers) = workers else {
                    work.multiply(taken, (0..panels, out), strips);
                    continue;
                };
                let pieces = workers
                    .shrinking(panels, if rows.len() == 1 { reader.streams() } else { 1 })
                    .map(|panels| {
                        let len = to.bytes(panels.len() * PANEL).min(out.width);
                        (panels, out.take_columns(len))
                    });
                let taken = &*taken;
                workers.share_among(strips.chunks_exact_mut(strip_bytes), pieces, |scratch, piece| {
                    work.multiply(taken, piece, scratch);
                });
            }
            Ok(())
        })
    }
}

/// What each piece of a call needs.
struct Work<'a> {
    job: &'a Linear<'a>,
    backend: Backend,
    multiplier: Multiplier,
    reader: Reader,
    /// The most panels for one call of the kernels, and the scratch for their outputs, their bias and their factors.
    strip: usize,
    room: [usize; 3],
    to: Storage,
}

impl Work<'_> {
    /// Fills `out` with one span of some rows of `x`.
    fn take(&self, rows: Range<usize>, (span, out): (usize, &mut [u8])) {
        let (Linear { x, weights: Weights { columns, .. }, .. }, values) = (self.job, &mut None);
        let len = SPAN.min(columns - span * SPAN);
        for (row, out) in rows.zip(out.chunks_exact_mut(self.multiplier.span_bytes())) {
            let start = row * columns + span * SPAN;
            let bytes = if x.dtype == DType::F32 && len == SPAN {
                &x.bytes[SINGLE.bytes(start)..]
            } else {
                let values = values.get_or_insert([0.0; SPAN]);
                x.widen(self.backend, start..start + len, values);
                cast_slice(values)
            };
            self.multiplier.take_span(bytes.first_chunk().expect("it has a span"), out);
        }
    }

    /// Fills `out` with the outputs of some panels.
    fn multiply(&self, x: &[u8], (panels, mut out): (Range<usize>, OutputRows<'_>), scratch: &mut [u8]) {
        let (&Self { job: Linear { weights, bias, .. }, reader, strip, room, .. }, rows) = (self, out.count);
        let (all_outputs, rest) = cast_slice_mut::<_, Lanes>(scratch).split_at_mut(room[0]);
        let (all_bias, scratch) = rest.split_at_mut(room[1]);
        for first in panels.clone().step_by(strip) {
            let count = strip.min(panels.end - first);
            let columns = first * PANEL..weights.rows.min((first + count) * PANEL);
            let bias = bias.map_or(&[][..], |bias| {
                bias.widen(self.backend, columns.clone(), all_bias[..count].as_flattened_mut());
                all_bias
            });
            let outputs = &mut all_outputs[..count * rows];
            self.multiplier.multiply(x, Strip { weights, first, rows, bias, outputs, reader, scratch });
            // One row's outputs lie end to end. Those of more lie panel by panel.
            let run = if rows == 1 { count } else { 1 };
            for (outputs, start) in outputs.chunks(run * rows).zip(columns.clone().step_by(run * PANEL)) {
                let len = (run * PANEL).min(columns.end - start);
                let mut out = out.take_columns(self.to.bytes(len));
                for (row, values) in outputs.chunks(run).enumerate() {
                    narrow(self.backend, &values.as_flattened()[..len], (out.row(row), self.to));
                }
            }
        }
    }
}
