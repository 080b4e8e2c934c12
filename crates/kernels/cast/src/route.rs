//! Finds the one fused kernel of a cast, or else two with a tile between them.
//!
//! A pair has a kernel if another pair needs it as a stage, or if it is common and so cheap that staging would
//! show. The baseline has only the first kind, and the commonest of the second.

use narrowcast_kernels_copy::normalize;
use narrowcast_simd::driver::{MapKernel, Pipeline, Route};
use narrowcast_types::{DType, Kind, PerType, per_type};

use crate::{by_table, floats, integers};

/// The route between two numeric types. There is none where the cast leaves every byte as it is.
pub const fn route(from: DType, to: DType) -> Option<Route> {
    if from as u8 == to as u8 || (is_integer(from) && is_integer(to) && from.bits() == to.bits()) {
        return match normalize(from) {
            Some(kernel) => Some(Route::of(kernel)),
            None => None,
        };
    }
    Some(match fused(from, to, false) {
        Some(kernel) if kernel.is_in_baseline() => Route::of(kernel),
        Some(first) => Route { baseline: staged(from, to, true), ..Route::of(first) },
        None => Route {
            baseline: staged(from, to, true),
            others: staged(from, to, false),
            shortcuts: by_table::shortcuts(from, to),
        },
    })
}

/// Like [`route`], with a table for the pairs that take one kernel on every tier. Those are the commonest, and so
/// cheap that working out their route would show.
#[inline(always)]
pub fn find_route(from: DType, to: DType) -> Option<Route> {
    const fn single(from: DType, to: DType) -> Option<&'static MapKernel> {
        match if from.is_numeric() && to.is_numeric() { route(from, to) } else { None } {
            Some(Route { baseline: Pipeline { first, second: None }, .. }) => Some(first),
            _ => None,
        }
    }
    static SINGLES: PerType<Option<PerType<Option<&MapKernel>>>> =
        per_type!(|from| Some(per_type!(|to| single(from, to))));
    match SINGLES.get(from).as_ref().and_then(|targets| *targets.get(to)) {
        Some(kernel) => Some(Route::of(kernel)),
        None => route(from, to),
    }
}

const fn is_integer(dtype: DType) -> bool {
    matches!(Kind::of(dtype), Kind::Signed | Kind::Unsigned)
}

const fn fused(from: DType, to: DType, for_baseline: bool) -> Option<&'static MapKernel> {
    let kernel =
        if from.is_float() && to.is_float() { floats::fused(from, to) } else { integers::fused(from, to) };
    match kernel {
        Some(kernel) if kernel.is_in_baseline() || !for_baseline => Some(kernel),
        _ => None,
    }
}

/// Two kernels, through the narrowest type that loses nothing that the target could show.
const fn staged(from: DType, to: DType, for_baseline: bool) -> Pipeline {
    let fits_i8 = from.bits() < 8 || matches!(from, DType::Bool);
    let pipeline = if !from.is_float() && (!to.is_float() || (fits_i8 && matches!(to, DType::F64))) {
        // Between integers, one side has eight bits or fewer, or the pair would be fused.
        through(from, DType::I8, to, for_baseline)
    } else if let Some(first) = floats::to_odd_f32(from) {
        // A narrow float is the only kind of target left for these, and it must be rounded only once.
        Some(Pipeline {
            first,
            second: Some(fused(DType::F32, to, for_baseline).expect("f32 reaches every type")),
        })
    } else if let (..=8, Some(pipeline)) = (from.bits(), through(from, DType::BF16, to, for_baseline)) {
        // What remains is exact in f32, and with eight bits or fewer in bf16 too.
        Some(pipeline)
    } else {
        through(from, DType::F32, to, for_baseline)
    };
    pipeline.expect("every numeric pair has a route")
}

const fn through(from: DType, stage: DType, to: DType, for_baseline: bool) -> Option<Pipeline> {
    match (fused(from, stage, for_baseline), fused(stage, to, for_baseline)) {
        (Some(first), second @ Some(_)) => Some(Pipeline { first, second }),
        _ => None,
    }
}
