//! Finds two kernels for a cast that has no fused one.

use narrowcast_simd::{Pipeline, Table};
use narrowcast_types::{DType, Kind};

/// Whether the cast leaves every byte as it is.
#[inline]
pub fn is_copy(from: DType, to: DType) -> bool {
    let is_integer = |dtype| matches!(Kind::of(dtype), Kind::Signed | Kind::Unsigned);
    let same_bits = from == to || (is_integer(from) && is_integer(to) && from.bits() == to.bits());
    // Bools become 0 or 1, and sub-byte types have spare bits to clear.
    same_bits && from != DType::Bool && !from.is_sub_byte()
}

/// A route through the narrowest type that loses nothing that the target could show.
pub fn route(table: &Table, from: DType, to: DType) -> Option<Pipeline> {
    let through = |stage: DType| {
        Some(Pipeline { first: table.cast(from, stage)?, second: Some(table.cast(stage, to)?) })
    };
    if !from.is_float() && (!to.is_float() || to == DType::F64) {
        // One side has eight bits or fewer, or the pair would be fused.
        return through(DType::I8);
    }
    if let Some(first) = table.to_odd_f32(from) {
        // A narrow float is the only kind of target left for these, and it must be rounded only once.
        return Some(Pipeline { first, second: Some(table.cast(DType::F32, to)?) });
    }
    // What remains is exact in f32, and with eight bits or fewer in bf16 too.
    let through_bf16 = if from.bits() <= 8 { through(DType::BF16) } else { None };
    through_bf16.or_else(|| through(DType::F32))
}
