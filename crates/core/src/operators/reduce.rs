//! ReduceMax, ReduceMin and the largest magnitude.
//!
//! ```
//! use narrowcast::{ReduceOptions, TensorView};
//!
//! let x = TensorView::new(&[1.0f32, 5.0, -7.0, -3.0], &[2, 2])?;
//! assert_eq!(narrowcast::reduce_max(&x, &[1], ReduceOptions::new())?.as_slice::<f32>()?, [5.0, -3.0]);
//! # Ok::<(), narrowcast::Error>(())
//! ```

use bytemuck::checked::pod_read_unaligned;
use narrowcast_dispatch::{Elementwise, Ranker, RunRanker, Traffic};
use narrowcast_types::{Extremum, Ranking, Storage};

use super::require;
use crate::engine::reduce::{Reduce, ReduceRun};
use crate::engine::{Map, repack};
use crate::tensor::layout::{element_count, refuse, resolve_axis};
use crate::tensor::resized::Resized;
use crate::{Element, Error, ReduceOptions, Result, ScopedContext, Tensor, TensorView, TensorViewMut};

/// A reduction's arguments, checked and resolved.
struct Reduction<'a> {
    ranking: Ranking,
    /// A bit for each reduced axis; `None` if the input is only copied.
    axes: Option<u64>,
    shape: Resized<'a>,
}

#[inline]
fn check_type(Ranking { extremum, dtype }: Ranking) -> Result<()> {
    let expected = match extremum {
        Extremum::MaxAbs => "the float types",
        _ => "the numeric types",
    };
    require(extremum.takes(dtype), extremum.operator(), dtype, expected)
}

impl<'a> Reduction<'a> {
    /// `shape` has passed `element_count`.
    #[inline]
    fn new(ranking: Ranking, shape: &'a [usize], axes: &[i64], options: ReduceOptions) -> Result<Self> {
        check_type(ranking)?;
        if axes.is_empty() && options.noop_with_empty_axes {
            // As in ONNX's ReduceL1, only the reducing is left out, and the signs still go.
            let axes = (ranking.extremum == Extremum::MaxAbs).then_some(0);
            return Ok(Self { ranking, axes, shape: Resized::same(shape) });
        }
        let mut reduced = if axes.is_empty() { u64::MAX } else { 0 };
        for &axis in axes {
            let axis = resolve_axis(axis, shape.len())?;
            if reduced >> axis & 1 == 1 {
                return refuse(Error::DuplicateAxis { axis });
            }
            reduced |= 1 << axis;
        }
        let shape = Resized { shape, axes: reduced, len: options.keepdims.then_some(1) };
        Ok(Self { ranking, axes: Some(reduced), shape })
    }

    /// Its job on `x`, unless that is only copied.
    #[inline]
    fn job<'x>(&self, x: &'x TensorView<'x>) -> Option<Reduce<'x>> {
        let ranker = Ranker::find(self.ranking).expect("the type was checked");
        self.axes.map(|axes| Reduce { ranker, x, axes })
    }
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// The maximum of a slice, by the rules of [`reduce_max`](Self::reduce_max).
    ///
    /// ```
    /// # let context = narrowcast::Context::new()?;
    /// assert!(context.reduce_max_slice(&[1.0, f32::NAN, 2.0])?.is_nan());
    /// assert_eq!(context.reduce_max_slice::<f32>(&[])?, f32::NEG_INFINITY);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Only as any operator may, in checked mode or for want of memory.
    #[inline]
    pub fn reduce_max_slice<T: Element>(&self, x: &[T]) -> Result<T> {
        self.reduce_slice(Extremum::Max, const { &RunRanker::of(Extremum::Max.of(T::DTYPE)) }, x)
    }

