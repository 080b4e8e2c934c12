//! Short calls on contiguous rows, whose kernels were chosen beforehand.

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{Backend, GroupDequantizer, GroupQuantizer, Traffic};
use narrowcast_types::{Grouping, Run, Storage};

use crate::engine::Engine;
use crate::fill::Job;
use crate::{DType, Result, TensorViewMut};

/// The kernels for rows of one length. They ignore the engine's backend, so checked mode cannot use them.
#[derive(Clone, Copy, Debug)]
pub struct RowKernels {
    quantizer: GroupQuantizer,
    dequantizer: GroupDequantizer,
    values: Storage,
    codes: Storage,
    /// Elements in a stretch that the kernels take at once, and the bytes of its scales. That is a row if its last
    /// group is partial, and otherwise everything.
    stretch: [usize; 2],
}

impl RowKernels {
    /// `ragged_row` is the length of a row, if its last group is partial.
    pub fn new(backend: Backend, values: DType, grouping: Grouping, ragged_row: Option<usize>) -> Self {
        let Grouping { scheme, group, .. } = grouping;
        let scale_bytes =
            |len: usize| Storage::onnx(scheme.scale_dtype).size().saturating_mul(len.div_ceil(group));
        Self {
            quantizer: GroupQuantizer::new(backend, values, grouping),
            dequantizer: GroupDequantizer::new(backend, values, grouping),
            values: Storage::onnx(values),
            codes: Storage::onnx(scheme.element),
            stretch: ragged_row.map_or([usize::MAX; 2], |len| [len, scale_bytes(len)]),
        }
    }
}

/// Its outputs are the scales and then the codes.
pub struct PlannedQuantize<'a> {
    pub kernels: &'a RowKernels,
    pub values: &'a [u8],
    pub count: usize,
}

// SAFETY: the outputs are not bool, and the loop uses both up, which is asserted. The quantizer fills what it is given.
unsafe impl Job for PlannedQuantize<'_> {
    fn call(&self) -> Call {
        Call { operator: "Quantize", input: self.kernels.values.dtype() }
    }

    fn run(&self, _: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let ([scales, codes], &Self { kernels, values: src, count }) = (outs, self) else {
            panic!("it has two outputs")
        };
        assert!(!scales.is_rust_bool && !codes.is_rust_bool);
        let ([len, scale_bytes], mut scales) = (kernels.stretch, scales.bytes.reborrow());
        let mut run =
            Run { src, from: kernels.values, dst: codes.bytes.reborrow(), to: kernels.codes, count };
        while run.count > 0 {
            let scales = scales.take_front(scale_bytes.min(scales.len()));
            kernels.quantizer.run(run.take_front(len.min(run.count)), scales, &Traffic::cached());
        }
        assert!(scales.is_empty() && run.dst.is_empty());
        Ok(())
    }
}

pub struct PlannedDequantize<'a> {
    pub kernels: &'a RowKernels,
    pub codes: &'a [u8],
    pub scales: &'a [u8],
    pub count: usize,
}

// SAFETY: as for `PlannedQuantize`.
unsafe impl Job for PlannedDequantize<'_> {
    fn call(&self) -> Call {
        Call { operator: "Dequantize", input: self.kernels.codes.dtype() }
    }

    fn run(&self, _: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let ([out], &Self { kernels, codes: src, scales, count }) = (outs, self) else {
            panic!("it has one output")
        };
        assert!(!out.is_rust_bool);
        let [len, scale_bytes] = kernels.stretch;
        let mut run = Run { src, from: kernels.codes, dst: out.bytes.reborrow(), to: kernels.values, count };
        for scales in scales.chunks(scale_bytes) {
            kernels.dequantizer.run(run.take_front(len.min(run.count)), scales, &Traffic::cached());
        }
        assert!(run.dst.is_empty());
        Ok(())
    }
}
