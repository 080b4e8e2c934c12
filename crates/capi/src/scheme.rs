//! Block quantization schemes.

use std::ffi::c_char;

use narrowcast::{BlockShape, GgufFormat, ScaleRule, Scheme};

use self::narrowcast_block::*;
use crate::narrowcast_status::NARROWCAST_BAD_ARGUMENT;
use crate::options::{Options, dtype, sized};
use crate::status::{Failure, Result, guard};
use crate::{narrowcast_status, pointers};

/// The elements that share a scale. Blocks at the end of an axis may be partial.
#[repr(C)]
pub enum narrowcast_block {
    /// All of them.
    NARROWCAST_BLOCK_TENSOR = 0,
    /// The whole of the scheme's axis.
    NARROWCAST_BLOCK_ROW = 1,
    /// `block_cols` along the scheme's axis.
    NARROWCAST_BLOCK_GROUP = 2,
    /// `block_rows` by `block_cols` of the last two axes.
    NARROWCAST_BLOCK_TILE = 3,
}

/// How a scale follows from its block's largest magnitude.
#[repr(C)]
pub enum narrowcast_scale_rule {
    /// That over the largest element, as f32, f16 or bf16.
    NARROWCAST_SCALE_RATIO = 0,
    /// MX, as the OCP defines it. This and the next three give E8M0.
    NARROWCAST_SCALE_FLOOR = 1,
    /// MX, after rounding the magnitude to the element's precision.
    NARROWCAST_SCALE_EVEN = 2,
    /// MX, after rounding the magnitude up to a power of two.
    NARROWCAST_SCALE_CEIL = 3,
    /// MX, with the smallest scale under which nothing saturates.
    NARROWCAST_SCALE_RCEIL = 4,
    /// NVFP4: E4M3FN under one f32 for the whole tensor.
    NARROWCAST_SCALE_TWO_LEVEL = 5,
    /// For groups of NVFP4 or int4: the scale with the least squared error, among a few beside the usual one.
    NARROWCAST_SCALE_SEARCH = 6,
    /// As ggml does. `element` is then a `narrowcast_gguf_format`, and the other fields do not count.
    NARROWCAST_SCALE_GGUF = 7,
}

/// In the order of `narrowcast_scale_rule`, where GGUF's comes next.
const RULES: [ScaleRule; 7] = [
    ScaleRule::Ratio,
    ScaleRule::Floor,
    ScaleRule::Even,
    ScaleRule::Ceil,
    ScaleRule::RCeil,
    ScaleRule::TwoLevel,
    ScaleRule::Search,
];

/// A way to quantize in blocks. Start from `NARROWCAST_SCHEME_INIT`, which is fp8-tensor.
#[repr(C)]
pub struct narrowcast_scheme {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// The `narrowcast_dtype` of the codes.
    pub element: i64,
    /// A `narrowcast_block`.
    pub block: i64,
    /// Rows in a tile.
    pub block_rows: i64,
    /// Columns in a tile or a group.
    pub block_cols: i64,
    /// The `narrowcast_dtype` in which scales are stored.
    pub scale_dtype: i64,
    /// A `narrowcast_scale_rule`.
    pub scale_rule: i64,
    /// Whether `axis` counts. Otherwise rows and groups run along the last axis.
    pub has_axis: i64,
    /// The axis along which rows and groups run; a negative one counts from the end.
    pub axis: i64,
}

impl Options for narrowcast_scheme {
    type Rust = Scheme;

    fn convert(&self) -> Result<Scheme> {
        let bad = |name, value, expected| {
            Failure(NARROWCAST_BAD_ARGUMENT, format!("`{name}` is {value}; expected {expected}"))
        };
        if self.scale_rule == RULES.len() as i64 {
            let number = self
                .element
                .try_into()
                .map_err(|_| bad("element", self.element, "a narrowcast_gguf_format"))?;
            return Ok(GgufFormat::from_ggml(number)?.into());
        }
        let len = |name, value: i64| usize::try_from(value).map_err(|_| bad(name, value, "1 or more"));
        let block = match self.block {
            0 => BlockShape::Tensor,
            1 => BlockShape::Row,
            2 => BlockShape::Group(len("block_cols", self.block_cols)?),
            3 => BlockShape::Tile(len("block_rows", self.block_rows)?, len("block_cols", self.block_cols)?),
            other => return Err(bad("block", other, "0 to 3")),
        };
        let rule = usize::try_from(self.scale_rule).ok().and_then(|index| RULES.get(index));
        let rule = rule.ok_or_else(|| bad("scale_rule", self.scale_rule, "0 to 7"))?;
        let scheme = Scheme::new(dtype(self.element)?, block, *rule).scale_dtype(dtype(self.scale_dtype)?);
        Ok(if self.has_axis == 0 { scheme } else { scheme.axis(self.axis) })
    }
}

/// Sets `scheme`, which has been initialised, to the one called fp8-tensor, fp8-row, fp8-block, int8-row,
/// int4-group, mxfp8, mxfp8-e5m2, mxfp6, mxfp6-e3m2, mxfp4 or nvfp4; or to a GGUF format, such as gguf:q4_k.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_scheme_named(
    name: *const c_char,
    scheme: *mut narrowcast_scheme,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say, and `sized` checks the room.
    guard(|| unsafe {
        let named: Scheme = pointers::name(name)?.parse()?;
        sized("scheme", scheme)?;
        scheme.write(named.into());
        Ok(())
    })
}

impl From<Scheme> for narrowcast_scheme {
    fn from(scheme: Scheme) -> Self {
        let (block, rows, cols) = match scheme.block {
            BlockShape::Row => (NARROWCAST_BLOCK_ROW, 0, 0),
            BlockShape::Group(cols) => (NARROWCAST_BLOCK_GROUP, 0, cols),
            BlockShape::Tile(rows, cols) => (NARROWCAST_BLOCK_TILE, rows, cols),
            _ => (NARROWCAST_BLOCK_TENSOR, 0, 0),
        };
        Self {
            struct_size: size_of::<Self>(),
            element: scheme
                .gguf_format()
                .map_or(scheme.element.to_onnx().into(), |format| format.to_ggml().into()),
            block: block as i64,
            block_rows: rows as i64,
            block_cols: cols as i64,
            scale_dtype: scheme.scale_dtype.to_onnx().into(),
            scale_rule: RULES.iter().take_while(|&&rule| rule != scheme.scale_rule).count() as i64,
            has_axis: (scheme.axis != -1).into(),
            axis: if scheme.axis == -1 { 0 } else { scheme.axis },
        }
    }
}
