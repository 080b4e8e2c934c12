//! A value for each row of a panel.

use narrowcast_simd::compile::unrolled;
use narrowcast_simd::isa::Isa;
use narrowcast_simd::vector::Vector;
use narrowcast_types::product::{LINE, PANEL};

/// An f32 for each row of a panel.
pub type Lanes = [f32; PANEL];

/// The most registers that a line can take.
pub const MOST_REGISTERS: usize = LINE / 16;

/// The registers that a line takes.
#[inline(always)]
pub const fn registers<S: Isa>() -> usize {
    LINE / S::BYTES
}

/// Registers of weights that share each broadcast of activations.
pub const ACROSS: usize = 2;

/// Calls `step` with each row and each of the registers [`ACROSS`].
#[inline(always)]
pub fn each<const ROWS: usize>(mut step: impl FnMut(usize, usize)) {
    unrolled::<ROWS>(
        ROWS,
        #[inline(always)]
        |row| {
            step(row, 0);
            step(row, 1);
        },
    );
}

/// Calls `step` with each register of a line. The baseline emulates too much to be worth a copy of `step` for each.
#[inline(always)]
pub fn each_register<S: Isa>(step: impl FnMut(usize)) {
    if S::IS_BASELINE {
        (0..core::hint::black_box(registers::<S>()).min(MOST_REGISTERS)).for_each(step);
    } else {
        unrolled::<MOST_REGISTERS>(registers::<S>(), step);
    }
}

/// Scratch on which no register straddles two cache lines.
#[repr(align(64))]
pub struct Aligned<T>(pub T);

impl<T: bytemuck::Zeroable> Aligned<T> {
    pub fn zeroed() -> Self {
        Self(T::zeroed())
    }
}

#[inline(always)]
pub fn load<S: Isa>(isa: S, lanes: &Lanes, register: usize) -> Vector<S, f32> {
    Vector::load(isa, bytemuck::bytes_of(lanes), register * S::BYTES)
}

#[inline(always)]
pub fn store<S: Isa>(values: Vector<S, f32>, lanes: &mut Lanes, register: usize) {
    bytemuck::bytes_of_mut(lanes)[register * S::BYTES..][..S::BYTES].copy_from_slice(values.bytes());
}

/// The f16 in a register, as f32.
#[inline(always)]
pub fn from_halves<S: Isa>(halves: Vector<S, u16>) -> [Vector<S, f32>; 2] {
    let [low, high] = halves.isa.f16_to_f32(halves.reg);
    [Vector::new(halves.isa, low), Vector::new(halves.isa, high)]
}

/// The bf16 in a register, as f32.
#[inline(always)]
pub fn from_bfloats<S: Isa>(Vector { isa, reg, .. }: Vector<S, u16>) -> [Vector<S, f32>; 2] {
    let [low, high] = isa.widen::<u16>(reg);
    [Vector::<S, f32>::new(isa, low) << 16, Vector::new(isa, high) << 16]
}

/// Signed floats of a byte as f16, given that they are sign-extended to 16 bits and multiplied by `factor`.
///
/// With `e` bits of exponent, a shift by `e + 3` puts their mantissas at the top of f16's, and so their subnormals
/// among its subnormals. The mask clears the copies of the sign. The result is 2^(bias - 15) of the value.
#[derive(Clone, Copy)]
pub struct AsHalves {
    factor: u16,
    mask: u16,
}

impl AsHalves {
    pub const fn new(exponent_bits: u32) -> Self {
        Self { factor: 8 << exponent_bits, mask: 0x8000 | (0x7F * 8) << exponent_bits }
    }

    #[inline(always)]
    pub fn apply<S: Isa>(self, extended: Vector<S, u16>) -> Vector<S, u16> {
        extended.wrapping_mul(self.factor) & self.mask
    }
}
