//! From codes of whole bytes to f32, for each kind of code.

use narrowcast_simd::isa::Isa;
use narrowcast_simd::vector::Vector;
use narrowcast_types::product::{LEAST_GROUP, PANEL};

use crate::lanes::{Aligned, AsHalves, from_bfloats, from_halves, registers};

/// What the formats that share a kernel differ in.
#[derive(Clone, Copy)]
pub struct Constants {
    as_halves: AsHalves,
    /// It makes signed bytes unsigned.
    flip: u8,
    /// A float whose last place is the unit of the integers, and the same with their offset in its low bits.
    magic: [f32; 2],
}

impl Constants {
    pub fn new(as_halves: AsHalves, [flip, offset]: [u8; 2], unit: f32) -> Self {
        let magic = (1 << 23) as f32 * unit;
        Self { as_halves, flip, magic: [magic, magic + f32::from(offset) * unit] }
    }
}

/// Room for the fewest columns that share a scale, as f16.
pub type Staged = Aligned<[[u16; PANEL]; LEAST_GROUP]>;

/// A kind of code.
pub trait Decode {
    const BYTES: usize;
    const IS_SCALED: bool;
    const HAS_MINIMA: bool = false;
    /// The bytes of a code after [`stage`](Self::stage).
    const STAGED_BYTES: usize = Self::BYTES;

    /// The first of two steps, for a few columns.
    #[inline(always)]
    fn stage<'a, S: Isa>(_: S, codes: &'a [u8], _: &'a mut Staged, _: Constants) -> &'a [u8] {
        codes
    }

    /// The values of one register of one of the four columns in `codes`. The compiler shares the steps that several have
    /// in common.
    fn values<S: Isa>(
        isa: S,
        codes: &[u8],
        column: usize,
        register: usize,
        with: Constants,
    ) -> Vector<S, f32>;
}

/// For codes that lie column by column, `parts` registers of values to one of codes: that one, and which part.
#[inline(always)]
fn locate<S: Isa>(
    isa: S,
    codes: &[u8],
    column: usize,
    register: usize,
    parts: usize,
) -> (Vector<S, u16>, usize) {
    let index = column * registers::<S>() + register;
    (Vector::load(isa, codes, index / parts * S::BYTES), index % parts)
}

/// Bytes with an offset, four columns to a lane.
pub struct Integers;

impl Decode for Integers {
    const BYTES: usize = 1;
    const IS_SCALED: bool = true;
    const HAS_MINIMA: bool = true;

    /// In the low bits of the magic number, a byte adds so many units to it.
    #[inline(always)]
    fn values<S: Isa>(
        isa: S,
        codes: &[u8],
        column: usize,
        register: usize,
        with: Constants,
    ) -> Vector<S, f32> {
        let quads = (Vector::<S, u8>::load(isa, codes, register * S::BYTES) ^ with.flip).cast::<u32>();
        (((quads >> (8 * column as u32)) & 0xFF) | with.magic[0].to_bits()).cast::<f32>() - with.magic[1]
    }
}

/// Signed floats of 8 or 6 bits, which hold no NaN unless f16 has the same. Their scales make up for their bias.
pub struct SmallFloats<const BITS: u32>;

impl<const BITS: u32> Decode for SmallFloats<BITS> {
    const BYTES: usize = 1;
    const IS_SCALED: bool = true;
    const STAGED_BYTES: usize = 2;

    /// They go through memory as f16. That spares the conversion its shuffles, and halves a chain of instructions
    /// that is too long for the CPU to overlap. It was 1.4 times as fast on Zen 3.
    #[inline(always)]
    fn stage<'a, S: Isa>(isa: S, codes: &'a [u8], staged: &'a mut Staged, with: Constants) -> &'a [u8] {
        let halves = bytemuck::bytes_of_mut(&mut staged.0);
        for (bytes, halves) in codes.chunks_exact(S::BYTES).zip(halves.chunks_exact_mut(2 * S::BYTES)) {
            // With two more bits of mantissa, FP6 is a float of a byte.
            let extended = isa.widen::<i8>((Vector::<S, u16>::load(isa, bytes, 0) << (8 - BITS)).reg);
            for (half, extended) in halves.chunks_exact_mut(S::BYTES).zip(extended) {
                half.copy_from_slice(with.as_halves.apply(Vector::new(isa, extended)).bytes());
            }
        }
        bytemuck::bytes_of(core::hint::black_box(&staged.0))
    }

    #[inline(always)]
    fn values<S: Isa>(
        isa: S,
        codes: &[u8],
        column: usize,
        register: usize,
        with: Constants,
    ) -> Vector<S, f32> {
        Halves::values(isa, codes, column, register, with)
    }
}

pub struct Shorts;

impl Decode for Shorts {
    const BYTES: usize = 2;
    const IS_SCALED: bool = true;

    #[inline(always)]
    fn values<S: Isa>(isa: S, codes: &[u8], column: usize, register: usize, _: Constants) -> Vector<S, f32> {
        let (shorts, part) = locate(isa, codes, column, register, 2);
        Vector::new(isa, isa.i32_to_f32(isa.widen::<i16>(shorts.reg)[part]))
    }
}

pub struct Halves;

impl Decode for Halves {
    const BYTES: usize = 2;
    const IS_SCALED: bool = false;

    #[inline(always)]
    fn values<S: Isa>(isa: S, codes: &[u8], column: usize, register: usize, _: Constants) -> Vector<S, f32> {
        let (halves, part) = locate(isa, codes, column, register, 2);
        from_halves(halves)[part]
    }
}

pub struct Bfloats;

impl Decode for Bfloats {
    const BYTES: usize = 2;
    const IS_SCALED: bool = false;

    #[inline(always)]
    fn values<S: Isa>(isa: S, codes: &[u8], column: usize, register: usize, _: Constants) -> Vector<S, f32> {
        let (bfloats, part) = locate(isa, codes, column, register, 2);
        from_bfloats(bfloats)[part]
    }
}

pub struct Singles;

impl Decode for Singles {
    const BYTES: usize = 4;
    const IS_SCALED: bool = false;

    #[inline(always)]
    fn values<S: Isa>(isa: S, codes: &[u8], column: usize, register: usize, _: Constants) -> Vector<S, f32> {
        locate(isa, codes, column, register, 1).0.cast()
    }
}
