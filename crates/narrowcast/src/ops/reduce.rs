//! ReduceMax.

use super::require;
use crate::tensor::layout::{PerAxis, element_count, resolve_axis};
use crate::{
    Context, DType, Element, Error, ReduceOptions, Result, Tensor, TensorView, TensorViewMut, engine, memory,
};

/// A reduction's arguments, checked and resolved.
pub struct Reduction {
    /// A bit for each reduced axis; `None` if the input is only copied.
    axes: Option<u64>,
    pub shape: PerAxis<usize>,
}

#[inline]
fn check_type(dtype: DType) -> Result<()> {
    require(dtype.is_numeric() && !dtype.is_sub_byte(), "ReduceMax", dtype, "numeric types of a byte or more")
}

impl Reduction {
    pub fn new(dtype: DType, shape: &[usize], axes: &[i64], options: ReduceOptions) -> Result<Self> {
        check_type(dtype)?;
        element_count(shape)?;
        if axes.is_empty() && options.noop_with_empty_axes {
            return Ok(Self { axes: None, shape: PerAxis::from_slice(shape) });
        }
        let mut reduced = if axes.is_empty() { u64::MAX } else { 0 };
        for &axis in axes {
            let axis = resolve_axis(axis, shape.len())?;
            if reduced >> axis & 1 == 1 {
                return Err(Error::DuplicateAxis { axis });
            }
            reduced |= 1 << axis;
        }
        let result_len =
            |(axis, &len)| if reduced >> axis & 1 == 0 { Some(len) } else { options.keepdims.then_some(1) };
        Ok(Self { axes: Some(reduced), shape: shape.iter().enumerate().filter_map(result_len).collect() })
    }
}

impl Context {
    /// The maximum of a slice, by the rules of [`reduce_max`](Self::reduce_max).
    ///
    /// ```
    /// # let context = narrowcast::Context::new()?;
    /// assert!(context.reduce_max_slice(&[1.0, f32::NAN, 2.0])?.is_nan());
    /// assert_eq!(context.reduce_max_slice::<f32>(&[])?, f32::NEG_INFINITY);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    #[inline]
    pub fn reduce_max_slice<T: Element>(&self, x: &[T]) -> Result<T> {
        check_type(T::DTYPE)?;
        let mut result = [T::zeroed()];
        if self.can_run_directly(x.len()) {
            engine::max_of_run(
                self.backend().0,
                T::DTYPE,
                bytemuck::cast_slice(x),
                memory::output(&mut result),
            );
        } else {
            self.reduce_max_into(
                &x.into(),
                &[],
                ReduceOptions::new(),
                &mut TensorViewMut::new(&mut result, &[1])?,
            )?;
        }
        Ok(result[0])
    }

    /// The maximum of `x` along `axes`, or of all of it if there are none.
    ///
    /// Any NaN gives NaN, and +0 is above -0. No elements give -Inf, or the type's lowest value.
    /// Negative axes count from the end. The sub-byte types are not taken.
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
    pub fn reduce_max(&self, x: &TensorView<'_>, axes: &[i64], options: ReduceOptions) -> Result<Tensor> {
        let reduction = Reduction::new(x.dtype(), x.shape(), axes, options)?;
        Tensor::filled_by(x.storage, &reduction.shape, |out| self.reduce(x, &reduction, out))
    }

    /// Like [`reduce_max`](Self::reduce_max), into a tensor of the type and shape that
    /// [`infer::reduce_max`](crate::infer::reduce_max) gives.
    pub fn reduce_max_into(
        &self,
        x: &TensorView<'_>,
        axes: &[i64],
        options: ReduceOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        let reduction = Reduction::new(x.dtype(), x.shape(), axes, options)?;
        out.expect(x.dtype(), &reduction.shape)?;
        self.reduce(x, &reduction, out)
    }

    fn reduce(&self, x: &TensorView<'_>, reduction: &Reduction, out: &mut TensorViewMut<'_>) -> Result<()> {
        let copy = engine::Elementwise::copy(out.is_rust_bool);
        self.run("ReduceMax", x.dtype(), out.output(), |engine, out| match reduction.axes {
            Some(axes) => engine::reduce_max(engine, x, axes, out),
            None => engine::map(engine, copy, x, out, x.storage),
        })
    }
}
