//! Reads an ONNX node's attributes as narrowcast's options. **Internal** to the bindings.
//!
//! The plugin for ONNX Runtime and the Python backend both use this, so they give a model the same meaning.

use std::ffi::CStr;

use narrowcast::{
    ArgOptions, CastOptions, ConcatOptions, DType, DequantizeLinearOptions, Error, GgufFormat, IsInfOptions,
    PackOptions, QuantizeLinearOptions, ReduceOptions, Scheme, SplitOptions, TopKOptions,
};

/// The last opset whose definitions are known.
pub const LAST_OPSET: i32 = 29;

/// Where a node's attributes come from. Each method gives `None` for one that is absent or of another type.
pub trait Attributes {
    /// Why one could not be read.
    type Error: From<Error>;

    /// An integer.
    fn int(&self, name: &CStr) -> Result<Option<i64>, Self::Error>;

    /// A list of integers.
    fn ints(&self, name: &CStr) -> Result<Option<Vec<i64>>, Self::Error>;

    /// A string. Every valid one is a short name, so a long one may be cut.
    fn string(&self, name: &CStr) -> Result<Option<String>, Self::Error>;
}

/// A node's operator, with its attributes.
#[expect(missing_docs, reason = "ONNX's own names")]
pub enum Operator {
    Cast {
        to: Option<DType>,
        options: CastOptions,
    },
    CastLike(CastOptions),
    ReduceMax(Reduction),
    ReduceMin(Reduction),
    IsInf(IsInfOptions),
    IsNan,
    QuantizeLinear(QuantizeLinearOptions),
    DequantizeLinear(DequantizeLinearOptions),
    DynamicQuantizeLinear,
    ArgMax(ArgOptions),
    ArgMin(ArgOptions),
    /// `k` is an attribute up to opset 9, and an input since. The result is sorted whatever `sorted` says.
    TopK {
        k: Option<i64>,
        options: TopKOptions,
    },
    SplitToSequence(SplitOptions),
    /// The lengths are an attribute up to opset 12, and an input since. Without them, there is a part for each output.
    /// `num_outputs` must agree with that, which [`check_split`] sees to.
    Split {
        lengths: Option<Vec<i64>>,
        num_outputs: Option<i64>,
        options: SplitOptions,
    },
    /// Concat, or ConcatFromSequence.
    Concat(ConcatOptions),
    BitCast(DType),
    Pack(PackOptions),
    Unpack(PackOptions),
    DequantizePacked {
        format: GgufFormat,
        shape: Vec<usize>,
        to: DType,
    },
}

/// The attributes of a reduction.
pub struct Reduction {
    /// The axes are an attribute up to opset 17, and an input since.
    pub axes: Option<Vec<i64>>,
    /// The others.
    pub options: ReduceOptions,
}

impl Operator {
    /// The operator `name` of the default domain, or `None` if narrowcast lacks it.
    ///
    /// `opset` is the model's, or the one that brought the definition which the node follows.
    pub fn parse<A: Attributes>(name: &str, opset: i32, node: &A) -> Result<Option<Self>, A::Error> {
        Ok(Some(match name {
            "Cast" => Self::Cast { to: cast_target(node)?, options: cast(node)? },
            "CastLike" => Self::CastLike(cast(node)?),
            "ReduceMax" => Self::ReduceMax(reduction(node)?),
            "ReduceMin" => Self::ReduceMin(reduction(node)?),
            "IsInf" => Self::IsInf(is_inf(node)?),
            "IsNaN" => Self::IsNan,
            "QuantizeLinear" => Self::QuantizeLinear(quantize_linear(node, opset)?),
            "DequantizeLinear" => Self::DequantizeLinear(dequantize_linear(node)?),
            "SplitToSequence" => Self::SplitToSequence(split(node)?),
            "Split" => Self::Split {
                lengths: node.ints(c"split")?,
                num_outputs: node.int(c"num_outputs")?,
                options: split(node)?,
            },
            "Concat" | "ConcatFromSequence" => Self::Concat(concat(node)?),
            "DynamicQuantizeLinear" => Self::DynamicQuantizeLinear,
            "ArgMax" => Self::ArgMax(arg(node)?),
            "ArgMin" => Self::ArgMin(arg(node)?),
            "TopK" => Self::TopK { k: node.int(c"k")?, options: top_k(node)? },
            "BitCast" => Self::BitCast(required("to", cast_target(node)?)?),
            "Pack" => Self::Pack(pack(node)?),
            "Unpack" => Self::Unpack(pack(node)?),
            "DequantizePacked" => Self::DequantizePacked {
                format: packed_format(required("format", node.string(c"format")?)?)?,
                shape: lengths(&required("shape", node.ints(c"shape")?)?)?,
                to: optional_dtype(node, c"output_dtype")?.unwrap_or(DType::F32),
            },
            _ => return Ok(None),
        }))
    }
}

