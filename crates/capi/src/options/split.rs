//! The attributes of splits and joins, and the `split` input.

use narrowcast::{CastOptions, ConcatOptions, DType, Split, SplitOptions};
use narrowcast_foreign::memory;

use super::Options;
use crate::narrowcast_status::NARROWCAST_BAD_ARGUMENT;
use crate::status::{Failure, Result};
use crate::{narrowcast_tensor, pointers};

/// The attributes of Concat and ConcatFromSequence. Start from `NARROWCAST_CONCAT_OPTIONS_INIT`.
#[repr(C)]
pub struct narrowcast_concat_options {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// The axis of the result along which the parts follow each other; a negative one counts from the end.
    pub axis: i64,
    /// Whether that axis is a new one, so that the parts are stacked.
    pub new_axis: i64,
}

impl Options for narrowcast_concat_options {
    type Rust = ConcatOptions;

    fn convert(&self) -> Result<ConcatOptions> {
        Ok(ConcatOptions::new().axis(self.axis).new_axis(self.new_axis != 0))
    }
}

/// The attributes of Split and SplitToSequence. Start from `NARROWCAST_SPLIT_OPTIONS_INIT`.
#[repr(C)]
pub struct narrowcast_split_options {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// The axis to cut; a negative one counts from the end.
    pub axis: i64,
    /// Whether the axis stays in the parts when there is no `split`.
    pub keepdims: i64,
    /// Split's number of parts, which takes the place of `split`; or 0.
    pub num_outputs: i64,
}

impl Options for narrowcast_split_options {
    /// With the number of parts.
    type Rust = (SplitOptions, i64);

    fn convert(&self) -> Result<Self::Rust> {
        Ok((SplitOptions::new().axis(self.axis).keepdims(self.keepdims != 0), self.num_outputs))
    }
}

/// The arguments of a split. ONNX's `split` input is copied, so that it cannot alias an output.
pub(crate) struct SplitInput {
    pub options: SplitOptions,
    /// It is 0 if it is not given.
    num_outputs: usize,
    rank: Option<usize>,
    lengths: Vec<i64>,
}

impl SplitInput {
    /// # Safety
    /// The pointers are null, or what their types say.
    pub(crate) unsafe fn read(
        split: *const narrowcast_tensor,
        options: *const narrowcast_split_options,
    ) -> Result<Self> {
        // SAFETY: as the caller promises.
        let (options, number) = unsafe { Options::read(options) }?;
        let Some(num_outputs) = usize::try_from(number).ok().filter(|&count| count == 0 || split.is_null())
        else {
            let message =
                format!("`num_outputs` is {number}; expected 0, or a positive number and a null `split`");
            return Err(Failure(NARROWCAST_BAD_ARGUMENT, message));
        };
        if split.is_null() {
            return Ok(Self { options, num_outputs, rank: None, lengths: Vec::new() });
        }
        // SAFETY: as the caller promises.
        let (split, view) = unsafe { (pointers::one("split", split)?, (*split).locate()?.view()?) };
        let dtype = DType::from_onnx(split.dtype)?;
        if !matches!(dtype, DType::I32 | DType::I64) || split.rank > 1 || view.len() > narrowcast::MAX_PARTS {
            let message = format!(
                "`split` is {dtype} {:?}; expected a scalar or a list of int32 or int64",
                view.shape()
            );
            return Err(Failure(NARROWCAST_BAD_ARGUMENT, message));
        }
        let mut lengths = memory::defaults(view.len())?;
        let mut out = narrowcast::TensorViewMut::new(&mut lengths, view.shape())?;
        narrowcast::Context::from(narrowcast::Backend::SCALAR).cast_into(
            &view,
            CastOptions::new(),
            &mut out,
        )?;
        drop(out);
        Ok(Self { options, num_outputs, rank: Some(split.rank), lengths })
    }

    pub(crate) fn get(&self) -> Split<'_> {
        match self.rank {
            None if self.num_outputs > 0 => Split::Parts(self.num_outputs),
            None => Split::Ones,
            Some(0) => Split::Every(self.lengths[0]),
            Some(_) => Split::Lengths(&self.lengths),
        }
    }
}
