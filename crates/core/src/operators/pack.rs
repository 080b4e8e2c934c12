//! ONNX's Pack and Unpack: codes of 1 to 8 bits, or digits of any radix, along any axis.
//!
//! ```
//! use narrowcast::PackOptions;
//!
//! let options = PackOptions::new().bits(Some(3));
//! let words = narrowcast::pack_codes(&[0u8, 1, 2, 3, 4, 5, 6, 7][..].into(), options)?;
//! assert_eq!(words.as_bytes(), [136, 198, 250]);
//! assert_eq!(narrowcast::unpack_codes(&words.view(), 7, options)?.as_bytes(), [0, 1, 2, 3, 4, 5, 6]);
//! # Ok::<(), narrowcast::Error>(())
//! ```

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use narrowcast_dispatch::Elementwise;
use narrowcast_scalar::packing::{first_bad_code, first_bad_group};
use narrowcast_types::{Packing, Slab, Storage};

use super::{Described, require};
use crate::engine::pack::{Direction, Repack};
use crate::engine::{Axes, Map};
use crate::fill::Job;
use crate::tensor::layout::{check_len, per_axis, resolve_axis};
use crate::{
    DType, Error, PackOptions, Result, ScopedContext, Tensor, TensorSpec, TensorView, TensorViewMut,
};

/// Fewer columns would leave most lanes idle, so they are transposed instead.
const FEWEST_COLUMNS: usize = 16;

/// A call whose arguments have been checked.
struct Plan {
    direction: Direction,
    packing: Packing,
    axis: usize,
    /// The codes along the axis.
    count: usize,
    result: TensorSpec,
}

impl Plan {
    fn pack((dtype, shape): Described<'_>, options: PackOptions) -> Result<Self> {
        require(dtype == DType::U8, "Pack", dtype, "uint8")?;
        let (packing, axis) =
            (Packing::new(options, options.output_type)?, resolve_axis(options.axis, shape.len())?);
        let result = resized(options.output_type, shape, axis, packing.words(shape[axis]))?;
        Ok(Self { direction: Direction::PACK, packing, axis, count: shape[axis], result })
    }

    fn unpack((dtype, shape): Described<'_>, count: usize, options: PackOptions) -> Result<Self> {
        let (packing, axis) = (Packing::new(options, dtype)?, resolve_axis(options.axis, shape.len())?);
        check_len("words along the axis for that count", packing.words(count), shape[axis])?;
        Ok(Self {
            direction: Direction::UNPACK,
            packing,
            axis,
            count,
            result: resized(DType::U8, shape, axis, count)?,
        })
    }
}

