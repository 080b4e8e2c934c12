//! Concat and ConcatFromSequence.

use alloc::string::String;

use crate::engine::concat::Join;
use crate::engine::{Axes, Map, repack};
use crate::operators::Described;
use crate::tensor::layout::{element_count, refuse, resolve_axis};
use crate::tensor::resized::Resized;
use crate::{
    ConcatOptions, DType, Error, MAX_PARTS, MAX_RANK, Result, ScopedContext, Tensor, TensorSpec, TensorView,
    TensorViewMut, text,
};

/// The result of a concatenation, as a change to its first part.
#[derive(Clone, Copy)]
pub(crate) struct Concatenation<'a> {
    dtype: DType,
    first: &'a [usize],
    axis: usize,
    /// The length of that axis, and whether it is a new one.
    len: usize,
    is_new: bool,
}

impl Concatenation<'_> {
    pub(crate) fn spec(self) -> Result<TensorSpec> {
        let mut shape = Axes::from_slice(self.first);
        if self.is_new {
            shape.insert(self.axis, self.len)
        } else {
            shape[self.axis] = self.len
        }
        TensorSpec::new(self.dtype, &shape)
    }

    /// The product of the axes before the joined one.
    #[inline]
    fn rows(self) -> usize {
        self.first[..self.axis].iter().product()
    }

    /// Checks that `out` is the place for it.
    #[inline]
    fn expect(self, out: &TensorViewMut<'_>) -> Result<()> {
        let shape = Resized { shape: self.first, axes: 1 << self.axis, len: Some(self.len) };
        if !self.is_new && out.dtype() == self.dtype && shape.equals(out.shape()) {
            return Ok(());
        }
        // Writing the shape out also finds it if it is too large.
        out.expect("out", self.dtype, self.spec()?.shape())
    }
}

#[inline]
pub(crate) fn resolve<'a>(
    mut parts: impl ExactSizeIterator<Item = Described<'a>>,
    options: ConcatOptions,
) -> Result<Concatenation<'a>> {
    let count = parts.len();
    if count > MAX_PARTS {
        return refuse(Error::TooManyParts { parts: count, limit: MAX_PARTS });
    }
    let Some((dtype, first)) = parts.next() else { return refuse(Error::NoParts) };
    let rank = first.len() + usize::from(options.new_axis);
    if rank > MAX_RANK {
        return refuse(Error::RankTooLarge { rank, limit: MAX_RANK });
    }
    let axis = resolve_axis(options.axis, rank)?;
    let free = (!options.new_axis).then_some(axis);
    let mut len = free.map_or(1, |axis| first[axis]);
    for (index, (own, shape)) in (1..).zip(parts) {
        if own != dtype {
            return refuse(Error::PartDTypeMismatch { index, actual: own, first: dtype });
        }
        let agrees = |axis| Some(axis) == free || shape[axis] == first[axis];
        if shape.len() != first.len() || !(0..first.len()).all(agrees) {
            element_count(shape)?;
            return refuse(Error::PartShapeMismatch {
                index,
                actual: shape.into(),
                first: first.into(),
                axis: free,
            });
        }
        len = len.saturating_add(free.map_or(1, |axis| shape[axis]));
    }
    Ok(Concatenation { dtype, first, axis, len, is_new: options.new_axis })
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Joins `parts` along an axis, or with `new_axis` stacks them along a new one. It takes every type, and copies bits.
    ///
    /// ```
    /// use narrowcast::{ConcatOptions, TensorView};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// let (left, right) = (TensorView::new(&[1i16, 2, 3], &[3])?, TensorView::new(&[-1i16, -2, -3], &[3])?);
    /// let stereo = context.concat(&[left, right], ConcatOptions::new().axis(-1).new_axis(true))?;
    /// assert_eq!((stereo.shape(), stereo.as_slice::<i16>()?), (&[3, 2][..], &[1, -1, 2, -2, 3, -3][..]));
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there are no parts, the axis is out of range, or the parts differ in type or along any other axis.
    pub fn concat(&self, parts: &[TensorView<'_>], options: ConcatOptions) -> Result<Tensor> {
        let joined = resolve(parts.iter().map(TensorView::describe), options)?;
        let (spec, rows) = (joined.spec()?, joined.rows());
        if spec.dtype() != DType::String {
            return self.run_into_tensor(&Join { parts, rows }, parts[0].storage, spec.shape());
        }
        let mut tensor = Tensor::of_strings(spec.shape())?;
        join_strings(parts, rows, tensor.try_view_mut()?.strings)?;
        Ok(tensor)
    }

    /// Like [`concat`](Self::concat), into a tensor of the type and shape that [`infer::concat`](crate::infer::concat)
    /// gives.
    ///
    /// # Errors
    ///
    /// As for [`concat`](Self::concat), or if an output has the wrong type or shape.
    pub fn concat_into(
        &self,
        parts: &[TensorView<'_>],
        options: ConcatOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        let joined = resolve(parts.iter().map(TensorView::describe), options)?;
        joined.expect(out)?;
        match parts {
            _ if joined.dtype == DType::String => join_strings(parts, joined.rows(), out.strings),
            // A plain copy, which needs no stand-in for a strided output.
            [x] => self.run_into(&Map { op: repack(x.storage, out), x }, out),
            _ => self.run_in_line(&Join { parts, rows: joined.rows() }, core::slice::from_mut(out)),
        }
    }
}

#[inline(never)]
fn join_strings(parts: &[TensorView<'_>], rows: usize, out: &mut [String]) -> Result<()> {
    let rows = if out.is_empty() { 0 } else { rows };
    let texts = || {
        let pieces = (0..rows).flat_map(|row| parts.iter().map(move |part| (row, part, part.len() / rows)));
        pieces.flat_map(|(row, part, len)| (row * len..(row + 1) * len).map(|index| part.string(index)))
    };
    text::make_room(texts(), out)?;
    text::overwrite(texts(), out);
    Ok(())
}

pub(crate) mod infer {
    use super::*;

    /// The result of Concat or ConcatFromSequence. Each part is a type and a shape.
    ///
    /// # Errors
    ///
    /// As for [`concat`](crate::concat), except for what depends on the elements.
    pub fn concat(parts: &[(DType, &[usize])], options: ConcatOptions) -> Result<TensorSpec> {
        resolve(parts.iter().copied(), options)?.spec()
    }
}
