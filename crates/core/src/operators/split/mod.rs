//! Split, SplitToSequence, Concat and ConcatFromSequence.
//!
//! ```
//! use narrowcast::{ConcatOptions, Split, SplitOptions};
//!
//! let mut parts = narrowcast::split_to_sequence(&[1, 2, 3][..].into(), Split::Every(2), SplitOptions::new())?;
//! parts.reverse();
//! assert_eq!(narrowcast::concat(&parts, ConcatOptions::new())?.as_slice::<i32>()?, [3, 1, 2]);
//! # Ok::<(), narrowcast::Error>(())
//! ```

pub(super) mod concat;

use alloc::vec::Vec;

pub use self::concat::*;
use crate::allocate::{self, collect};
use crate::engine::cuts::Cuts;
use crate::engine::split::CopyParts;
use crate::tensor::layout::{check_len, element_count, refuse, resolve_axis};
use crate::{
    DType, Error, MAX_PARTS, Result, ScopedContext, SplitOptions, Tensor, TensorView, TensorViewMut, text,
};

/// Where SplitToSequence cuts: ONNX's optional `split` input. The last two forms are also those of ONNX's Split.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Split<'a> {
    /// No `split`: parts of length 1. Only here does `keepdims` apply.
    #[default]
    Ones,
    /// A scalar: parts of this positive length, of which the last may be shorter.
    Every(i64),
    /// A list: parts of these lengths, which may be zero and must sum to the axis.
    Lengths(&'a [i64]),
    /// Split's `num_outputs`: this many parts, which is at least one. Their length is that of the axis over their
    /// number, rounded up, until the axis runs out.
    Parts(usize),
}

