//! Dequantizing chosen rows, as an embedding lookup does.

use alloc::format;
use alloc::vec::Vec;

use narrowcast_scalar::read_code;
use narrowcast_types::{Kind, Storage};
use smallvec::SmallVec;

use super::blocking::{Blocking, block_len};
use super::dequantize::dequantize_job;
use crate::engine::Axes;
use crate::engine::gather::Gather;
use crate::engine::quantized::Dequantize;
use crate::operators::{Described, require};
use crate::{
    DType, Error, MAX_RANK, QuantizedView, Result, Scheme, ScopedContext, Tensor, TensorSpec, TensorView,
    TensorViewMut, allocate,
};

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Dequantizes the rows of `q` that `ids` name, to the type `to`. It reads no others.
    ///
    /// A row is an index along the first axis, and a negative one counts from the end. The result has the shape of `ids`,
    /// followed by that of a row. Its bits are those of [`dequantize`](Self::dequantize).
    ///
    /// # Errors
    ///
    /// As for [`dequantize`](Self::dequantize), or if `q` has fewer than two axes, `ids` are not integers, or one of them is
    /// out of range.
    pub fn gather(&self, q: &QuantizedView<'_>, ids: &TensorView<'_>, to: DType) -> Result<Tensor> {
        self.with_gather_job(q, ids, to, |job, shape| self.run_into_tensor(job, Storage::onnx(to), shape))
    }

    /// Like [`gather`](Self::gather), to the type of `out`, which has the shape that [`infer::gather`](crate::infer::gather) gives.
    ///
    /// # Errors
    ///
    /// As for [`gather`](Self::gather), or if `out` has the wrong shape.
    pub fn gather_into(
        &self,
        q: &QuantizedView<'_>,
        ids: &TensorView<'_>,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        self.with_gather_job(q, ids, out.dtype(), |job, shape| {
            out.expect("out", out.dtype(), shape)?;
            self.run_into(job, out)
        })
    }

    fn with_gather_job<R>(
        &self,
        q: &QuantizedView<'_>,
        ids: &TensorView<'_>,
        to: DType,
        run: impl FnOnce(&Gather<'_>, &[usize]) -> Result<R>,
    ) -> Result<R> {
        let (table, blocking) = dequantize_job(q, to)?;
        let mut shape = Axes::from_slice(blocking.value_shape(q.codes.shape()));
        let result = gathered(&shape, ids.describe(), to)?;
        let rows = self.with_bytes(ids, |bytes| resolve_rows(bytes, ids, shape[0]))?;
        shape[0] = 1;
        let row = Blocking::new("Gather", to, &shape, q.scheme)?;
        let job = Gather {
            table: Dequantize { blocks: row.blocks, ..table },
            row_len: shape.iter().product(),
            row_scales: row.scale_shape.iter().product(),
            band: block_len(q.scheme, 0, shape.len()).unwrap_or(usize::MAX),
            rows: &rows,
        };
        run(&job, result.shape())
    }
}

/// The rows of a `table` of this shape that `ids` name.
pub(crate) fn gathered(table: &[usize], (dtype, ids): Described<'_>, to: DType) -> Result<TensorSpec> {
    require(
        matches!(Kind::of(dtype), Kind::Signed | Kind::Unsigned),
        "Gather",
        dtype,
        "ids of the integer types",
    )?;
    if table.len() < 2 {
        let (value, expected) =
            (format!("{table:?}"), "at least two axes, of which the first counts the rows");
        return Err(Error::InvalidSetting { name: "the shape", value, expected });
    }
    let mut shape = SmallVec::<[_; 2 * MAX_RANK]>::from_slice(ids);
    shape.extend_from_slice(&table[1..]);
    TensorSpec::new(to, &shape)
}

/// The row that each of `ids` names, among `len`.
pub(crate) fn resolve_rows(bytes: &[u8], ids: &TensorView<'_>, len: usize) -> Result<Vec<usize>> {
    // Shifting a signed code up to the top and back extends its sign.
    let spare = if Kind::of(ids.dtype()) == Kind::Signed { 128 - ids.dtype().bits() } else { 0 };
    allocate::collect((0..ids.len()).map(|place| {
        let index = i128::from(read_code(bytes, ids.storage, place)) << spare >> spare;
        let row = usize::try_from(if index < 0 { index + len as i128 } else { index });
        row.ok().filter(|&row| row < len).ok_or(Error::IndexOutOfRange { index, place, len })
    }))
}

pub(crate) mod infer {
    use super::*;

    /// The chosen rows of block-quantized codes and scales. Each input is a type and a shape.
    ///
    /// # Errors
    ///
    /// As for [`gather`](crate::gather), except for what depends on the elements.
    pub fn gather(
        codes: (DType, &[usize]),
        scales: (DType, &[usize]),
        scheme: Scheme,
        ids: (DType, &[usize]),
        to: DType,
    ) -> Result<TensorSpec> {
        gathered(Blocking::of_parts(codes, scales, scheme, to)?.value_shape(codes.1), ids, to)
    }
}
