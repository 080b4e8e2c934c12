//! The operators' attributes. Each struct starts with its own size, so that fields can be added at its end.

use std::mem::{MaybeUninit, offset_of};

use narrowcast::{
    ArgOptions, CastOptions, ConcatOptions, DType, DequantizeLinearOptions, Error, IsInfOptions,
    QuantizeLinearOptions, QuantizeOptions, ReduceOptions, RoundMode, Split, SplitOptions, TopKOptions,
};
use narrowcast_foreign::memory;

use crate::narrowcast_status::NARROWCAST_BAD_ARGUMENT;
use crate::status::{Failure, Result};
use crate::{narrowcast_tensor, pointers};

/// How a cast to E8M0 picks between the two nearest powers of two.
#[repr(C)]
pub enum narrowcast_round_mode {
    /// The larger.
    NARROWCAST_ROUND_UP = 0,
    /// The smaller.
    NARROWCAST_ROUND_DOWN = 1,
    /// The nearer; halfway goes up.
    NARROWCAST_ROUND_NEAREST = 2,
}

/// The attributes of Cast and CastLike. Start from `NARROWCAST_CAST_OPTIONS_INIT`.
#[repr(C)]
pub struct narrowcast_cast_options {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// Whether a float8 target clamps what it cannot hold.
    pub saturate: i64,
    /// A `narrowcast_round_mode`.
    pub round_mode: i64,
}

/// The attributes of IsInf. Start from `NARROWCAST_IS_INF_OPTIONS_INIT`.
#[repr(C)]
pub struct narrowcast_is_inf_options {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// Whether -Inf counts.
    pub detect_negative: i64,
    /// Whether +Inf counts.
    pub detect_positive: i64,
}

/// The attributes of a reduction. Start from `NARROWCAST_REDUCE_OPTIONS_INIT`.
#[repr(C)]
pub struct narrowcast_reduce_options {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// Whether reduced axes stay in the shape, with length 1.
    pub keepdims: i64,
    /// Whether no axes copy the input instead of reducing all of it.
    pub noop_with_empty_axes: i64,
}

/// The attributes of ArgMax and ArgMin. Start from `NARROWCAST_ARG_OPTIONS_INIT`.
#[repr(C)]
pub struct narrowcast_arg_options {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// The axis to search; a negative one counts from the end.
    pub axis: i64,
    /// Whether that axis stays in the shape, with length 1.
    pub keepdims: i64,
    /// Whether the last of equal values wins, and not the first.
    pub select_last_index: i64,
    /// The `narrowcast_dtype` of the indices, or 0 for that of the output, and in inference int64.
    pub index_dtype: i64,
}

/// The attributes of TopK. Start from `NARROWCAST_TOP_K_OPTIONS_INIT`.
#[repr(C)]
pub struct narrowcast_top_k_options {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// The axis to search; a negative one counts from the end.
    pub axis: i64,
    /// Whether the largest values are wanted, and not the smallest.
    pub largest: i64,
    /// The `narrowcast_dtype` of the indices, or 0 for that of the output, and in inference int64.
    pub index_dtype: i64,
}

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

/// The attributes of QuantizeLinear. Start from `NARROWCAST_QUANTIZE_LINEAR_OPTIONS_INIT`.
#[repr(C)]
pub struct narrowcast_quantize_linear_options {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// The axis along which scales vary, unless there is only one.
    pub axis: i64,
    /// Elements along the axis that share a scale, or 0 for scales per tensor or per axis.
    pub block_size: i64,
    /// The `narrowcast_dtype` of the codes, or 0 for that of the zero point or the output.
    pub output_dtype: i64,
    /// The `narrowcast_dtype` in which to divide, or 0 for that of the scale.
    pub precision: i64,
    /// Whether a float8 target clamps what it cannot hold.
    pub saturate: i64,
}

/// The attributes of DequantizeLinear. Start from `NARROWCAST_DEQUANTIZE_LINEAR_OPTIONS_INIT`.
#[repr(C)]
pub struct narrowcast_dequantize_linear_options {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// The axis along which scales vary, unless there is only one.
    pub axis: i64,
    /// Elements along the axis that share a scale, or 0 for scales per tensor or per axis.
    pub block_size: i64,
    /// The `narrowcast_dtype` of the result, or 0 for that of the output, and in inference that of the scale.
    pub output_dtype: i64,
}

/// The settings of block quantization. Start from `NARROWCAST_QUANTIZE_OPTIONS_INIT`.
#[repr(C)]
pub struct narrowcast_quantize_options {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// Whether `tensor_amax` counts.
    pub has_tensor_amax: i64,
    /// For NVFP4, the largest magnitude that the tensor's scale should cover, in place of the tensor's own.
    pub tensor_amax: f64,
    /// Whether `tensor_scale` counts. At most one of the two does.
    pub has_tensor_scale: i64,
    /// For NVFP4, the tensor's scale itself, as a checkpoint stores it.
    pub tensor_scale: f64,
}

/// A C struct of numbers that starts with its size, and stands for Rust options.
pub(crate) trait Options: Sized {
    type Rust;
    /// Its size in the first release. The fields that came later default to 0.
    const FIRST_SIZE: usize = size_of::<Self>();

    fn convert(&self) -> Result<Self::Rust>;

    /// # Safety
    /// `pointer` is null, or points to as many bytes as its first field says.
    unsafe fn read(pointer: *const Self) -> Result<Self::Rust>
    where
        Self::Rust: Default,
    {
        // SAFETY: as the caller promises.
        if pointer.is_null() { Ok(Default::default()) } else { unsafe { Self::require("options", pointer) } }
    }

