//! Why a tensor is converted, or why it is not. The names of the variants are an interface, in JSON.

use std::fmt;

use narrowcast::DType;
use narrowcast_checkpoint::files::format::Format;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "reason")]
pub enum Reason<'a> {
    Linear,
    Included,
    Ignored,
    Float,
    NotFloat,
    SameType,
    Wider,
    TrainingState,
    OutOfRange,
    Lossy,
    MainType,
    OtherType,
    Quantized,
    Scale,
    MayBeCodes,
    NothingQuantized,
    NotMatrix,
    Convolution,
    StackedExperts,
    NotWeight,
    Embedding,
    Head,
    Router,
    #[serde(rename = "conv1d")]
    Conv1D,
    UnknownLayer,
    Tower,
    Autoencoder,
    Reworked {
        #[serde(skip)]
        model_type: &'a str,
    },
    UnsupportedType {
        #[serde(skip)]
        dtype: DType,
    },
    Empty,
    RowLength {
        #[serde(skip)]
        group: usize,
    },
    ExpertBesidePlain,
    ExpertInBlocks,
    FusedWithPlain,
    PartialBlocks,
    Misread {
        #[serde(skip)]
        server: &'a str,
    },
    Restacked,
    Recipe {
        #[serde(skip)]
        format: Format,
    },
    Requested {
        #[serde(skip)]
        format: Format,
    },
    Fallback {
        #[serde(skip)]
        formats: [Format; 2],
    },
    Exempt,
}

impl Reason<'_> {
    /// Whether a cast leaves a tensor of plain floats in another type than the new one.
    pub fn keeps_a_float(self) -> bool {
        matches!(
            self,
            Self::Ignored
                | Self::Wider
                | Self::OtherType
                | Self::TrainingState
                | Self::OutOfRange
                | Self::Lossy
        )
    }
}

impl fmt::Display for Reason<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Linear => "weight of a Linear layer",
            Self::Included => "matches --include",
            Self::Ignored => "matches --ignore",
            Self::Float => "holds floats",
            Self::NotFloat => "holds no real floats",
            Self::SameType => "has that type already",
            Self::Wider => "kept in a wider type than the model's own",
            Self::TrainingState => "training state",
            Self::OutOfRange => "has values that are too large",
            Self::Lossy => "would lose over a tenth of its RMS",
            Self::MainType => "has the model's main type",
            Self::OtherType => "does not have the model's main type",
            Self::Quantized => "codes of a quantized weight",
            Self::Scale => "scale or other part of a quantized weight",
            Self::MayBeCodes => "so narrow that it may hold codes or scales",
            Self::NothingQuantized => "in a component with no quantized weight",
            Self::NotMatrix => "has fewer than two axes, like a bias or a norm",
            Self::Convolution => "has over two axes, like a convolution",
            Self::StackedExperts => "experts stacked in one tensor",
            Self::NotWeight => "parameter that is not a layer's weight",
            Self::Embedding => "embedding",
            Self::Head => "output head",
            Self::Router => "router of a mixture of experts",
            Self::Conv1D => "Conv1D layer, which loaders do not quantize",
            Self::UnknownLayer => "name that narrowcast does not know; see --include",
            Self::Tower => "in a vision or audio tower; see --include",
            Self::Autoencoder => "in an autoencoder; see --include",
            Self::Reworked { model_type } => {
                return write!(
                    f,
                    "transformers reworks the layers of {model_type} models while it loads them"
                );
            }
            Self::UnsupportedType { dtype } => return write!(f, "is {dtype}, and not bf16, f16 or f32"),
            Self::Empty => "empty",
            Self::RowLength { group } => return write!(f, "groups of {group} do not divide the rows"),
            Self::ExpertBesidePlain => "expert beside one that stays plain",
            Self::ExpertInBlocks => "expert, which transformers cannot load in blocks; see --servers-only",
            Self::FusedWithPlain => "servers fuse it with a layer that stays plain; see --transformers-only",
            Self::PartialBlocks => {
                "servers need whole blocks of 128 x 128; use fp8-row, or see --transformers-only"
            }
            Self::Misread { server } => {
                return write!(f, "{server} would not load it as written; see --transformers-only");
            }
            Self::Restacked => "expert, which a plain Llama 4 keeps in a stack",
            Self::Recipe { format } => return write!(f, "{} by the recipe", format.name()),
            Self::Requested { format } => return write!(f, "{} by an option", format.name()),
            Self::Fallback { formats: [wanted, format] } => {
                return write!(f, "{}, as the rows are not whole blocks of {}", format.name(), wanted.name());
            }
            Self::Exempt => "llama.cpp never quantizes it",
        })
    }
}
