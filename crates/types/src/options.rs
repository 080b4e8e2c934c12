//! The operators' attributes, with ONNX's names and defaults.

use core::hash::{Hash, Hasher};
use core::str::FromStr;

use crate::{DType, Error};

/// Declares an options struct that can gain fields: `new`, `Default` and a setter per field.
macro_rules! options {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty = $default:expr,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl $name {
            /// The defaults, which are ONNX's where it has the operator.
            pub const fn new() -> Self {
                Self { $($field: $default,)* }
            }

            $(
                $(#[$field_doc])*
                #[must_use]
                pub const fn $field(mut self, $field: $type) -> Self {
                    self.$field = $field;
                    self
                }
            )*
        }

        impl Default for $name {
            fn default() -> Self {
                Self::new()
            }
        }
    };
}

options! {
    /// The attributes of Cast and CastLike.
    #[derive(Eq, Hash)]
    CastOptions {
        /// Whether a float8 target clamps what it cannot hold, or gives Inf or NaN. Default: true.
        saturate: bool = true,
        /// How an E8M0 target rounds; other targets ignore it. Default: up.
        round_mode: RoundMode = RoundMode::Up,
    }
}

options! {
    /// The attributes of IsInf.
    #[derive(Eq, Hash)]
    IsInfOptions {
        /// Whether -Inf counts. Default: true.
        detect_negative: bool = true,
        /// Whether +Inf counts. Default: true.
        detect_positive: bool = true,
    }
}

options! {
    /// The attributes of a reduction.
    #[derive(Eq, Hash)]
    ReduceOptions {
        /// Whether reduced axes stay in the shape, with length 1. Default: true.
        keepdims: bool = true,
        /// Whether empty `axes` copy the input instead of reducing all of it. Default: false.
        noop_with_empty_axes: bool = false,
    }
}

options! {
    /// The attributes of ArgMax and ArgMin.
    #[derive(Eq, Hash)]
    ArgOptions {
        /// The axis to search; a negative one counts from the end. Default: 0.
        axis: i64 = 0,
        /// Whether that axis stays in the shape, with length 1. Default: true.
        keepdims: bool = true,
        /// Whether the last of equal values wins, and not the first. Default: false.
        select_last_index: bool = false,
        /// The type of the indices: an integer of 8 to 64 bits. Default: that of the output, or else i64.
        index_dtype: Option<DType> = None,
    }
}

options! {
    /// The attributes of TopK.
    #[derive(Eq, Hash)]
    TopKOptions {
        /// The axis to search; a negative one counts from the end. Default: -1.
        axis: i64 = -1,
        /// Whether the largest values are wanted, and not the smallest. Default: true.
        largest: bool = true,
        /// The type of the indices: an integer of 8 to 64 bits. Default: that of the output, or else i64.
        index_dtype: Option<DType> = None,
    }
}

options! {
    /// The attributes of Concat and ConcatFromSequence.
    #[derive(Eq, Hash)]
    ConcatOptions {
        /// The axis of the result along which the parts follow each other; a negative one counts from the end.
        /// Default: 0.
        axis: i64 = 0,
        /// Whether that axis is a new one, so that the parts are stacked. Default: false.
        new_axis: bool = false,
    }
}

options! {
    /// The attributes of Split and SplitToSequence.
    #[derive(Eq, Hash)]
    SplitOptions {
        /// The axis to cut; a negative one counts from the end. Default: 0.
        axis: i64 = 0,
        /// Whether the axis stays in the parts when no `split` is given. Default: true.
        keepdims: bool = true,
    }
}

options! {
    /// The attributes of QuantizeLinear.
    #[derive(Eq, Hash)]
    QuantizeLinearOptions {
        /// The axis along which scales vary, unless there is only one. Default: 1.
        axis: i64 = 1,
        /// Elements along the axis that share a scale, or 0 for scales per tensor or per axis. Default: 0.
        block_size: i64 = 0,
        /// The type of the codes. Default: that of the zero point, or else u8.
        output_dtype: Option<DType> = None,
        /// Whether a float8 target clamps what it cannot hold, or gives Inf or NaN. Default: true.
        saturate: bool = true,
        /// The type in which to divide: f32, f16 or bf16. Default: the scale's if it is one of those, or else f32.
        precision: Option<DType> = None,
    }
}

