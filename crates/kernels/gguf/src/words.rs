//! The bytes of a block in each lane, as 32-bit words. No item's field reaches from one word into the next.

use narrowcast_simd::isa::Isa;
use narrowcast_simd::transposed;
use narrowcast_simd::vector::Vector;
use narrowcast_types::gguf::{Field, Items, Layout, Meaning, Scale};
use narrowcast_types::{DType, FloatFormat, Output};

use crate::arithmetic::{Floats, Ints};

/// `N` is a multiple of four.
pub struct Words<S: Isa, const N: usize>([Ints<S>; N]);

impl<S: Isa, const N: usize> Words<S, N> {
    #[inline(always)]
    pub fn zeroed(isa: S) -> Self {
        Self([Vector::splat(isa, 0); N])
    }

    #[inline(always)]
    pub fn first(&self) -> Ints<S> {
        self.0[0]
    }

    /// Sets bits from `position` on, which are zero before.
    #[inline(always)]
    pub fn set(&mut self, position: usize, bits: Ints<S>) {
        self.0[position / 32] = self.0[position / 32] | (bits << (position as u32 % 32));
    }

    #[inline(always)]
    fn get(&self, position: usize, count: u32) -> Ints<S> {
        (self.0[position / 32] >> (position as u32 % 32)) & ((1 << count) - 1)
    }

    /// Sets the item `index` from the low byte of `bits`. Any others that it has must be zero.
    #[inline(always)]
    pub fn write(&mut self, items: &Items, index: usize, bits: Ints<S>) {
        for field in items.fields {
            if index.wrapping_sub(field.first) < field.count {
                self.write_field(items, field, index - field.first, bits);
            }
        }
    }

    /// Sets every item from its number.
    #[inline(always)]
    pub fn write_all(&mut self, items: &Items, numbers: &[Ints<S>], bias: i32) {
        for field in items.fields {
            for (index, &number) in numbers[field.first..][..field.count].iter().enumerate() {
                self.write_field(items, field, index, number + bias);
            }
        }
    }

    #[inline(always)]
    fn write_field(&mut self, items: &Items, field: &Field, index: usize, bits: Ints<S>) {
        let position = field.position(index);
        self.set(position, (bits >> field.low_bit) & ((1 << items.written_bits(field, position)) - 1));
    }

    /// The number that the item `index` stands for, which is not in a table.
    #[inline(always)]
    pub fn read(&self, items: &Items, index: usize) -> Ints<S> {
        let mut bits = Vector::splat(self.0[0].isa, 0);
        for field in items.fields {
            if index.wrapping_sub(field.first) < field.count {
                bits = bits | (self.get(field.position(index - field.first), field.bits) << field.low_bit);
            }
        }
        // Flipping the top bit of a signed byte makes it count up from the lowest value.
        (bits ^ if matches!(items.meaning, Meaning::Signed) { 0x80 } else { 0 }) + items.range()[0]
    }

    /// Stores the scale as f16, and the minimum too if the block has one. It returns both as they were stored.
    #[inline(always)]
    pub fn write_halves(&mut self, layout: &Layout, scale: Floats<S>, minimum: Floats<S>) -> [Floats<S>; 2] {
        let Scale::Half(offset) = layout.scale else { panic!("the scale is not an f16") };
        let isa = scale.isa;
        let halves = isa.f32_to_f16(scale.reg, minimum.reg);
        let ([of_scale, of_minimum], stored) = (isa.widen::<u16>(halves), isa.f16_to_f32(halves));
        // CPUs disagree on the sign of a NaN that they compute.
        let nan = FloatFormat::of(DType::F16).nan() as i32;
        self.set(8 * offset, scale.eq(scale).select(Ints::new(isa, of_scale), nan));
        if let Some(offset) = layout.minimum {
            self.set(8 * offset, minimum.eq(minimum).select(Ints::new(isa, of_minimum), nan));
        }
        [Vector::new(isa, stored[0]), Vector::new(isa, stored[1])]
    }

    /// Clears all the bytes in the lanes where `keep` is zero, and keeps those where it is all ones.
    #[inline(always)]
    pub fn keep(&mut self, keep: Ints<S>) {
        for word in &mut self.0 {
            *word = *word & keep;
        }
    }

    /// Fills `out` with the blocks, of so many `bytes`, of as many lanes as it has room for.
    #[inline(always)]
    pub fn store(&self, bytes: usize, out: Output<'_>) {
        transposed::store(&self.0, bytes, out);
    }
}
