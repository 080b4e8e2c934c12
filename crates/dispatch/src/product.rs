//! Products of activations and prepared weights.

use alloc::vec;
use alloc::vec::Vec;

use bytemuck::{cast_slice, cast_slice_mut};
use narrowcast_kernels_product::{FloatKernels, FloatSpan, Int8Kernels, RoundedSpan};
pub use narrowcast_kernels_product::{Lanes, SpanBytes, Strip, prepare};
use narrowcast_scalar::product as scalar;
use narrowcast_simd::driver::Pace;
use narrowcast_types::gguf::GgufFormat;
use narrowcast_types::product::{Codes, Format, PANEL, SPAN, Scales, Weights};
use narrowcast_types::{Activations, DType, Error, Storage, TensorScale};

use crate::self_test::Trial;
use crate::{Backend, Policy, Reader, Traffic, Volume};

/// The kernels for one matrix and one kind of activations.
#[derive(Clone, Copy)]
pub struct Multiplier(Kernels);

#[derive(Clone, Copy)]
enum Kernels {
    Reference(Activations),
    Float(FloatKernels),
    Int8(Int8Kernels),
}

impl Multiplier {
    /// For int8 activations, the codes are integers and the matrix is regular.
    pub fn new(backend: Backend, weights: &Weights<'_>, activations: Activations) -> Self {
        Self::nth_best(backend, weights, activations, 0).expect("every CPU has one")
    }

    /// A tier can have several instructions for dot products.
    fn nth_best(
        backend: Backend,
        weights: &Weights<'_>,
        activations: Activations,
        rank: usize,
    ) -> Option<Self> {
        let kernels = match (backend.tier, activations) {
            (None, _) => Kernels::Reference(activations),
            (Some(tier), Activations::Int8) if !backend.has_fault("Linear") => {
                return Int8Kernels::all(tier, &weights.format).nth_back(rank).map(Kernels::Int8).map(Self);
            }
            (Some(tier), _) => Kernels::Float(FloatKernels::new(tier, weights)),
        };
        (rank == 0).then_some(Self(kernels))
    }

    /// Weights are prefetched under every policy, and at any size. A model's matrices evict one another, however small each
    /// is. And a product takes so many instructions for a cache line that the CPU alone keeps too few of those in flight.
    pub fn reader(&self, policy: Policy) -> Reader {
        let pace = if let Kernels::Int8(_) = self.0 { Pace::Heavy } else { Pace::Steady };
        Traffic::reading(Volume { bytes: usize::MAX, multiplier: 1, policy })
            .guide(pace, usize::MAX)
            .or_next_page()
    }

    /// The bytes in which it wants a span of one row of activations. They are a multiple of 32.
    pub fn span_bytes(&self) -> usize {
        if let Kernels::Int8(_) = self.0 { size_of::<RoundedSpan>() } else { size_of::<FloatSpan>() }
    }

    /// Puts such a span, which is padded with zeros, in that form. `out` is aligned for f32.
    pub fn take_span(&self, x: &SpanBytes, out: &mut [u8]) {
        match &self.0 {
            Kernels::Int8(kernels) => kernels.round(x, bytemuck::from_bytes_mut(out)),
            _ => out.copy_from_slice(x),
        }
    }

    /// Fills the outputs of `strip`. `x` has the first span of each row, then the second of each, and so on.
    pub fn multiply(&self, x: &[u8], strip: Strip<'_>) {
        match &self.0 {
            Kernels::Reference(activations) => by_reference(cast_slice(x), strip, *activations),
            Kernels::Float(kernels) => kernels.multiply(cast_slice(x), strip),
            Kernels::Int8(kernels) => kernels.multiply(cast_slice(x), strip),
        }
    }
}

fn by_reference(x: &[FloatSpan], strip: Strip<'_>, activations: Activations) {
    let Strip { weights, first, rows, bias, outputs, .. } = strip;
    for (index, lanes) in outputs.iter_mut().enumerate() {
        let (panel, row) = (index / rows, index % rows);
        let spans = x.iter().skip(row).step_by(rows).map(|span| &span[..]);
        let top = (first + panel) * PANEL;
        for (lane, y) in lanes.iter_mut().enumerate().take(weights.rows - top) {
            let bias = bias.get(panel).map_or(0.0, |bias| bias[lane]);
            *y = scalar::output(spans.clone(), (weights, top + lane), bias, activations);
        }
    }
}

/// Rows of activations that reach the kernels for six, four, two and one.
const ROWS: usize = 9;
/// A whole span and two blocks.
const COLUMNS: usize = SPAN + 64;