#[inline]
fn resolve<'a>(shape: &[usize], split: Split<'a>, options: SplitOptions) -> Result<Cuts<'a>> {
    element_count(shape)?;
    let axis = resolve_axis(options.axis, shape.len())?;
    let axis_len = shape[axis];
    let (every, lengths) = match split {
        Split::Ones => (1, None),
        Split::Every(length @ ..=0) => return refuse(Error::InvalidSplitLength { length }),
        Split::Every(length) => (usize::try_from(length).unwrap_or(usize::MAX), None),
        Split::Lengths(lengths) => (0, Some(lengths)),
        Split::Parts(0) => return refuse(Error::NoParts),
        Split::Parts(count) => (axis_len.div_ceil(count), None),
    };
    let count = match split {
        Split::Parts(count) => count,
        _ => lengths.map_or_else(|| axis_len.div_ceil(every), <[_]>::len),
    };
    if count > MAX_PARTS {
        return refuse(Error::TooManyParts { parts: count, limit: MAX_PARTS });
    }
    if let Some(lengths) = lengths {
        let each = lengths.iter().map(|&length| u128::try_from(length).or(Err(length)));
        let sum = each.sum::<Result<u128, i64>>().map_err(|length| Error::InvalidSplitLength { length })?;
        if sum != axis_len as u128 {
            return refuse(Error::SplitSumMismatch { sum, axis_len });
        }
    }
    let drops_axis = split == Split::Ones && !options.keepdims;
    Ok(Cuts { axis, axis_len, count, every, lengths: lengths.unwrap_or_default(), drops_axis })
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Cuts `x` along an axis into views of its buffer. It takes every type.
    ///
    /// The parts of a packed tensor must keep to whole bytes, as for [`TensorView::slice_axis`]. The two forms that copy
    /// have no such limit.
    ///
    /// ```
    /// use narrowcast::{Split, SplitOptions, TensorView};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// let x = TensorView::new(&[1, 2, 3, 4, 5, 6], &[2, 3])?;
    /// let parts = context.split_to_sequence(&x, Split::Every(2), SplitOptions::new().axis(1))?;
    /// assert_eq!(parts[0].to_vec::<i32>()?, [1, 2, 4, 5]);
    /// assert_eq!(parts[1].shape(), [2, 1]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the axis is out of range, the lengths do not cover it, there are too many parts, or a part of a packed tensor
    /// would not start on a byte.
    pub fn split_to_sequence<'a>(
        &self,
        x: &TensorView<'a>,
        split: Split<'_>,
        options: SplitOptions,
    ) -> Result<Vec<TensorView<'a>>> {
        let cuts = resolve(x.shape(), split, options)?;
        collect(cuts.ranges().map(|range| x.narrowed(cuts.axis, range, cuts.drops_axis)?.on_whole_bytes()))
    }

    /// Like [`split_to_sequence`](Self::split_to_sequence), but each part is a contiguous copy.
    ///
    /// # Errors
    ///
    /// If the axis is out of range, the lengths do not cover it, or there are too many parts.
    pub fn split_to_sequence_owned(
        &self,
        x: &TensorView<'_>,
        split: Split<'_>,
        options: SplitOptions,
    ) -> Result<Vec<Tensor>> {
        let cuts = resolve(x.shape(), split, options)?;
        if cuts.count > 1 {
            // A broadcast input can ask for more than memory holds, in parts that would each be granted.
            core::hint::black_box(allocate::reserve::<u8>(x.len().saturating_mul(x.storage.size().max(1)))?);
        }
        let shapes = cuts.ranges().map(|range| cuts.part_shape(x.shape(), range.len()).to_shape());
        if x.dtype() != DType::String {
            let specs = shapes.map(|shape| Ok((x.storage, shape?)));
            return self.with_copy_job(x, cuts, |job| self.run_into_tensors(job, specs));
        }
        let mut parts = collect(shapes.map(|shape| Tensor::of_strings(&shape?)))?;
        split_strings(x, cuts, &mut collect(parts.iter_mut().map(Tensor::try_view_mut))?)?;
        Ok(parts)
    }

    /// Copies the parts into `outs`, which have the type and shapes that
    /// [`infer::split_to_sequence`](crate::infer::split_to_sequence) gives. It reads `x` once.
    ///
    /// ```
    /// use narrowcast::{Split, SplitOptions, TensorView, TensorViewMut};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// let stereo = TensorView::new(&[1i16, -1, 2, -2, 3, -3], &[3, 2])?;
    /// let (mut left, mut right) = ([0i16; 3], [0i16; 3]);
    /// let mut outs = [TensorViewMut::new(&mut left, &[3])?, TensorViewMut::new(&mut right, &[3])?];
    /// let options = SplitOptions::new().axis(-1).keepdims(false);
    /// context.split_to_sequence_into(&stereo, Split::Ones, options, &mut outs)?;
    /// assert_eq!((left, right), ([1, 2, 3], [-1, -2, -3]));
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`split_to_sequence_owned`](Self::split_to_sequence_owned), or if the outputs are not those parts in number, type and shape.
    pub fn split_to_sequence_into(
        &self,
        x: &TensorView<'_>,
        split: Split<'_>,
        options: SplitOptions,
        outs: &mut [TensorViewMut<'_>],
    ) -> Result<()> {
        let cuts = resolve(x.shape(), split, options)?;
        check_len("outputs", cuts.count, outs.len())?;
        for (range, out) in cuts.ranges().zip(&*outs) {
            out.expect_resized("out", x.dtype(), cuts.part_shape(x.shape(), range.len()))?;
        }
        if x.dtype() == DType::String {
            split_strings(x, cuts, outs)
        } else {
            self.with_copy_job(
                x,
                cuts,
                #[inline(always)]
                |job| self.run_in_line(job, outs),
            )
        }
    }

    /// A packed tensor is unpacked first if a part would cut a byte.
    #[inline(always)]
    fn with_copy_job<R>(
        &self,
        x: &TensorView<'_>,
        cuts: Cuts<'_>,
        run: impl FnOnce(&CopyParts<'_>) -> Result<R>,
    ) -> Result<R> {
        let is_a_view =
            |range| x.narrowed(cuts.axis, range, false).and_then(TensorView::on_whole_bytes).is_ok();
        let unpacks = x.is_packed() && !cuts.ranges().all(is_a_view);
        self.with_unpacked_if(
            unpacks,
            x,
            #[inline(always)]
            |x| run(&CopyParts { x, cuts }),
        )
    }
}

#[inline(never)]
fn split_strings(x: &TensorView<'_>, cuts: Cuts<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
    for (range, out) in cuts.ranges().zip(&mut *outs) {
        text::make_room(x.strings_in(cuts.axis, range), out.strings)?;
    }
    for (range, out) in cuts.ranges().zip(outs) {
        text::overwrite(x.strings_in(cuts.axis, range), out.strings);
    }
    Ok(())
}

pub(crate) mod infer {
    pub use super::concat::infer::concat;
    use super::*;
    use crate::TensorSpec;

    /// The parts that Split or SplitToSequence gives.
    ///
    /// # Errors
    ///
    /// As for [`split_to_sequence_owned`](crate::split_to_sequence_owned), except for what depends on the elements.
    pub fn split_to_sequence(
        dtype: DType,
        shape: &[usize],
        split: Split<'_>,
        options: SplitOptions,
    ) -> Result<Vec<TensorSpec>> {
        let cuts = resolve(shape, split, options)?;
        allocate::collect(
            cuts.ranges()
                .map(|range| TensorSpec::new(dtype, &cuts.part_shape(shape, range.len()).to_shape()?)),
        )
    }
}
