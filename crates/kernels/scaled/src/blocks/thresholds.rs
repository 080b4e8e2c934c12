//! From bf16 to E2M1 under scales of one byte, with no division, in [`Planes`] of bytes.
//!
//! A *threshold* is the last bf16 that gets some code. A scale has seven, which true division finds once for a whole
//! run, and a value's code is the number of them that lie below it. No binade holds more than two. So an exponent
//! looks up the code at the start of its binade and those two thresholds, and the significand is compared with them.

use core::ops::Range;

use narrowcast_simd::block::Block;
use narrowcast_simd::codecs::planes::Planes;
use narrowcast_simd::codecs::width::Bits;
use narrowcast_simd::driver::{Groups, IndexedRun, Scratch, Traffic, enter};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{DType, Run};

use super::widen_scales;
use crate::is_moderate;

/// Halfway between each two values of E2M1. A tie goes down after an even code.
const MIDPOINTS: [f32; 7] = [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0];
/// Those span at most six binades. One more row stands for all below them, and one for all above.
const ROWS: u8 = 8;

/// Like a [`CodesKernel`](super::CodesKernel), and it also takes the stored scales.
pub type ThresholdsKernel =
    for<'o> fn(&mut Run<'_, 'o>, (&[f32], &[u8]), &mut Thresholds, &Traffic<'o>) -> bool;

/// One scale's rows, in the 16 bytes that a shuffle can look up.
///
/// The first half has each row's code, and then the exponent of the first row. The second has the significand of each
/// row's even threshold, and then of its odd one. As signed bytes significands are negative, so none lies above a 0.
type Table = [[u8; 16]; 2];

/// The tables of the stored scales that have been met so far.
pub struct Thresholds {
    tables: [Table; 256],
    known: Range<usize>,
    stored: DType,
    tensor_scale: f32,
}

impl Thresholds {
    /// `tensor_scale` is 1 where there is none.
    #[inline]
    pub fn new(stored: DType, tensor_scale: f32) -> Self {
        Self { tables: [[[0; _]; _]; _], known: 0..0, stored, tensor_scale }
    }

    /// Makes the tables of all stored scales between these and the known ones.
    #[cold]
    fn learn(&mut self, mut keys: Range<usize>) {
        if !self.known.is_empty() {
            keys = keys.start.min(self.known.start)..keys.end.max(self.known.end);
        }
        for key in keys.clone().filter(|key| !self.known.contains(key)) {
            let scale = widen_scales(&[key as u8], self.stored, self.tensor_scale, &mut Scratch::new())[0];
            // Only a block of zeros meets any other scale here, and a table of zeros is right for it.
            if is_moderate(scale) {
                self.tables[key] = table(scale);
            }
        }
        self.known = keys;
    }
}

fn table(scale: f32) -> Table {
    let thresholds: [_; 7] = core::array::from_fn(|code| {
        let is_beyond = |bits: u32| {
            let quotient = f32::from_bits(bits << 16) / scale;
            quotient > MIDPOINTS[code] || (quotient == MIDPOINTS[code] && code % 2 == 1)
        };
        let mut bits = ((MIDPOINTS[code] * scale).to_bits() >> 16) + 1;
        while is_beyond(bits) {
            bits -= 1;
        }
        ((bits >> 7) as u8, bits as u8 | 0x80)
    });
    let (first, rows, mut table) = (thresholds[0].0 - 1, usize::from(ROWS), [[0; 16]; 2]);
    table[0][rows] = first;
    for (code, (exponent, significand)) in thresholds.into_iter().enumerate() {
        let row = usize::from(exponent - first);
        table[0][row + 1..rows].fill(code as u8 + 1);
        table[1][code % 2 * rows + row] = significand;
    }
    table
}

/// For groups of `GROUP` elements.
pub fn encode<'o, S: Isa, const GROUP: usize>(
    run: &mut Run<'_, 'o>,
    (scales, keys): (&[f32], &[u8]),
    thresholds: &mut Thresholds,
    traffic: &Traffic<'o>,
) -> bool {
    enter(
        #[inline(always)]
        move |isa: S| {
            if !scales.iter().fold(true, |all, &scale| all & is_moderate(scale)) {
                return false;
            }
            let (low, high) =
                keys.iter().fold((u8::MAX, 0), |(low, high), &key| (key.min(low), key.max(high)));
            if !(thresholds.known.contains(&low.into()) && thresholds.known.contains(&high.into())) {
                thresholds.learn(low.into()..usize::from(high) + 1);
            }
            let tables = &thresholds.tables;
            IndexedRun::<S, Bits<u16, 16>, Bits<u8, 4>>::new(isa, run.take(), traffic).map_groups_in_pairs(
                Groups::new([keys], GROUP),
                #[inline(always)]
                |x: Block<S, u16>, keys| {
                    let table = u16::array(
                        #[inline(always)]
                        |half| {
                            isa.join_16s(
                                #[inline(always)]
                                |piece| &tables[usize::from(keys.of(0, 16 * piece / GROUP * GROUP))][half],
                            )
                        },
                    );
                    if const { S::BYTES <= GROUP } {
                        return x.mix_pairs(
                            #[inline(always)]
                            |a, b| codes(Planes::new(a.halves_mixed(b)), table),
                        );
                    }
                    // Each 16 bytes have a table of their own, so they must not hold parts of two groups.
                    let [low, high] = x.get(0).halves_mixed(x.get(1));
                    codes(Planes::new([low.unmix(2), high.unmix(2)]), table).into()
                },
            );
            true
        },
    )
}

#[inline(always)]
fn codes<S: Isa>(x: Planes<S>, [starts, thresholds]: [S::Reg; 2]) -> Vector<S, u8> {
    // Knowing the index, LLVM takes two slower shuffles for this one.
    let first = Vector::splat(x.signs.isa, ROWS).opaque().lookup_in(starts);
    let row = x.exponents.saturating_sub(first).min(ROWS - 1);
    let mut code = row.lookup_in(starts);
    for row in [row, row + ROWS] {
        code = code.increment_where(x.significands.signed().gt(row.lookup_in(thresholds).signed()));
    }
    code | ((x.signs & 0x80) >> 4)
}
