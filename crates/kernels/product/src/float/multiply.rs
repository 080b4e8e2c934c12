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
use crate::spans::Span;

/// Columns in a tile, which takes half of the first-level cache.
pub const DEPTH: usize = 128;

pub type Tile = Aligned<[Lanes; DEPTH]>;

/// What a kernel needs beside its spans, whose blocks are codes of whole bytes.
#[derive(Clone, Copy)]
pub struct Decoding {
    pub constants: Constants,
    pub reader: Reader,
}

impl Decoding {
    /// Gives `take` each register of the weights in [`LEAST_GROUP`] columns from `start` on, column by column, with its
    /// column among those and its place in that.
    #[inline(always)]
    fn run<S: Isa, C: Decode>(
        self,
        isa: S,
        (span, start): (&Span<'_>, usize),
        staged: &mut Staged,
        mut take: impl FnMut(usize, usize, Vector<S, f32>),
    ) {
        let (Self { constants, reader }, factors) = (self, &span.factors);
        let (codes, group) = (
            &span.blocks[start * PANEL * C::BYTES..][..LEAST_GROUP * PANEL * C::BYTES],
            factors.group_of(start),
        );
        reader.fetch(codes.as_ptr(), codes.len());
        let lines = C::stage(isa, codes, staged, constants).chunks_exact(LINE * C::STAGED_BYTES);
        for (line, codes) in (0..LEAST_GROUP / 4).zip(lines) {
            unrolled::<4>(
                4,
                #[inline(always)]
                |column| {
                    each_register::<S>(
                        #[inline(always)]
                        |register| {
                            let code = C::values(isa, codes, column, register, constants);
                            take(4 * line + column, register, scaled::<S, C>(code, factors, group, register));
                        },
                    );
                },
            );
        }
    }
}

#[inline(always)]
fn scaled<S: Isa, C: Decode>(
    code: Vector<S, f32>,
    factors: &Factors<'_>,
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

/// Adds to the sums of one row of activations, which has whole blocks. The spans take turns, a few columns at a time.
pub type OneRowKernel = fn(&mut [Span<'_>], Decoding, &[f32]);

pub fn one_row<S: Isa, C: Decode>(spans: &mut [Span<'_>], decoding: Decoding, x: &[f32]) {
    enter(
        #[inline(always)]
        move |isa: S| {
            let (staged, mut running) = (&mut Staged::zeroed(), [Vector::splat(isa, 0.0); MOST_REGISTERS]);
            for (index, x) in x.as_chunks::<LEAST_GROUP>().0.iter().enumerate() {
                for span in &mut *spans {
                    each_register::<S>(
                        #[inline(always)]
                        |register| running[register] = load(isa, &span.sums[0], register),
                    );
                    decoding.run::<S, C>(
                        isa,
                        (span, index * LEAST_GROUP),
                        staged,
                        #[inline(always)]
                        |column, register, weights| {
                            running[register] = weights.mul_add(x[column], running[register])
                        },
                    );
                    let sums = &mut span.sums[0];
                    each_register::<S>(
                        #[inline(always)]
                        |register| store(running[register], sums, register),
                    );
                }
            }
        },
    );
}

/// Fills some columns of a tile with those of a span from the given one on. Both are multiples of [`LEAST_GROUP`].
pub type ToTileKernel = fn(&Span<'_>, Decoding, usize, &mut [Lanes]);

pub fn to_tile<S: Isa, C: Decode>(span: &Span<'_>, decoding: Decoding, first: usize, tile: &mut [Lanes]) {
    enter(
        #[inline(always)]
        move |isa: S| {
            let staged = &mut Staged::zeroed();
            for (index, columns) in tile.as_chunks_mut::<LEAST_GROUP>().0.iter_mut().enumerate() {
                decoding.run::<S, C>(
                    isa,
                    (span, first + index * LEAST_GROUP),
                    staged,
                    #[inline(always)]
                    |column, register, weights| store(weights, &mut columns[column], register),
                );
            }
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
