//! ArgMax, ArgMin and TopK.
//!
//! ```
//! let logits = [0.5f32, 7.0, -2.0, 3.0];
//! assert_eq!(narrowcast::arg_max_slice(&logits)?, 1);
//! let (_, best) = narrowcast::top_k(&logits[..].into(), 2, narrowcast::TopKOptions::new())?;
//! assert_eq!(best.as_slice::<i64>()?, [1, 3]);
//! # Ok::<(), narrowcast::Error>(())
//! ```

use narrowcast_dispatch::{ArgSearch, TopKSearch};
use narrowcast_types::{Extremum, Kind, Storage};

use super::{Described, require};
use crate::engine::select::{FindExtremes, FindTop};
use crate::fill::Job;
use crate::tensor::layout::{check_dtype, element_count, refuse, resolve_axis};
use crate::tensor::resized::Resized;
use crate::{
    ArgOptions, DType, Element, Error, Result, ScopedContext, Tensor, TensorView, TensorViewMut, TopKOptions,
};

/// The arguments of one of these operators, checked and resolved.
struct Selection<'a> {
    axis: usize,
    index_dtype: DType,
    /// That of the results.
    shape: Resized<'a>,
}

const fn name(extremum: Extremum) -> &'static str {
    if matches!(extremum, Extremum::Min) { "ArgMin" } else { "ArgMax" }
}

impl<'a> Selection<'a> {
    fn of_extremes(extremum: Extremum, x: Described<'a>, options: ArgOptions) -> Result<Self> {
        let len = options.keepdims.then_some(1);
        let selection = Self::new(name(extremum), x, (options.axis, len), options.index_dtype)?;
        match x.1[selection.axis] {
            0 => refuse(Error::EmptyAxis { axis: selection.axis, shape: x.1.into() }),
            _ => Ok(selection),
        }
    }

    fn of_top(x: Described<'a>, k: usize, options: TopKOptions) -> Result<Self> {
        let selection = Self::new("TopK", x, (options.axis, Some(k)), options.index_dtype)?;
        match x.1[selection.axis] {
            axis_len if k > axis_len => refuse(Error::KTooLarge { k, axis_len }),
            _ => Ok(selection),
        }
    }

    /// In the results the axis has the length `len`, or is gone.
    fn new(
        operator: &'static str,
        (dtype, shape): Described<'a>,
        (axis, len): (i64, Option<usize>),
        index_dtype: Option<DType>,
    ) -> Result<Self> {
        require(dtype.is_numeric(), operator, dtype, "the numeric types")?;
        let index_dtype = index_dtype.unwrap_or(DType::I64);
        let (kind, expected) = (Kind::of(index_dtype), "indices that are integers of 8 to 64 bits");
        require(
            matches!(kind, Kind::Signed | Kind::Unsigned) && !index_dtype.is_sub_byte(),
            operator,
            index_dtype,
            expected,
        )?;
        element_count(shape)?;
        let axis = resolve_axis(axis, shape.len())?;
        if shape[axis] as u128 > 1 << (index_dtype.bits() - usize::from(kind == Kind::Signed)) {
            return refuse(Error::IndexTypeTooNarrow { dtype: index_dtype, axis_len: shape[axis] });
        }
        Ok(Self { axis, index_dtype, shape: Resized { shape, axes: 1 << axis, len } })
    }
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// The index of the first largest element of a slice, by the rules of [`arg_max`](Self::arg_max).
    ///
    /// ```
    /// # let context = narrowcast::Context::new()?;
    /// assert_eq!(context.arg_max_slice(&[0.5f32, 7.0, -9.0, 7.0])?, 1);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the slice is empty.
    #[inline]
    pub fn arg_max_slice<T: Element>(&self, x: &[T]) -> Result<usize> {
        self.arg_slice(const { &ArgSearch::new(Extremum::Max.of(T::DTYPE), false) }, &x.into())
    }

    /// The index of the largest element along an axis of `x`, which has any numeric type.
    ///
    /// -0 equals +0 here, and a NaN beats every number. Of equal values the first wins, unless the options ask for the
    /// last. A packed tensor is first unpacked into a temporary one.
    ///
    /// ```
    /// use narrowcast::{ArgOptions, DType, TensorView};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// // The scores of 3 classes at 2 pixels.
    /// let scores = TensorView::new(&[0.1f32, 0.8, 0.2, 0.1, 0.7, 0.1], &[3, 2])?;
    /// let classes = context.arg_max(&scores, ArgOptions::new().keepdims(false).index_dtype(Some(DType::U8)))?;
    /// assert_eq!(classes.as_slice::<u8>()?, [2, 0]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the axis is out of range or empty, or the type of the indices cannot hold its last one.
    pub fn arg_max(&self, x: &TensorView<'_>, options: ArgOptions) -> Result<Tensor> {
        self.arg(Extremum::Max, x, options)
    }

