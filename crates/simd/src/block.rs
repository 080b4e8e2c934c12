//! The unit that a cast works on: as many elements as one register has bytes.
//!
//! The count is the same for every lane type, so a change of width is a change of type alone, and
//! each step of a cast runs on full registers at its own width.

use crate::isa::Isa;
use crate::lane::{AtLeast32, Lane};
use crate::vector::{Mask, Vector};

/// `S::BYTES` elements of type `T`, in `T::BYTES` registers.
#[derive(Clone, Copy)]
pub struct Block<S: Isa, T: Lane> {
    vectors: T::Array<Vector<S, T>>,
    /// How many sources each register is mixed from. It is a constant once a kernel is inlined, and
    /// lets a chain of narrowing steps share one permute, at its end.
    sources: usize,
}

impl<S: Isa, T: Lane> Block<S, T> {
    /// Whether it has so many registers that narrowing them to [signs](Self::signs) costs less than comparing each.
    const SHARES_A_COMPARISON: bool = S::MASK_REGISTERS && T::BYTES >= 4;

    #[inline(always)]
    pub fn from_fn(vector: impl Fn(usize) -> Vector<S, T>) -> Self {
        Self { vectors: T::array(vector), sources: 1 }
    }

    /// The block at the start of `bytes`.
    #[inline(always)]
    pub fn load(isa: S, bytes: &[u8]) -> Self {
        let bytes = &bytes[..T::BYTES * S::BYTES];
        Self::from_fn(
            #[inline(always)]
            |index| Vector::load(isa, bytes, index * S::BYTES),
        )
    }

