//! Turns each value into a key of its own width, in which equal values are equal and NaN is on top.

use narrowcast_simd::compile::unrolled;
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::{Integer, Lane};
use narrowcast_simd::vector::{Mask, Vector};
use narrowcast_types::{Extremum, Kind, Ranking, Specials};

use crate::codes::code_bits;

/// The most registers that [`Keys::winners`] and [`Keys::largest`] take.
pub const MANY: usize = 16;

/// What tells apart the types and the extremes that share [`Keys`].
#[derive(Clone, Copy, Debug)]
pub struct Constants {
    /// The bits that are inverted, to reverse the order or to make unsigned codes rank as signed ones.
    flip: u64,
    /// Of an integer, the bits that count. Of a float, the largest magnitude that is a number.
    limit: u64,
}

impl Constants {
    /// There are none for bools, and for the floats whose NaNs are not their top magnitudes.
    pub const fn of(Ranking { extremum, dtype }: Ranking) -> Option<Self> {
        let (all, sign) = (code_bits(dtype), 1 << (dtype.bits() - 1));
        let reverse = if matches!(extremum, Extremum::Min) { all } else { 0 };
        // A code of under a byte fills only the low bits, so that it is the unsigned ones that rank as they are.
        let offset = if matches!(Kind::of(dtype), Kind::Signed) == dtype.is_sub_byte() { sign } else { 0 };
        match Kind::of(dtype) {
            Kind::Signed | Kind::Unsigned => Some(Self { flip: offset ^ reverse, limit: all }),
            Kind::Float(format) if matches!(format.specials, Specials::Ieee | Specials::TopIsNan) => {
                Some(Self { flip: sign & reverse, limit: format.top() })
            }
            _ => None,
        }
    }
}

/// How codes in the lanes `T` become keys.
pub trait Keys<T: Lane> {
    /// If not, a search that has met one is void.
    const RANKS_NANS: bool = true;

    /// Keys that rank rightly, except that NaNs may differ.
    fn rough<S: Isa>(codes: Vector<S, T>, constants: Constants) -> Vector<S, T>;

    /// Makes those equal. It keeps the order, so it can wait until a maximum has been taken.
    #[inline(always)]
    fn settled<S: Isa>(rough: Vector<S, T>, _: Constants) -> Vector<S, T> {
        rough
    }

    #[inline(always)]
    fn of<S: Isa>(codes: Vector<S, T>, constants: Constants) -> Vector<S, T> {
        Self::settled(Self::rough(codes, constants), constants)
    }

    /// A code that equals all those that have this settled key and no others, if there is one.
    fn code<S: Isa>(key: Vector<S, T>, constants: Constants) -> Option<Vector<S, T>>;

    /// Settled keys as integers that rank alike.
    #[inline(always)]
    fn as_integers<S: Isa>(keys: Vector<S, T>) -> Vector<S, T::Signed> {
        keys.signed()
    }

    /// From the running maxima of some registers of rough keys, the largest key in each lane, and the number of the first
    /// register that has it. That one follows all the maxima that lie below its key, and no NaN does, however rough.
    #[inline(always)]
    fn winners<S: Isa>(
        maxima: &[Vector<S, T>],
        constants: Constants,
    ) -> (Vector<S, T>, Vector<S, T::Unsigned>) {
        let keys = Self::settled(maxima[maxima.len() - 1], constants);
        let mut numbers = Vector::splat(keys.isa, T::Unsigned::MIN);
        unrolled::<MANY>(
            maxima.len() - 1,
            #[inline(always)]
            |index| numbers = numbers.increment_where(Mask::new(keys.isa, keys.gt(maxima[index]).bits)),
        );
        (keys, numbers)
    }

    /// The largest key in each lane of `count` registers of codes.
    #[inline(always)]
    fn largest<S: Isa>(
        count: usize,
        codes: impl FnMut(usize) -> Vector<S, T>,
        constants: Constants,
    ) -> Vector<S, T> {
        of_each::<S, T, Self>(count, codes, constants)
    }
}

/// [`Keys::largest`], from the key of each register.
#[inline(always)]
fn of_each<S: Isa, T: Lane, K: Keys<T> + ?Sized>(
    count: usize,
    mut codes: impl FnMut(usize) -> Vector<S, T>,
    constants: Constants,
) -> Vector<S, T> {
    let best = maximum(
        count,
        #[inline(always)]
        |index| K::rough(codes(index), constants),
    );
    K::settled(best, constants)
}

