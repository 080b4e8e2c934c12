//! From codes and their scales back to values, for groups with no zero points.

use narrowcast_simd::block::Block;
use narrowcast_simd::codecs::decode::{Decode, widened};
use narrowcast_simd::codecs::formats::BF16;
use narrowcast_simd::codecs::numeric::IntToFloat;
use narrowcast_simd::codecs::wide_float::{F32ToBf16, lower_to_bf16, zip_as_bf16};
use narrowcast_simd::codecs::width::{Bits, InputOf, OutputOf};
use narrowcast_simd::codecs::{Attributes, Step};
use narrowcast_simd::driver::{Groups, IndexedRun, Scratch, Traffic, enter};
use narrowcast_simd::isa::{Isa, MAX_BYTES};
use narrowcast_simd::lane::{Lane, pow2};
use narrowcast_simd::vector::Vector;
use narrowcast_simd::{byte_table, format_of};
use narrowcast_types::{DType, Encoding, Factors, Kind, Run, Specials};

use super::SINGLE;
use crate::is_moderate;
use crate::steps::{PLAIN_NAN, replace_nan};

/// Widens codes by `W`, multiplies, and rounds by `N`. It is a [`ScaledKernel`](crate::ScaledKernel) for groups of
/// 16 or more.
pub fn decode<'o, S: Isa, W: Step, N: Step>(
    mut run: Run<'_, 'o>,
    factors: &Factors<'_>,
    _: Encoding,
    traffic: &Traffic<'o>,
) {
    enter(
        #[inline(always)]
        |isa: S| {
            let (Factors { scales, group, .. }, run) = (*factors, run.take());
            let has_nan_codes = matches!(Kind::of(run.from.dtype()), Kind::Float(format) if format.specials != Specials::AllFinite);
            let may_give_nan =
                has_nan_codes || !scales.iter().fold(true, |all, scale| all & scale.is_finite());
            IndexedRun::<S, InputOf<W>, OutputOf<N>>::new(isa, run, traffic).map_groups(
                Groups::new([scales], group),
                #[inline(always)]
                |codes, scales| {
                    let codes = W::apply(codes, Attributes::default()).cast::<f32>();
                    let mut values = Block::from_fn(
                        #[inline(always)]
                        |register| {
                            codes.get(register) * Vector::splat(isa, scales.of(0, register * S::BYTES / 4))
                        },
                    );
                    if may_give_nan {
                        values = replace_nan(values, PLAIN_NAN);
                    }
                    N::apply(values.cast(), Attributes::default())
                },
            );
        },
    );
}

/// [`decode`] from int8 to bf16. Under moderate scales, and in groups of 32 or more, it takes a third fewer instructions.
pub fn bytes_to_bf16<'o, S: Isa>(
    mut run: Run<'_, 'o>,
    factors: &Factors<'_>,
    encoding: Encoding,
    traffic: &Traffic<'o>,
) {
    let Factors { scales, group, .. } = *factors;
    if group < 32 || !scales.iter().fold(true, |all, scale| all & is_moderate(*scale)) {
        return decode::<S, IntToFloat<i8, f32>, F32ToBf16<false>>(run, factors, encoding, traffic);
    }
    enter(
        #[inline(always)]
        |isa: S| {
            IndexedRun::<S, Bits<i8, 8>, Bits<u16, 16>>::new(isa, run.take(), traffic).map_groups_in_pairs(
                Groups::new([scales], group),
                #[inline(always)]
                |codes, scales| {
                    let codes = codes.resize::<i16>();
                    Block::from_fn(
                        #[inline(always)]
                        |register| {
                            let (pairs, scale) = (
                                codes.get(register).cast::<u32>(),
                                scales.of(0, register * S::BYTES / 64 * 32),
                            );
                            // At the top of its lane, a code is raised as the rounding wants it.
                            let [even, odd] = [
                                isa.i32_to_f32((pairs << 16).reg),
                                isa.i32_to_f32((pairs & 0xFFFF_0000).reg),
                            ];
                            zip_as_bf16(
                                lower_to_bf16(Vector::new(isa, even) * scale),
                                lower_to_bf16(Vector::new(isa, odd) * scale),
                            )
                        },
                    )
                },
            );
        },
    );
}

/// Whether [`nibbles_to_bf16`] makes its own tables for such groups. Each block must lie within one.
pub const fn suits_own_tables(group: usize) -> bool {
    group >= MAX_BYTES
}

