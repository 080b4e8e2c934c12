//! A model's tensors as the values that they stand for, whether those are stored plain or quantized.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use narrowcast::{CastOptions, DType, ScopedContext, TensorView, TensorViewMut};

use crate::files::format::Format;
use crate::files::model::Model;
use crate::files::pieces::{Cutter, Piece, Stack};
use crate::files::tensor::{Region, Spec, Tensor, sized};
use crate::layouts::config;
use crate::layouts::recognise::recognise;
use crate::layouts::weight::{Regions, Weight};

pub enum Values<'a> {
    Plain(&'a Tensor),
    /// With the plain tensor that it is read as. The boxes keep the list small for a model of many plain tensors.
    Quantized(Box<Weight<'a>>, Box<Spec>),
}

impl<'a> Values<'a> {
    /// All those of a model that was opened from `path`, in the order of their names. Quantized weights are read as `to`,
    /// or else in the model's main type.
    ///
    /// It fails if any weight is in a layout that cannot be read, since its codes would otherwise pass for values.
    pub fn all(model: &'a Model, path: &Path, to: Option<DType>) -> Result<Vec<Self>> {
        let found = recognise(model)?;
        found.check_readable(model, path)?;
        let plain = model.tensors.values().filter(|tensor| !found.parts.contains(&*tensor.spec.name));
        let mut all: Vec<_> = plain.map(Self::Plain).collect();
        // compressed-tensors keeps scales in the model's own type.
        let scales = found.weights.values().flatten().flat_map(|weight| weight.scales).map(|scales| scales.1);
        let mut of_scales = scales.filter(|dtype| dtype.bits() > 8 && found.declared.is_compressed_tensors());
        let own_type = main_type(model, all.iter().map(Self::spec))
            .or(config::dtype(model).filter(|&dtype| is_wide_float(dtype)))
            .or(of_scales.next())
            .map_or(DType::BF16, |dtype| if dtype == DType::F64 { DType::F32 } else { dtype });
        // A GGUF file does not say in which type its weights were, and f32 holds them all exactly.
        let dtype = to.unwrap_or(if model.notes().is_some() { DType::F32 } else { own_type });
        all.extend(found.weights.into_values().flatten().map(|weight| Self::quantized(weight, dtype)));
        all.sort_by(|a, b| a.spec().name.cmp(&b.spec().name));
        Ok(all)
    }

    /// A weight that is read as `dtype`.
    pub fn quantized(weight: Weight<'a>, dtype: DType) -> Self {
        let spec = Spec { name: weight.name.clone(), dtype, shape: weight.plain_shape() };
        Self::Quantized(weight.into(), spec.into())
    }

    pub fn spec(&self) -> &Spec {
        match self {
            Self::Plain(tensor) => &tensor.spec,
            Self::Quantized(_, spec) => spec,
        }
    }

    /// The tensor in the file: the values themselves, or their codes.
    pub fn stored(&self) -> &'a Tensor {
        match self {
            Self::Plain(tensor) => tensor,
            Self::Quantized(weight, _) => weight.codes.0,
        }
    }

    pub fn is_quantized(&self) -> bool {
        matches!(self, Self::Quantized(..))
    }

    /// Whether its rows are stored as columns.
    pub fn is_transposed(&self) -> bool {
        match self {
            Self::Plain(tensor) => tensor.column_pitch.is_some(),
            Self::Quantized(weight, _) => weight.is_transposed,
        }
    }

    /// Cuts `grid`, which is its own or some of its rows, into pieces of whole blocks that are quick to read.
    pub fn cut(&self, grid: Stack, block: [usize; 2], room: usize) -> Cutter {
        (if self.is_transposed() { Cutter::deep } else { Cutter::new })(grid, block, room)
    }

    /// All its values, cast to the type `to`.
    pub fn read_whole(&self, context: &ScopedContext<'_>, to: DType) -> Result<narrowcast::Tensor> {
        let values = match self {
            Self::Plain(tensor) => tensor.read_whole(tensor.spec.dtype, &tensor.spec.shape)?,
            Self::Quantized(weight, _) => {
                weight.read(context, if matches!(to, DType::F16 | DType::BF16) { to } else { DType::F32 })?
            }
        };
        Ok(if values.dtype() == to {
            values
        } else {
            context.cast(&values.view(), to, CastOptions::new())?
        })
    }

    /// For reading pieces of the grid of its shape.
    pub fn open(&self) -> Result<Reader<'_>> {
        Ok(match self {
            Self::Plain(tensor) => {
                Reader::Plain(tensor.open(tensor.spec.dtype, Stack::of(&tensor.spec.shape))?)
            }
            Self::Quantized(weight, spec) => Reader::Quantized(weight, weight.open()?, spec.dtype),
        })
    }
}