    /// Like [`arg_max`](Self::arg_max), into a tensor of the shape that [`infer::arg_max`](crate::infer::arg_max)
    /// gives, whose type stands for an absent `index_dtype`.
    ///
    /// # Errors
    ///
    /// As for [`arg_max`](Self::arg_max), or if an output has the wrong type or shape.
    pub fn arg_max_into(
        &self,
        x: &TensorView<'_>,
        options: ArgOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        self.arg_into(Extremum::Max, x, options, out)
    }

    /// The mirror image of [`arg_max_slice`](Self::arg_max_slice).
    ///
    /// # Errors
    ///
    /// As for [`arg_max_slice`](Self::arg_max_slice).
    #[inline]
    pub fn arg_min_slice<T: Element>(&self, x: &[T]) -> Result<usize> {
        self.arg_slice(const { &ArgSearch::new(Extremum::Min.of(T::DTYPE), false) }, &x.into())
    }

    /// The mirror image of [`arg_max`](Self::arg_max). A NaN beats every number here too.
    ///
    /// # Errors
    ///
    /// As for [`arg_max`](Self::arg_max).
    pub fn arg_min(&self, x: &TensorView<'_>, options: ArgOptions) -> Result<Tensor> {
        self.arg(Extremum::Min, x, options)
    }

    /// The mirror image of [`arg_max_into`](Self::arg_max_into).
    ///
    /// # Errors
    ///
    /// As for [`arg_max`](Self::arg_max), or if an output has the wrong type or shape.
    pub fn arg_min_into(
        &self,
        x: &TensorView<'_>,
        options: ArgOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        self.arg_into(Extremum::Min, x, options, out)
    }

    /// The `k` largest or smallest elements along an axis of `x`, best first, and then their indices.
    ///
    /// It is a stable sort that is cut at `k`. -0 equals +0, and NaN is the largest value. Values are copied bit for bit.
    ///
    /// ```
    /// use narrowcast::{TensorView, TopKOptions};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// let logits = TensorView::new(&[1.0f32, 5.0, -2.0, 5.0, 3.0], &[5])?;
    /// let (values, indices) = context.top_k(&logits, 3, TopKOptions::new())?;
    /// assert_eq!((values.as_slice::<f32>()?, indices.as_slice::<i64>()?), (&[5.0, 5.0, 3.0][..], &[1, 3, 4][..]));
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the axis is out of range or shorter than `k`, or the type of the indices cannot hold its last one.
    pub fn top_k(&self, x: &TensorView<'_>, k: usize, options: TopKOptions) -> Result<(Tensor, Tensor)> {
        let selection = Selection::of_top(x.describe(), k, options)?;
        let shape = selection.shape.to_shape()?;
        let specs = [Storage::onnx(selection.index_dtype), x.storage].map(|storage| (storage, &shape));
        let results = self.with_top_job(x, (selection.axis, k), options, |job| {
            self.run_into_tensors(job, specs.into_iter().map(Ok))
        })?;
        let [indices, values] = results.try_into().expect("there are two outputs");
        Ok((values, indices))
    }

    /// Like [`top_k`](Self::top_k), into tensors of the shape that [`infer::top_k`](crate::infer::top_k) gives. The
    /// type of `indices` stands for an absent `index_dtype`.
    ///
    /// # Errors
    ///
    /// As for [`top_k`](Self::top_k), or if an output has the wrong type or shape.
    pub fn top_k_into(
        &self,
        x: &TensorView<'_>,
        k: usize,
        mut options: TopKOptions,
        values: &mut TensorViewMut<'_>,
        indices: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        options.index_dtype.get_or_insert(indices.dtype());
        let selection = Selection::of_top(x.describe(), k, options)?;
        check_dtype("values", x.dtype(), values.dtype())?;
        check_dtype("indices", selection.index_dtype, indices.dtype())?;
        values.expect_resized("values", x.dtype(), selection.shape)?;
        indices.expect_resized("indices", selection.index_dtype, selection.shape)?;
        self.with_top_job(x, (selection.axis, k), options, |job| self.run_into_both(job, indices, values))
    }

