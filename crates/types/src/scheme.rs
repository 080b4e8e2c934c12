//! Block quantization schemes, as data.

use alloc::format;
use core::fmt;
use core::str::FromStr;

use crate::gguf::GgufFormat;
use crate::{DType, Error, Kind};

/// How a tensor is cut into blocks, and how each block gets the scale that its codes share.
///
/// The constants are the well-known schemes, and [`Scheme::gguf`] gives GGUF's. Change the constants, or start from
/// [`Scheme::new`], for any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Scheme {
    /// The type of the codes: a signed float of a byte or less; or, by ratio, int16, int8, int4 or int2.
    pub element: DType,
    /// The elements that share a scale.
    pub block: BlockShape,
    /// The type in which scales are stored. It must suit the rule.
    pub scale_dtype: DType,
    /// How a scale follows from its block's largest magnitude.
    pub scale_rule: ScaleRule,
    /// The axis along which rows and groups run; a negative one counts from the end. It is -1 unless it is changed,
    /// and must be that for other blocks.
    pub axis: i64,
}

/// The elements that share a scale. Blocks at the end of an axis may be partial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BlockShape {
    /// All of them. The scale has the shape `[]`.
    Tensor,
    /// The whole of the scheme's axis. Along the last, the scales have the shape `[..., 1]`.
    Row,
    /// This many along the scheme's axis. Along the last, the scales have the shape `[..., groups]`.
    Group(usize),
    /// This many rows and columns of the last two axes. The scales have the shape `[..., down, across]`.
    Tile(usize, usize),
}

/// How a scale follows from the largest magnitude `a` of its block.
///
/// The four MX rules give a power of two, stored as E8M0. `emax` is the exponent of the largest element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ScaleRule {
    /// `a` over the largest element, or over half an integer's range; stored as f32, f16 or bf16.
    Ratio,
    /// MX, as the OCP defines it: floor(log2 `a`) - `emax`.
    Floor,
    /// MX: the same, after rounding `a` to the element's precision with ties up.
    Even,
    /// MX: ceil(log2 `a`) - `emax`.
    Ceil,
    /// MX: ceil(log2(`a` / the largest element)), so that nothing saturates.
    RCeil,
    /// NVFP4: the ratio over one f32 scale for the whole tensor, stored as E4M3FN.
    TwoLevel,
    /// Whichever of a few scales beside the usual one leaves the least squared error. It is for groups along the last
    /// axis: of E2M1 with the scales of `TwoLevel`, or of int4 with those of `Ratio`.
    Search,
    /// As ggml does for this format. Only [`Scheme::gguf`] has this rule.
    Gguf(GgufFormat),
}

impl Scheme {
    /// `fp8-tensor`: E4M3FN under one f32 scale.
    pub const FP8_TENSOR: Self = Self::new(DType::F8E4M3Fn, BlockShape::Tensor, ScaleRule::Ratio);
    /// `fp8-row`: E4M3FN with an f32 scale for each row.
    pub const FP8_ROW: Self = Self::FP8_TENSOR.block(BlockShape::Row);
    /// `fp8-block`: E4M3FN with an f32 scale for each 128 × 128.
    pub const FP8_BLOCK: Self = Self::FP8_TENSOR.block(BlockShape::Tile(128, 128));
    /// `int8-row`: symmetric int8 with an f32 scale for each row.
    pub const INT8_ROW: Self = Self::FP8_ROW.element(DType::I8);
    /// `int4-group`: symmetric int4 with an f32 scale for each 128.
    pub const INT4_GROUP: Self = Self::new(DType::I4, BlockShape::Group(128), ScaleRule::Ratio);
    /// `mxfp8`: E4M3FN with an E8M0 scale for each 32.
    pub const MXFP8: Self = Self::new(DType::F8E4M3Fn, BlockShape::Group(32), ScaleRule::Floor);
    /// `mxfp6`: E2M3 with an E8M0 scale for each 32.
    pub const MXFP6: Self = Self::MXFP8.element(DType::F6E2M3);
    /// `mxfp4`: E2M1 with an E8M0 scale for each 32.
    pub const MXFP4: Self = Self::MXFP8.element(DType::F4E2M1);
    /// `nvfp4`: E2M1 with an E4M3FN scale for each 16, under one f32 scale.
    pub const NVFP4: Self = Self::new(DType::F4E2M1, BlockShape::Group(16), ScaleRule::TwoLevel);