    /// A register, in order.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Vector<S, T> {
        self.vectors[index].unmix(self.sources)
    }

    /// For a block that is carried round a loop, where how it is mixed would no longer be a constant.
    #[inline(always)]
    pub fn in_order(self) -> Self {
        Self::from_fn(
            #[inline(always)]
            |index| self.get(index),
        )
    }

    /// Applies the lanewise `step` to each register. `U` is as wide as `T`.
    #[inline(always)]
    pub fn map<U: Lane>(self, step: impl Fn(Vector<S, T>) -> Vector<S, U>) -> Block<S, U> {
        let vectors = U::array(
            #[inline(always)]
            |index| step(self.vectors[index]),
        );
        Block { vectors, sources: self.sources }
    }

    /// Applies the lanewise `step` to each register and its counterpart in `other`.
    #[inline(always)]
    pub fn zip(self, other: Self, step: impl Fn(Vector<S, T>, Vector<S, T>) -> Vector<S, T>) -> Self {
        // Blocks that are mixed alike can stay so.
        let (a, b) =
            if self.sources == other.sources { (self, other) } else { (self.in_order(), other.in_order()) };
        let vectors = T::array(
            #[inline(always)]
            |index| step(a.vectors[index], b.vectors[index]),
        );
        Self { vectors, sources: a.sources }
    }

    /// Turns each two registers into one that is in order. `U` is half as wide as `T`.
    #[inline(always)]
    pub fn merge_pairs<U: Lane>(
        self,
        step: impl Fn(Vector<S, T>, Vector<S, T>) -> Vector<S, U>,
    ) -> Block<S, U> {
        Block::from_fn(
            #[inline(always)]
            |index| step(self.get(2 * index), self.get(2 * index + 1)),
        )
    }

    /// Like `merge_pairs`, for a `step` whose result is mixed.
    #[inline(always)]
    pub fn mix_pairs<U: Lane>(
        self,
        step: impl Fn(Vector<S, T>, Vector<S, T>) -> Vector<S, U>,
    ) -> Block<S, U> {
        // One permute can undo two steps, but not three.
        let kept = if self.sources < 4 { self.sources } else { 1 };
        Block { sources: 2 * kept, ..Self { sources: self.sources / kept, ..self }.merge_pairs(step) }
    }

    /// Turns each register into two. `U` is twice as wide as `T`.
    #[inline(always)]
    pub fn split_each<U: Lane>(self, step: impl Fn(S, S::Reg) -> [S::Reg; 2]) -> Block<S, U> {
        let isa = self.vectors[0].isa;
        let halves = T::array(
            #[inline(always)]
            |index| step(isa, self.get(index).reg),
        );
        Block::from_fn(|index| Vector::new(isa, halves[index / 2][index % 2]))
    }

    /// The same bits as lanes of the equally wide `U`.
    #[inline(always)]
    pub fn cast<U: Lane>(self) -> Block<S, U> {
        self.map(Vector::cast)
    }

    /// Integers at another width, as by `as`: extended by `T`'s signedness, or cut to the low bits.
    #[inline(always)]
    pub fn resize<U: Lane>(self) -> Block<S, U> {
        // Each test is a constant, so only one arm is ever compiled.
        if const { U::BYTES == T::BYTES } {
            self.cast()
        } else if const { T::BYTES == 1 && U::BYTES >= 4 } {
            let bytes = self.get(0);
            Block::from_fn(
                #[inline(always)]
                |index| {
                    if const { U::BYTES == 4 } {
                        widen_bytes::<S, T, u32>(bytes, index).cast()
                    } else {
                        widen_bytes::<S, T, u64>(bytes, index).cast()
                    }
                },
            )
        } else if const { U::BYTES > T::BYTES } {
            self.split_each::<T::Wide>(
                #[inline(always)]
                |isa, reg| widen::<S, T>(isa, reg),
            )
            .resize()
        } else {
            self.mix_pairs(
                #[inline(always)]
                |a, b| a.halves_mixed(b)[0],
            )
            .resize()
        }
    }

    /// Like `resize`, for values that `U` can hold. Saturating packs are then exact, and cheaper.
    /// From i32 or i16 to i16, i8 and u8, any other value saturates.
    #[inline(always)]
    pub fn resize_in_range<U: Lane>(self) -> Block<S, U> {
        if const { T::BYTES == 8 && U::BYTES < 8 } {
            self.resize::<i32>().resize_in_range()
        } else if const { T::BYTES == 4 && U::BYTES == 1 } {
            self.pack::<i16>().pack()
        } else if const { T::BYTES == 2 * U::BYTES } {
            self.pack()
        } else {
            self.resize()
        }
    }

    #[inline(always)]
    fn pack<U: Lane>(self) -> Block<S, U> {
        if const { U::BYTES == 1 && U::SIGNED } {
            self.mix_pairs(Vector::narrow_mixed::<i8>).cast()
        } else if const { U::BYTES == 1 } {
            self.mix_pairs(Vector::narrow_mixed::<u8>).cast()
        } else if const { U::SIGNED } {
            self.mix_pairs(Vector::narrow_mixed::<i16>).cast()
        } else {
            self.mix_pairs(Vector::narrow_mixed::<u16>).cast()
        }
    }

    /// Which integers equal `value`, as one mask of bytes.
    #[inline(always)]
    pub fn equal(self, value: T) -> Mask<S, u8> {
        if const { Self::SHARES_A_COMPARISON } {
            return self.map(|x| x ^ value).signs().eq(0);
        }
        self.test(
            #[inline(always)]
            |x| x.eq(value),
        )
    }

    /// Which signed integers are above `value`, as one mask of bytes. None of them is negative.
    #[inline(always)]
    pub fn above(self, value: T) -> Mask<S, u8> {
        if const { Self::SHARES_A_COMPARISON } {
            return self.map(|x| x - value).signs().gt(0);
        }
        self.test(
            #[inline(always)]
            |x| x.gt(value),
        )
    }

    /// Bytes that are negative, zero or positive as the signed lanes are, since saturating keeps that. One comparison then
    /// serves the whole block.
    #[inline(always)]
    fn signs(self) -> Vector<S, i8> {
        let bytes = if const { T::BYTES == 8 } {
            // Each half of a lane saturates by itself, and the upper one has the sign.
            self.mix_pairs::<i32>(|a, b| a.narrow_mixed::<i16>(b).cast()).resize_in_range()
        } else {
            self.resize_in_range()
        };
        bytes.get(0)
    }

    /// Applies `test` to each register and gathers the answers into one mask of bytes.
    #[inline(always)]
    pub fn test(self, test: impl Fn(Vector<S, T>) -> Mask<S, T::Unsigned>) -> Mask<S, u8> {
        let isa = self.vectors[0].isa;
        let masks = T::array(
            #[inline(always)]
            |index| test(self.get(index)).bits,
        );
        let bits = if const { T::BYTES == 1 } {
            masks[0]
        } else if const { T::BYTES == 2 } {
            isa.unmix_mask(isa.join_masks::<u16>(masks[0], masks[1]), 2)
        } else if const { T::BYTES == 4 } {
            join_four(isa, [masks[0], masks[1], masks[2], masks[3]])
        } else {
            let pairs = u32::array(
                #[inline(always)]
                |index| isa.unmix_mask(isa.join_masks::<u64>(masks[2 * index], masks[2 * index + 1]), 2),
            );
            join_four(isa, pairs)
        };
        Mask::new(isa, bits)
    }
}

