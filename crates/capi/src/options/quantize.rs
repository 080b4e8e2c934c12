//! The attributes of quantizing and dequantizing.

use narrowcast::{DequantizeLinearOptions, QuantizeLinearOptions, QuantizeOptions};

use super::{Options, optional_dtype};
use crate::status::Result;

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

impl Options for narrowcast_dequantize_linear_options {
    type Rust = DequantizeLinearOptions;

    fn convert(&self) -> Result<DequantizeLinearOptions> {
        Ok(DequantizeLinearOptions::new()
            .axis(self.axis)
            .block_size(self.block_size)
            .output_dtype(optional_dtype(self.output_dtype)?))
    }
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

impl Options for narrowcast_quantize_options {
    type Rust = QuantizeOptions;

    fn convert(&self) -> Result<QuantizeOptions> {
        Ok(QuantizeOptions::new()
            .tensor_amax((self.has_tensor_amax != 0).then_some(self.tensor_amax as f32))
            .tensor_scale((self.has_tensor_scale != 0).then_some(self.tensor_scale as f32)))
    }
}
