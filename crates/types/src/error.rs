//! Everything that can go wrong, with the values at fault.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use crate::DType;
use crate::gguf::GgufFormat;

/// Why a call failed. A call that fails has written nothing to its output, unless its operator says so.
///
/// Later versions may add variants, but never change the fields of these.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// No element type has this name or number.
    UnknownDType {
        /// What was asked for.
        name: String,
    },
    /// The operation does not take this type.
    UnsupportedDType {
        /// The operation.
        operation: &'static str,
        /// The type given.
        dtype: DType,
        /// The types that it takes.
        expected: &'static str,
    },
    /// An argument has another type than the call needs.
    ArgumentDTypeMismatch {
        /// Its name.
        argument: &'static str,
        /// The type needed.
        expected: DType,
        /// The type given.
        actual: DType,
    },
    /// BitCast was asked for a type of another width.
    WidthMismatch {
        /// The input's type.
        from: DType,
        /// The type asked for.
        to: DType,
    },
    /// An output has another shape than the result.
    ShapeMismatch {
        /// The result's shape.
        expected: Vec<usize>,
        /// The output's shape.
        actual: Vec<usize>,
    },
    /// Scales or zero points have another shape than the tensor and its blocks call for.
    ScaleShapeMismatch {
        /// Which of them.
        what: &'static str,
        /// The shape needed.
        expected: Vec<usize>,
        /// The shape given.
        actual: Vec<usize>,
        /// Why that shape is needed.
        reason: &'static str,
    },
    /// A buffer or list has the wrong length.
    LengthMismatch {
        /// What was counted.
        what: &'static str,
        /// The length needed.
        expected: usize,
        /// The length given.
        actual: usize,
    },
    /// A tensor's bytes are not laid out as the call needs.
    InvalidLayout {
        /// The tensor's type.
        dtype: DType,
        /// What is wrong.
        reason: &'static str,
    },
    /// A strided view reaches outside its buffer.
    OutOfBounds {
        /// The view's shape.
        shape: Vec<usize>,
        /// Its strides, in elements.
        strides: Vec<isize>,
        /// The index of its first element.
        offset: usize,
        /// Elements in the buffer.
        len: usize,
    },
    /// A shape has more axes than the limit.
    RankTooLarge {
        /// The number of axes.
        rank: usize,
        /// The limit.
        limit: usize,
    },
    /// A shape's elements or bytes are too many to address.
    SizeOverflow {
        /// The shape.
        shape: Vec<usize>,
    },
    /// The allocator refused a result.
    OutOfMemory {
        /// The size asked for.
        bytes: usize,
    },
    /// An axis is outside `-rank..rank`.
    AxisOutOfRange {
        /// The axis as given.
        axis: i64,
        /// The tensor's number of axes.
        rank: usize,
    },
    /// The index of a row is outside `-len..len`.
    IndexOutOfRange {
        /// The index as given.
        index: i128,
        /// Its row-major place among the indices.
        place: usize,
        /// The number of rows.
        len: usize,
    },
    /// An axis is named twice.
    DuplicateAxis {
        /// The axis, counted from the front.
        axis: usize,
    },
    /// A scalar `split` is not positive, or an entry of a list is negative.
    InvalidSplitLength {
        /// The length given.
        length: i64,
    },
    /// The entries of `split` do not add up to the axis.
    SplitSumMismatch {
        /// Their sum.
        sum: u128,
        /// The length of the axis.
        axis_len: usize,
    },
    /// A split would give more parts than the limit.
    TooManyParts {
        /// The number of parts.
        parts: usize,
        /// The limit.
        limit: usize,
    },
    /// A split or a concatenation has no parts at all.
    NoParts,
    /// A part of a concatenation does not have the type of the first.
    PartDTypeMismatch {
        /// The part's place in the list.
        index: usize,
        /// Its type.
        actual: DType,
        /// The first part's type.
        first: DType,
    },
    /// A part of a concatenation does not have the shape of the first, apart from the axis that they are joined along.
    PartShapeMismatch {
        /// The part's place in the list.
        index: usize,
        /// Its shape.
        actual: Vec<usize>,
        /// The first part's shape.
        first: Vec<usize>,
        /// The one axis along which they may differ. Stacked parts have none.
        axis: Option<usize>,
    },
    /// A quantized part cannot be joined to the others without changing values.
    PartQuantizedOtherwise {
        /// The part's place in the list.
        index: usize,
        /// What stands in the way.
        reason: String,
    },
    /// A tensor has no rows, or its rows are not whole blocks of a GGUF format.
    PartialBlock {
        /// The format.
        format: GgufFormat,
        /// The tensor's shape.
        shape: Vec<usize>,
        /// The size of a block.
        block: usize,
        /// What that counts: `elements` or `bytes`.
        unit: &'static str,
    },
    /// Values were to be quantized to a GGUF format that can only be read.
    CannotQuantize {
        /// The format.
        format: GgufFormat,
    },
    /// A code that is to be packed is not below the radix, or a group that is to be unpacked not below its power.
    CodeOutOfRange {
        /// `code` or `group`.
        what: &'static str,
        /// The row-major index of a code, or the place of a group when they are counted along the axis first.
        index: usize,
        /// Its value.
        value: u64,
        /// What it must be below.
        limit: u64,
    },
    /// An input holds a NaN or an infinity, which the operator cannot take.
    NotFinite {
        /// The row-major index of the first.
        index: usize,
    },
    /// A finite value is too large for the format that it is to be quantized to.
    ValueTooLarge {
        /// Which value.
        what: String,
        /// What cannot hold it.
        format: &'static str,
        /// What can.
        instead: &'static str,
    },
    /// An input of a product does not fit the weights.
    ProductShapeMismatch {
        /// `x` or `bias`.
        argument: &'static str,
        /// Its shape.
        shape: Vec<usize>,
        /// The rows and the columns of the weights.
        weights: [usize; 2],
    },
    /// int8 activations were asked for, and the weights cannot be multiplied as integers.
    NoIntegerCodes {
        /// The scheme of the weights, or their type.
        format: String,
    },
    /// ArgMax or ArgMin was asked to search an axis of length 0.
    EmptyAxis {
        /// The axis, counted from the front.
        axis: usize,
        /// The tensor's shape.
        shape: Vec<usize>,
    },
    /// TopK was asked for more elements than the axis has.
    KTooLarge {
        /// The number asked for.
        k: usize,
        /// The length of the axis.
        axis_len: usize,
    },
    /// The type of the indices cannot hold the last index of the axis.
    IndexTypeTooNarrow {
        /// The type of the indices.
        dtype: DType,
        /// The length of the axis.
        axis_len: usize,
    },
    /// A string is not a number.
    NotANumber {
        /// The element's row-major index.
        index: usize,
        /// The string.
        text: String,
    },
    /// A string's value does not fit the integer type that it is cast to.
    NumberOutOfRange {
        /// The element's row-major index.
        index: usize,
        /// The string.
        text: String,
        /// The target type.
        dtype: DType,
    },
    /// No backend has this name.
    UnknownBackend {
        /// What was asked for.
        name: String,
        /// The backends that run on this CPU.
        available: Vec<&'static str>,
    },
    /// This CPU cannot run the backend.
    UnsupportedBackend {
        /// What was asked for.
        name: String,
        /// The backends that run on this CPU.
        available: Vec<&'static str>,
    },
    /// An attribute or an environment variable has a value that means nothing.
    InvalidSetting {
        /// Its name.
        name: &'static str,
        /// Its value.
        value: String,
        /// The values that it takes.
        expected: &'static str,
    },
    /// The system refused to start a pool's threads.
    ThreadsUnavailable {
        /// The number asked for.
        threads: usize,
        /// The system's reason.
        cause: String,
    },
    /// A backend disagreed with the scalar reference: a fault in narrowcast or in the CPU.
    Mismatch(Box<Mismatch>),
}