/// Any bytes are a panel, so the samples of int8 become one in each format. They keep the top of each scale's exponent
/// clear, or every output would be NaN.
pub fn self_test(trial @ &Trial { src, from, .. }: &Trial<'_>) -> Result<(), Error> {
    if from.dtype() != DType::I8 {
        return Ok(());
    }
    let sample = |index: usize| src[index * 7 % src.len()];
    let x: Vec<f32> =
        (0..2 * ROWS * SPAN).map(|index| f32::from(sample(index) as i8) / (index % 9 + 3) as f32).collect();
    for format in formats() {
        let columns = if matches!(format.scales, Scales::Multiplied(_)) { SPAN } else { COLUMNS };
        let mut panel: Vec<u8> = (0..format.panel_bytes(columns)).map(sample).collect();
        for span in panel.chunks_mut(format.span_bytes(SPAN)) {
            let len = if span.len() == format.span_bytes(SPAN) { SPAN } else { columns % SPAN };
            let tamed = if format.codes.are_integers() { format.header_bytes(len) } else { span.len() };
            span[..tamed].iter_mut().for_each(|byte| *byte = *byte & 0x3F | 0x20);
        }
        let values: Vec<f32> = scalar::code_values(format.codes).collect();
        // The reference is slow, so it gets only so many rows. They reach into the second register of any tier.
        let weights = Weights { format, rows: 17, columns, panels: &panel, values: &values, irregular: None };
        for activations in [Activations::Float, Activations::Int8] {
            if activations == Activations::Float || format.codes.are_integers() {
                check(trial, &weights, activations, x.as_chunks().0)?;
            }
        }
    }
    Ok(())
}

/// One format for each kernel.
fn formats() -> impl Iterator<Item = Format> {
    let scaled = |element, scales, group| Format { scales, group, ..Format::plain(element) };
    let others = [
        scaled(DType::I8, Scales::Wide(DType::BF16), 16),
        scaled(DType::I4, Scales::Wide(DType::F32), 16),
        scaled(DType::I2, Scales::Shared, 16),
        scaled(DType::I2, Scales::Shared, 128),
        scaled(DType::I16, Scales::Shared, SPAN),
        scaled(DType::F6E3M2, Scales::Wide(DType::F16), 32),
        scaled(DType::F8E4M3Fn, Scales::Wide(DType::F32), SPAN),
        Format { tensor_scale: TensorScale::Over(0.3), ..scaled(DType::F4E2M1, Scales::E4M3, 16) },
    ];
    let plain = narrowcast_types::VALUE_TYPES.map(|dtype| Format::unscaled(Codes::of(dtype)));
    GgufFormat::all()
        .filter(|&format| format != GgufFormat::F8_E4M3)
        .map(Format::gguf)
        .chain(others)
        .chain(plain)
}

fn check(
    trial: &Trial<'_>,
    weights: &Weights<'_>,
    activations: Activations,
    x: &[FloatSpan],
) -> Result<(), Error> {
    let ranks =
        (0..).take_while(|&rank| Multiplier::nth_best(trial.backend, weights, activations, rank).is_some());
    for (rank, rows) in ranks.flat_map(|rank| [(rank, 1), (rank, ROWS)]) {
        trial.compare("Linear", (Storage::onnx(DType::F32), rows * weights.rows), &|backend, mut dst| {
            let rank = if backend == Backend::SCALAR { 0 } else { rank };
            let multiplier = Multiplier::nth_best(backend, weights, activations, rank).expect("it was found");
            let mut taken = vec![0f32; 2 * rows * multiplier.span_bytes() / size_of::<f32>()];
            let spans = cast_slice_mut(&mut taken).chunks_exact_mut(multiplier.span_bytes());
            for (index, (span, mut x)) in spans.zip(x.iter().copied()).enumerate() {
                x[if index < rows { SPAN } else { COLUMNS - SPAN }..].fill(0.0);
                multiplier.take_span(bytemuck::cast_ref(&x), span);
            }
            let reader = multiplier.reader(Policy::Turns);
            let scratch = &mut vec![[0.0; PANEL]; Strip::scratch_len(weights, reader)];
            let outputs = &mut vec![[0.0; PANEL]; rows];
            multiplier.multiply(
                cast_slice(&taken),
                Strip { weights, first: 0, rows, bias: &[], outputs, reader, scratch },
            );
            for lanes in outputs {
                dst.take_front(4 * weights.rows).write(0, cast_slice(&lanes[..weights.rows]));
            }
        })?;
    }
    Ok(())
}
