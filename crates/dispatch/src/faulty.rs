//! Backends with one deliberately wrong kernel, to prove that the checks can fail.

use narrowcast_simd::Traffic;
use narrowcast_types::{
    CastOptions, DType, Encoding, Factors, IsInfOptions, Matrices, Output, Ranking, Rows, ScaleRule, Scheme,
    Sink, Stats, Storage,
};

use crate::{Backend, Kernels, Run};

/// Never saturates into E4M3FN.
pub const CAST: Backend = Backend { name: "faulty", kernels: &Fault::Cast, table: None };
/// Misses -Inf.
pub const IS_INF: Backend = Backend { name: "faulty", kernels: &Fault::IsInf, table: None };
/// Skips the last element of each row.
pub const REDUCE_MAX: Backend = Backend { name: "faulty", kernels: &Fault::ReduceMax, table: None };
/// Counts NaNs as +Inf.
pub const STATS: Backend = Backend { name: "faulty", kernels: &Fault::Stats, table: None };
/// Ignores zero points when it quantizes.
pub const QUANTIZE: Backend = Backend { name: "faulty", kernels: &Fault::Quantize, table: None };
/// Takes the MX rule `even` for `floor`.
pub const SCALE_RULE: Backend = Backend { name: "faulty", kernels: &Fault::ScaleRule, table: None };
/// Copies the first row again and again.
pub const SPLIT: Backend = Backend { name: "faulty", kernels: &Fault::Split, table: None };

#[derive(PartialEq)]
enum Fault {
    Cast,
    IsInf,
    ReduceMax,
    Stats,
    Quantize,
    ScaleRule,
    Split,
}

impl Kernels for Fault {
    fn cast(&self, run: Run<'_>, mut options: CastOptions, traffic: &Traffic) {
        options.saturate &= *self != Self::Cast || run.to.dtype() != DType::F8E4M3Fn;
        Backend::best().kernels.cast(run, options, traffic);
    }

    fn is_inf(&self, run: Run<'_>, mut options: IsInfOptions, traffic: &Traffic) {
        options.detect_negative &= *self != Self::IsInf;
        Backend::best().kernels.is_inf(run, options, traffic);
    }

    fn is_nan(&self, run: Run<'_>, traffic: &Traffic) {
        Backend::best().kernels.is_nan(run, traffic);
    }

    fn stats(&self, src: &[u8], from: Storage, count: usize, traffic: &Traffic) -> Stats {
        let mut stats = Backend::best().kernels.stats(src, from, count, traffic);
        if *self == Self::Stats {
            stats.pos_inf_count += core::mem::take(&mut stats.nan_count);
        }
        stats
    }

    fn max_all(&self, ranking: Ranking, src: &[u8], traffic: &Traffic) -> u64 {
        Backend::best().kernels.max_all(ranking, src, traffic)
    }

    fn max_rows(&self, ranking: Ranking, mut rows: Rows<'_>, sink: Sink<'_>, traffic: &Traffic) {
        if *self == Self::ReduceMax && rows.width > ranking.dtype.bits() / 8 {
            rows.width -= ranking.dtype.bits() / 8;
        }
        Backend::best().kernels.max_rows(ranking, rows, sink, traffic);
    }

    fn max_columns(&self, ranking: Ranking, matrices: Matrices<'_>, sink: Sink<'_>, traffic: &Traffic) {
        Backend::best().kernels.max_columns(ranking, matrices, sink, traffic);
    }

    fn quantize(&self, run: Run<'_>, mut factors: Factors<'_>, encoding: Encoding, traffic: &Traffic) {
        factors.zeros.take_if(|_| *self == Self::Quantize);
        Backend::best().kernels.quantize(run, factors, encoding, traffic);
    }

    fn dequantize(&self, run: Run<'_>, factors: Factors<'_>, traffic: &Traffic) {
        Backend::best().kernels.dequantize(run, factors, traffic);
    }

    fn block_scales(
        &self,
        amaxes: &[u8],
        dtype: DType,
        dst: Output<'_>,
        mut scheme: Scheme,
        tensor_scale: f32,
    ) {
        if *self == Self::ScaleRule && scheme.scale_rule == ScaleRule::Floor {
            scheme.scale_rule = ScaleRule::Even;
        }
        Backend::best().kernels.block_scales(amaxes, dtype, dst, scheme, tensor_scale);
    }

    fn copy_rows(&self, mut matrices: Matrices<'_>, dst: Output<'_>, traffic: &Traffic) {
        if *self == Self::Split {
            matrices.first.stride = 0;
        }
        Backend::best().kernels.copy_rows(matrices, dst, traffic);
    }

    fn deal(&self, src: &[u8], size: usize, outs: &mut [Output<'_>], traffic: &Traffic) {
        Backend::best().kernels.deal(src, size, outs, traffic);
    }
}
