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
/// What brings a byte down from the top of a lane.
const TOP_BYTE: f32 = pow2(-24) as f32;
/// The registers that the longest block fills, at 8 values each.
const REGISTERS: usize = 8;

/// Eight values of each block, and the next eight.
type Sixteen<S> = [Vector<S, u16>; 2];

/// A *turn* takes one block for each 16 bytes of a register. Those bytes can hold four factors, so the factors of this
/// many turns are found together.
#[inline(always)]
fn turns(layout: &Layout) -> usize {
    4 / layout.subs()
}

/// Moves `src` and `dst` on, until too few blocks are left for a batch of [`turns`], or a scale or a minimum does not suit.
pub fn dequantize<'o, S: Isa, F: Format>(src: &mut &[u8], dst: &mut Output<'o>, traffic: &Traffic<'o>) {
    enter(
        #[inline(always)]
        move |isa: S| {
            let (layout, reader, mut rest) = (F::LAYOUT, traffic.reader(), *src);
            let (mut out, turn) =
                (Appender::new(isa, dst.take_front(dst.len()), traffic), S::BYTES / 16 * layout.bytes);
            // The factors are found a batch ahead, or their long chain would keep the CPU from overlapping the turns.
            let mut next = first_factors(isa, layout, rest);
            while let Some(factors) = next {
                let batch = rest.split_off(..turns(layout) * turn).expect("it has factors");
                reader.fetch(batch.as_ptr(), batch.len());
                out.look_up_pages(batch.len() / layout.bytes * layout.len * size_of::<u16>());
                next = first_factors(isa, layout, rest);
                // The indices of the first factor, four times over.
                let mut own = Vector::splat(isa, 0x0302_0100u32).cast::<u8>();
                for blocks in batch.chunks_exact(turn) {
                    let values = &mut [own.reg; REGISTERS][..layout.len / 8];
                    convert(layout, blocks, (factors, own), values);
                    out.extend(values);
                    own = own + 4;
                }
            }
            (*src, *dst) = (rest, out.into_rest());
        },
    );
}

/// Fills `values` from a turn's `blocks`. The indices `own` pick their first sub-block's factors.
#[inline(always)]
fn convert<S: Isa>(
    layout: &Layout,
    blocks: &[u8],
    (factors, own): ([Floats<S>; 2], Vector<S, u8>),
    values: &mut [S::Reg],
) {
    unrolled::<4>(
        layout.len / 16,
        #[inline(always)]
        |index| {
            let codes = sixteen_codes(own.isa, layout, blocks, 16 * index);
            let own = own + (4 * (16 * index * layout.subs() / layout.len)) as u8;
            let factors = [own.lookup_in(factors[0].reg).cast(), own.lookup_in(factors[1].reg).cast()];
            let [front, back] = match Way::of(layout) {
                Way::Table => by_table(layout, codes, factors),
                Way::Magnitudes => by_magnitudes(layout, numbers(layout, codes), factors),
                Way::Products => by_products(layout, numbers(layout, codes), factors),
            };
            (values[2 * index], values[2 * index + 1]) = (front.reg, back.reg);
        },
    );
    put_in_order(own.isa, values);
}

/// How codes become values.
#[derive(PartialEq)]
enum Way {
    Table,
    Magnitudes,
    Products,
}

impl Way {
    #[inline(always)]
    fn of(layout: &Layout) -> Self {
        match (layout.codes.bits, layout.minimum) {
            (4, _) => Self::Table,
            (5, None) => Self::Magnitudes,
            _ => Self::Products,
        }
    }
}

/// Two factors for each sub-block of the first batch, if there is a whole one and they suit. A scale of f16 comes
/// [`RAISED`], and then either its minimum, likewise, or else itself negated.
#[inline(always)]
fn first_factors<S: Isa>(isa: S, layout: &Layout, src: &[u8]) -> Option<[Floats<S>; 2]> {
    let turn = S::BYTES / 16 * layout.bytes;
    let batch = src.get(..turns(layout) * turn)?;
    let [a, b, c, d] = u32::array(
        #[inline(always)]
        |index| isa.load_16s(&batch[index % turns(layout) * turn..], layout.bytes),
    );
    // The first 32 bits of each block.
    let heads =
        Vector::<S, u32>::new(isa, isa.zip_mixed(isa.zip_mixed(a, b, 4)[0], isa.zip_mixed(c, d, 4)[0], 8)[0]);
    match (layout.scale, layout.minimum) {
        (Scale::PowerOfTwo, None) => Some([power_of_two((heads & 0xFF).cast()); 2]),
        (Scale::E4M3, None) => Some([half_of_e4m3(pick(Vector::new(isa, a), FIRST_FOUR).cast()); 2]),
        (Scale::Half(0), None | Some(2)) => {
            // Beside a minimum the scale's sign counts too. A negative one can give -0, which this rounding would lose.
            let counted = if layout.minimum.is_some() { 0x7FFF_FFFF } else { 0x7FFF };
            if !(heads & counted).cast::<u16>().lt(0x7C00).all() {
                return None;
            }
            // Unmixing brings all the scales to the register's first half, and the minima to its second.
            let halves = pick(heads.cast(), [[0, 1, 4, 5], [8, 9, 12, 13], [2, 3, 6, 7], [10, 11, 14, 15]]);
            let [scales, minima] = isa.f16_to_f32(halves.unmix(2).reg);
            let (scales, unit) =
                (Floats::new(isa, scales), if Way::of(layout) == Way::Products { TOP_BYTE } else { 1.0 });
            let second =
                if layout.minimum.is_some() { Floats::new(isa, minima) * RAISED } else { scales * -unit };
            Some([scales * (RAISED * unit), second])
        }
        _ => panic!("no such format has this kernel"),
    }
}

