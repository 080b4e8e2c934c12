//! The kernels of each instruction set, as data. Entries are not generic, so users never recompile them.

mod casts;
mod predicates;
mod reductions;
mod scaled;

use narrowcast_types::{DType, Extremum, Matrices, Output, Ranking, Scheme};

use crate::driver::{self, MapKernel, Traffic};
use crate::isa::{self, Isa};
use crate::reduce::MaxKernels;
use crate::reduce::survey::Survey;
use crate::scaled::ScaledKernel;
use crate::scaled::by_palette::PaletteKernel;
use crate::scaled::rules::apply_scale_rule;

/// Something for each type, at the type's ONNX number.
type PerType<T> = [Option<&'static T>; 32];

/// The kernels of one instruction set.
#[derive(Debug)]
pub struct Table {
    casts: [PerType<MapKernel>; 32],
    to_odd_f32: PerType<MapKernel>,
    is_inf: PerType<MapKernel>,
    is_nan: PerType<MapKernel>,
    max: [PerType<MaxKernels>; Extremum::ALL.len()],
    surveys: [Option<Survey>; 32],
    /// By the type of the codes, and then by the place of the other side in `scaled::VALUE_TYPES`.
    quantize: [[Option<ScaledKernel>; 3]; 32],
    dequantize: [[Option<ScaledKernel>; 3]; 32],
    by_exponent: [Option<ScaledKernel>; 32],
    by_palette: [Option<PaletteKernel>; 32],
    scale_rule: fn(&mut [f32], Scheme, f32),
    copy_rows: fn(&Matrices<'_>, Output<'_>, &Traffic),
    deal: fn(&[u8], usize, &mut [Output<'_>], &Traffic),
}

/// The names of all instruction sets, with the better of those for one architecture later.
pub const TIER_NAMES: [&str; 5] = ["baseline", "neon", "avx2", "avx512", "avx512vbmi"];

/// The table for the instruction set `name`, if this CPU can run it.
#[inline(never)]
pub fn tier(name: &str) -> Option<&'static Table> {
    match name {
        "baseline" => Some(&const { Table::new::<isa::Baseline>() }),
        #[cfg(target_arch = "x86_64")]
        "avx2" => isa::Avx2::detect().and(Some(&AVX2)),
        #[cfg(target_arch = "x86_64")]
        "avx512" => <isa::Avx512>::detect().and(Some(&AVX512)),
        #[cfg(target_arch = "x86_64")]
        "avx512vbmi" => isa::Avx512Vbmi::detect().and(Some(&AVX512_VBMI)),
        #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
        "neon" => Some(&NEON),
        _ => None,
    }
}

#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
const NEON: Table = {
    let mut table = Table::new::<isa::Neon>();
    table.add_float_maximum::<isa::Neon>();
    table
};

#[cfg(target_arch = "x86_64")]
const AVX2: Table = {
    let mut table = Table::new::<isa::Avx2>();
    table.add_f32_as_integers::<isa::Avx2>();
    table
};

#[cfg(target_arch = "x86_64")]
const AVX512: Table = {
    let mut table = Table::new::<isa::Avx512>();
    table.add_float_maximum::<isa::Avx512>();
    table
};

/// VBMI adds byte permutes across the whole register. Kernels that have no use for them stay as they are.
#[cfg(target_arch = "x86_64")]
const AVX512_VBMI: Table = {
    let mut table = AVX512;
    table.add_wide_lookups::<isa::Avx512Vbmi>();
    table.add_wide_dequantizers::<isa::Avx512Vbmi>();
    table.add_six_bit_packing::<isa::Avx512Vbmi>();
    table.add_byte_orders::<isa::Avx512Vbmi>();
    table.copy_rows = driver::copy_rows::<isa::Avx512Vbmi>;
    table
};

impl Table {
    const fn new<S: Isa>() -> Self {
        let mut table = Self {
            casts: [[None; _]; _],
            to_odd_f32: [None; _],
            is_inf: [None; _],
            is_nan: [None; _],
            max: [[None; _]; _],
            surveys: [None; _],
            quantize: [[None; _]; _],
            dequantize: [[None; _]; _],
            by_exponent: [None; _],
            by_palette: [None; _],
            scale_rule: apply_scale_rule::<S>,
            copy_rows: driver::copy_rows::<S>,
            deal: driver::deal::<S>,
        };
        table.add_casts::<S>();
        table.add_orders::<S>();
        table.add_surveys::<S>();
        table.add_scaled::<S>();
        table.add_predicates::<S>();
        table
    }

    /// The kernel for a pair that is fused.
    #[inline]
    pub fn cast(&self, from: DType, to: DType) -> Option<&'static MapKernel> {
        self.casts[from as usize][to as usize]
    }

    /// For a type that f32 cannot hold: to an f32 that rounds to every narrower float as the source does.
    #[inline]
    pub fn to_odd_f32(&self, from: DType) -> Option<&'static MapKernel> {
        self.to_odd_f32[from as usize]
    }

    /// IsInf, for a type that has infinities. At least one of its flags must be set.
    #[inline]
    pub fn is_inf(&self, dtype: DType) -> Option<&'static MapKernel> {
        self.is_inf[dtype as usize]
    }

    /// IsNaN, for a type that has a NaN.
    #[inline]
    pub fn is_nan(&self, dtype: DType) -> Option<&'static MapKernel> {
        self.is_nan[dtype as usize]
    }

    /// The reductions, for a type that the extremum takes.
    #[inline]
    pub fn max(&self, ranking: Ranking) -> Option<&'static MaxKernels> {
        self.max[ranking.extremum as usize][ranking.dtype as usize]
    }

    /// Statistics, for a float type.
    #[inline]
    pub fn survey(&self, dtype: DType) -> Option<Survey> {
        self.surveys[dtype as usize]
    }

    /// Replaces largest magnitudes by values whose saturating casts are the scheme's scales.
    #[inline]
    pub fn apply_scale_rule(&self, values: &mut [f32], scheme: Scheme, tensor_scale: f32) {
        (self.scale_rule)(values, scheme, tensor_scale);
    }

    /// Copies the rows of all the matrices end to end into `dst`, which they fill.
    #[inline]
    pub fn copy_rows(&self, matrices: &Matrices<'_>, dst: Output<'_>, traffic: &Traffic) {
        (self.copy_rows)(matrices, dst, traffic);
    }

    /// Deals elements of `size` bytes out in turn, where [`can_deal`](crate::can_deal) allows.
    #[inline]
    pub fn deal(&self, src: &[u8], size: usize, outs: &mut [Output<'_>], traffic: &Traffic) {
        (self.deal)(src, size, outs, traffic);
    }
}
