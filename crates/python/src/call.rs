//! The one path from converted arguments to a result: infer it, find it a place, fill that, and return it.
//!
//! These functions take only operands and plain options. So by the time that they look at an array, the hooks of
//! every argument have run.

use std::slice;

use narrowcast::{Context, DType, Result, TensorSpec, TensorView, TensorViewMut};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::array::AxisOrder;
use crate::execute;
use crate::objects::{Object, interop};
use crate::operand::{Described, Operand, describe};

/// Where a result goes: into the caller's `out`, or else into a new tensor.
pub struct Destination<'py> {
    given: Option<(Object<'py>, Operand<'py>)>,
    /// Whether a result of a sub-byte type must be a `Packed`.
    packed: bool,
    /// Whether a new result is wanted as `torch.float4_e2m1fn_x2`.
    is_torch_pairs: bool,
}

impl<'py> Destination<'py> {
    #[inline]
    pub fn new(out: Option<Object<'py>>, packed: bool) -> PyResult<Self> {
        let given = out.map(|out| Operand::output(&out).map(|operand| (out, operand))).transpose()?;
        Ok(Self { given, packed, is_torch_pairs: false })
    }

    #[inline]
    pub fn in_torch_pairs(self, is_torch_pairs: bool) -> Self {
        Self { packed: self.packed || is_torch_pairs, is_torch_pairs, ..self }
    }

    /// For an operator that keeps the type of `x`. A new result is packed if that is.
    #[inline]
    pub fn like(x: &Operand<'py>, out: Option<Object<'py>>) -> PyResult<Self> {
        let packed = x.packed.is_some() && out.is_none();
        Self::new(out, packed)
    }

    /// The caller's `out`, if there is one.
    pub fn given(&self) -> Option<&Operand<'py>> {
        self.given.as_ref().map(|(_, operand)| operand)
    }

    /// The type that the caller has `named`, or else the one that its `out` has at this moment.
    pub fn dtype_or(&self, named: Option<DType>) -> PyResult<Option<DType>> {
        if named.is_some() { Ok(named) } else { self.given().map(Operand::dtype).transpose() }
    }

    /// A place for `spec`. A new one has its axes in `order`.
    #[inline]
    pub fn place(
        &self,
        py: Python<'py>,
        spec: &TensorSpec,
        order: Option<&AxisOrder>,
    ) -> PyResult<Operand<'py>> {
        let Some(out) = self.given() else { return Operand::empty(py, spec, self.packed, order) };
        if self.wants_packed(spec) && out.packed.is_none() {
            out.check_output(spec)?;
            return Err(PyTypeError::new_err("with packed=True, out must be a narrowcast.Packed"));
        }
        Ok(out.clone())
    }

    /// What the call returns, once `place` has been filled from `inputs`.
    #[inline]
    pub fn into_result(self, place: Operand<'py>, inputs: &[Operand<'py>]) -> PyResult<Object<'py>> {
        match self.given {
            Some((out, _)) => Ok(out),
            None if self.is_torch_pairs => interop(c"to_torch_pairs", [&place.into_result(inputs)?]),
            None => place.into_result(inputs),
        }
    }

    fn wants_packed(&self, spec: &TensorSpec) -> bool {
        self.packed && spec.dtype().is_sub_byte()
    }
}

/// Runs an operator that has one output, and at least one input.
#[inline]
pub fn run<'py>(
    inputs: &[Operand<'py>],
    out: Destination<'py>,
    infer: impl FnOnce(&[Described<'_>]) -> Result<TensorSpec> + Send,
    kernel: impl FnOnce(&Context, &[TensorView<'_>], &mut TensorViewMut<'_>) -> Result<()> + Send,
) -> PyResult<Object<'py>> {
    run_costing((inputs, 0), out, infer, kernel)
}

/// Like `run`, with a cost for [`execute::fill_costing`].
#[inline]
pub fn run_costing<'py>(
    (inputs, cost): (&[Operand<'py>], usize),
    out: Destination<'py>,
    infer: impl FnOnce(&[Described<'_>]) -> Result<TensorSpec> + Send,
    kernel: impl FnOnce(&Context, &[TensorView<'_>], &mut TensorViewMut<'_>) -> Result<()> + Send,
) -> PyResult<Object<'py>> {
    run_in_order((inputs, cost), out, &describe(inputs, infer)?, None, kernel)
}

/// Like `run`, for an operator with two outputs. It also returns what `kernel` does.
pub fn run_into_two<'py, R: Send>(
    inputs: &[Operand<'py>],
    [first, second]: [Destination<'py>; 2],
    specs: (TensorSpec, TensorSpec),
    kernel: impl FnOnce(&Context, &[TensorView<'_>], &mut TensorViewMut<'_>, &mut TensorViewMut<'_>) -> Result<R>
    + Send,
) -> PyResult<(Object<'py>, Object<'py>, R)> {
    let (py, specs) = (inputs[0].array.py(), <[_; 2]>::from(specs));
    let places = [first.place(py, &specs[0], None)?, second.place(py, &specs[1], None)?];
    let result = execute::fill(py, inputs, (&places, &specs), None, |context, xs, ys| {
        let [first, second] = ys else { unreachable!("there are two outputs") };
        kernel(context, xs, first, second)
    })?;
    let [first_place, second_place] = places;
    Ok((first.into_result(first_place, inputs)?, second.into_result(second_place, inputs)?, result))
}

/// Like `run`, for an operator that takes each element of `x` on its own.
///
/// As in NumPy, the work follows the output's order in memory, and a new output follows the input's. So a
/// transposed array costs no more than a plain one.
#[inline]
pub fn map<'py>(
    x: &Operand<'py>,
    out: Destination<'py>,
    infer: impl FnOnce(DType, &[usize]) -> Result<TensorSpec> + Send,
    kernel: impl FnOnce(&Context, &TensorView<'_>, &mut TensorViewMut<'_>) -> Result<()> + Send,
) -> PyResult<Object<'py>> {
    let inputs = slice::from_ref(x);
    let spec = describe(inputs, |xs| infer(xs[0].0, xs[0].1))?;
    let may_reorder = x.packed.is_none() && !out.wants_packed(&spec);
    let order = may_reorder.then(|| out.given().unwrap_or(x).memory_order()).flatten();
    run_in_order((inputs, 0), out, &spec, order.as_ref(), |context, xs, y| kernel(context, &xs[0], y))
}

#[inline]
fn run_in_order<'py>(
    (inputs, cost): (&[Operand<'py>], usize),
    out: Destination<'py>,
    spec: &TensorSpec,
    order: Option<&AxisOrder>,
    kernel: impl FnOnce(&Context, &[TensorView<'_>], &mut TensorViewMut<'_>) -> Result<()> + Send,
) -> PyResult<Object<'py>> {
    let py = inputs[0].array.py();
    let y = out.place(py, spec, order)?;
    let outputs = (slice::from_ref(&y), slice::from_ref(spec));
    execute::fill_costing(py, (inputs, cost), outputs, order, |context, xs, ys| {
        kernel(context, xs, &mut ys[0])
    })?;
    out.into_result(y, inputs)
}
