//! Dequantizes to bf16 in one pass, for the common formats that have no multipliers.
//!
//! So few bytes are written for each code that memory would lie idle while a batch was unpacked. Here each 16 bytes of
//! a register work on a block of their own, from its bytes to its values. Every product is exact in f32.

use narrowcast_simd::codecs::wide_float::{RAISED, lower_to_bf16, zip_as_bf16};
use narrowcast_simd::compile::unrolled;
use narrowcast_simd::driver::{Appender, Traffic, enter};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::{Lane, pow2};
use narrowcast_simd::vector::Vector;
use narrowcast_types::Output;
use narrowcast_types::gguf::{Layout, Meaning, Scale};

use crate::Format;
use crate::arithmetic::{Floats, half_of_e4m3, power_of_two, to_float};
use crate::codes::{numbers, sixteen_codes};

/// A shuffle gives zero for this index.
const NONE: u8 = 0x80;
/// The indices that widen the first four bytes to 32 bits.
const FIRST_FOUR: [[u8; 4]; 4] =
    [[0, NONE, NONE, NONE], [1, NONE, NONE, NONE], [2, NONE, NONE, NONE], [3, NONE, NONE, NONE]];
/// The registers that the longest block fills, at 8 values each.
const REGISTERS: usize = 8;

/// Eight values of each block, and the next eight.
type Sixteen<S> = [Vector<S, u16>; 2];

/// Moves `src` and `dst` on, until too few blocks are left to fill a register, or a scale or a minimum does not suit.
pub fn dequantize<'o, S: Isa, F: Format>(src: &mut &[u8], dst: &mut Output<'o>, traffic: &Traffic<'o>) {
    enter(
        #[inline(always)]
        move |isa: S| {
            let (layout, reader, mut rest) = (F::LAYOUT, traffic.reader(), *src);
            let mut out = Appender::new(isa, dst.take_front(dst.len()), traffic);
            // The factors are found a turn ahead, or their long chain would keep the CPU from overlapping the turns.
            let mut next = first_blocks(isa, layout, rest);
            while let Some((blocks, factors)) = next {
                let blocks = &blocks[..S::BYTES / 16 * layout.bytes];
                reader.fetch(blocks.as_ptr(), blocks.len());
                rest = &rest[blocks.len()..];
                next = first_blocks(isa, layout, rest);
                let values = &mut [factors[0].reg; REGISTERS][..layout.len / 8];
                unrolled::<4>(
                    layout.len / 16,
                    #[inline(always)]
                    |index| {
                        let codes = sixteen_codes(isa, layout, blocks, 16 * index);
                        let factors = [of_sub_block(layout, factors[0], index), factors[1]];
                        let [front, back] = match layout.codes.bits {
                            4 => by_table(layout, codes, factors),
                            _ => by_products(layout, numbers(layout, codes), factors),
                        };
                        (values[2 * index], values[2 * index + 1]) = (front.reg, back.reg);
                    },
                );
                put_in_order(isa, values);
                out.extend(values);
            }
            (*src, *dst) = (rest, out.into_rest());
        },
    );
}

/// As many blocks as fill a register, if there are so many and their factors suit. Those are each block's scale
/// four times over, or its four scales, and likewise its minimum. Those of f16 come [`RAISED`].
#[inline(always)]
fn first_blocks<'a, S: Isa>(isa: S, layout: &Layout, src: &'a [u8]) -> Option<(&'a [u8], [Floats<S>; 2])> {
    let blocks = src.get(..S::BYTES / 16 * layout.bytes)?;
    let heads = Vector::<S, u8>::new(isa, isa.load_16s(blocks, layout.bytes));
    let factors = match layout.scale {
        Scale::PowerOfTwo => [power_of_two(pick(heads, [FIRST_FOUR[0]; 4]).cast()); 2],
        Scale::E4M3 => [half_of_e4m3(pick(heads, FIRST_FOUR).cast()); 2],
        Scale::Half(at) => {
            let twice = |at: usize| [at as u8, at as u8 + 1, at as u8, at as u8 + 1];
            let (scale, minimum) = (twice(at), twice(layout.minimum.unwrap_or(at)));
            let halves = pick(heads, [scale, scale, minimum, minimum]).cast::<u16>();
            // Beside a minimum the scale's sign counts too. A negative one can give -0, which this rounding would lose.
            let counted = if layout.minimum.is_some() {
                [u64::MAX, 0x7FFF_7FFF_7FFF_7FFF]
            } else {
                [0x7FFF_7FFF_7FFF_7FFF; 2]
            };
            if !(halves & Vector::new(isa, isa.splat_16(&bytemuck::cast(counted)))).lt(0x7C00).all() {
                return None;
            }
            // Unmixing brings all the scales to the register's first half, and the minima to its second.
            let [scales, minima] = isa.f16_to_f32(halves.unmix(2).reg);
            [Floats::new(isa, scales) * RAISED, Floats::new(isa, minima) * RAISED]
        }
        _ => panic!("no such format has this kernel"),
    };
    Some((blocks, factors))
}