    /// The maximum of `x` along `axes`, or of all of it if there are none.
    ///
    /// Any NaN gives NaN, and +0 is above -0. No elements give -Inf, or the type's lowest value.
    /// Negative axes count from the end. A packed tensor is first unpacked into a temporary one.
    ///
    /// ```
    /// use narrowcast::{ReduceOptions, TensorView};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// let x = TensorView::new(&[1u8, 9, 3, 7, 2, 8], &[2, 3])?;
    /// let columns = context.reduce_max(&x, &[0], ReduceOptions::new())?;
    /// assert_eq!(columns.shape(), [1, 3]);
    /// assert_eq!(columns.as_slice::<u8>()?, [7, 9, 8]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the reduction does not take the type, or an axis is out of range or given twice.
    pub fn reduce_max(&self, x: &TensorView<'_>, axes: &[i64], options: ReduceOptions) -> Result<Tensor> {
        self.reduce(Extremum::Max, x, axes, options)
    }

    /// Like [`reduce_max`](Self::reduce_max), into a tensor of the type and shape that
    /// [`infer::reduce_max`](crate::infer::reduce_max) gives.
    ///
    /// # Errors
    ///
    /// As for [`reduce_max`](Self::reduce_max), or if an output has the wrong type or shape.
    pub fn reduce_max_into(
        &self,
        x: &TensorView<'_>,
        axes: &[i64],
        options: ReduceOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        self.reduce_into(Extremum::Max, x, axes, options, out)
    }

    /// The minimum of a slice, by the rules of [`reduce_min`](Self::reduce_min).
    ///
    /// # Errors
    ///
    /// Only as any operator may, in checked mode or for want of memory.
    #[inline]
    pub fn reduce_min_slice<T: Element>(&self, x: &[T]) -> Result<T> {
        self.reduce_slice(Extremum::Min, const { &RunRanker::of(Extremum::Min.of(T::DTYPE)) }, x)
    }

    /// The mirror image of [`reduce_max`](Self::reduce_max). Any NaN gives NaN here too, and -0 is below +0.
    ///
    /// # Errors
    ///
    /// If the reduction does not take the type, or an axis is out of range or given twice.
    pub fn reduce_min(&self, x: &TensorView<'_>, axes: &[i64], options: ReduceOptions) -> Result<Tensor> {
        self.reduce(Extremum::Min, x, axes, options)
    }

    /// Like [`reduce_min`](Self::reduce_min), into a tensor of the type and shape that
    /// [`infer::reduce_min`](crate::infer::reduce_min) gives.
    ///
    /// # Errors
    ///
    /// As for [`reduce_min`](Self::reduce_min), or if an output has the wrong type or shape.
    pub fn reduce_min_into(
        &self,
        x: &TensorView<'_>,
        axes: &[i64],
        options: ReduceOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        self.reduce_into(Extremum::Min, x, axes, options, out)
    }

    /// The largest magnitude of a slice, by the rules of [`reduce_max_abs`](Self::reduce_max_abs).
    ///
    /// # Errors
    ///
    /// If the reduction does not take the type.
    #[inline]
    pub fn reduce_max_abs_slice<T: Element>(&self, x: &[T]) -> Result<T> {
        self.reduce_slice(Extremum::MaxAbs, const { &RunRanker::of(Extremum::MaxAbs.of(T::DTYPE)) }, x)
    }

    /// [`reduce_max`](Self::reduce_max) of the magnitudes of a float tensor. No elements give +0.
    ///
    /// ```
    /// # let context = narrowcast::Context::new()?;
    /// assert_eq!(context.reduce_max_abs_slice(&[1.0, -3.0, 2.0])?, 3.0);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the reduction does not take the type, or an axis is out of range or given twice.
    pub fn reduce_max_abs(&self, x: &TensorView<'_>, axes: &[i64], options: ReduceOptions) -> Result<Tensor> {
        self.reduce(Extremum::MaxAbs, x, axes, options)
    }

    /// Like [`reduce_max_abs`](Self::reduce_max_abs), into a tensor of the type and shape that
    /// [`infer::reduce_max_abs`](crate::infer::reduce_max_abs) gives.
    ///
    /// # Errors
    ///
    /// As for [`reduce_max_abs`](Self::reduce_max_abs), or if an output has the wrong type or shape.
    pub fn reduce_max_abs_into(
        &self,
        x: &TensorView<'_>,
        axes: &[i64],
        options: ReduceOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        self.reduce_into(Extremum::MaxAbs, x, axes, options, out)
    }

