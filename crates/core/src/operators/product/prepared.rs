//! Weights that are laid out for products.

use alloc::vec::Vec;
use core::fmt;

use narrowcast_types::product::{Format, Tiling, Weights};

use crate::engine::product::prepare::Line;
use crate::{Activations, DType, Scheme};

/// A matrix of weights, still packed, in the order in which [`linear`](crate::linear) reads it.
///
/// It owns its bytes, and works with every context. Its layout may change with any version, so it cannot be saved.
#[derive(Clone)]
pub struct Prepared {
    pub(super) shape: [usize; 2],
    pub(super) element: DType,
    pub(super) scheme: Option<Scheme>,
    pub(super) format: Format,
    pub(super) panels: Vec<Line>,
    pub(super) values: Vec<f32>,
    pub(super) irregular: Option<(Tiling, Vec<f32>)>,
}

impl Prepared {
    /// Its rows, one for each output, and its columns, one for each input.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The scheme that it was quantized in, unless it is a plain matrix.
    pub fn scheme(&self) -> Option<Scheme> {
        self.scheme
    }

    /// The type of a plain matrix, or else that of its scheme's codes.
    pub fn element(&self) -> DType {
        self.element
    }

    /// The bytes that it holds.
    pub fn nbytes(&self) -> usize {
        let scales = self.irregular.as_ref().map_or(0, |(_, scales)| size_of_val(&scales[..]));
        size_of_val(&self.panels[..]) + size_of_val(&self.values[..]) + scales
    }

    /// Whether it can be multiplied by such activations. That depends only on its scheme.
    ///
    /// int8 needs codes that are small integers, and scales that each cover a multiple of 16 columns or whole rows.
    /// The codes of int8, int4, int2, FP4 and all of GGUF's formats but `F8_E4M3` are.
    pub fn takes(&self, activations: Activations) -> bool {
        activations == Activations::Float || (self.format.codes.are_integers() && self.irregular.is_none())
    }

    /// int8 if it takes those, and otherwise float.
    pub fn fastest_activations(&self) -> Activations {
        if self.takes(Activations::Int8) { Activations::Int8 } else { Activations::Float }
    }

    /// Not part of the API. Its panels, for the roofline to read.
    #[doc(hidden)]
    pub fn as_bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.panels)
    }

    pub(super) fn weights(&self) -> Weights<'_> {
        Weights {
            format: self.format,
            rows: self.shape[0],
            columns: self.shape[1],
            panels: self.as_bytes(),
            values: &self.values,
            irregular: self.irregular.as_ref().map(|(tiling, scales)| (*tiling, &scales[..])),
        }
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { shape, element, scheme, .. } = self;
        let mut fields = f.debug_struct("Prepared");
        fields.field("shape", shape).field("element", element).field("scheme", scheme).finish_non_exhaustive()
    }
}
