//! Products with weights that stay packed.
//!
//! ```
//! use narrowcast::{Activations, LinearOptions, QuantizeOptions, Scheme, TensorView};
//!
//! let weights: Vec<f32> = (0..3 * 64).map(|index| (index / 64) as f32).collect();
//! let q = narrowcast::quantize(&TensorView::new(&weights, &[3, 64])?, Scheme::MXFP4, QuantizeOptions::new())?;
//! let w = narrowcast::prepare(&q.view())?;
//! let x = TensorView::new(&[127f32; 64], &[1, 64])?;
//! let y = narrowcast::linear(&x, &w, None, LinearOptions::new().activations(Activations::Int8))?;
//! assert_eq!(y.as_slice::<f32>()?, [0.0, 8128.0, 16256.0]);
//! # Ok::<(), narrowcast::Error>(())
//! ```

mod format;
mod prepare;
mod prepared;

use alloc::string::ToString;

use narrowcast_types::Storage;

pub use self::prepare::*;
pub use self::prepared::Prepared;
use super::quantize::{gathered, resolve_rows};
use super::{VALUES, is_value, require};
use crate::engine::Axes;
use crate::engine::product::gather::GatherPrepared;
use crate::engine::product::{Linear, Values};
use crate::{
    DType, Error, LinearOptions, Result, ScopedContext, Tensor, TensorSpec, TensorView, TensorViewMut,
};

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// `x · wᵀ + bias`, summed in f32 and rounded once to the type of `x`.
    ///
    /// `x` is f32, f16 or bf16, and its last axis is as long as a row of `w`. The result has the other axes of `x`,
    /// and then an element for each row of `w`, as `bias` has. An output depends only on its own row of `x` and of `w`:
    /// never on the backend, the threads or the other rows.
    ///
    /// # Errors
    ///
    /// If a type or a shape does not fit, or the activations are int8 and `w` does not [take](Prepared::takes) those.
    pub fn linear(
        &self,
        x: &TensorView<'_>,
        w: &Prepared,
        bias: Option<&TensorView<'_>>,
        options: LinearOptions,
    ) -> Result<Tensor> {
        self.with_linear_job((x, w, bias), options, |job, shape| {
            self.run_into_tensor(job, Storage::onnx(x.dtype()), shape)
        })
    }

    /// Like [`linear`](Self::linear), rounded to the type of `out`, which is f32, f16 or bf16.
    ///
    /// # Errors
    ///
    /// As for [`linear`](Self::linear), or if `out` has another type or the wrong shape.
    pub fn linear_into(
        &self,
        x: &TensorView<'_>,
        w: &Prepared,
        bias: Option<&TensorView<'_>>,
        options: LinearOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        self.with_linear_job((x, w, bias), options, |job, shape| {
            require(is_value(out.dtype()), "the output of Linear", out.dtype(), VALUES)?;
            out.expect("out", out.dtype(), shape)?;
            self.run_into(job, out)
        })
    }

    /// Like [`gather`](Self::gather), from prepared weights, with the same bits. An embedding that is tied to a
    /// model's head is so held only once.
    ///
    /// # Errors
    ///
    /// If `to` is not f32, f16 or bf16, `ids` are not integers, or one of them is out of range.
    pub fn gather_prepared(&self, w: &Prepared, ids: &TensorView<'_>, to: DType) -> Result<Tensor> {
        self.with_prepared_rows(w, ids, to, |job, shape| self.run_into_tensor(job, Storage::onnx(to), shape))
    }

    /// Like [`gather_prepared`](Self::gather_prepared), to the type of `out`.
    ///
    /// # Errors
    ///
    /// As for [`gather_prepared`](Self::gather_prepared), or if `out` has the wrong shape.
    pub fn gather_prepared_into(
        &self,
        w: &Prepared,
        ids: &TensorView<'_>,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        self.with_prepared_rows(w, ids, out.dtype(), |job, shape| {
            out.expect("out", out.dtype(), shape)?;
            self.run_into(job, out)
        })
    }

    fn with_linear_job<R>(
        &self,
        (x, w, bias): (&TensorView<'_>, &Prepared, Option<&TensorView<'_>>),
        options: LinearOptions,
        run: impl FnOnce(&Linear<'_>, &[usize]) -> Result<R>,
    ) -> Result<R> {
        let result = infer::linear(x.describe(), w, bias.map(TensorView::describe), options)?;
        let rows = result.len().checked_div(w.shape()[0]).unwrap_or(0);
        let (weights, activations) = (w.weights(), options.activations);
        self.with_bytes(x, |bytes| {
            let job =
                Linear { x: Values { bytes, dtype: x.dtype() }, rows, weights, bias: None, activations };
            let Some(bias) = bias else { return run(&job, result.shape()) };
            self.with_bytes(bias, |bytes| {
                run(&Linear { bias: Some(Values { bytes, dtype: bias.dtype() }), ..job }, result.shape())
            })
        })
    }

    fn with_prepared_rows<R>(
        &self,
        w: &Prepared,
        ids: &TensorView<'_>,
        to: DType,
        run: impl FnOnce(&GatherPrepared<'_>, &[usize]) -> Result<R>,
    ) -> Result<R> {
        let result = infer::gather_prepared(w, ids.describe(), to)?;
        let rows = self.with_bytes(ids, |bytes| resolve_rows(bytes, ids, w.shape()[0]))?;
        run(&GatherPrepared { weights: w.weights(), element: w.element(), rows: &rows }, result.shape())
    }
}

pub(crate) mod infer {
    use super::*;

    /// The result of [`linear`](crate::linear). `x` and `bias` are each a type and a shape.
    ///
    /// # Errors
    ///
    /// As for [`linear`](crate::linear).
    pub fn linear(
        (dtype, x): (DType, &[usize]),
        w: &Prepared,
        bias: Option<(DType, &[usize])>,
        options: LinearOptions,
    ) -> Result<TensorSpec> {
        let weights @ [rows, columns] = w.shape();
        let reject = |argument, shape: &[usize]| Error::ProductShapeMismatch {
            argument,
            shape: shape.into(),
            weights,
        };
        require(is_value(dtype), "Linear", dtype, VALUES)?;
        if x.last() != Some(&columns) {
            return Err(reject("x", x));
        }
        if let Some((dtype, shape)) = bias {
            require(is_value(dtype), "the bias of Linear", dtype, VALUES)?;
            if shape != [rows] {
                return Err(reject("bias", shape));
            }
        }
        if !w.takes(options.activations) {
            let format = w.scheme().map_or_else(|| w.element().to_string(), |scheme| scheme.to_string());
            return Err(Error::NoIntegerCodes { format });
        }
        let mut shape = Axes::from_slice(&x[..x.len() - 1]);
        shape.push(rows);
        TensorSpec::new(dtype, &shape)
    }

    /// The chosen rows of prepared weights. `ids` is a type and a shape.
    ///
    /// # Errors
    ///
    /// As for [`gather_prepared`](crate::gather_prepared), except for what depends on the elements.
    pub fn gather_prepared(w: &Prepared, ids: (DType, &[usize]), to: DType) -> Result<TensorSpec> {
        require(is_value(to), "Gather", to, VALUES)?;
        gathered(&w.shape(), ids, to)
    }
}