/// `resize` takes any lanes, and the instructions only some, so this and the next name those.
#[inline(always)]
fn widen<S: Isa, T: Lane>(isa: S, reg: S::Reg) -> [S::Reg; 2] {
    if const { T::BYTES == 1 } {
        if const { T::SIGNED } { isa.widen::<i8>(reg) } else { isa.widen::<u8>(reg) }
    } else if const { T::BYTES == 2 } {
        if const { T::SIGNED } { isa.widen::<i16>(reg) } else { isa.widen::<u16>(reg) }
    } else if const { T::SIGNED } {
        isa.widen::<i32>(reg)
    } else {
        isa.widen::<u32>(reg)
    }
}

#[inline(always)]
fn widen_bytes<S: Isa, T: Lane, U: AtLeast32>(bytes: Vector<S, T>, index: usize) -> Vector<S, U> {
    let Vector { isa, reg, .. } = bytes;
    Vector::new(
        isa,
        if const { T::SIGNED } {
            isa.widen_bytes::<i8, U>(reg, index)
        } else {
            isa.widen_bytes::<u8, U>(reg, index)
        },
    )
}

#[inline(always)]
fn join_four<S: Isa>(isa: S, [a, b, c, d]: [S::Mask; 4]) -> S::Mask {
    isa.unmix_mask(isa.join_masks::<u16>(isa.join_masks::<u32>(a, b), isa.join_masks::<u32>(c, d)), 4)
}

impl<S: Isa> Block<S, u32> {
    /// Makes a 16-bit lane from the lower and the upper half of each lane.
    #[inline(always)]
    pub fn join_halves(
        self,
        step: impl Fn(Vector<S, u16>, Vector<S, u16>) -> Vector<S, u16>,
    ) -> Block<S, u16> {
        let joined = self.merge_pairs(
            #[inline(always)]
            |a, b| {
                let [lower, upper] = a.isa.halves_of_32s(a.reg, b.reg);
                step(Vector::new(a.isa, lower), Vector::new(a.isa, upper))
            },
        );
        Block { sources: if S::NARROWEST_PERMUTED_LANE <= 2 { 1 } else { 2 }, ..joined }
    }
}

impl<S: Isa> Block<S, u16> {
    /// Two blocks of bytes end to end, with two neighbours in each lane.
    #[inline(always)]
    pub fn join(a: Block<S, u8>, b: Block<S, u8>) -> Self {
        let (a, b) = if a.sources == b.sources { (a, b) } else { (a.in_order(), b.in_order()) };
        Self { vectors: [a.vectors[0].cast(), b.vectors[0].cast()], sources: a.sources }
    }
}

impl<S: Isa> Block<S, u8> {
    /// The register as it is, and how many sources it is mixed from.
    #[inline(always)]
    pub fn mixed(self) -> (Vector<S, u8>, usize) {
        (self.vectors[0], self.sources)
    }
}

impl<S: Isa> From<Vector<S, u8>> for Block<S, u8> {
    #[inline(always)]
    fn from(bytes: Vector<S, u8>) -> Self {
        Self { vectors: [bytes], sources: 1 }
    }
}
