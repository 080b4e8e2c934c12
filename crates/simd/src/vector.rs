//! One register with a lane type, so that kernels read as arithmetic.

use core::marker::PhantomData;
use core::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Shl, Shr, Sub};

use narrowcast_types::Output;

use crate::isa::{Isa, MAX_BYTES, span};
use crate::lane::{AtMost16, Integer, Lane};

/// A register of `T` lanes. Integer arithmetic wraps.
#[derive(Clone, Copy)]
pub struct Vector<S: Isa, T: Lane> {
    pub isa: S,
    pub reg: S::Reg,
    lane: PhantomData<T>,
}

/// A truth value for each lane of a vector as wide as `T`.
#[derive(Clone, Copy)]
pub struct Mask<S: Isa, T: Lane> {
    pub isa: S,
    pub bits: S::Mask,
    lane: PhantomData<T>,
}

/// A vector, or a number that stands for a vector full of it.
pub trait Operand<S: Isa, T: Lane>: Copy {
    fn reg(self, isa: S) -> S::Reg;

    #[inline(always)]
    fn reg_to_select(self, isa: S) -> S::Reg {
        self.reg(isa)
    }
}

impl<S: Isa, T: Lane> Operand<S, T> for T {
    #[inline(always)]
    fn reg(self, isa: S) -> S::Reg {
        isa.splat(self)
    }

    #[inline(always)]
    fn reg_to_select(self, isa: S) -> S::Reg {
        isa.splat_to_select(self)
    }
}

impl<S: Isa, T: Lane> Operand<S, T> for Vector<S, T> {
    #[inline(always)]
    fn reg(self, _: S) -> S::Reg {
        self.reg
    }
}

impl<S: Isa, T: Lane> Vector<S, T> {
    #[inline(always)]
    pub fn new(isa: S, reg: S::Reg) -> Self {
        Self { isa, reg, lane: PhantomData }
    }

    #[inline(always)]
    pub fn splat(isa: S, value: T) -> Self {
        Self::new(isa, isa.splat(value))
    }

    /// [`Isa::splat_to_select`]
    #[inline(always)]
    pub fn splat_to_select(isa: S, value: T) -> Self {
        Self::new(isa, isa.splat_to_select(value))
    }

    /// The register's worth of bytes at `offset`.
    #[inline(always)]
    pub fn load(isa: S, bytes: &[u8], offset: usize) -> Self {
        Self::new(isa, bytemuck::pod_read_unaligned(&bytes[offset..offset + S::BYTES]))
    }

    /// As many of `bytes` as fit, then zeros.
    #[inline(always)]
    pub fn load_partial(isa: S, bytes: &[u8]) -> Self {
        if bytes.len() >= S::BYTES {
            Self::load(isa, bytes, 0)
        } else {
            Self::new(isa, isa.load_short(bytes))
        }
    }

    /// Like `load`, but each [`span`] starts `stride` bytes after the last.
    #[inline(always)]
    pub fn load_spans(isa: S, bytes: &[u8], offset: usize, stride: usize) -> Self {
        if span::<S, T>() == S::BYTES {
            Self::load(isa, bytes, offset)
        } else {
            Self::new(isa, isa.load_16s(&bytes[offset..], stride))
        }
    }

    /// Writes as many bytes as fit in `out`.
    #[inline(always)]
    pub fn store_partial(self, mut out: Output<'_>) {
        if out.len() >= S::BYTES { out.write(0, self.bytes()) } else { self.isa.store_short(self.reg, out) }
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(&self.reg)
    }

    /// The bits of the first lane.
    #[inline(always)]
    pub fn first(self) -> u64 {
        T::from_bits(bytemuck::pod_read_unaligned(&self.bytes()[..8])).to_bits()
    }

    /// The same bits, cut into other lanes.
    #[inline(always)]
    pub fn cast<U: Lane>(self) -> Vector<S, U> {
        Vector::new(self.isa, self.reg)
    }

    #[inline(always)]
    pub fn signed(self) -> Vector<S, T::Signed> {
        self.cast()
    }

    #[inline(always)]
    pub fn unsigned(self) -> Vector<S, T::Unsigned> {
        self.cast()
    }

    /// For floats, the result is unspecified where either is NaN or both are zeros.
    #[inline(always)]
    pub fn min(self, other: impl Operand<S, T>) -> Self {
        Self::new(self.isa, self.isa.min::<T>(self.reg, other.reg(self.isa)))
    }