/// The scale of the `index`-th 16 codes, four times over.
#[inline(always)]
fn of_sub_block<S: Isa>(layout: &Layout, scales: Floats<S>, index: usize) -> Floats<S> {
    let at = 4 * index as u8;
    if layout.subs() == 1 { scales } else { pick(scales.cast(), [[at, at + 1, at + 2, at + 3]; 4]).cast() }
}

/// Works out what each of the 16 codes gives, and looks those values up a byte at a time. Under one scale the table
/// is the same for all of a block, and the compiler makes it once.
#[inline(always)]
fn by_table<S: Isa>(layout: &Layout, codes: Vector<S, u8>, factors: [Floats<S>; 2]) -> Sixteen<S> {
    let isa = codes.isa;
    let numbers = u32::array(
        #[inline(always)]
        |quarter| {
            let four = u32::array(
                #[inline(always)]
                |lane| match layout.codes.meaning {
                    Meaning::Table(values) => f32::from(values[place(quarter, lane)]),
                    _ => (place(quarter, lane) as i32 - layout.codes.bias()) as f32,
                },
            );
            Vector::new(isa, isa.splat_16(&bytemuck::cast(four)))
        },
    );
    let [front, back] = values(layout, numbers, factors);
    let [low, high] = front.halves_mixed(back);
    let [front, back] = isa.zip_mixed(codes.lookup_in(low.reg).reg, codes.lookup_in(high.reg).reg, 1);
    [Vector::new(isa, front), Vector::new(isa, back)]
}

/// A signed byte at the top of a lane needs no extending, and the scale makes up for its 2^24.
#[inline(always)]
fn by_products<S: Isa>(
    layout: &Layout,
    numbers: Vector<S, u8>,
    [scale, minimum]: [Floats<S>; 2],
) -> Sixteen<S> {
    let numbers = u32::array(
        #[inline(always)]
        |quarter| {
            let tops = u32::array(
                #[inline(always)]
                |lane| [NONE, NONE, NONE, place(quarter, lane) as u8],
            );
            to_float(pick(numbers, tops).cast())
        },
    );
    values(layout, numbers, [scale * pow2(-24) as f32, minimum])
}

/// Which of 16 numbers a lane of one of four registers holds. The even and the odd ones of each eight lie apart, so that
/// [`values`] can interleave them without a shuffle.
#[inline(always)]
fn place(quarter: usize, lane: usize) -> usize {
    quarter / 2 * 8 + quarter % 2 + 2 * lane
}

#[inline(always)]
fn values<S: Isa>(layout: &Layout, numbers: [Floats<S>; 4], [scale, minimum]: [Floats<S>; 2]) -> Sixteen<S> {
    let values = u32::array(
        #[inline(always)]
        |quarter| match (layout.scale, layout.minimum, numbers[quarter]) {
            (Scale::Half(_), Some(_), numbers) => lower_to_bf16(numbers.mul_add(scale, minimum)),
            // The same way of rounding, in a form for exact products that keeps the sign of a zero.
            (Scale::Half(_), None, numbers) => {
                let raised = numbers * scale;
                raised - numbers.mul_add(scale * (-1.0 / RAISED), raised)
            }
            // A scale of one byte times an E2M1 has at most six significant bits, and bf16 has eight.
            (_, _, numbers) => numbers * scale,
        },
    );
    [zip_as_bf16(values[0], values[1]), zip_as_bf16(values[2], values[3])]
}

/// The same bytes of each block, for four lanes of 32 bits.
#[inline(always)]
fn pick<S: Isa>(bytes: Vector<S, u8>, indices: [[u8; 4]; 4]) -> Vector<S, u8> {
    Vector::<S, u8>::new(bytes.isa, bytes.isa.splat_16(&bytemuck::cast(indices))).lookup_in(bytes.reg)
}

/// From 16 bytes of each block in every register, to the blocks end to end. Each round is a perfect shuffle.
#[inline(always)]
fn put_in_order<S: Isa>(isa: S, regs: &mut [S::Reg]) {
    let half = regs.len() / 2;
    unrolled::<3>(
        regs.len().ilog2() as usize,
        #[inline(always)]
        |_| {
            let mut old = [regs[0]; REGISTERS];
            old[..2 * half].copy_from_slice(regs);
            for pair in 0..half {
                [regs[2 * pair], regs[2 * pair + 1]] = isa.unmix_zipped([old[pair], old[half + pair]]);
            }
        },
    );
}
