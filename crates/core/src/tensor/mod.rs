//! Tensors: their description, borrowed views to read and to write, and the owned result.

pub(crate) mod layout;
mod owned;
mod quantized;
pub(crate) mod resized;
#[expect(unsafe_code, reason = "outputs whose gaps must not be borrowed")]
mod scattered;
mod spec;
#[expect(unsafe_code, reason = "views of foreign memory")]
mod view;
mod view_mut;

pub use owned::Tensor;
pub use quantized::{Quantized, QuantizedView};
pub use spec::TensorSpec;
pub use view::TensorView;
pub use view_mut::TensorViewMut;