    #[inline(always)]
    fn reduce_slice<T: Element>(&self, extremum: Extremum, ranker: &Option<RunRanker>, x: &[T]) -> Result<T> {
        check_type(extremum.of(T::DTYPE))?;
        let ranker = ranker.as_ref().expect("the type was checked");
        if !x.is_empty() && self.can_run_directly(x.len()) {
            let code = ranker.all(self.engine().backend, bytemuck::cast_slice(x), &Traffic::cached());
            return Ok(pod_read_unaligned(&code.to_le_bytes()[..size_of::<T>()]));
        }
        let job = ReduceRun { ranker, run: bytemuck::cast_slice(x) };
        Ok(self.run_into_slots(&job, &mut [T::zeroed()], Storage::unpacked(T::DTYPE))?[0])
    }

    fn reduce(
        &self,
        extremum: Extremum,
        x: &TensorView<'_>,
        axes: &[i64],
        options: ReduceOptions,
    ) -> Result<Tensor> {
        let reduction = Reduction::new(extremum.of(x.dtype()), x.shape(), axes, options)?;
        let (to, copy) =
            (x.storage, if x.is_packed() { Elementwise::normalize(x.dtype()) } else { Elementwise::COPY });
        let shape = reduction.shape.to_shape()?;
        self.with_unpacked(x, |x| match reduction.job(x) {
            Some(job) => self.run_into_tensor(&job, to, &shape),
            None => self.run_into_tensor(&Map { op: copy, x }, to, &shape),
        })
    }

    fn reduce_into(
        &self,
        extremum: Extremum,
        x: &TensorView<'_>,
        axes: &[i64],
        options: ReduceOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        let reduction = Reduction::new(extremum.of(x.dtype()), x.shape(), axes, options)?;
        out.expect_resized("out", x.dtype(), reduction.shape)?;
        self.with_unpacked(
            x,
            #[inline(always)]
            |x| match reduction.job(x) {
                Some(job) => self.run_in_line(&job, core::slice::from_mut(out)),
                None => self.run_into(&Map { op: repack(x.storage, out), x }, out),
            },
        )
    }
}

pub(crate) mod infer {
    use super::*;
    use crate::DType;
    use crate::TensorSpec;

    fn result(ranking: Ranking, shape: &[usize], axes: &[i64], options: ReduceOptions) -> Result<TensorSpec> {
        check_type(ranking)?;
        element_count(shape)?;
        TensorSpec::new(ranking.dtype, &Reduction::new(ranking, shape, axes, options)?.shape.to_shape()?)
    }

    /// The result of ReduceMax.
    ///
    /// # Errors
    ///
    /// As for [`reduce_max`](crate::reduce_max), except for what depends on the elements.
    pub fn reduce_max(
        dtype: DType,
        shape: &[usize],
        axes: &[i64],
        options: ReduceOptions,
    ) -> Result<TensorSpec> {
        result(Extremum::Max.of(dtype), shape, axes, options)
    }

    /// The result of ReduceMin.
    ///
    /// # Errors
    ///
    /// As for [`reduce_min`](crate::reduce_min), except for what depends on the elements.
    pub fn reduce_min(
        dtype: DType,
        shape: &[usize],
        axes: &[i64],
        options: ReduceOptions,
    ) -> Result<TensorSpec> {
        result(Extremum::Min.of(dtype), shape, axes, options)
    }

    /// The largest magnitudes.
    ///
    /// # Errors
    ///
    /// As for [`reduce_max_abs`](crate::reduce_max_abs), except for what depends on the elements.
    pub fn reduce_max_abs(
        dtype: DType,
        shape: &[usize],
        axes: &[i64],
        options: ReduceOptions,
    ) -> Result<TensorSpec> {
        result(Extremum::MaxAbs.of(dtype), shape, axes, options)
    }
}
