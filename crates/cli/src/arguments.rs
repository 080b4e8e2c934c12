//! The command line.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use narrowcast::{DType, GgufFormat};
use narrowcast_checkpoint::container::gguf;
use narrowcast_checkpoint::files::format::Format;
use narrowcast_checkpoint::files::models::Models;
use narrowcast_checkpoint::layouts::pattern::Pattern;
use regex_lite::{Regex, RegexBuilder};

use crate::commands::quantize_gguf::{CODEBOOK_RECIPES, RECIPES, Recipe};

const IGNORE: &str = "Leave these layers alone: whole parts of a name such as `down_proj` or `layers.0`, in which \
    `*` stands for anything; or `re:` and a regular expression. Can be repeated";

pub const HOW_TO_CONVERT: &str = "Make one with llama.cpp's convert_hf_to_gguf.py, which knows each architecture and tokenizer, and quantize that";

/// Checks, compares, casts, quantizes and dequantizes safetensors and GGUF checkpoints on a CPU.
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
    /// Measures how far B lies from A, for each tensor and in all. Exits with 1 if their tensors do not correspond
    Diff(Diff),
    /// Converts the float tensors to another type. Quantized weights and their scales stay as they are
    Cast(Cast),
    /// Quantizes safetensors to a compressed-tensors model, or a GGUF file as llama-quantize does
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
    /// A .safetensors or .gguf file, or the folder of a model or of a diffusers pipeline
    pub path: PathBuf,
    /// List every finding and every tensor
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Diff {
    /// The reference: a .safetensors or .gguf file, or the folder of a model or of a diffusers pipeline
    pub a: PathBuf,
    /// What is compared with it. Either may be quantized
    pub b: PathBuf,
    /// List every problem and every tensor
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub common: Common,
}

// Of every command that reads a checkpoint.
#[derive(Args)]
pub struct Common {
    /// Read the weights of this variant where a folder has it, such as `fp16` for model.fp16.safetensors
    #[arg(long, value_name = "NAME")]
    pub variant: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// Go on despite these kinds of fault. Separate them with commas, or repeat the option
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    pub allow: Vec<Fault>,
}

impl Common {
    pub fn open(&self, path: &Path) -> Result<Models> {
        Ok(Models::open(path, self.variant.as_deref())?.with_usual_layout(self.allows(Fault::Layout)))
    }

