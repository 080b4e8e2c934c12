//! Tensors: their description, borrowed views to read and to write, and the owned result.

pub(crate) mod layout;
mod owned;
mod quantized;
mod spec;
mod view;
mod view_mut;

pub use owned::Tensor;
pub use quantized::{Quantized, QuantizedView};
pub use spec::TensorSpec;
pub(crate) use view::Strings;
pub use view::TensorView;
pub use view_mut::TensorViewMut;
