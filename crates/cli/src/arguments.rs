//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use narrowcast::DType;
use narrowcast_checkpoint::layouts::pattern::Pattern;

/// Checks, casts, quantizes and dequantizes safetensors checkpoints on a CPU.
#[derive(Parser)]
#[command(name = "narrowcast", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Threads to use [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub threads: Option<u16>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Finds NaNs, infinities and damaged scales. Exits with 0 if there are none, 1 if there are, and 2 on an error
    Scan(Scan),
    /// Converts the float tensors to another type. Quantized weights and their scales stay as they are
    Cast(Cast),
    /// Quantizes the weights of Linear layers, and writes a compressed-tensors model
    Quantize(Quantize),
    /// Turns a quantized model into a plain one
    Dequantize(Dequantize),
    /// Shows the backends that this CPU can run
    Info,
    /// Checks each of those backends against the scalar reference
    Selftest,
}

#[derive(Args)]
pub struct Scan {
    /// A .safetensors file, or a model's folder
    pub path: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Paths {
    /// A .safetensors file, or a model's folder
    #[arg(value_name = "IN")]
    pub input: PathBuf,
    /// A folder; or, if IN is one file, a name that ends in .safetensors
    #[arg(value_name = "OUT")]
    pub output: PathBuf,
    /// Replace files that are already in OUT
    #[arg(long)]
    pub force: bool,
    /// Do not wait for files to reach the disk. This is faster, but a power failure can then damage OUT
    #[arg(long)]
    pub no_sync: bool,
}

#[derive(Args)]
pub struct Cast {
    /// bf16, f16, f32, f64, float8_e4m3fn, float8_e5m2, float8_e4m3fnuz or float8_e5m2fnuz
    #[arg(long, value_name = "TYPE", value_parser = cast_type)]
    pub to: DType,
    #[command(flatten)]
    pub paths: Paths,
}

#[derive(Args)]
pub struct Quantize {
    #[arg(long)]
    pub scheme: SchemeName,
    /// Leave these layers alone: whole parts of a name such as `down_proj` or `layers.0`, in which `*` stands
    /// for anything; or `re:` and a regular expression. Can be repeated
    #[arg(long, value_name = "PATTERN")]
    pub ignore: Vec<Pattern>,
    /// Weights that share a scale in int4-group [default: the largest of 128, 64 and 32 that fits the most layers]
    #[arg(long, value_name = "N", value_parser = group_size)]
    pub group_size: Option<usize>,
    /// How nvfp4 and int4-group choose the scale of each group
    #[arg(long, value_name = "RULE", default_value = "plain")]
    pub scale_rule: RuleName,
    /// In an FP8 scheme, do not tell servers to quantize the activations as they run
    #[arg(long)]
    pub weight_only: bool,
    /// Also quantize what vLLM and SGLang load but transformers does not, such as experts in nvfp4 or fp8-block
    #[arg(long)]
    pub servers_only: bool,
    #[command(flatten)]
    pub paths: Paths,
}

#[derive(Args)]
pub struct Dequantize {
    /// bf16, f16 or f32
    #[arg(long, value_name = "TYPE", default_value = "bf16", value_parser = value_type)]
    pub to: DType,
    #[command(flatten)]
    pub paths: Paths,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum SchemeName {
    Fp8Tensor,
    Fp8Row,
    Fp8Block,
    Int4Group,
    Mxfp4,
    Nvfp4,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum RuleName {
    /// From the largest magnitude
    Plain,
    /// Try a few scales, and keep the one with the least squared error
    Search,
}

/// The library's names, and the short ones that checkpoints are known by.
fn dtype(name: &str) -> Option<DType> {
    match name.to_ascii_lowercase().as_str() {
        "bf16" => Some(DType::BF16),
        "f16" | "fp16" => Some(DType::F16),
        "f32" | "fp32" => Some(DType::F32),
        "f64" | "fp64" => Some(DType::F64),
        "e4m3" | "f8_e4m3" => Some(DType::F8E4M3Fn),
        "e5m2" | "f8_e5m2" => Some(DType::F8E5M2),
        _ => name.parse().ok(),
    }
}

fn cast_type(name: &str) -> Result<DType, &'static str> {
    dtype(name).filter(|dtype| dtype.is_float() && dtype.bits() >= 8 && *dtype != DType::F8E8M0).ok_or(
        "expected bf16, f16, f32, f64 or a signed float8 type; for fewer bits, use `narrowcast quantize`",
    )
}

fn value_type(name: &str) -> Result<DType, &'static str> {
    dtype(name)
        .filter(|dtype| matches!(dtype, DType::BF16 | DType::F16 | DType::F32))
        .ok_or("expected bf16, f16 or f32")
}

/// Eight codes fill an int32. The limit keeps a group within the piece that a thread works on.
fn group_size(text: &str) -> Result<usize, &'static str> {
    let size = text.parse().ok().filter(|size: &usize| (8..=65536).contains(size) && size.is_multiple_of(8));
    size.ok_or("expected a multiple of 8, from 8 to 65536")
}