    fn arg_slice(&self, search: &ArgSearch, x: &TensorView<'_>) -> Result<usize> {
        if x.is_empty() {
            return refuse(Error::EmptyAxis { axis: 0, shape: x.shape().into() });
        }
        let job = FindExtremes { operator: name(search.ranking().extremum), search, x };
        Ok(self.run_into_slots(&job, &mut [0u64], Storage::onnx(DType::U64))?[0] as usize)
    }

    fn arg(&self, extremum: Extremum, x: &TensorView<'_>, options: ArgOptions) -> Result<Tensor> {
        let Selection { axis, index_dtype, shape } = Selection::of_extremes(extremum, x.describe(), options)?;
        self.with_arg_job((extremum, axis), x, options, |job| {
            self.run_into_tensor(job, Storage::onnx(index_dtype), &shape.to_shape()?)
        })
    }

    fn arg_into(
        &self,
        extremum: Extremum,
        x: &TensorView<'_>,
        mut options: ArgOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        options.index_dtype.get_or_insert(out.dtype());
        let Selection { axis, index_dtype, shape } = Selection::of_extremes(extremum, x.describe(), options)?;
        out.expect_resized("out", index_dtype, shape)?;
        self.with_arg_job((extremum, axis), x, options, |job| self.run_into(job, out))
    }

    fn with_arg_job<R>(
        &self,
        (extremum, axis): (Extremum, usize),
        x: &TensorView<'_>,
        options: ArgOptions,
        run: impl FnOnce(&dyn Job) -> Result<R>,
    ) -> Result<R> {
        let search = &ArgSearch::new(extremum.of(x.dtype()), options.select_last_index);
        self.with_lines(x, axis, |x| run(&FindExtremes { operator: name(extremum), search, x }))
    }

    fn with_top_job<R>(
        &self,
        x: &TensorView<'_>,
        (axis, k): (usize, usize),
        options: TopKOptions,
        run: impl FnOnce(&dyn Job) -> Result<R>,
    ) -> Result<R> {
        let (search, inner) =
            (TopKSearch::new(x.dtype(), options.largest), x.shape()[axis + 1..].iter().product());
        self.with_lines(x, axis, |x| run(&FindTop { search, k, x, inner }))
    }

    /// Calls `work` on `x` as the jobs take it: unpacked, and with `axis` last.
    fn with_lines<R>(
        &self,
        x: &TensorView<'_>,
        axis: usize,
        work: impl FnOnce(&TensorView<'_>) -> Result<R>,
    ) -> Result<R> {
        self.with_unpacked(x, |x| {
            if axis + 1 == x.shape().len() { work(x) } else { work(&x.with_axis_last(axis)?) }
        })
    }
}

pub(crate) mod infer {
    use super::*;
    use crate::TensorSpec;

    /// The result of ArgMax.
    ///
    /// # Errors
    ///
    /// As for [`arg_max`](crate::arg_max), except for what depends on the elements.
    pub fn arg_max(dtype: DType, shape: &[usize], options: ArgOptions) -> Result<TensorSpec> {
        let selection = Selection::of_extremes(Extremum::Max, (dtype, shape), options)?;
        TensorSpec::new(selection.index_dtype, &selection.shape.to_shape()?)
    }

    /// The result of ArgMin.
    ///
    /// # Errors
    ///
    /// As for [`arg_min`](crate::arg_min), except for what depends on the elements.
    pub fn arg_min(dtype: DType, shape: &[usize], options: ArgOptions) -> Result<TensorSpec> {
        let selection = Selection::of_extremes(Extremum::Min, (dtype, shape), options)?;
        TensorSpec::new(selection.index_dtype, &selection.shape.to_shape()?)
    }

    /// The values and the indices of TopK.
    ///
    /// # Errors
    ///
    /// As for [`top_k`](crate::top_k), except for what depends on the elements.
    pub fn top_k(
        dtype: DType,
        shape: &[usize],
        k: usize,
        options: TopKOptions,
    ) -> Result<(TensorSpec, TensorSpec)> {
        let selection = Selection::of_top((dtype, shape), k, options)?;
        let shape = selection.shape.to_shape()?;
        Ok((TensorSpec::new(dtype, &shape)?, TensorSpec::new(selection.index_dtype, &shape)?))
    }
}
