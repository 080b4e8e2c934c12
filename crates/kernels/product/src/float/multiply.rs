//! Multiplies weights in f32 by activations: one row as they are decoded, or many from a tile.

use narrowcast_simd::compile::unrolled;
use narrowcast_simd::driver::{Reader, enter};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::vector::Vector;
use narrowcast_types::product::{LEAST_GROUP, LINE, PANEL, SPAN};

use super::FloatSpan;
use super::decode::{Constants, Decode, Staged};
use crate::factors::Factors;
use crate::lanes::{ACROSS, Aligned, Lanes, MOST_REGISTERS, each, each_register, load, registers, store};

/// Columns in a tile, which takes half of the first-level cache.
pub const DEPTH: usize = 128;

pub type Tile = Aligned<[Lanes; DEPTH]>;

/// Whole blocks of a span, as codes of whole bytes.
pub struct Source<'a> {
    pub codes: &'a [u8],
    /// Their first column in the span.
    pub first: usize,
    pub factors: &'a Factors,
    pub constants: Constants,
    pub reader: Reader,
}

impl Source<'_> {
    /// Gives `take` each register of weights, with its column from the first and its place in that, column by column.
    #[inline(always)]
    fn decode<S: Isa, C: Decode>(&self, isa: S, mut take: impl FnMut(usize, usize, Vector<S, f32>)) {
        let Self { codes, first, factors, constants, reader } = *self;
        let staged = &mut Staged::zeroed();
        let groups = codes.chunks_exact(LEAST_GROUP * PANEL * C::BYTES);
        for (start, codes) in (0..SPAN / LEAST_GROUP).map(|index| index * LEAST_GROUP).zip(groups) {
            let group = factors.group_of(first + start);
            reader.fetch(codes.as_ptr(), codes.len());
            let codes = C::stage(isa, codes, staged, constants);
            for (line, codes) in codes.chunks_exact(LINE * C::STAGED_BYTES).enumerate() {
                unrolled::<4>(
                    4,
                    #[inline(always)]
                    |column| {
                        each_register::<S>(
                            #[inline(always)]
                            |register| {
                                let code = C::values(isa, codes, column, register, constants);
                                take(
                                    start + 4 * line + column,
                                    register,
                                    scaled::<S, C>(code, factors, group, register),
                                );
                            },
                        );
                    },
                );
            }
        }
    }
}

#[inline(always)]
fn scaled<S: Isa, C: Decode>(
    code: Vector<S, f32>,
    factors: &Factors,
    group: usize,
    register: usize,
) -> Vector<S, f32> {
    let scale = load(code.isa, &factors.scales[group], register);
    let minimum = load(code.isa, &factors.minima[group], register);
    // Where there is a minimum the product is exact, so it does not matter whether the two steps are fused.
    match (C::IS_SCALED, C::HAS_MINIMA) {
        (false, _) => code,
        (true, false) => code * scale,
        (true, true) if S::IS_BASELINE => code * scale + minimum,
        (true, true) => code.mul_add(scale, minimum),
    }
}

pub type OneRowKernel = fn(&Source<'_>, &FloatSpan, &mut Lanes);

pub fn one_row<S: Isa, C: Decode>(source: &Source<'_>, x: &FloatSpan, sums: &mut Lanes) {
    enter(
        #[inline(always)]
        move |isa: S| {
            let mut running = [Vector::splat(isa, 0.0); MOST_REGISTERS];
            for (register, running) in running[..registers::<S>()].iter_mut().enumerate() {
                *running = load(isa, sums, register);
            }
            source.decode::<S, C>(
                isa,
                #[inline(always)]
                |column, register, weights| running[register] = weights.mul_add(x[column], running[register]),
            );
            for (register, &running) in running[..registers::<S>()].iter().enumerate() {
                store(running, sums, register);
            }
        },
    );
}

pub type ToTileKernel = fn(&Source<'_>, &mut Tile);

pub fn to_tile<S: Isa, C: Decode>(source: &Source<'_>, tile: &mut Tile) {
    enter(
        #[inline(always)]
        move |isa: S| {
            source.decode::<S, C>(
                isa,
                #[inline(always)]
                |column, register, weights| store(weights, &mut tile.0[column % DEPTH], register),
            );
        },
    );
}

/// Adds to the sums of each row of activations. The tile's columns start at the given one of the span.
pub type TileKernel = fn(&[Lanes], usize, &[FloatSpan], &mut [Lanes]);

pub fn tile<S: Isa>(columns: &[Lanes], first: usize, x: &[FloatSpan], sums: &mut [Lanes]) {
    enter(
        #[inline(always)]
        move |isa: S| {
            let mut rest = (x, sums);
            if !S::IS_BASELINE {
                // Twelve sums, two registers of weights and a broadcast are what AVX2's registers hold.
                rest = rows::<S, 6>(isa, columns, first, rest);
                rest = rows::<S, 2>(isa, columns, first, rest);
            }
            rows::<S, 1>(isa, columns, first, rest);
        },
    );
}

/// Takes `ROWS` rows at a time, and returns those that are left.
#[inline(always)]
fn rows<'a, S: Isa, const ROWS: usize>(
    isa: S,
    columns: &[Lanes],
    first: usize,
    (x, sums): (&'a [FloatSpan], &'a mut [Lanes]),
) -> (&'a [FloatSpan], &'a mut [Lanes]) {
    assert!(first <= SPAN && columns.len() <= SPAN - first);
    let ((x, other_x), (sums, other_sums)) = (x.as_chunks::<ROWS>(), sums.as_chunks_mut::<ROWS>());
    for (x, sums) in x.iter().zip(sums) {
        for start in (0..registers::<S>() / ACROSS).map(|pair| pair * ACROSS) {
            let mut running = [[Vector::splat(isa, 0.0); ACROSS]; ROWS];
            each::<ROWS>(
                #[inline(always)]
                |row, across| running[row][across] = load(isa, &sums[row], start + across),
            );
            for (column, weights) in (first..SPAN).zip(columns) {
                each::<ROWS>(
                    #[inline(always)]
                    |row, across| {
                        let sum = &mut running[row][across];
                        *sum = load(isa, weights, start + across).mul_add(x[row][column], *sum);
                    },
                );
            }
            each::<ROWS>(
                #[inline(always)]
                |row, across| store(running[row][across], &mut sums[row], start + across),
            );
        }
    }
    (other_x, other_sums)
}