    /// For floats, the result is unspecified where either is NaN or both are zeros.
    #[inline(always)]
    pub fn max(self, other: impl Operand<S, T>) -> Self {
        Self::new(self.isa, self.isa.max::<T>(self.reg, other.reg(self.isa)))
    }

    #[inline(always)]
    pub fn eq(self, other: impl Operand<S, T>) -> Mask<S, T::Unsigned> {
        Mask::new(self.isa, self.isa.eq::<T>(self.reg, other.reg(self.isa)))
    }

    #[inline(always)]
    pub fn gt(self, other: impl Operand<S, T>) -> Mask<S, T::Unsigned> {
        Mask::new(self.isa, self.isa.gt::<T>(self.reg, other.reg(self.isa)))
    }

    #[inline(always)]
    pub fn lt(self, other: impl Operand<S, T>) -> Mask<S, T::Unsigned> {
        Mask::new(self.isa, self.isa.gt::<T>(other.reg(self.isa), self.reg))
    }

    /// 1 where an unsigned lane is not 0. Knowing the 1, LLVM takes three instructions for this minimum.
    #[inline(always)]
    pub fn signum(self) -> Self {
        self.min(Self::splat(self.isa, T::from_bits(1)).opaque())
    }

    /// Adds 1 to the integer lanes that `mask` names.
    #[inline(always)]
    pub fn increment_where(self, mask: Mask<S, T::Unsigned>) -> Self
    where
        T: Integer,
    {
        Self::new(self.isa, self.isa.step_where::<T>(mask.bits, self.reg, 1))
    }

    /// Takes 1 from them.
    #[inline(always)]
    pub fn decrement_where(self, mask: Mask<S, T::Unsigned>) -> Self
    where
        T: Integer,
    {
        Self::new(self.isa, self.isa.step_where::<T>(mask.bits, self.reg, -1))
    }

    /// [`Isa::opaque`]
    #[inline(always)]
    pub fn opaque(self) -> Self {
        Self::new(self.isa, self.isa.opaque(self.reg))
    }

    /// Clears the top bit, which is a float's sign.
    #[inline(always)]
    pub fn without_sign(self) -> Self {
        self & T::from_bits(T::Signed::MAX.to_bits())
    }

    /// [`Isa::with_signs`]
    #[inline(always)]
    pub fn with_signs(self, signs: Self) -> Self
    where
        T: Integer,
    {
        Self::new(self.isa, self.isa.with_signs::<T>(self.reg, signs.reg))
    }

    /// Sets bit `place` if any bit below it is set, and clears those: rounding to odd.
    #[inline(always)]
    pub fn round_to_odd(self, place: u32) -> Self {
        let below = (1 << place) - 1;
        // Adding all ones carries into `place` unless the dropped bits are all zero.
        let carry = (self & T::from_bits(below)) + T::from_bits(below);
        (self | carry) & T::from_bits(!below)
    }

    /// [`Isa::unzip_mixed`] of `self` followed by `next`, into the lower and the upper halves of the lanes.
    #[inline(always)]
    pub fn halves_mixed(self, next: Self) -> [Vector<S, T::Narrow>; 2] {
        let [low, high] = self.isa.unzip_mixed(self.reg, next.reg, T::BYTES / 2);
        [Vector::new(self.isa, low), Vector::new(self.isa, high)]
    }

    /// `fold` of each two neighbouring pieces, through `self` and then `next`.
    #[inline(always)]
    pub fn fold_pieces(self, next: Self, piece: usize, fold: impl Fn(Self, Self) -> Self) -> Self {
        let isa = self.isa;
        let folded = isa.fold_pieces(
            [self.reg, next.reg],
            piece,
            #[inline(always)]
            |[even, odd]| fold(Self::new(isa, even), Self::new(isa, odd)).reg,
        );
        Self::new(isa, folded)
    }

    /// `fold` of all lanes, in the first lane.
    #[inline(always)]
    pub fn fold_lanes(mut self, fold: impl Fn(Self, Self) -> Self + Copy) -> Self {
        for_each_piece::<S, T>(
            #[inline(always)]
            |piece| self = self.fold_pieces(self, piece, fold),
        );
        self
    }

    /// `fold` of all lanes, in every lane. Where shuffles are fast, this takes fewer than `fold_lanes`.
    #[inline(always)]
    pub fn fold_into_all(mut self, fold: impl Fn(Self, Self) -> Self + Copy) -> Self {
        for_each_piece::<S, T>(
            #[inline(always)]
            |piece| {
                // Seeing through either operand, LLVM takes two slower shuffles for one.
                let swapped = ((Vector::iota(self.isa) & 15) ^ piece as u8).opaque();
                self = match piece {
                    16.. => self.fold_pieces(self.opaque(), piece, fold),
                    _ => fold(self, swapped.lookup_in(self.reg).cast()),
                };
            },
        );
        self
    }