    /// A scheme that stores its scales in the rule's usual type.
    pub const fn new(element: DType, block: BlockShape, scale_rule: ScaleRule) -> Self {
        let scale_dtype = match scale_rule {
            ScaleRule::Ratio => DType::F32,
            ScaleRule::Search if !element.is_float() => DType::F32,
            ScaleRule::TwoLevel | ScaleRule::Search => DType::F8E4M3Fn,
            ScaleRule::Gguf(_) => DType::U8,
            _ => DType::F8E8M0,
        };
        Self { element, block, scale_dtype, scale_rule, axis: -1 }
    }

    /// One of GGUF's block formats, which is named `gguf:q4_k` or the like. None of its parts can be changed.
    ///
    /// Its blocks hold their own scales. So its codes are the bytes of the blocks, with those of a row as their last
    /// axis, and its tensor of scales has the shape `[0]`. Both are u8.
    pub const fn gguf(format: GgufFormat) -> Self {
        Self::new(DType::U8, BlockShape::Group(format.block_len()), ScaleRule::Gguf(format))
    }

    /// Its format, if it is one of GGUF's.
    pub const fn gguf_format(self) -> Option<GgufFormat> {
        if let ScaleRule::Gguf(format) = self.scale_rule { Some(format) } else { None }
    }

    /// Every scheme that has a name.
    pub fn named() -> impl Iterator<Item = Self> + Clone {
        NAMED.iter().map(|named| named.1).chain(GgufFormat::all().map(Self::gguf))
    }

    /// With codes of another type.
    #[must_use]
    pub const fn element(self, element: DType) -> Self {
        Self { element, ..self }
    }

    /// With other blocks.
    #[must_use]
    pub const fn block(self, block: BlockShape) -> Self {
        Self { block, ..self }
    }

    /// With scales stored in another type.
    #[must_use]
    pub const fn scale_dtype(self, scale_dtype: DType) -> Self {
        Self { scale_dtype, ..self }
    }

    /// With another rule, for the same type of scale.
    #[must_use]
    pub const fn scale_rule(self, scale_rule: ScaleRule) -> Self {
        Self { scale_rule, ..self }
    }

    /// With rows or groups that run along another axis.
    #[must_use]
    pub const fn axis(self, axis: i64) -> Self {
        Self { axis, ..self }
    }

    /// Whether its scales lie under one f32 scale for the whole tensor, as those of NVFP4 do.
    pub const fn has_tensor_scale(self) -> bool {
        matches!(self.plain_rule(), ScaleRule::TwoLevel)
    }

    /// Its rule, or the one from which its search starts.
    const fn plain_rule(self) -> ScaleRule {
        match self.scale_rule {
            ScaleRule::Search if self.element.is_float() => ScaleRule::TwoLevel,
            ScaleRule::Search => ScaleRule::Ratio,
            rule => rule,
        }
    }

    /// Checks that the parts fit together. Every operator that takes a scheme does this first.
    ///
    /// # Errors
    ///
    /// If the codes, the scales, the block or the axis do not suit the rule.
    pub fn validate(self) -> Result<(), Error> {
        let require = |fits: bool, operation, dtype, expected| {
            if fits { Ok(()) } else { Err(Error::UnsupportedDType { operation, dtype, expected }) }
        };
        let (Self { element, block, scale_dtype: scale, axis, .. }, scale_rule) = (self, self.plain_rule());
        if let Some(format) = self.gguf_format() {
            let (value, expected) = (|| format!("{self}"), "a GGUF format as it is, whose parts are fixed");
            let is_whole = self == Self::gguf(format);
            return is_whole.then_some(()).ok_or_else(|| Error::InvalidSetting {
                name: "scheme",
                value: value(),
                expected,
            });
        }
        if self.scale_rule == ScaleRule::Search {
            require(
                matches!(element, DType::F4E2M1 | DType::I4),
                "the search rule",
                element,
                "codes of FP4 or int4",
            )?;
            // Only a shape can tell whether an axis that counts from the front is the last.
            if !matches!((block, axis), (BlockShape::Group(..=1024), -1..)) {
                return Err(Error::InvalidSetting {
                    name: "block",
                    value: format!("{block:?} along axis {axis}"),
                    expected: "groups of at most 1024 along the last axis, for the search rule",
                });
            }
        }
        let is_small_float = element.is_quantized() && element.is_float();
        if scale_rule == ScaleRule::Ratio {
            let fits = element.is_quantized() && Kind::of(element) != Kind::Unsigned;
            require(
                fits,
                "the ratio rule",
                element,
                "codes of signed float8, FP6, FP4, int16, int8, int4 or int2",
            )?;
            let fits = matches!(scale, DType::F32 | DType::F16 | DType::BF16);
            require(fits, "the ratio rule", scale, "scales of float32, float16 or bfloat16")?;
        } else {
            let (rule, scales) = match scale_rule {
                ScaleRule::TwoLevel => ("the two-level rule", "scales of float8_e4m3fn"),
                _ => ("an MX rule", "scales of float8_e8m0fnu"),
            };
            require(is_small_float, rule, element, "codes of signed float8, FP6 or FP4")?;
            require(scale == Self::new(element, block, scale_rule).scale_dtype, rule, scale, scales)?;
        }
        match block {
            BlockShape::Group(0) | BlockShape::Tile(0, _) | BlockShape::Tile(_, 0) => {
                Err(Error::InvalidSetting {
                    name: "block",
                    value: format!("{block:?}"),
                    expected: "lengths of 1 or more",
                })
            }
            BlockShape::Tensor | BlockShape::Tile(..) if axis != -1 => Err(Error::InvalidSetting {
                name: "axis",
                value: format!("{axis}"),
                expected: "-1, since only rows and groups run along an axis",
            }),
            _ => Ok(()),
        }
    }
}