/// [`decode`] from int4 to bf16. It works out the eight magnitudes that a scale gives, and looks the codes up in those.
/// Making the tables beforehand would leave memory idle for a fifth of the time.
pub fn nibbles_to_bf16<'o, S: Isa>(
    mut run: Run<'_, 'o>,
    factors: &Factors<'_>,
    encoding: Encoding,
    traffic: &Traffic<'o>,
) {
    /// Where the low byte of each code's magnitude lies. A shuffle gives 0 for the first.
    const LOW: [u8; 16] = [0x80, 0, 2, 4, 6, 8, 10, 12, 14, 12, 10, 8, 6, 4, 2, 0];
    /// Likewise the high byte, of which zero keeps only the sign. The codes from 8 on are negative.
    const HIGH: [u8; 16] = byte_table!(16, |code| LOW[code] % 16 + 1);
    const KEPT: [u8; 16] = byte_table!(16, |code| if code == 0 { 0x80 } else { 0xFF });
    const SIGNS: [u8; 16] = byte_table!(16, |code| if code < 8 { 0 } else { 0x80 });
    let Factors { scales, group, .. } = *factors;
    if !suits_own_tables(group) || !scales.iter().fold(true, |all, scale| all & scale.is_finite()) {
        return decode::<S, Decode<format_of!(I4), BF16, u32>, F32ToBf16<false>>(
            run, factors, encoding, traffic,
        );
    }
    enter(
        #[inline(always)]
        |isa: S| {
            // Seeing through the indices, LLVM takes several shuffles for one.
            let [low, high, kept, signs] = u32::array(
                #[inline(always)]
                |index| Vector::<S, u8>::new(isa, isa.splat_16(&[LOW, HIGH, KEPT, SIGNS][index])).opaque(),
            );
            IndexedRun::<S, Bits<u8, 4>, Bits<u16, 16>>::new(isa, run.take(), traffic).map_groups_in_pairs(
                Groups::new([scales], group),
                #[inline(always)]
                |codes, scales| {
                    let [front, back] = u16::array(
                        #[inline(always)]
                        |half| {
                            let numbers = [[1f32, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]][half];
                            Vector::<S, f32>::new(isa, isa.splat_16(&bytemuck::cast(numbers)))
                                * scales.of(0, 0)
                        },
                    );
                    let [dropped, whole] = front.unsigned().halves_mixed(back.unsigned());
                    let magnitudes = whole.rounded(dropped).reg;
                    let (low, high) =
                        (low.lookup_in(magnitudes), (high.lookup_in(magnitudes) & kept) ^ signs);
                    let codes = codes.get(0);
                    let words = isa.zip_mixed(codes.lookup_in(low.reg).reg, codes.lookup_in(high.reg).reg, 1);
                    let words = isa.unmix_zipped(words);
                    Block::from_fn(|index| Vector::new(isa, words[index]))
                },
            );
        },
    );
}

/// The first of some stored scales as f32, as many as fit. Those of E4M3FN are multiplied by `tensor_scale`.
///
/// It takes one at a time, because a short call has too few to fill a register.
#[inline(always)]
pub fn widen_scales<'s>(
    stored: &[u8],
    dtype: DType,
    tensor_scale: f32,
    scratch: &'s mut Scratch,
) -> &'s [f32] {
    static E4M3FN: [f32; 256] = {
        let (mut values, mut code) = ([0.0; 256], 0);
        while code < values.len() {
            values[code] = f32::from_bits(widened(code as u64, DType::F8E4M3Fn, SINGLE) as u32);
            code += 1;
        }
        values
    };
    let halves = stored.as_chunks().0.iter().map(|&bytes| u16::from_le_bytes(bytes));
    match dtype {
        DType::F8E8M0 => scratch.collect(stored.iter().map(|&code| match code {
            0 => pow2(-127) as f32,
            0xFF => PLAIN_NAN,
            field => f32::from_bits(u32::from(field) << SINGLE.mantissa_bits),
        })),
        DType::F8E4M3Fn => {
            scratch.collect(stored.iter().map(|&code| E4M3FN[usize::from(code)] * tensor_scale))
        }
        DType::BF16 => scratch.collect(halves.map(|code| f32::from_bits(u32::from(code) << 16))),
        DType::F16 => scratch
            .collect(halves.map(|code| f32::from_bits(widened(code.into(), DType::F16, SINGLE) as u32))),
        _ => scratch.collect(stored.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes))),
    }
}