    /// Reverses the order of the negative lanes, so that the codes of a float rank as signed integers do. It is
    /// its own inverse.
    #[inline(always)]
    pub fn mirror_negatives(self) -> Self {
        // Knowing the constant, LLVM takes two shifts, which compete with the shuffles.
        self ^ self.lt(T::from_bits(0)).keep(Self::splat(self.isa, T::MAX).opaque())
    }

    /// [`Isa::narrow_mixed`] of `self` followed by `next`.
    #[inline(always)]
    pub fn narrow_mixed<U: AtMost16>(self, next: Self) -> Vector<S, U> {
        Vector::new(self.isa, self.isa.narrow_mixed::<U>(self.reg, next.reg))
    }

    #[inline(always)]
    pub fn unmix(self, sources: usize) -> Self {
        Self::new(self.isa, self.isa.unmix(self.reg, sources))
    }
}

/// Calls `step` with half a register's bytes, a quarter, and so on down to one `T`. It is written out
/// so that each piece is a constant, and picks its shuffles at compile time.
#[inline(always)]
pub fn for_each_piece<S: Isa, T: Lane>(mut step: impl FnMut(usize)) {
    macro_rules! pieces {
        ($($piece:literal),*) => {$(
            if const { $piece < S::BYTES && $piece >= T::BYTES } {
                step($piece);
            }
        )*};
    }
    pieces!(32, 16, 8, 4, 2, 1);
}

impl<S: Isa> Vector<S, u8> {
    /// Subtracts, stopping at zero.
    #[inline(always)]
    pub fn saturating_sub(self, other: impl Operand<S, u8>) -> Self {
        Self::new(self.isa, self.isa.saturating_sub_u8(self.reg, other.reg(self.isa)))
    }

    /// 0, 1, 2, ...
    #[inline(always)]
    pub fn iota(isa: S) -> Self {
        Self::load(isa, &const { byte_table!(MAX_BYTES, |index| index as u8) }, 0)
    }

    /// [`Isa::shuffle`] by a table of byte indices.
    #[inline(always)]
    pub fn shuffle<T: Lane>(self, indices: &[u8; MAX_BYTES]) -> Self {
        Self::new(self.isa, self.isa.shuffle::<T>(self.reg, Self::load(self.isa, indices, 0).reg))
    }

    /// `table[lane]`, for lanes below 16.
    #[inline(always)]
    pub fn lookup(self, table: &[u8; 16]) -> Self {
        self.lookup_in(self.isa.splat_16(table))
    }

    /// `table[lane % 128]`, among its first `len` entries. Without [`Isa::lookup_128`] it takes them 16 at a time.
    #[inline(always)]
    pub fn lookup_long(self, table: &[u8; 128], len: usize) -> Self {
        if let Some(found) = self.isa.lookup_128(table, self.reg) {
            return Self::new(self.isa, found);
        }
        let (rows, column) = (table.as_chunks().0, self & 15);
        let mut found = column.lookup(&rows[0]);
        for (row, entries) in rows[..len / 16].iter().enumerate().skip(1) {
            found = (self & 0x70).eq(16 * row as u8).select(column.lookup(entries), found);
        }
        found
    }

    /// Like `lookup`, where each 16 bytes have their own table.
    #[inline(always)]
    pub fn lookup_in(self, tables: S::Reg) -> Self {
        Self::new(self.isa, self.isa.shuffle_within_16(tables, self.reg))
    }
}

impl<S: Isa> Vector<S, u16> {
    /// Subtracts, stopping at zero.
    #[inline(always)]
    pub fn saturating_sub(self, other: impl Operand<S, u16>) -> Self {
        Self::new(self.isa, self.isa.saturating_sub_u16(self.reg, other.reg(self.isa)))
    }

    /// [`Isa::round_16`]
    #[inline(always)]
    pub fn rounded(self, fraction: Self) -> Self {
        Self::new(self.isa, self.isa.round_16(self.reg, fraction.reg))
    }

    /// The low half of the product.
    #[inline(always)]
    pub fn wrapping_mul(self, other: impl Operand<S, u16>) -> Self {
        Self::new(self.isa, self.isa.mul_16(self.reg, other.reg(self.isa)))
    }
}