/// The maximum of `count` registers, in up to four chains, since one of floats may take four cycles.
#[inline(always)]
fn maximum<S: Isa, T: Lane>(count: usize, mut keys: impl FnMut(usize) -> Vector<S, T>) -> Vector<S, T> {
    let mut chains = [keys(0); 4];
    unrolled::<MANY>(
        count - 1,
        #[inline(always)]
        |before| {
            let (next, chain) = (keys(before + 1), &mut chains[(before + 1) % 4]);
            *chain = if before < 3 { next } else { chain.max(next) };
        },
    );
    let [a, b, c, d] = chains;
    match count {
        1 => a,
        2 => a.max(b),
        3 => a.max(b).max(c),
        _ => a.max(b).max(c.max(d)),
    }
}

/// Only with `SUB_BYTE` does it also take codes of under a byte, which costs an instruction.
pub struct Integers<const SUB_BYTE: bool>;
/// Floats of any width, in signed integer lanes.
pub struct Floats;
/// f32 in its own lanes, for a third of the instructions.
pub struct Numbers;

impl<T: Integer, const SUB_BYTE: bool> Keys<T> for Integers<SUB_BYTE> {
    #[inline(always)]
    fn rough<S: Isa>(codes: Vector<S, T>, Constants { flip, limit }: Constants) -> Vector<S, T> {
        (if SUB_BYTE && T::BYTES == 1 { codes & T::from_bits(limit) } else { codes }) ^ T::from_bits(flip)
    }

    #[inline(always)]
    fn code<S: Isa>(key: Vector<S, T>, Constants { flip, .. }: Constants) -> Option<Vector<S, T>> {
        (!SUB_BYTE).then_some(key ^ T::from_bits(flip))
    }
}

impl Keys<f32> for Numbers {
    const RANKS_NANS: bool = false;

    #[inline(always)]
    fn rough<S: Isa>(codes: Vector<S, f32>, constants: Constants) -> Vector<S, f32> {
        codes ^ f32::from_bits(constants.flip as u32)
    }

    #[inline(always)]
    fn code<S: Isa>(key: Vector<S, f32>, constants: Constants) -> Option<Vector<S, f32>> {
        Some(Self::rough(key, constants))
    }

    /// Negating a magnitude makes the zeros equal.
    #[inline(always)]
    fn as_integers<S: Isa>(keys: Vector<S, f32>) -> Vector<S, i32> {
        keys.signed().without_sign().with_signs(keys.signed())
    }
}

impl Floats {
    /// What moves the lowest number to the lowest key.
    #[inline(always)]
    fn drop<T: Integer>(Constants { limit, .. }: Constants) -> u64 {
        T::MAX.to_bits() - limit + 1
    }
}

impl<T: Integer> Keys<T> for Floats {
    /// Negating a magnitude makes the zeros equal. The drop then wraps the negative NaNs round to the top.
    #[inline(always)]
    fn rough<S: Isa>(codes: Vector<S, T>, constants: Constants) -> Vector<S, T> {
        let numbers = codes.without_sign().with_signs(codes ^ T::from_bits(constants.flip));
        numbers - T::from_bits(Self::drop::<T>(constants))
    }

    #[inline(always)]
    fn settled<S: Isa>(rough: Vector<S, T>, constants: Constants) -> Vector<S, T> {
        rough.min(T::from_bits(constants.limit + 1 - Self::drop::<T>(constants)))
    }

    /// Zeros and NaNs have several codes.
    #[inline(always)]
    fn code<S: Isa>(key: Vector<S, T>, constants: Constants) -> Option<Vector<S, T>> {
        let number = key + T::from_bits(Self::drop::<T>(constants));
        let magnitude = number.with_signs(number);
        let code = (magnitude | (number ^ number.without_sign())) ^ T::from_bits(constants.flip);
        (1..=constants.limit).contains(&magnitude.first()).then_some(code)
    }

    /// A key and its maximum take five instructions, and three find the codes among which the winner must be. The signed
    /// maximum is the positive code furthest from zero, and the unsigned one the negative. Where all have one sign, the
    /// unsigned minimum is the nearest.
    #[inline(always)]
    fn largest<S: Isa>(
        count: usize,
        mut codes: impl FnMut(usize) -> Vector<S, T>,
        constants: Constants,
    ) -> Vector<S, T> {
        // The keys of those three would cost more than so few registers save.
        if count < 6 {
            return of_each::<S, T, Self>(count, codes, constants);
        }
        let mut ends = [codes(0); 3];
        unrolled::<MANY>(
            count - 1,
            #[inline(always)]
            |before| {
                let ([positive, negative, nearest], next) = (ends, codes(before + 1));
                ends = [
                    positive.max(next),
                    negative.unsigned().max(next.unsigned()).cast(),
                    nearest.unsigned().min(next.unsigned()).cast(),
                ];
            },
        );
        of_each::<S, T, Self>(ends.len(), |index| ends[index], constants)
    }
}
