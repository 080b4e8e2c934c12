//! The C API. `include/narrowcast.h` is generated from these items, so their comments are for C programmers.

#![expect(unsafe_code, reason = "the C interface")]
#![expect(non_camel_case_types, reason = "these are the names in C")]
#![expect(clippy::missing_safety_doc, reason = "all share the header's one rule: pointers are what they say")]

mod call;
mod concat;
mod context;
mod gguf;
mod infer;
mod linear;
mod operators;
mod options;
mod packing;
mod plan;
mod pointers;
mod product;
mod quantize;
mod quantized;
mod scheme;
mod select;
mod split;
mod stats;
mod status;
mod strings;
mod tensor;

pub use self::{
    concat::*, context::*, gguf::*, infer::*, linear::*, operators::*, options::*, packing::*, plan::*,
    product::*, quantize::*, quantized::*, scheme::*, select::*, split::*, stats::*, status::*, strings::*,
    tensor::*,
};