impl<S: Isa> Vector<S, u32> {
    /// The low half of the product.
    #[inline(always)]
    pub fn wrapping_mul(self, other: impl Operand<S, u32>) -> Self {
        Self::new(self.isa, self.isa.mul_32(self.reg, other.reg(self.isa)))
    }
}

impl<S: Isa> Vector<S, f32> {
    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self::new(self.isa, self.isa.sqrt_f32(self.reg))
    }

    /// [`Isa::mul_add_f32`]
    #[inline(always)]
    pub fn mul_add(self, factor: impl Operand<S, f32>, addend: impl Operand<S, f32>) -> Self {
        Self::new(self.isa, self.isa.mul_add_f32(self.reg, factor.reg(self.isa), addend.reg(self.isa)))
    }

    /// [`Isa::round_f32_to_i32`]
    #[inline(always)]
    pub fn round_to_int(self) -> Vector<S, i32> {
        Vector::new(self.isa, self.isa.round_f32_to_i32(self.reg))
    }
}

impl<S: Isa, T: Lane> Mask<S, T> {
    #[inline(always)]
    pub fn new(isa: S, bits: S::Mask) -> Self {
        Self { isa, bits, lane: PhantomData }
    }

    /// `yes` in the true lanes and `no` in the others. Give a constant as a number: see [`Isa::splat_to_select`].
    #[inline(always)]
    pub fn select<U: Lane>(self, yes: impl Operand<S, U>, no: impl Operand<S, U>) -> Vector<S, U> {
        let isa = self.isa;
        Vector::new(isa, isa.select::<T>(self.bits, yes.reg_to_select(isa), no.reg_to_select(isa)))
    }

    /// Whether every lane is true.
    #[inline(always)]
    pub fn all(self) -> bool {
        self.isa.all::<T>(self.bits)
    }

    /// `value` in the true lanes and zero in the others.
    #[inline(always)]
    pub fn keep<U: Lane>(self, value: impl Operand<S, U>) -> Vector<S, U> {
        // In plain sight, this zero becomes part of the instruction.
        self.select(value, Vector::splat(self.isa, U::from_bits(0)))
    }
}

impl<S: Isa> Mask<S, u8> {
    /// [`Isa::mask_bits`]
    #[inline(always)]
    pub fn to_bits(self) -> u64 {
        self.isa.mask_bits(self.bits)
    }
}

macro_rules! binary_operators {
    ($($trait:ident::$method:ident => $instruction:ident $(<$lane:ident>)?;)*) => {$(
        impl<S: Isa, T: Lane, R: Operand<S, T>> $trait<R> for Vector<S, T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: R) -> Self {
                Self::new(self.isa, self.isa.$instruction$(::<$lane>)?(self.reg, other.reg(self.isa)))
            }
        }
    )*};
}

binary_operators! {
    Add::add => add<T>;
    Sub::sub => sub<T>;
    BitAnd::bitand => and;
    BitOr::bitor => or;
    BitXor::bitxor => xor;
}

macro_rules! float_operators {
    ($($trait:ident::$method:ident for $lane:ty => $instruction:ident;)*) => {$(
        impl<S: Isa, R: Operand<S, $lane>> $trait<R> for Vector<S, $lane> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: R) -> Self {
                Self::new(self.isa, self.isa.$instruction(self.reg, other.reg(self.isa)))
            }
        }
    )*};
}

float_operators! {
    Mul::mul for f32 => mul_f32;
    Mul::mul for f64 => mul_f64;
    Div::div for f32 => div_f32;
}

/// x86 has no byte shifts, so bytes shift in pairs and drop what crossed over.
impl<S: Isa, T: Lane> Shl<u32> for Vector<S, T> {
    type Output = Self;

    #[inline(always)]
    fn shl(self, count: u32) -> Self {
        let shifted = Self::new(self.isa, self.isa.shl::<T::Shifted>(self.reg, count));
        if T::BYTES == 1 { shifted & T::from_bits(0xFF << count) } else { shifted }
    }
}

/// Shifts zeros in, whatever the lane type.
impl<S: Isa, T: Lane> Shr<u32> for Vector<S, T> {
    type Output = Self;

    #[inline(always)]
    fn shr(self, count: u32) -> Self {
        let shifted = Self::new(self.isa, self.isa.shr::<T::Shifted>(self.reg, count));
        if T::BYTES == 1 { shifted & T::from_bits(0xFF >> count) } else { shifted }
    }
}