/// Checks that a Split node with so many `outputs` has as many parts, by its `lengths` or else by its `num_outputs`.
pub fn check_split(lengths: Option<usize>, num_outputs: Option<i64>, outputs: usize) -> Result<(), String> {
    match (lengths, num_outputs) {
        (Some(_), Some(_)) => Err("Split has both split and num_outputs; expected one of them".into()),
        (Some(count), None) if count != outputs => {
            Err(format!("split has {count} lengths, but the node has {outputs} outputs"))
        }
        (None, Some(count)) if usize::try_from(count) != Ok(outputs) => {
            Err(format!("num_outputs is {count}, but the node has {outputs} outputs"))
        }
        _ => Ok(()),
    }
}

/// It is a name up to opset 5, and a number since.
fn cast_target<A: Attributes>(node: &A) -> Result<Option<DType>, A::Error> {
    match node.int(c"to")? {
        Some(number) => Ok(Some(numbered_dtype(number)?)),
        None => Ok(node.string(c"to")?.map(|name| name.parse()).transpose()?),
    }
}

fn cast<A: Attributes>(node: &A) -> Result<CastOptions, A::Error> {
    let defaults = CastOptions::new();
    let round_mode = node.string(c"round_mode")?.map(|name| name.parse()).transpose()?;
    Ok(defaults
        .saturate(flag(node, c"saturate", defaults.saturate)?)
        .round_mode(round_mode.unwrap_or(defaults.round_mode)))
}

fn reduction<A: Attributes>(node: &A) -> Result<Reduction, A::Error> {
    let defaults = ReduceOptions::new();
    let options = defaults.keepdims(flag(node, c"keepdims", defaults.keepdims)?).noop_with_empty_axes(flag(
        node,
        c"noop_with_empty_axes",
        defaults.noop_with_empty_axes,
    )?);
    Ok(Reduction { axes: node.ints(c"axes")?, options })
}

fn is_inf<A: Attributes>(node: &A) -> Result<IsInfOptions, A::Error> {
    let defaults = IsInfOptions::new();
    Ok(defaults
        .detect_negative(flag(node, c"detect_negative", defaults.detect_negative)?)
        .detect_positive(flag(node, c"detect_positive", defaults.detect_positive)?))
}

fn quantize_linear<A: Attributes>(node: &A, opset: i32) -> Result<QuantizeLinearOptions, A::Error> {
    let defaults = QuantizeLinearOptions::new();
    // Before opset 23 ONNX does not say in which type to divide. Its reference uses the scale's, and ONNX Runtime
    // uses f32. That rounds less, and is what deployed models have been getting.
    let precision = if opset < 23 { Some(DType::F32) } else { optional_dtype(node, c"precision")? };
    Ok(defaults
        .axis(node.int(c"axis")?.unwrap_or(defaults.axis))
        .block_size(node.int(c"block_size")?.unwrap_or(defaults.block_size))
        .output_dtype(optional_dtype(node, c"output_dtype")?)
        .saturate(flag(node, c"saturate", defaults.saturate)?)
        .precision(precision))
}

