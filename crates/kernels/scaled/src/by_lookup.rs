//! Dequantizing to 16 bits by looking codes up in a table of what the codes 0 to 15 give under their scale.
//!
//! For 4-bit codes that is all. A wider float is one of the codes 8 to 15 times a power of two, or else below 16.
//! Doubling a product doubles its rounded value, so the rest of its exponent is added to the table's.

use narrowcast_simd::block::Block;
use narrowcast_simd::byte_table;
use narrowcast_simd::codecs::Step;
use narrowcast_simd::codecs::decode::Decode;
use narrowcast_simd::codecs::formats::{BF16, Format};
use narrowcast_simd::codecs::width::{Bits, InputOf};
use narrowcast_simd::driver::{Groups, IndexedRun, Traffic, enter};
use narrowcast_simd::isa::{Isa, MAX_BYTES};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{DType, Encoding, Factors, Run, Specials};

use crate::steps::{Dequantize, Operands, ScaledStep, Unchanged};

/// The low bytes of 256 tables, and their high bytes.
pub type Planes = [[[u8; 16]; 256]; 2];

/// The tables of a run.
#[derive(Clone, Copy, Debug)]
pub struct Keys<'a> {
    /// All that there are to choose from.
    pub planes: &'a Planes,
    /// Which of them each group takes.
    pub keys: &'a [u8],
    /// Elements in a group. With more than one key, it is a power of two that the kernel was chosen for.
    pub group: usize,
}

/// Dequantizes a run of codes. For those of over four bits, the tables are bf16 under [moderate] scales.
///
/// [moderate]: crate::is_moderate
pub type LookupKernel = for<'o> fn(Run<'_, 'o>, &Keys<'_>, &Traffic<'o>);

/// Makes the tables of the keys from 0 on, one for each of the factors. It takes the values of the codes 0 to 15.
pub type TablesKernel = fn(&[f32; 16], &Factors<'_>, &mut Planes);

/// `N` rounds f32 to 16 bits. The steps are the general kernel's, so the bits are too.
pub fn tables<S: Isa, N: Step<Out = u16>>(
    values: &[f32; 16],
    &Factors { scales, zeros, .. }: &Factors<'_>,
    planes: &mut Planes,
) {
    enter(
        #[inline(always)]
        move |isa: S| {
            // Each 16 bytes make a table of their own, so nothing has to cross between them.
            let quarters: &[[u8; 16]; 4] = bytemuck::cast_ref(values);
            let values = Block::from_fn(
                #[inline(always)]
                |quarter| Vector::new(isa, isa.splat_16(&quarters[quarter])),
            );
            let [low, high] =
                planes.each_mut().map(|plane| plane.as_flattened_mut().chunks_exact_mut(S::BYTES));
            for (first, (low, high)) in (0..scales.len()).step_by(S::BYTES / 16).zip(low.zip(high)) {
                let zeros = zeros.map(
                    #[inline(always)]
                    |zeros| spread(isa, &zeros[first..]),
                );
                let operands = Operands { scales: spread(isa, &scales[first..]), zeros };
                let products = Dequantize::<Unchanged, N>::scale(values, operands, DType::F32);
                let rounded = Dequantize::<Unchanged, N>::finish(products, Encoding::BLOCKS, DType::F32);
                // Shuffles look up bytes, so the low bytes of the values go to one plane and the high bytes to another.
                let [front, back] = [isa.mix(rounded.get(0).reg, 2), isa.mix(rounded.get(1).reg, 2)];
                let bytes = isa.unzip_mixed(front, back, 1);
                low.copy_from_slice(bytemuck::bytes_of(&bytes[0]));
                high.copy_from_slice(bytemuck::bytes_of(&bytes[1]));
            }
        },
    );
}

/// One of the `factors` for each 16 bytes of every register.
#[inline(always)]
fn spread<S: Isa>(isa: S, factors: &[f32]) -> Block<S, f32> {
    const PLACES: [u8; MAX_BYTES] = byte_table!(MAX_BYTES, |byte| (byte / 16 * 4 + byte % 4) as u8);
    let factors = Vector::load_partial(isa, bytemuck::cast_slice(factors)).shuffle::<u32>(&PLACES).cast();
    Block::from_fn(|_| factors)
}

/// For groups that are multiples of `GRAIN` elements, or a single one.
pub fn dequantize<'o, S: Isa, F: Format, const GRAIN: usize>(
    run: Run<'_, 'o>,
    &Keys { planes, keys, group }: &Keys<'_>,
    traffic: &Traffic<'o>,
) {
    enter(
        #[inline(always)]
        move |isa: S| {
            IndexedRun::<S, InputOf<Decode<F, BF16, u16>>, Bits<u16, 16>>::new(isa, run, traffic)
                .map_groups_in_pairs(
                    Groups::new([keys], group),
                    #[inline(always)]
                    |codes: Block<S, u8>, keys| {
                        // A shuffle looks each 16 bytes up in a table of their own, so each can have another scale.
                        let tables = u16::array(
                            #[inline(always)]
                            |plane| {
                                isa.join_16s(
                                    #[inline(always)]
                                    |piece| {
                                        &planes[plane][usize::from(keys.of(0, 16 * piece / GRAIN * GRAIN))]
                                    },
                                )
                            },
                        );
                        let words = match codes.mixed() {
                            // Zipping undoes that mixing, which does no harm under a single table.
                            (codes, 2) if S::BYTES <= GRAIN => products::<S, F>(codes, tables),
                            _ => isa.unmix_zipped(products::<S, F>(codes.get(0), tables)),
                        };
                        Block::<S, u16>::from_fn(|index| Vector::new(isa, words[index]))
                    },
                );
        },
    );
}

/// The result is zipped, and so mixed.
#[inline(always)]
fn products<S: Isa, F: Format>(code: Vector<S, u8>, [low, high]: [S::Reg; 2]) -> [S::Reg; 2] {
    let (isa, format) = (code.isa, F::FLOAT);
    if const { F::BITS == 4 } {
        return isa.zip_mixed(code.lookup_in(low).reg, code.lookup_in(high).reg, 1);
    }
    let magnitude = code & (format.sign() as u8 - 1);
    let entry = magnitude.min((code & 7) | 8);
    let sign = (code << (8 - F::BITS)) & 0x80;
    let (mut low, mut high, mut rest) =
        (entry.lookup_in(low), entry.lookup_in(high) ^ sign, magnitude - entry);
    if format.specials == Specials::TopIsNan && !magnitude.signed().lt(format.nan() as i8).all() {
        let is_nan = magnitude.eq(format.nan() as u8);
        let [nan_low, nan_high] = (BF16::FLOAT.nan() as u16).to_le_bytes();
        (low, high, rest) =
            (is_nan.select(nan_low, low), is_nan.select(nan_high, high), is_nan.select(0, rest));
    }
    let (products, rests) = (isa.zip_mixed(low.reg, high.reg, 1), isa.zip_mixed(rest.reg, isa.splat(0u8), 1));
    u16::array(
        #[inline(always)]
        |half| {
            let exponent =
                Vector::<S, u16>::new(isa, rests[half]) << (BF16::FLOAT.mantissa_bits - format.mantissa_bits);
            (exponent + Vector::new(isa, products[half])).reg
        },
    )
}