fn resized(dtype: DType, shape: &[usize], axis: usize, len: usize) -> Result<TensorSpec> {
    let mut shape = per_axis(shape)?;
    shape[axis] = len;
    TensorSpec::new(dtype, &shape)
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// ONNX's Pack: lays the uint8 codes of `x` end to end along an axis, lowest bits first. Each line along that axis
    /// starts a new word, and is padded with zeros.
    ///
    /// # Errors
    ///
    /// If the options do not name one form, `x` is not uint8 or lacks the axis, or a code does not fit.
    pub fn pack_codes(&self, x: &TensorView<'_>, options: PackOptions) -> Result<Tensor> {
        self.repack(x, &Plan::pack(x.describe(), options)?)
    }

    /// Like [`pack_codes`](Self::pack_codes), into words of the type of `out`.
    ///
    /// # Errors
    ///
    /// As for [`pack_codes`](Self::pack_codes), or if `out` has the wrong type or shape. The codes are checked as they
    /// are packed, so after an error about one, the bytes of `out` are unspecified.
    pub fn pack_codes_into(
        &self,
        x: &TensorView<'_>,
        options: PackOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        self.repack_into(x, &Plan::pack(x.describe(), options.output_type(out.dtype()))?, out)
    }

    /// ONNX's Unpack, the inverse of [`pack_codes`](Self::pack_codes). It gives `count` codes along the axis, and
    /// ignores the padding.
    ///
    /// # Errors
    ///
    /// If the options do not name one form, `x` is not uint8 or uint32, it does not have the words of so many codes, or
    /// the number of a group is too large for its digits.
    pub fn unpack_codes(&self, x: &TensorView<'_>, count: usize, options: PackOptions) -> Result<Tensor> {
        self.repack(x, &Plan::unpack(x.describe(), count, options)?)
    }

    /// Like [`unpack_codes`](Self::unpack_codes), for as many codes as `out` has along the axis.
    ///
    /// # Errors
    ///
    /// As for [`unpack_codes`](Self::unpack_codes), or if `out` has the wrong type or shape. After an error about a
    /// group, the bytes of `out` are unspecified.
    pub fn unpack_codes_into(
        &self,
        x: &TensorView<'_>,
        options: PackOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        let count = out.shape()[resolve_axis(options.axis, out.shape().len())?];
        self.repack_into(x, &Plan::unpack(x.describe(), count, options)?, out)
    }

    fn repack(&self, x: &TensorView<'_>, plan: &Plan) -> Result<Tensor> {
        let (storage, shape) = (Storage::onnx(plan.result.dtype()), plan.result.shape());
        self.with_repack_job(x, plan, &mut |job| self.run_into_tensor(job, storage, shape))
    }

    fn repack_into(&self, x: &TensorView<'_>, plan: &Plan, out: &mut TensorViewMut<'_>) -> Result<()> {
        out.expect("out", plan.result.dtype(), plan.result.shape())?;
        self.with_repack_job(x, plan, &mut |job| self.run_into(job, out))
    }

    fn with_repack_job<R>(
        &self,
        x: &TensorView<'_>,
        plan: &Plan,
        run: &mut dyn FnMut(&dyn Job) -> Result<R>,
    ) -> Result<R> {
        let (axis, last) = (plan.axis, x.shape().len() - 1);
        let inner = if x.is_empty() { 1 } else { x.shape()[axis + 1..].iter().product() };
        if inner == 1 || (plan.packing.is_plain() && inner >= FEWEST_COLUMNS) {
            return self.with_sound_repack((x, x), plan, inner, run);
        }
        let mut shape = Axes::from_slice(plan.result.shape());
        shape[axis..].rotate_left(1);
        let along_rows =
            &mut |job: &dyn Job| self.run_into_tensor(job, Storage::onnx(plan.result.dtype()), &shape);
        let turned = self.with_sound_repack((x, &x.with_axis_last(axis)?), plan, 1, along_rows)?;
        let mut order = Axes::from_iter(0..=last as i64);
        order[axis..].rotate_right(1);
        run(&Map { op: Elementwise::COPY, x: &turned.try_view()?.transpose(&order)? })
    }

    /// Gives `run` the job for `arranged`, which is `x` with so many elements after the axis. It refuses the result
    /// unless the input is in range. Only an alarm makes it look for the cause, since reading twice would show.
    fn with_sound_repack<R>(
        &self,
        (x, arranged): (&TensorView<'_>, &TensorView<'_>),
        &Plan { direction, packing, count, .. }: &Plan,
        inner: usize,
        run: &mut dyn FnMut(&dyn Job) -> Result<R>,
    ) -> Result<R> {
        self.with_bytes(arranged, |src| {
            let (slab, alarm) = (Slab { codes: count, inner }, &AtomicBool::new(false));
            let result = run(&Repack { direction, packing, slab, src, alarm });
            if !alarm.load(Relaxed) {
                return result;
            }
            // Backends give different rubbish, so this also takes the place of a mismatch.
            let (what, limit, found) = match direction.packs() {
                true => {
                    ("code", packing.radix, self.with_bytes(x, |codes| Ok(first_bad_code(&packing, codes)))?)
                }
                false => ("group", packing.limit, first_bad_group(&packing, slab, src)),
            };
            found.map_or(result, |(index, value)| Err(Error::CodeOutOfRange { what, index, value, limit }))
        })
    }
}

pub(crate) mod infer {
    use super::*;

    /// The result of Pack.
    ///
    /// # Errors
    ///
    /// As for [`pack_codes`](crate::pack_codes), except for what depends on the elements.
    pub fn pack_codes(dtype: DType, shape: &[usize], options: PackOptions) -> Result<TensorSpec> {
        Ok(Plan::pack((dtype, shape), options)?.result)
    }

    /// The result of Unpack.
    ///
    /// # Errors
    ///
    /// As for [`unpack_codes`](crate::unpack_codes), except for what depends on the elements.
    pub fn unpack_codes(
        dtype: DType,
        shape: &[usize],
        count: usize,
        options: PackOptions,
    ) -> Result<TensorSpec> {
        Ok(Plan::unpack((dtype, shape), count, options)?.result)
    }
}
