//! Dequantizing to 16 bits by looking codes up in a *palette*: what the codes 0 to 15 give under their scale.
//!
//! For 4-bit codes that is all. A wider float is one of the codes 8 to 15 times a power of two, or else below 16.
//! Doubling a product doubles its rounded value, so the rest of its exponent is added to the palette's.

use narrowcast_types::{Output, Specials, Storage};

use super::groups::Groups;
use crate::block::Block;
use crate::codecs::formats::{BF16, Format};
use crate::driver::{PlacedRun, Traffic, enter};
use crate::isa::Isa;
use crate::lane::Lane;
use crate::vector::Vector;

/// The low bytes of 256 palettes, and their high bytes.
pub type Planes = [[[u8; 16]; 256]; 2];

/// The palettes of a run.
#[derive(Clone, Copy, Debug)]
pub struct Keys<'a> {
    /// All that there are to choose from.
    pub planes: &'a Planes,
    /// Which of them each group takes.
    pub keys: &'a [u8],
    /// Elements in a group. With more than one key, it is a power of two from 16 up.
    pub group: usize,
}

/// Dequantizes `count` codes. For those of over four bits, the palettes are bf16 under [moderate] scales.
///
/// [moderate]: super::is_moderate
pub type PaletteKernel = fn((&[u8], Storage), (Output<'_>, Storage), usize, &Keys<'_>, &Traffic);

pub fn dequantize<S: Isa, F: Format>(
    src: (&[u8], Storage),
    dst: (Output<'_>, Storage),
    count: usize,
    &Keys { planes, keys, group }: &Keys<'_>,
    traffic: &Traffic,
) {
    enter(
        #[inline(always)]
        move |isa: S| {
            let keys = Groups::new(keys, group, count);
            PlacedRun::new(isa, [F::BITS, 16], src, dst, count, traffic).map(
                #[inline(always)]
                |codes: Block<S, u8>, place| {
                    // A shuffle looks each 16 bytes up in a table of their own, so each can have another scale.
                    let palettes = u16::array(
                        #[inline(always)]
                        |plane| {
                            isa.join_16s(
                                #[inline(always)]
                                |piece| &planes[plane][usize::from(keys.of(place, 16 * piece))],
                            )
                        },
                    );
                    let words = isa.unmix_zipped(products::<S, F>(codes.get(0), palettes));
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
    if F::BITS == 4 {
        return isa.zip_mixed(code.lookup_in(low).reg, code.lookup_in(high).reg, 1);
    }
    let magnitude = code & (format.sign() as u8 - 1);
    let entry = magnitude.min((code & 7) | 8);
    let sign = (code << (8 - F::BITS)) & 0x80;
    let (mut low, mut high, mut rest) =
        (entry.lookup_in(low), entry.lookup_in(high) ^ sign, magnitude - entry);
    if format.specials == Specials::TopIsNan {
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