fn is_wide_float(dtype: DType) -> bool {
    dtype.is_float() && dtype.bits() > 8
}

/// The type that most elements of the `plain` tensors have, among the floats of 16 bits or more.
///
/// The config's type wins if it is no wider and has a tenth of them, as in a small model with a wide embedding. It
/// cannot be trusted alone, since it often tells how the model was trained and not how it was stored.
pub fn main_type<'a>(model: &Model, plain: impl Iterator<Item = &'a Spec> + Clone) -> Option<DType> {
    let count =
        |dtype| plain.clone().filter(|spec| spec.dtype == dtype).map(Spec::len).reduce(usize::saturating_add);
    let counts = [DType::F64, DType::F32, DType::F16, DType::BF16].map(|dtype| Some((dtype, count(dtype)?)));
    let (commonest, most) = counts.into_iter().flatten().max_by_key(|&(_, count)| count)?;
    let is_credible = |&stated: &DType| {
        stated.bits() <= commonest.bits() && count(stated).is_some_and(|own| own >= most / 10)
    };
    Some(
        config::dtype(model).filter(|&stated| is_wide_float(stated)).filter(is_credible).unwrap_or(commonest),
    )
}

pub enum Reader<'a> {
    Plain(Region<'a>),
    Quantized(&'a Weight<'a>, Regions<'a>, DType),
}

impl Reader<'_> {
    /// Reads any piece into `buffer`. The two `spare` ones are free again afterwards.
    pub fn read<'b>(
        &self,
        context: &ScopedContext<'_>,
        piece: &Piece,
        buffer: &'b mut Vec<u8>,
        spare: [&mut Vec<u8>; 2],
    ) -> Result<TensorView<'b>> {
        let (weight, regions, to) = match self {
            Self::Plain(region) => return region.read(piece, buffer),
            Self::Quantized(weight, regions, to) => (weight, regions, *to),
        };
        let bytes = sized(buffer, Format::Plain(to).byte_len(piece.len()) as usize);
        if weight.is_transposed {
            let (stored, mut columns) = (piece.transposed(), vec![0; bytes.len()]);
            weight.read_piece(context, (regions, spare), &stored, (to, &mut columns))?;
            let rows = TensorView::from_bytes(to, &columns, &stored.shape())?.transpose(&[1, 0])?;
            context.cast_into(
                &rows,
                CastOptions::new(),
                &mut TensorViewMut::from_bytes(to, bytes, &piece.shape())?,
            )?;
        } else {
            weight.read_piece(context, (regions, spare), piece, (to, bytes))?;
        }
        Ok(TensorView::from_bytes(to, bytes, &piece.shape())?)
    }
}

pub type ByName<'a> = BTreeMap<String, Values<'a>>;

/// The values of models that were opened from `path`, under their full names. Quantized weights are read as f32.
pub fn by_name<'a>(models: impl IntoIterator<Item = &'a Model>, path: &Path) -> Result<ByName<'a>> {
    let mut found = ByName::new();
    for model in models {
        model.check_whole()?;
        let all = Values::all(model, path, Some(DType::F32))?;
        found.extend(all.into_iter().map(|values| (model.full_name(&values.spec().name).into(), values)));
    }
    Ok(found)
}
