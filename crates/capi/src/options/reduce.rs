//! The attributes of reductions and searches.

use narrowcast::{ArgOptions, ReduceOptions, TopKOptions};

use super::{Options, optional_dtype};
use crate::status::Result;

/// The attributes of a reduction. Start from `NARROWCAST_REDUCE_OPTIONS_INIT`.
#[repr(C)]
pub struct narrowcast_reduce_options {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// Whether reduced axes stay in the shape, with length 1.
    pub keepdims: i64,
    /// Whether no axes copy the input instead of reducing all of it.
    pub noop_with_empty_axes: i64,
}

impl Options for narrowcast_reduce_options {
    type Rust = ReduceOptions;

    fn convert(&self) -> Result<ReduceOptions> {
        Ok(ReduceOptions::new()
            .keepdims(self.keepdims != 0)
            .noop_with_empty_axes(self.noop_with_empty_axes != 0))
    }
}

/// The attributes of ArgMax and ArgMin. Start from `NARROWCAST_ARG_OPTIONS_INIT`.
#[repr(C)]
pub struct narrowcast_arg_options {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// The axis to search; a negative one counts from the end.
    pub axis: i64,
    /// Whether that axis stays in the shape, with length 1.
    pub keepdims: i64,
    /// Whether the last of equal values wins, and not the first.
    pub select_last_index: i64,
    /// The `narrowcast_dtype` of the indices, or 0 for that of the output, and in inference int64.
    pub index_dtype: i64,
}

impl Options for narrowcast_arg_options {
    type Rust = ArgOptions;

    fn convert(&self) -> Result<ArgOptions> {
        Ok(ArgOptions::new()
            .axis(self.axis)
            .keepdims(self.keepdims != 0)
            .select_last_index(self.select_last_index != 0)
            .index_dtype(optional_dtype(self.index_dtype)?))
    }
}

/// The attributes of TopK. Start from `NARROWCAST_TOP_K_OPTIONS_INIT`.
#[repr(C)]
pub struct narrowcast_top_k_options {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// The axis to search; a negative one counts from the end.
    pub axis: i64,
    /// Whether the largest values are wanted, and not the smallest.
    pub largest: i64,
    /// The `narrowcast_dtype` of the indices, or 0 for that of the output, and in inference int64.
    pub index_dtype: i64,
}

impl Options for narrowcast_top_k_options {
    type Rust = TopKOptions;

    fn convert(&self) -> Result<TopKOptions> {
        Ok(TopKOptions::new()
            .axis(self.axis)
            .largest(self.largest != 0)
            .index_dtype(optional_dtype(self.index_dtype)?))
    }
}
