//! Lends the inputs and outputs of a call to an operator. Every binding handles overlap here.

use std::mem::MaybeUninit;
use std::slice;

use narrowcast::{Error, Result, TensorView, TensorViewMut};

use crate::memory::{self, List};
use crate::{PerAxis, PerOperand, RawTensor};

/// The inputs and outputs of one call, which may overlap in any way and have any strides.
///
/// An operator needs outputs that nothing else refers to. If any overlaps another tensor, they get their
/// results by way of temporaries. A binding that would rather refuse an overlap asks for [`overlap`](Self::overlap).
pub struct Operands<'a> {
    inputs: &'a [RawTensor],
    outputs: &'a [RawTensor],
    overlap: Option<[usize; 2]>,
}

// SAFETY: the promise that `new` asks for is about memory, and holds on any thread.
unsafe impl Send for Operands<'_> {}

impl<'a> Operands<'a> {
    /// # Safety
    /// Until the value is used up or dropped, the extents of the inputs are readable and the elements of the
    /// outputs are writable. Meanwhile nothing else writes to an input's elements, or touches an output's.
    /// An operator that is run on it must have filled every output if it returns `Ok`, as all of narrowcast's do.
    #[inline]
    pub unsafe fn new(inputs: &'a [RawTensor], outputs: &'a [RawTensor]) -> Result<Self> {
        let with_input = outputs.iter().zip(inputs.len()..).find_map(|(output, index)| {
            Some([inputs.iter().position(|input| input.overlaps(output.extent()))?, index])
        });
        let overlap = match with_input {
            None if outputs.len() > 1 => {
                overlap_among(outputs)?.map(|pair| pair.map(|index| inputs.len() + index))
            }
            found => found,
        };
        Ok(Self { inputs, outputs, overlap })
    }

    /// Two tensors whose extents overlap, of which the second is an output. The inputs are counted first.
    #[inline]
    pub fn overlap(&self) -> Option<[usize; 2]> {
        self.overlap
    }

    /// Has `operator` fill the outputs from the inputs.
    #[inline]
    pub fn run<R>(
        self,
        operator: impl FnOnce(&[TensorView<'_>], &mut [TensorViewMut<'_>]) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: `new` was promised the memory, and these outputs are apart from all else.
        // No view outlives the closure.
        self.with_separate_outputs(|inputs, outputs| unsafe {
            // Building the lists would be a good part of what a small call costs.
            if let ([input], [output]) = (inputs, outputs) {
                return operator(slice::from_ref(&input.view()?), slice::from_mut(&mut output.view_mut()?));
            }
            // They are filled where they lie, since moving one would copy a kilobyte.
            let (mut xs, mut ys) = (PerOperand::new(), PerOperand::new());
            xs.try_extend(inputs.iter().map(|input| input.view()))?;
            ys.try_extend(outputs.iter().map(|output| output.view_mut()))?;
            operator(&xs, &mut ys)
        })
    }

    /// Like [`run`](Self::run), for an operator with one input, whose one output is plain bytes.
    pub fn run_into_bytes<R>(
        self,
        operator: impl FnOnce(&TensorView<'_>, &mut [MaybeUninit<u8>]) -> Result<R>,
    ) -> Result<R> {
        self.with_separate_outputs(|inputs, outputs| match (inputs, outputs) {
            // SAFETY: as in `run`.
            ([input], [output]) if output.is_contiguous() => unsafe {
                operator(&input.view()?, output.bytes_mut())
            },
            _ => Err(Error::LengthMismatch {
                what: "tensors",
                expected: 2,
                actual: inputs.len() + outputs.len(),
            }),
        })
    }

    /// Calls `fill` with the inputs, and with outputs that overlap nothing.
    #[inline]
    fn with_separate_outputs<R>(
        self,
        fill: impl FnOnce(&[RawTensor], &[RawTensor]) -> Result<R>,
    ) -> Result<R> {
        let temporaries = self.overlap.map(|_| self.temporaries()).transpose()?;
        let result = fill(self.inputs, temporaries.as_ref().map_or(self.outputs, |all| &all.outputs))?;
        for (output, filled) in self.outputs.iter().zip(temporaries.iter().flat_map(|all| &all.outputs)) {
            // SAFETY: `new` was promised the output, the inputs are done with, and `filled` is its temporary.
            unsafe { output.copy_from(filled) }?;
        }
        Ok(result)
    }

    /// Overlap is rare, so it is not worth finding out which outputs are free of it.
    #[cold]
    fn temporaries(&self) -> Result<Temporaries> {
        for output in self.outputs.iter().filter(|output| !output.is_contiguous()) {
            // SAFETY: a strided view borrows nothing until it is filled. Making one refuses bad strides in time.
            unsafe { output.view_mut() }?;
        }
        let mut buffer = Vec::<u8>::new();
        buffer.make_room(self.outputs.iter().map(RawTensor::dense_len).fold(0, usize::saturating_add))?;
        let mut next = buffer.as_mut_ptr();
        let outputs = memory::try_collect(self.outputs.iter().map(|output| {
            let start = next;
            next = next.wrapping_add(output.dense_len());
            output.dense_at(start)
        }))?;
        Ok(Temporaries { outputs, _buffer: buffer })
    }
}

/// A place for each output, in the buffer's spare capacity.
struct Temporaries {
    outputs: Vec<RawTensor>,
    _buffer: Vec<u8>,
}

/// The places in `tensors` of two whose extents overlap, if any do.
pub fn overlap_among(tensors: &[RawTensor]) -> Result<Option<[usize; 2]>> {
    let mut extents: PerAxis<_> = memory::collect(tensors.iter().map(RawTensor::extent).enumerate())?;
    extents.retain(|(_, extent)| extent.start < extent.end);
    extents.sort_unstable_by_key(|(_, extent)| extent.start);
    Ok(extents.windows(2).find(|pair| pair[0].1.end > pair[1].1.start).map(|pair| [pair[0].0, pair[1].0]))
}
