//! How a scheme cuts a tensor into blocks, and the shapes of the parts that follow from that.

use alloc::format;
use alloc::string::ToString;

use crate::engine::quantized::Blocks;
use crate::engine::scale::Grid;
use crate::operators::{Described, VALUES, expect_scale_shape, is_value, require};
use crate::tensor::layout::{PerAxis, check_dtype, element_count, per_axis, resolve_axis};
use crate::{BlockShape, DType, Error, Result, ScaleRule, Scheme};

/// A scheme's blocks on a tensor of some shape.
pub struct Blocking {
    pub blocks: Blocks,
    pub scale_shape: PerAxis<usize>,
    /// The shapes of the values and of the codes, if they differ.
    shapes: Option<[PerAxis<usize>; 2]>,
}

impl Blocking {
    /// `values` is the type on the side that is not quantized, and `shape` is its shape.
    pub fn new(operation: &'static str, values: DType, shape: &[usize], scheme: Scheme) -> Result<Self> {
        require(is_value(values), operation, values, VALUES)?;
        scheme.validate()?;
        let Some(format) = scheme.gguf_format() else {
            let (grid, scale_shape) = grid(shape, scheme)?;
            return Ok(Self { blocks: Blocks::Scaled(grid), scale_shape, shapes: None });
        };
        #[cfg(feature = "gguf")]
        return Ok(Self {
            blocks: Blocks::Gguf(format),
            scale_shape: PerAxis::from_slice(&[0]),
            shapes: Some([
                per_axis(shape)?,
                per_axis(crate::operators::gguf::blocks_of((values, shape), format)?.shape())?,
            ]),
        });
        #[cfg(not(feature = "gguf"))]
        Err(Error::InvalidSetting {
            name: "scheme",
            value: format.name().into(),
            expected: "another, without the feature `gguf`",
        })
    }

    /// The blocks of codes and scales that are to be dequantized to the type `to`.
    pub fn of_parts(codes: Described<'_>, scales: Described<'_>, scheme: Scheme, to: DType) -> Result<Self> {
        let blocking = match scheme.gguf_format() {
            #[cfg(feature = "gguf")]
            Some(format) => {
                let values = crate::operators::gguf::values_of((DType::U8, codes.1), format, DType::F16)?;
                Self::new("Dequantize", to, values.shape(), scheme)?
            }
            _ => Self::new("Dequantize", to, codes.1, scheme)?,
        };
        check_dtype("codes", scheme.element, codes.0)?;
        check_dtype("scales", scheme.scale_dtype, scales.0)?;
        // Checkpoints store the scale of a whole tensor with any rank.
        if scheme.block != BlockShape::Tensor || scales.1.iter().any(|&len| len != 1) {
            let reason = if blocking.shapes.is_some() {
                "since the blocks hold their own"
            } else {
                "one for each block of the scheme"
            };
            expect_scale_shape("scale", &blocking.scale_shape, scales.1, reason)?;
        }
        Ok(blocking)
    }

    /// The shape of the values, given that of the codes.
    pub fn value_shape<'a>(&'a self, codes: &'a [usize]) -> &'a [usize] {
        self.shapes.as_ref().map_or(codes, |[values, _]| values)
    }

    /// The shape of the codes, given that of the values.
    pub fn code_shape<'a>(&'a self, values: &'a [usize]) -> &'a [usize] {
        self.shapes.as_ref().map_or(values, |[_, codes]| codes)
    }

    /// There is none if the blocks hold their own scales.
    pub fn grid(&self) -> Option<Grid> {
        match self.blocks {
            Blocks::Scaled(grid) => Some(grid),
            #[cfg(feature = "gguf")]
            Blocks::Gguf(_) => None,
        }
    }
}

/// The blocks, and the shape of their scales.
fn grid(shape: &[usize], scheme: Scheme) -> Result<(Grid, PerAxis<usize>)> {
    let (len, mut scale_shape) = (element_count(shape)?, per_axis(shape)?);
    let grid = match (scheme.block, &mut scale_shape[..]) {
        (BlockShape::Tensor, _) => return Ok((Grid::whole(len), PerAxis::new())),
        (BlockShape::Row | BlockShape::Group(_), scales @ [_, ..]) => {
            let axis = resolve_axis(scheme.axis, shape.len())?;
            if scheme.scale_rule == ScaleRule::Search && axis + 1 != shape.len() {
                let (value, expected) = (scheme.axis.to_string(), "the last axis, for the search rule");
                return Err(Error::InvalidSetting { name: "axis", value, expected });
            }
            let block = if let BlockShape::Group(len) = scheme.block { len } else { usize::MAX };
            // Even a row of no elements has a scale.
            scales[axis] = if scheme.block == BlockShape::Row { 1 } else { shape[axis].div_ceil(block) };
            Grid::along(shape, axis, block)
        }
        (BlockShape::Tile(height, width), [outer @ .., rows, cols]) => {
            Grid::new(outer.iter().product(), [cut(rows, height), cut(cols, width)], [height, width])
        }
        _ => {
            let expected = "at least one axis for rows and groups, and two for tiles";
            return Err(Error::InvalidSetting { name: "the shape", value: format!("{shape:?}"), expected });
        }
    };
    Ok((grid, scale_shape))
}

/// Replaces an axis's length by its number of blocks, and returns the length.
fn cut(len: &mut usize, block: usize) -> usize {
    core::mem::replace(len, len.div_ceil(block))
}

/// How many indices along `axis` share a scale, in a tensor that has the scheme's axes. It is `None` if all do.
pub fn block_len(scheme: Scheme, axis: usize, rank: usize) -> Option<usize> {
    let is_blocked = resolve_axis(scheme.axis, rank) == Ok(axis);
    match (scheme.block, rank - axis) {
        (BlockShape::Tensor, _) => None,
        (BlockShape::Row, _) if is_blocked => None,
        (BlockShape::Group(len), _) if is_blocked => Some(len),
        (BlockShape::Tile(_, len), 1) | (BlockShape::Tile(len, _), 2) => Some(len),
        _ => Some(1),
    }
}