options! {
    /// The attributes of DequantizeLinear.
    #[derive(Eq, Hash)]
    DequantizeLinearOptions {
        /// The axis along which scales vary, unless there is only one. Default: 1.
        axis: i64 = 1,
        /// Elements along the axis that share a scale, or 0 for scales per tensor or per axis. Default: 0.
        block_size: i64 = 0,
        /// The type of the result: f32, f16 or bf16. Default: that of the scale.
        output_dtype: Option<DType> = None,
    }
}

options! {
    /// The settings of block quantization that are no part of the scheme.
    QuantizeOptions {
        /// For the two-level rule, the largest magnitude that the tensor's scale should cover. Giving it saves
        /// a pass, and lets tensors share that scale. Default: the tensor's own largest finite magnitude.
        tensor_amax: Option<f32> = None,
        /// For the two-level rule, the tensor's scale itself, as a checkpoint stores it. It is used as it is, where
        /// going through `tensor_amax` could change its last bit. Give at most one of the two.
        tensor_scale: Option<f32> = None,
    }
}

/// Only options that hold a NaN do not equal themselves, and every operator refuses those.
impl Eq for QuantizeOptions {}

impl Hash for QuantizeOptions {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // Adding 0 turns -0 into the +0 that it equals.
        [self.tensor_amax, self.tensor_scale]
            .map(|value| value.map(|value| (value + 0.0).to_bits()))
            .hash(state);
    }
}

/// The random bits of stochastic rounding. Those of an element follow from the seed, and from the offset plus its
/// row-major index. They are the same on every CPU and in every release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct RandomBits {
    /// Any number. Different seeds give unrelated bits.
    pub seed: u64,
    /// What is added to each index, modulo 2^64. For a piece of a tensor, it is the index of its first element.
    pub offset: u64,
}

impl RandomBits {
    /// The bits of `seed`, with an offset of 0.
    pub const fn new(seed: u64) -> Self {
        Self { seed, offset: 0 }
    }

    /// The bits that follow those of `count` elements.
    #[must_use]
    pub const fn skip(self, count: u64) -> Self {
        Self { offset: self.offset.wrapping_add(count), ..self }
    }
}

/// How a cast to E8M0 picks between the two nearest powers of two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RoundMode {
    /// The larger.
    #[default]
    Up,
    /// The smaller.
    Down,
    /// The nearer; halfway goes up.
    Nearest,
}

/// Reads ONNX's spellings: `up`, `down` and `nearest`.
impl FromStr for RoundMode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "up" => Ok(Self::Up),
            "down" => Ok(Self::Down),
            "nearest" => Ok(Self::Nearest),
            _ => Err(Error::InvalidSetting {
                name: "round_mode",
                value: name.into(),
                expected: "up, down or nearest",
            }),
        }
    }
}

options! {
    /// The attributes of Pack and Unpack. Set either `bits`, or both `radix` and `group_size`.
    #[derive(Eq, Hash)]
    PackOptions {
        /// The bits of a code, from 1 to 8.
        bits: Option<i64> = None,
        /// What every code is below, from 2 to 256.
        radix: Option<i64> = None,
        /// How many codes are stored as the digits of one number, which must be below 2^63.
        group_size: Option<i64> = None,
        /// The axis along which codes are packed; a negative one counts from the end. Default: -1.
        axis: i64 = -1,
        /// The type of the words that Pack gives: uint8, the default, or uint32.
        output_type: DType = DType::U8,
    }
}

options! {
    /// The options of `linear`.
    #[derive(Eq, Hash)]
    LinearOptions {
        /// What is done to `x` before it is multiplied. Default: float.
        activations: Activations = Activations::Float,
    }
}

/// What a product does to its activations, the values of `x`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activations {
    /// They stay as they are.
    #[default]
    Float,
    /// Each 32 neighbours in a row are rounded to integers from -127 to 127 under one scale, which is much faster.
    Int8,
}

impl Activations {
    /// `float` or `int8`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Float => "float",
            Self::Int8 => "int8",
        }
    }
}

/// Reads [`Activations::name`].
impl FromStr for Activations {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        [Self::Float, Self::Int8].into_iter().find(|kind| kind.name() == name).ok_or_else(|| {
            Error::InvalidSetting { name: "activations", value: name.into(), expected: "float or int8" }
        })
    }
}