    pub fn allows(&self, fault: Fault) -> bool {
        self.allow.contains(&fault)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Fault {
    /// Values that are too large for the new type become infinite, or in float8 are clamped
    Overflow,
    /// Cast what would lose over a tenth of its RMS, what the model keeps in a wider type, and training state. Quantize a
    /// GGUF file a second time
    Precision,
    /// NaNs and infinities go into the output
    NonFinite,
    /// Read the weights in their usual layout, though the config or the file has marks that may mean another
    Layout,
    /// Convert a part of a model, or a pipeline of which a component is missing or stays as it is
    Partial,
    /// Write a model that its loader would refuse or misread
    Unloadable,
    /// A pattern does nothing, or an entry of --imatrix is for no tensor of the model
    Unmatched,
}

// Of every command that writes a checkpoint.
#[derive(Args)]
pub struct Writing {
    /// A .safetensors or .gguf file, or the folder of a model or of a diffusers pipeline
    #[arg(value_name = "IN")]
    pub input: PathBuf,
    /// A folder; or, if IN is one file, a name that ends in .safetensors; or, if IN is a GGUF file, in .gguf
    #[arg(value_name = "OUT")]
    pub output: PathBuf,
    /// Write nothing, and list what would become of every tensor and why
    #[arg(long)]
    pub dry_run: bool,
    /// Fail on any warning, such as of a tensor that is left as it is to keep it whole
    #[arg(long)]
    pub strict: bool,
    /// Replace files that are already in OUT
    #[arg(long)]
    pub force: bool,
    /// Do not wait for files to reach the disk. This is faster, but a power failure can then damage OUT
    #[arg(long)]
    pub no_sync: bool,
    #[command(flatten)]
    pub common: Common,
}

impl Writing {
    pub fn open_input(&self) -> Result<Models> {
        let input = self.common.open(&self.input)?;
        ensure!(
            input.models[0].notes().is_some() || !gguf::has_extension(&self.output),
            "{} is not a GGUF file, so OUT cannot be one. {HOW_TO_CONVERT}",
            self.input.display()
        );
        Ok(input)
    }
}

#[derive(Args)]
pub struct Cast {
    /// bf16, f16, f32, f64, float8_e4m3fn, float8_e5m2, float8_e4m3fnuz or float8_e5m2fnuz
    #[arg(long, value_name = "TYPE", value_parser = cast_type)]
    pub to: DType,
    #[arg(long, value_name = "PATTERN", help = IGNORE)]
    pub ignore: Vec<Pattern>,
    #[command(flatten)]
    pub writing: Writing,
}

#[derive(Args)]
pub struct Quantize {
    /// A scheme for safetensors, or one of llama.cpp's recipes for a GGUF file
    #[arg(long, value_parser = target(), ignore_case = true)]
    pub scheme: Target,
    #[arg(long, value_name = "PATTERN", help = IGNORE)]
    pub ignore: Vec<Pattern>,
    /// Also quantize these layers, unless they are ignored. The pattern is as for --ignore. Can be repeated
    #[arg(long, value_name = "PATTERN")]
    pub include: Vec<Pattern>,
    /// Weights that share a scale in int4-group [default: the largest of 128, 64 and 32 that fits the most layers]
    #[arg(long, value_name = "N", value_parser = group_size)]
    pub group_size: Option<usize>,
    /// How nvfp4 and int4-group choose the scale of each group [default: search]
    #[arg(long, value_name = "RULE")]
    pub scale_rule: Option<RuleName>,
    /// In an 8-bit scheme, do not tell servers to quantize the activations as they run
    #[arg(long)]
    pub weight_only: bool,
    /// Also quantize what vLLM and SGLang load but transformers does not, such as experts in nvfp4 or fp8-block
    #[arg(long)]
    pub servers_only: bool,
    /// Also quantize what transformers loads but vLLM or SGLang does not, such as a part of a fused layer
    #[arg(long, conflicts_with = "servers_only")]
    pub transformers_only: bool,
    #[command(flatten)]
    pub writing: Writing,
    #[command(flatten)]
    pub gguf: Gguf,
}

impl Quantize {
    pub fn has_options_for_safetensors(&self) -> bool {
        let has_patterns = !(self.ignore.is_empty() && self.include.is_empty());
        let has_flags = self.weight_only || self.servers_only || self.transformers_only;
        has_patterns || has_flags || self.group_size.is_some() || self.scale_rule.is_some()
    }
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Options for a GGUF file")]
pub struct Gguf {
    /// Weigh each column's error by this file of llama-imatrix, in either of its formats
    #[arg(long, value_name = "FILE")]
    pub imatrix: Option<PathBuf>,
    /// Give every matrix the recipe's main format, and none a larger one
    #[arg(long)]
    pub pure: bool,
    /// The type of the output head, such as q8_0 or f16
    #[arg(long, value_name = "TYPE", value_parser = tensor_type)]
    pub output_tensor_type: Option<Format>,
    /// The type of the table of tokens
    #[arg(long, value_name = "TYPE", value_parser = tensor_type)]
    pub token_embedding_type: Option<Format>,
    /// The type of the matrices in whose names a regular expression matches, as in `attn_v=q8_0`. Can be repeated, and
    /// the first that matches counts
    #[arg(long, value_name = "PATTERN=TYPE", value_parser = override_of)]
    pub tensor_type: Vec<(Regex, Format)>,
    /// Write a file for each part of a split IN, instead of one for all
    #[arg(long)]
    pub keep_split: bool,
}

impl Gguf {
    pub fn are_given(&self) -> bool {
        let types = self.output_tensor_type.or(self.token_embedding_type);
        self.imatrix.is_some()
            || self.pure
            || types.is_some()
            || !self.tensor_type.is_empty()
            || self.keep_split
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    Scheme(SchemeName),
    Recipe(&'static Recipe),
}

fn target() -> impl TypedValueParser<Value = Target> {
    let schemes = SchemeName::value_variants().iter().filter_map(ValueEnum::to_possible_value);
    let recipes = RECIPES.iter().map(|recipe| PossibleValue::new(recipe.name).aliases(recipe.alias));
    let refused = CODEBOOK_RECIPES.map(|name| PossibleValue::new(name).hide(true));
    PossibleValuesParser::new(schemes.chain(recipes).chain(refused)).try_map(|name| {
        let scheme = SchemeName::from_str(&name, true).ok().map(Target::Scheme);
        scheme.or(Recipe::named(&name).map(Target::Recipe)).ok_or(
            "narrowcast reads the IQ1, IQ2 and IQ3 formats, but cannot quantize to them; use Q2_K or Q3_K_S, or llama-quantize",
        )
    })
}

fn tensor_type(name: &str) -> Result<Format> {
    if let Ok(dtype) = value_type(&name.to_lowercase()) {
        return Ok(Format::Plain(dtype));
    }
    let format: GgufFormat = name.parse()?;
    ensure!(format.can_quantize(), narrowcast::Error::CannotQuantize { format });
    ensure!(
        !matches!(format, GgufFormat::Q8_1 | GgufFormat::Q8_K),
        "llama.cpp runs no weight in {format}; use Q8_0"
    );
    Ok(Format::Gguf(format))
}

fn override_of(text: &str) -> Result<(Regex, Format)> {
    let (pattern, name) = text.rsplit_once('=').context("expected PATTERN=TYPE, such as attn_v=q8_0")?;
    Ok((RegexBuilder::new(pattern).case_insensitive(true).build()?, tensor_type(name)?))
}

#[derive(Args)]
pub struct Dequantize {
    /// bf16, f16 or f32 [default: the model's own type, or f32 for a GGUF file]
    #[arg(long, value_name = "TYPE", value_parser = value_type)]
    pub to: Option<DType>,
    #[command(flatten)]
    pub writing: Writing,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum SchemeName {
    /// 8 bits, with a scale for each tensor
    Fp8Tensor,
    /// 8 bits, with a scale for each row
    Fp8Row,
    /// 8 bits, with a scale for each block of 128 x 128
    Fp8Block,
    /// 8 bits, with a scale for each row. It loses the least
    Int8Row,
    /// 8.25 bits, with a power of two for each group of 32
    Mxfp8,
    /// 4.13 to 4.5 bits. Like the next two, it costs a small model much of its quality
    Int4Group,
    /// 4.25 bits, with a power of two for each group of 32
    Mxfp4,
    /// 4.5 bits, with a scale for each group of 16
    Nvfp4,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum RuleName {
    /// From the largest magnitude
    Plain,
    /// Try a few scales, and keep the one with the least squared error
    Search,
}

fn dtype(name: &str) -> Option<DType> {
    name.parse().ok()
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