    /// # Safety
    /// As for `read`.
    unsafe fn require(name: &str, pointer: *const Self) -> Result<Self::Rust> {
        // SAFETY: as the caller promises.
        unsafe { Self::sized(name, pointer) }?.convert()
    }

    /// # Safety
    /// As for `read`.
    unsafe fn sized(name: &str, pointer: *const Self) -> Result<Self> {
        // SAFETY: the size comes first, and the rest is read only if that says it is there. Zero suits every field.
        unsafe {
            match *pointers::one(name, pointer.cast::<usize>())? {
                size if size == size_of::<Self>() || size == Self::FIRST_SIZE => {
                    pointers::check(name, pointer, 1)?;
                    let mut whole = MaybeUninit::<Self>::zeroed();
                    whole.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(pointer.cast(), size);
                    Ok(whole.assume_init())
                }
                size => Err(Failure(
                    NARROWCAST_BAD_ARGUMENT,
                    format!(
                        "`struct_size` is {size}, but this library knows {}: start from the _INIT macro, \
                         of a header no newer than the library",
                        size_of::<Self>()
                    ),
                )),
            }
        }
    }
}

impl Options for narrowcast_cast_options {
    type Rust = CastOptions;

    fn convert(&self) -> Result<CastOptions> {
        let round_mode = match self.round_mode {
            0 => RoundMode::Up,
            1 => RoundMode::Down,
            2 => RoundMode::Nearest,
            other => {
                return Err(Failure(
                    NARROWCAST_BAD_ARGUMENT,
                    format!("`round_mode` is {other}; expected 0, 1 or 2"),
                ));
            }
        };
        Ok(CastOptions::new().saturate(self.saturate != 0).round_mode(round_mode))
    }
}

impl Options for narrowcast_is_inf_options {
    type Rust = IsInfOptions;

    fn convert(&self) -> Result<IsInfOptions> {
        Ok(IsInfOptions::new()
            .detect_negative(self.detect_negative != 0)
            .detect_positive(self.detect_positive != 0))
    }
}

impl Options for narrowcast_reduce_options {
    type Rust = ReduceOptions;

    fn convert(&self) -> Result<ReduceOptions> {
        Ok(ReduceOptions::new()
            .keepdims(self.keepdims != 0)
            .noop_with_empty_axes(self.noop_with_empty_axes != 0))
    }
}

impl Options for narrowcast_arg_options {
    type Rust = ArgOptions;

    fn convert(&self) -> Result<ArgOptions> {
        Ok(ArgOptions::new()
            .axis(self.axis)
            .keepdims(self.keepdims != 0)
            .select_last_index(self.select_last_index != 0)
            .index_dtype(optional_dtype(self.index_dtype)?))
    }
}

impl Options for narrowcast_top_k_options {
    type Rust = TopKOptions;

    fn convert(&self) -> Result<TopKOptions> {
        Ok(TopKOptions::new()
            .axis(self.axis)
            .largest(self.largest != 0)
            .index_dtype(optional_dtype(self.index_dtype)?))
    }
}

impl Options for narrowcast_concat_options {
    type Rust = ConcatOptions;

    fn convert(&self) -> Result<ConcatOptions> {
        Ok(ConcatOptions::new().axis(self.axis).new_axis(self.new_axis != 0))
    }
}

impl Options for narrowcast_split_options {
    /// With the number of parts.
    type Rust = (SplitOptions, i64);
    const FIRST_SIZE: usize = offset_of!(Self, num_outputs);

    fn convert(&self) -> Result<Self::Rust> {
        Ok((SplitOptions::new().axis(self.axis).keepdims(self.keepdims != 0), self.num_outputs))
    }
}

impl Options for narrowcast_quantize_linear_options {
    type Rust = QuantizeLinearOptions;

    fn convert(&self) -> Result<QuantizeLinearOptions> {
        Ok(QuantizeLinearOptions::new()
            .axis(self.axis)
            .block_size(self.block_size)
            .output_dtype(optional_dtype(self.output_dtype)?)
            .precision(optional_dtype(self.precision)?)
            .saturate(self.saturate != 0))
    }
}

impl Options for narrowcast_dequantize_linear_options {
    type Rust = DequantizeLinearOptions;

    fn convert(&self) -> Result<DequantizeLinearOptions> {
        Ok(DequantizeLinearOptions::new()
            .axis(self.axis)
            .block_size(self.block_size)
            .output_dtype(optional_dtype(self.output_dtype)?))
    }
}

impl Options for narrowcast_quantize_options {
    type Rust = QuantizeOptions;
    const FIRST_SIZE: usize = offset_of!(Self, has_tensor_scale);

    fn convert(&self) -> Result<QuantizeOptions> {
        Ok(QuantizeOptions::new()
            .tensor_amax((self.has_tensor_amax != 0).then_some(self.tensor_amax as f32))
            .tensor_scale((self.has_tensor_scale != 0).then_some(self.tensor_scale as f32)))
    }
}

pub(crate) fn dtype(number: i64) -> Result<DType> {
    let unknown = |_| Error::UnknownDType { name: number.to_string() };
    Ok(DType::from_onnx(number.try_into().map_err(unknown)?)?)
}

fn optional_dtype(number: i64) -> Result<Option<DType>> {
    (number != 0).then(|| dtype(number)).transpose()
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
