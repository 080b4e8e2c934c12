//! Multiplies a span of integer weights by rounded activations.

use narrowcast_simd::compile::{keep_loads_in_order, unrolled};
use narrowcast_simd::driver::{Reader, enter_dot};
use narrowcast_simd::isa::{Dot, Isa};
use narrowcast_simd::vector::Vector;
use narrowcast_types::product::{BLOCK, LINE, SPAN};

use super::round::RoundedSpan;
use super::shapes::Shape;
use crate::factors::Factors;
use crate::lanes::{ACROSS, Lanes, each, load, registers, store};
use crate::planes::{LINES, Planes};
use crate::spans::Span;

/// Adds to the sums of each row of activations, for spans of so many columns whose codes have this table. The spans take
/// turns, a block at a time.
pub type Kernel = fn(&mut [Span<'_>], usize, &[u8; 16], &[RoundedSpan], Reader);

/// The rows of `x` are a multiple of `ROWS`.
pub fn multiply<D: Dot, P: Planes, H: Shape, const ROWS: usize>(
    spans: &mut [Span<'_>],
    len: usize,
    table: &[u8; 16],
    x: &[RoundedSpan],
    mut reader: Reader,
) {
    enter_dot(
        #[inline(always)]
        move |dot: D| {
            let (table, blocks) = (dot.isa().splat_16(table), len.div_ceil(BLOCK).min(SPAN / BLOCK));
            for (rows, x) in x.as_chunks::<ROWS>().0.iter().enumerate() {
                for index in 0..blocks {
                    for Span { blocks, factors, sums, .. } in &mut *spans {
                        let block = &blocks[index * P::BITS * LINE..][..P::BITS * LINE];
                        multiply_block::<D, P, H, ROWS>(
                            dot,
                            (block, table, factors),
                            reader,
                            index,
                            x,
                            &mut sums.as_chunks_mut().0[rows],
                        );
                    }
                }
                reader = Reader::PLAIN;
            }
        },
    );
}

#[inline(always)]
fn multiply_block<D: Dot, P: Planes, H: Shape, const ROWS: usize>(
    dot: D,
    (codes, table, factors): (&[u8], <D::Isa as Isa>::Reg, &Factors<'_>),
    reader: Reader,
    block: usize,
    x: &[RoundedSpan; ROWS],
    sums: &mut [Lanes; ROWS],
) {
    if !fetches_by_lines::<P, ROWS>() {
        reader.fetch(codes.as_ptr(), codes.len());
    }
    for first in (0..registers::<D::Isa>() / ACROSS).map(|pair| pair * ACROSS) {
        unrolled::<2>(
            BLOCK / H::GROUP,
            #[inline(always)]
            |part| {
                let place = Place { block, part, first };
                let products = sum_group::<D, P, H, ROWS>(dot, (codes, table), reader, x, place);
                add_group::<D::Isa, H, ROWS>(products, factors, x, place, sums);
            },
        );
    }
}

/// Whether the prefetches are spread among a block's loads. One row on codes of a byte is so light a loop that it would
/// be a tenth slower if it asked for all of a block at once.
#[inline(always)]
const fn fetches_by_lines<P: Planes, const ROWS: usize>() -> bool {
    ROWS == 1 && P::BITS == 8
}

/// A group, as a part of a block of the span, and the first of the registers across it.
#[derive(Clone, Copy)]
struct Place {
    block: usize,
    part: usize,
    first: usize,
}

impl Place {
    /// The group's index in the span.
    #[inline(always)]
    fn group<H: Shape>(self) -> usize {
        self.block * (BLOCK / H::GROUP) + self.part
    }
}

type Products<S, const ROWS: usize> = [[Vector<S, i32>; ACROSS]; ROWS];

/// The exact sums of one group's products.
#[inline(always)]
fn sum_group<D: Dot, P: Planes, H: Shape, const ROWS: usize>(
    dot: D,
    (block, table): (&[u8], <D::Isa as Isa>::Reg),
    reader: Reader,
    x: &[RoundedSpan; ROWS],
    place: Place,
) -> Products<D::Isa, ROWS> {
    let (isa, lines) = (dot.isa(), H::GROUP / 4);
    let mut totals = [[Vector::splat(isa, 0); ACROSS]; ROWS];
    let mut running = [[isa.splat(0u32); ACROSS]; ROWS];
    if !H::HAS_MINIMA && (!H::IS_WIDE || D::BIAS != 0) {
        each::<ROWS>(
            #[inline(always)]
            |row, across| running[row][across] = isa.splat(x[row].sums[place.group::<H>()]),
        );
    }
    unrolled::<LINES>(
        lines,
        #[inline(always)]
        |step| {
            let (line, offset) = (place.part * lines + step, place.first * D::Isa::BYTES);
            if fetches_by_lines::<P, ROWS>() && place.first == 0 {
                keep_loads_in_order();
                reader.fetch(block[line * LINE..].as_ptr(), LINE);
            }
            let weights = [
                P::bytes(isa, block, (line, offset), table).reg,
                P::bytes(isa, block, (line, offset + D::Isa::BYTES), table).reg,
            ];
            each::<ROWS>(
                #[inline(always)]
                |row, across| {
                    let (sums, quad) =
                        (running[row][across], isa.splat(x[row].quads[place.block * LINES + line]));
                    let sums = match H::IS_WIDE {
                        true => dot.dot_signed(sums, weights[across], quad),
                        false => dot.dot(sums, weights[across], quad),
                    };
                    let sums = isa.in_turn(sums);
                    running[row][across] = sums;
                    if (step + 1) % H::RUN == 0 {
                        let total = if H::IS_WIDE { sums } else { dot.total(sums) };
                        totals[row][across] = totals[row][across] + Vector::new(isa, total);
                        running[row][across] = isa.splat(0u32);
                    }
                },
            );
        },
    );
    totals
}

/// Scales those sums, and adds them to the outputs.
#[inline(always)]
fn add_group<S: Isa, H: Shape, const ROWS: usize>(
    products: Products<S, ROWS>,
    factors: &Factors<'_>,
    x: &[RoundedSpan; ROWS],
    place: Place,
    sums: &mut [Lanes; ROWS],
) {
    let (isa, group) = (products[0][0].isa, factors.group_of(place.group::<H>() * H::GROUP));
    let (scales, minima) = (&factors.scales[group], &factors.minima[group]);
    let scales = [load(isa, scales, place.first), load(isa, scales, place.first + 1)];
    let minima = [load(isa, minima, place.first), load(isa, minima, place.first + 1)];
    unrolled::<ROWS>(
        ROWS,
        #[inline(always)]
        |row| {
            let (step, total) = (x[row].steps[place.block], f32::from_bits(x[row].sums[place.group::<H>()]));
            unrolled::<ACROSS>(
                ACROSS,
                #[inline(always)]
                |across| {
                    let scaled = Vector::<S, f32>::new(isa, isa.i32_to_f32(products[row][across].reg))
                        * scales[across];
                    let term = if H::HAS_MINIMA { minima[across].mul_add(total, scaled) } else { scaled };
                    let register = place.first + across;
                    store(term.mul_add(step, load(isa, &sums[row], register)), &mut sums[row], register);
                },
            );
        },
    );
}