/// The low and the high bytes of what 16 numbers give. Under one scale they are the same for all of a block, and the
/// compiler makes them once.
#[inline(always)]
fn table<S: Isa>(
    layout: &Layout,
    number: impl Fn(usize) -> i32,
    factors: [Floats<S>; 2],
) -> [Vector<S, u8>; 2] {
    let isa = factors[0].isa;
    let numbers = u32::array(
        #[inline(always)]
        |quarter| {
            let four = u32::array(
                #[inline(always)]
                |lane| number(place(quarter, lane)) as f32,
            );
            Vector::new(isa, isa.splat_16(&bytemuck::cast(four)))
        },
    );
    let [front, back] = values(layout, numbers, factors);
    front.halves_mixed(back)
}

#[inline(always)]
fn zip<S: Isa>(low: Vector<S, u8>, high: Vector<S, u8>) -> Sixteen<S> {
    let [front, back] = low.isa.zip_mixed(low.reg, high.reg, 1);
    [Vector::new(low.isa, front), Vector::new(low.isa, back)]
}

/// Looks up what each of the 16 codes gives.
#[inline(always)]
fn by_table<S: Isa>(layout: &Layout, codes: Vector<S, u8>, factors: [Floats<S>; 2]) -> Sixteen<S> {
    let [low, high] = table(
        layout,
        #[inline(always)]
        |code| match layout.codes.meaning {
            Meaning::Table(values) => values[code].into(),
            _ => code as i32 - layout.codes.bias(),
        },
        factors,
    );
    zip(codes.lookup_in(low.reg), codes.lookup_in(high.reg))
}

/// Looks up the magnitudes 1 to 16. Zero gets the index -1, for which a shuffle gives 0, so all signs are put on afterwards.
#[inline(always)]
fn by_magnitudes<S: Isa>(layout: &Layout, numbers: Vector<S, u8>, factors: [Floats<S>; 2]) -> Sixteen<S> {
    let [low, high] = table(
        layout,
        #[inline(always)]
        |index| index as i32 + 1,
        factors,
    );
    let indices = numbers.signed().with_signs(numbers.signed()).unsigned() - 1;
    // Every entry has the sign of the scale.
    let signs = (numbers ^ high) & 0x80;
    zip(indices.lookup_in(low.reg), indices.lookup_in(high.without_sign().reg) | signs)
}

/// A signed byte at the top of a lane needs no extending. The factors make up for that by [`TOP_BYTE`].
#[inline(always)]
fn by_products<S: Isa>(layout: &Layout, numbers: Vector<S, u8>, factors: [Floats<S>; 2]) -> Sixteen<S> {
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
    values(layout, numbers, factors)
}

/// Which of 16 numbers a lane of one of four registers holds. The even and the odd ones of each eight lie apart, so that
/// [`values`] can interleave them without a shuffle.
#[inline(always)]
fn place(quarter: usize, lane: usize) -> usize {
    quarter / 2 * 8 + quarter % 2 + 2 * lane
}

#[inline(always)]
fn values<S: Isa>(layout: &Layout, numbers: [Floats<S>; 4], [scale, second]: [Floats<S>; 2]) -> Sixteen<S> {
    let values = u32::array(
        #[inline(always)]
        |quarter| match (layout.scale, layout.minimum, numbers[quarter]) {
            (Scale::Half(_), Some(_), numbers) => lower_to_bf16(numbers.mul_add(scale, second)),
            // The same way of rounding, in a form for exact products that keeps the sign of a zero.
            (Scale::Half(_), None, numbers) => {
                let raised = numbers * scale;
                raised - numbers.mul_add(second, raised)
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
