//! The largest magnitude of each group, as f32.
//!
//! Magnitudes rank as integers, with NaN on top. Each group is first brought into one register. Neighbouring
//! registers are then folded together until each group has one lane, so that every step works on full registers.

use narrowcast_simd::codecs::formats::Format;
use narrowcast_simd::driver::{Scratch, enter};
use narrowcast_simd::isa::{Isa, MAX_BYTES};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::{Vector, for_each_piece};
use narrowcast_types::DType;

/// Takes values and the length of a group, of which there are at most [`Scratch::LEN`]. The last may be partial.
/// The results are padded with zeros to whole registers.
pub type MaximaKernel = for<'s> fn(&[u8], usize, &'s mut Scratch) -> &'s mut [f32];

/// `T` is the signed integer that is as wide as `F`.
pub fn maxima<'s, S: Isa, T: Lane, F: Format>(
    src: &[u8],
    group: usize,
    scratch: &'s mut Scratch,
) -> &'s mut [f32] {
    enter(
        #[inline(always)]
        move |isa: S| {
            let (width, mut rest) = (group.saturating_mul(T::BYTES), src);
            let per_register = width.saturating_mul(S::BYTES / 4);
            let maxima = scratch.fill(
                #[inline(always)]
                || {
                    let groups =
                        rest.split_off(..per_register.min(rest.len())).filter(|groups| !groups.is_empty())?;
                    // The groups of NVFP4 and MX are so short that a loop over each would cost more than its loads.
                    Some(widen::<S, T, F>(match (group, groups.len() == per_register) {
                        (16, true) => of_length::<S, T, 16>(isa, groups),
                        (32, true) => of_length::<S, T, 32>(isa, groups),
                        _ => of_any_length(isa, groups, width),
                    }))
                },
            );
            bytemuck::cast_slice_mut(maxima)
        },
    )
}

/// A register for each 32-bit lane of the widest one.
type Registers<S, T> = [Vector<S, T>; MAX_BYTES / 4];

/// 32 bits for each of as many whole groups as fit a register.
#[inline(always)]
fn of_length<S: Isa, T: Lane, const GROUP: usize>(isa: S, groups: &[u8]) -> Vector<S, T> {
    let (width, groups) = (GROUP * T::BYTES, &groups[..GROUP * T::BYTES * (S::BYTES / 4)]);
    let mut registers: Registers<S, T> = [Vector::splat(isa, T::from_bits(0)); _];
    // A group that fills only half a register shares it with the next.
    for (register, bytes) in registers.iter_mut().zip(groups.chunks_exact(width.max(S::BYTES))) {
        *register = largest(isa, bytes);
    }
    fold(registers, width.min(S::BYTES))
}

/// Like [`of_length`], for groups of `width` bytes. There may be fewer, and the last may be partial.
#[inline(always)]
fn of_any_length<S: Isa, T: Lane>(isa: S, mut groups: &[u8], width: usize) -> Vector<S, T> {
    let mut registers: Registers<S, T> = [Vector::splat(isa, T::from_bits(0)); _];
    for register in &mut registers[..S::BYTES / 4] {
        let len = width.min(groups.len());
        *register = match len {
            0 => break,
            // A short group is cut out of a whole register, wherever there is one to load.
            _ if len < S::BYTES => {
                let is_inside = Vector::iota(isa).signed().lt(len as i8);
                is_inside.keep(Vector::<S, u8>::load_partial(isa, groups)).cast::<T>().without_sign()
            }
            _ => largest(isa, &groups[..len]),
        };
        groups = &groups[len..];
    }
    fold(registers, S::BYTES)
}

/// Magnitudes whose maximum is that of `bytes`, which fill at least a register.
#[inline(always)]
fn largest<S: Isa, T: Lane>(isa: S, bytes: &[u8]) -> Vector<S, T> {
    // Taking an element twice does no harm, so the last register covers whatever the loops leave over.
    let mut best = magnitudes(isa, bytes, bytes.len() - S::BYTES);
    let mut pairs = bytes[..bytes.len() - 1].chunks_exact(2 * S::BYTES);
    for pair in &mut pairs {
        best = best.max(magnitudes::<S, T>(isa, pair, 0).max(magnitudes(isa, pair, S::BYTES)));
    }
    match pairs.remainder().get(..S::BYTES) {
        Some(single) => best.max(magnitudes(isa, single, 0)),
        None => best,
    }
}

#[inline(always)]
fn magnitudes<S: Isa, T: Lane>(isa: S, bytes: &[u8], offset: usize) -> Vector<S, T> {
    Vector::load(isa, bytes, offset).without_sign()
}

/// Brings each `pitch` bytes of the registers down to 32 bits.
#[inline(always)]
fn fold<S: Isa, T: Lane>(mut registers: Registers<S, T>, pitch: usize) -> Vector<S, T> {
    // Shuffles within each 16 bytes are the cheapest, so they go first, while there are the most registers. That
    // leaves four groups side by side, which is their order only if each register holds one.
    let (mut count, starts_within) = (pitch / 4, pitch == S::BYTES);
    for piece in [8, 4].into_iter().filter(|_| starts_within) {
        count /= 2;
        for index in 0..count {
            let (a, b) = (registers[2 * index], registers[2 * index + 1]);
            let [even, odd] = a.isa.unzip_mixed(a.reg, b.reg, piece);
            registers[index] = Vector::<S, T>::new(a.isa, even).max(Vector::new(a.isa, odd));
        }
    }
    for_each_piece::<S, u32>(
        #[inline(always)]
        |piece| {
            if piece < pitch && count > 1 {
                count /= 2;
                for index in 0..count {
                    registers[index] = registers[2 * index].fold_pieces(
                        registers[2 * index + 1],
                        piece,
                        #[inline(always)]
                        |a, b| a.max(b),
                    );
                }
            }
        },
    );
    registers[0]
}

/// The largest of the magnitudes in each 32 bits.
#[inline(always)]
fn widen<S: Isa, T: Lane, F: Format>(x: Vector<S, T>) -> Vector<S, u32> {
    let (isa, pairs) = (x.isa, x.cast::<u32>());
    match F::DTYPE {
        DType::BF16 => x.max((pairs << 16).cast()).cast::<u32>() & 0xFFFF_0000,
        DType::F16 => {
            let larger = (pairs & 0xFFFF).cast::<T>().max((pairs >> 16).cast());
            Vector::new(isa, isa.f16_to_f32(larger.narrow_mixed::<i16>(larger).unmix(2).reg)[0])
        }
        _ => pairs,
    }
}