/// The first element on which a backend and the scalar reference differ.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mismatch {
    /// The backend's name.
    pub backend: &'static str,
    /// The operator, by ONNX's name.
    pub operator: &'static str,
    /// The input's type.
    pub input: DType,
    /// The output's type.
    pub output: DType,
    /// The row-major index in the output; for a split, counted on through the parts; for statistics, the field.
    pub index: usize,
    /// The reference's bits.
    pub expected: u128,
    /// The backend's bits.
    pub actual: u128,
}

impl Mismatch {
    #[doc(hidden)]
    pub fn new(
        backend: &'static str,
        operator: &'static str,
        [input, output]: [DType; 2],
        index: usize,
        [expected, actual]: [u128; 2],
    ) -> Self {
        Self { backend, operator, input, output, index, expected, actual }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { backend, operator, input, output, index, expected, actual } = self;
        let digits = output.bits().div_ceil(4);
        write!(
            f,
            "{operator} from {input} to {output} differs at index {index}: \
             backend {backend} gave 0x{actual:0digits$X}, scalar gave 0x{expected:0digits$X}"
        )
    }
}

/// Shows a caller's text quoted and escaped, so that it cannot act on a terminal, and cut if it is long.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_CHARS: usize = 80;
        match self.0.char_indices().nth(SHOWN_CHARS) {
            Some((cut, _)) => write!(f, "{:?}...", &self.0[..cut]),
            None => write!(f, "{:?}", self.0),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownDType { name } => {
                write!(f, "unknown dtype {}; give a name, or ONNX's name or number:", Quoted(name))?;
                DType::all().try_for_each(|dtype| {
                    let comma = if dtype.to_onnx() == 1 { "" } else { "," };
                    write!(f, "{comma} {dtype} ({}, {})", dtype.onnx_name(), dtype.to_onnx())
                })
            }
            Self::UnsupportedDType { operation, dtype, expected } => {
                write!(f, "{operation} does not take {dtype}; it takes {expected}")
            }
            Self::ArgumentDTypeMismatch { argument, expected, actual } => {
                write!(f, "expected dtype {expected} for `{argument}`, got {actual}")
            }
            Self::WidthMismatch { from, to } => {
                write!(
                    f,
                    "BitCast needs types of one width, but {from} has {} bits and {to} has {}",
                    from.bits(),
                    to.bits()
                )
            }
            Self::ShapeMismatch { expected, actual } => {
                write!(f, "the output has shape {actual:?}, but the result has shape {expected:?}")
            }
            Self::ScaleShapeMismatch { what, expected, actual, reason } => {
                write!(f, "the {what} has shape {actual:?}; expected {expected:?}, {reason}")
            }
            Self::LengthMismatch { what, expected, actual } => {
                write!(f, "expected {expected} {what}, got {actual}")
            }
            Self::InvalidLayout { dtype, reason } => write!(f, "unusable {dtype} tensor: {reason}"),
            Self::OutOfBounds { shape, strides, offset, len } => write!(
                f,
                "shape {shape:?} with strides {strides:?} from offset {offset} \
                 reaches outside a buffer of {len} elements"
            ),
            Self::RankTooLarge { rank, limit } => write!(f, "rank {rank} is above the limit of {limit}"),
            Self::SizeOverflow { shape } => write!(f, "shape {shape:?} is too large to address"),
            Self::OutOfMemory { bytes } => write!(f, "could not allocate {bytes} bytes"),
            Self::AxisOutOfRange { axis, rank } => write!(f, "axis {axis} is out of range for rank {rank}"),
            Self::IndexOutOfRange { index, place, len } => {
                write!(f, "index {index}, which is element {place} of `ids`, is out of range for {len} rows")
            }
            Self::DuplicateAxis { axis } => write!(f, "axis {axis} is named twice"),
            Self::InvalidSplitLength { length } => write!(
                f,
                "split length {length} is invalid: a scalar must be positive, and list entries not negative"
            ),
            Self::SplitSumMismatch { sum, axis_len } => {
                write!(f, "the split lengths sum to {sum}, but the axis has length {axis_len}")
            }
            Self::TooManyParts { parts, limit } => {
                write!(f, "a split into {parts} parts is above the limit of {limit}")
            }
            Self::PartialBlock { format, shape, block, unit } => {
                write!(
                    f,
                    "the last axis of {shape:?} must be a multiple of {block}, the {unit} in a block of {format}"
                )
            }
            Self::CannotQuantize { format } => write!(
                f,
                "narrowcast reads {format}, but cannot quantize to the IQ1, IQ2 and IQ3 formats; \
                 use Q2_K or Q3_K, or llama.cpp's llama-quantize"
            ),
            Self::CodeOutOfRange { what, index, value, limit } => {
                write!(f, "{what} {index} is {value}; expected less than {limit}")
            }
            Self::NotFinite { index } => {
                write!(f, "element {index} is NaN or infinite; expected finite values")
            }
            Self::ValueTooLarge { what, format, instead } => {
                write!(f, "{what} is too large for {format}; use {instead}")
            }
            Self::NoParts => f.write_str("there are no parts; expected at least one"),
            Self::PartDTypeMismatch { index, actual, first } => {
                write!(f, "part {index} has dtype {actual}, but part 0 has dtype {first}")
            }
            Self::PartShapeMismatch { index, actual, first, axis } => {
                write!(f, "part {index} has shape {actual:?}, but part 0 has shape {first:?}; ")?;
                match axis {
                    Some(axis) => write!(f, "they may differ only along axis {axis}"),
                    None => f.write_str("stacked parts must have one shape"),
                }
            }
            Self::PartQuantizedOtherwise { index, reason } => {
                write!(f, "part {index} {reason}; dequantize the parts to join them")
            }
            Self::ProductShapeMismatch { argument, shape, weights: weights @ [rows, columns] } => {
                write!(f, "`{argument}` has shape {shape:?}, but weights of shape {weights:?} need ")?;
                match *argument {
                    "x" => write!(f, "a last axis of {columns}"),
                    _ => write!(f, "the shape [{rows}]"),
                }
            }
            Self::NoIntegerCodes { format } => write!(
                f,
                "weights of {format} take only float activations; int8 needs codes of FP4, GGUF or an integer of at \
                 most 8 bits, with a scale for each row or each multiple of 16 columns"
            ),
            Self::EmptyAxis { axis, shape } => {
                write!(f, "axis {axis} of shape {shape:?} is empty, so it has no index to give")
            }
            Self::KTooLarge { k, axis_len } => write!(f, "k is {k}, but the axis has length {axis_len}"),
            Self::IndexTypeTooNarrow { dtype, axis_len } => {
                write!(f, "{dtype} cannot hold the indices of an axis of length {axis_len}")
            }
            Self::NotANumber { index, text } => {
                write!(f, "string {} at index {index} is not a number", Quoted(text))
            }
            Self::NumberOutOfRange { index, text, dtype } => {
                write!(f, "string {} at index {index} does not fit {dtype}", Quoted(text))
            }
            Self::UnknownBackend { name, available } => {
                write!(f, "unknown backend {}; this CPU runs {}", Quoted(name), available.join(", "))
            }
            Self::UnsupportedBackend { name, available } => {
                write!(f, "this CPU cannot run backend {}; it runs {}", Quoted(name), available.join(", "))
            }
            Self::InvalidSetting { name, value, expected } => {
                write!(f, "{name} is {}; expected {expected}", Quoted(value))
            }
            Self::ThreadsUnavailable { threads, cause } => {
                write!(f, "could not start {threads} threads: {cause}")
            }
            Self::Mismatch(mismatch) => mismatch.fmt(f),
        }
    }
}

impl core::error::Error for Error {}