const NAMED: [(&str, Scheme); 11] = [
    ("fp8-tensor", Scheme::FP8_TENSOR),
    ("fp8-row", Scheme::FP8_ROW),
    ("fp8-block", Scheme::FP8_BLOCK),
    ("int8-row", Scheme::INT8_ROW),
    ("int4-group", Scheme::INT4_GROUP),
    ("mxfp8", Scheme::MXFP8),
    ("mxfp8-e5m2", Scheme::MXFP8.element(DType::F8E5M2)),
    ("mxfp6", Scheme::MXFP6),
    ("mxfp6-e3m2", Scheme::MXFP6.element(DType::F6E3M2)),
    ("mxfp4", Scheme::MXFP4),
    ("nvfp4", Scheme::NVFP4),
];

/// What the names of GGUF's formats start with, as in ONNX's DequantizePacked.
const GGUF: &str = "gguf:";

impl From<GgufFormat> for Scheme {
    fn from(format: GgufFormat) -> Self {
        Self::gguf(format)
    }
}

/// Reads the names that the constants give, `mxfp8-e5m2`, `mxfp6-e3m2`, and `gguf:` before a [`GgufFormat`].
impl FromStr for Scheme {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        if let Some(format) = name.strip_prefix(GGUF) {
            return format.parse().map(Self::gguf);
        }
        NAMED.iter().find(|named| named.0 == name).map(|named| named.1).ok_or_else(|| Error::InvalidSetting {
            name: "scheme",
            value: name.into(),
            expected: "fp8-tensor, fp8-row, fp8-block, int8-row, int4-group, \
                       mxfp8, mxfp8-e5m2, mxfp6, mxfp6-e3m2, mxfp4, nvfp4, or a GGUF format such as gguf:q4_k",
        })
    }
}

/// The name of a scheme that has one, which parses back. Any other is described by its parts.
impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((name, _)) = NAMED.iter().find(|named| named.1 == *self) {
            return f.pad(name);
        }
        if let Some(format) = self.gguf_format().filter(|&format| *self == Self::gguf(format)) {
            return f.pad(&format!("{GGUF}{}", format.name().to_ascii_lowercase()));
        }
        let block = match self.block {
            BlockShape::Tensor => "one block".into(),
            BlockShape::Row => "rows".into(),
            BlockShape::Group(len) => format!("groups of {len}"),
            BlockShape::Tile(rows, cols) => format!("tiles of {rows} by {cols}"),
        };
        let axis = if self.axis == -1 { "".into() } else { format!(" along axis {}", self.axis) };
        let (element, scales, rule) = (self.element, self.scale_dtype, self.scale_rule.name());
        f.pad(&format!("{element} in {block}{axis}, with {scales} scales by the {rule} rule"))
    }
}

impl ScaleRule {
    /// `ratio`, `floor`, `even`, `ceil`, `rceil`, `two-level`, `search` or `gguf`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Ratio => "ratio",
            Self::Floor => "floor",
            Self::Even => "even",
            Self::Ceil => "ceil",
            Self::RCeil => "rceil",
            Self::TwoLevel => "two-level",
            Self::Search => "search",
            Self::Gguf(_) => "gguf",
        }
    }
}

/// Reads [`ScaleRule::name`], except for `gguf`, which names no format.
impl FromStr for ScaleRule {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let rules =
            [Self::Ratio, Self::Floor, Self::Even, Self::Ceil, Self::RCeil, Self::TwoLevel, Self::Search];
        rules.into_iter().find(|rule| rule.name() == name).ok_or_else(|| Error::InvalidSetting {
            name: "scale_rule",
            value: name.into(),
            expected: "floor, even, ceil or rceil for MX; or ratio, or two-level, or search",
        })
    }
}