fn dequantize_linear<A: Attributes>(node: &A) -> Result<DequantizeLinearOptions, A::Error> {
    let defaults = DequantizeLinearOptions::new();
    Ok(defaults
        .axis(node.int(c"axis")?.unwrap_or(defaults.axis))
        .block_size(node.int(c"block_size")?.unwrap_or(defaults.block_size))
        .output_dtype(optional_dtype(node, c"output_dtype")?))
}

fn split<A: Attributes>(node: &A) -> Result<SplitOptions, A::Error> {
    let defaults = SplitOptions::new();
    Ok(defaults.axis(node.int(c"axis")?.unwrap_or(defaults.axis)).keepdims(flag(
        node,
        c"keepdims",
        defaults.keepdims,
    )?))
}

fn concat<A: Attributes>(node: &A) -> Result<ConcatOptions, A::Error> {
    // Only the first opsets let the axis be left out, and there it is 1.
    Ok(ConcatOptions::new().axis(node.int(c"axis")?.unwrap_or(1)).new_axis(flag(node, c"new_axis", false)?))
}

fn arg<A: Attributes>(node: &A) -> Result<ArgOptions, A::Error> {
    let defaults = ArgOptions::new();
    Ok(defaults
        .axis(node.int(c"axis")?.unwrap_or(defaults.axis))
        .keepdims(flag(node, c"keepdims", defaults.keepdims)?)
        .select_last_index(flag(node, c"select_last_index", defaults.select_last_index)?))
}

fn top_k<A: Attributes>(node: &A) -> Result<TopKOptions, A::Error> {
    let defaults = TopKOptions::new();
    Ok(defaults.axis(node.int(c"axis")?.unwrap_or(defaults.axis)).largest(flag(
        node,
        c"largest",
        defaults.largest,
    )?))
}

fn pack<A: Attributes>(node: &A) -> Result<PackOptions, A::Error> {
    let defaults = PackOptions::new();
    Ok(defaults
        .bits(node.int(c"bits")?)
        .radix(node.int(c"radix")?)
        .group_size(node.int(c"group_size")?)
        .axis(node.int(c"axis")?.unwrap_or(defaults.axis))
        .output_type(optional_dtype(node, c"output_type")?.unwrap_or(defaults.output_type)))
}

/// ONNX has each of GGUF's formats but one, under the very name of its scheme.
fn packed_format(name: String) -> Result<GgufFormat, Error> {
    let is_meant =
        |&format: &GgufFormat| format != GgufFormat::F8_E4M3 && Scheme::gguf(format).to_string() == name;
    let (found, expected) =
        (GgufFormat::all().find(is_meant), "one of DequantizePacked's formats, such as gguf:q4_k");
    found.ok_or(Error::InvalidSetting { name: "format", value: name, expected })
}

/// The lengths of a shape, none of which may be negative.
pub fn lengths(shape: &[i64]) -> Result<Vec<usize>, Error> {
    if shape.len() > narrowcast::MAX_RANK {
        return Err(Error::RankTooLarge { rank: shape.len(), limit: narrowcast::MAX_RANK });
    }
    let negative = |_| Error::InvalidSetting {
        name: "shape",
        value: format!("{shape:?}"),
        expected: "lengths of 0 or more",
    };
    shape.iter().map(|&len| len.try_into().map_err(negative)).collect()
}

fn required<T>(name: &'static str, value: Option<T>) -> Result<T, Error> {
    value.ok_or_else(|| Error::InvalidSetting {
        name,
        value: "missing".into(),
        expected: "an attribute of that name",
    })
}

fn flag<A: Attributes>(node: &A, name: &CStr, default: bool) -> Result<bool, A::Error> {
    Ok(node.int(name)?.map_or(default, |value| value != 0))
}

/// The number 0 is ONNX's way to leave a type out.
fn optional_dtype<A: Attributes>(node: &A, name: &CStr) -> Result<Option<DType>, A::Error> {
    Ok(node.int(name)?.filter(|&number| number != 0).map(numbered_dtype).transpose()?)
}

fn numbered_dtype(number: i64) -> Result<DType, Error> {
    DType::from_onnx(number.try_into().map_err(|_| Error::UnknownDType { name: number.to_string() })?)
}
