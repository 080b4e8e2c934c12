//! The first half of dequantizing, which is compiled for each format: from blocks to plain lists of their parts.

use core::mem::MaybeUninit;

use narrowcast_simd::block::Block;
use narrowcast_simd::codecs::wide_float::F16ToF32;
use narrowcast_simd::codecs::{Attributes, Step};
use narrowcast_simd::compile::unrolled;
use narrowcast_simd::driver::{Reader, enter};
use narrowcast_simd::isa::{Isa, MAX_BYTES};
use narrowcast_simd::vector::Vector;
use narrowcast_types::gguf::{Codebook, Coding, GgufFormat, Layout, Scale};

use crate::Format;
use crate::arithmetic::{half_of_e4m3, negated, power_of_two, to_float};
use crate::codes::{numbers, sixteen_codes};

/// The most sub-blocks that are unpacked at a time.
const SUBS: usize = Unpacked::LEN / 16;
/// The pieces of 16 bytes in the widest register.
const PIECES: usize = MAX_BYTES / 16;

/// The parts of some blocks. Each element is its code times its sub-block's scale, less what that subtracts.
#[repr(C, align(64))]
pub struct Unpacked {
    pub(crate) codes: [u8; Self::LEN],
    /// The scale of each sub-block, and what it subtracts.
    pub(crate) factors: [[f32; SUBS]; 2],
    /// Each sub-block's copy of the bits of its block's scale, and of its minimum.
    stored: [[u16; SUBS]; 2],
    multipliers: [[u8; SUBS]; 2],
}

impl Unpacked {
    /// The most elements. Few are enough, and while they are unpacked the stores of those before go on to memory.
    pub const LEN: usize = 2048;
}

impl Default for Unpacked {
    #[inline]
    fn default() -> Self {
        Self { codes: [0; _], factors: [[0.0; _]; _], stored: [[0; _]; _], multipliers: [[0; _]; _] }
    }
}

pub fn unpack<S: Isa, F: Format>(src: &[u8], parts: &mut Unpacked, reader: Reader) -> bool {
    enter(
        #[inline(always)]
        move |isa: S| {
            let layout = F::LAYOUT;
            reader.fetch(src.as_ptr().wrapping_add(src.len()), src.len());
            match layout.coding {
                Coding::Codebook(book) => look_up_codes(isa, (layout, book), src, &mut parts.codes),
                _ => read_codes(isa, layout, src, &mut parts.codes),
            }
            for (index, block) in src.chunks_exact(layout.bytes).enumerate().take(Unpacked::LEN / layout.len)
            {
                gather_factors(layout, block, index * layout.subs(), parts);
            }
            multiply_factors(isa, layout, src.len() / layout.bytes * layout.subs(), parts)
        },
    )
}

#[inline(always)]
fn read_codes<S: Isa>(isa: S, layout: &Layout, src: &[u8], codes: &mut [u8; Unpacked::LEN]) {
    let pieces = S::BYTES / 16;
    let mut padded = MaybeUninit::uninit();
    for (blocks, codes) in src.chunks(pieces * layout.bytes).zip(codes.chunks_exact_mut(pieces * layout.len))
    {
        // With a length that is known, no load needs a check.
        let blocks =
            &if blocks.len() == pieces * layout.bytes { blocks } else { padded.write(with_zeros(blocks)) }
                [..pieces * layout.bytes];
        unrolled::<16>(
            layout.len / 16,
            #[inline(always)]
            |index| {
                let numbers = numbers(layout, sixteen_codes(isa, layout, blocks, 16 * index));
                for (piece, numbers) in numbers.bytes().chunks_exact(16).enumerate() {
                    codes[piece * layout.len + 16 * index..][..16].copy_from_slice(numbers);
                }
            },
        );
    }
}

/// No shuffle reaches across a codebook, and a gather is no faster than these loads.
#[inline(always)]
fn look_up_codes<S: Isa>(
    isa: S,
    (layout, book): (&Layout, &Codebook),
    src: &[u8],
    codes: &mut [u8; Unpacked::LEN],
) {
    for (block, codes) in src.chunks_exact(layout.bytes).zip(codes.as_chunks_mut::<256>().0) {
        for (run, codes) in codes.as_chunks_mut::<32>().0.iter_mut().enumerate() {
            unrolled::<4>(
                4,
                #[inline(always)]
                |index| {
                    codes.as_chunks_mut().0[index] = book.eight_codes(block, 4 * run + index).to_le_bytes()
                },
            );
        }
    }
    // In a pass of its own, no load of a register waits for the narrow stores that fill it.
    for codes in codes.chunks_exact_mut(S::BYTES).take(src.len() / layout.bytes * layout.len / S::BYTES) {
        let numbers = numbers(layout, Vector::load(isa, codes, 0));
        codes.copy_from_slice(numbers.bytes());
    }
}

/// Room for a block of Q8_K, the largest, in each piece.
#[cold]
fn with_zeros(blocks: &[u8]) -> [u8; PIECES * GgufFormat::Q8_K.block_bytes()] {
    let mut padded = [0; _];
    padded[..blocks.len()].copy_from_slice(blocks);
    padded
}

/// Copies the bits of a block's scale and minimum, and their multipliers, to its sub-blocks from `first` on.
#[inline(always)]
fn gather_factors(layout: &Layout, block: &[u8], first: usize, parts: &mut Unpacked) {
    let (subs, half) =
        (layout.subs(), |offset: usize| bytemuck::pod_read_unaligned::<u16>(&block[offset..offset + 2]));
    let scales = &mut parts.stored[0][first..first + subs];
    match layout.scale {
        Scale::Half(_) | Scale::Nibbles(_) => scales.fill(layout.half_scale(block)),
        // Its low half takes the place of the minimum.
        Scale::Single => (scales[0], parts.stored[1][first]) = (half(2), half(0)),
        Scale::None => panic!("it has no factors"),
        Scale::PowerOfTwo => scales.fill(block[0].into()),
        Scale::E4M3 => scales.iter_mut().zip(block).for_each(|(scale, &byte)| *scale = byte.into()),
    }
    if let Some(offset) = layout.minimum {
        parts.stored[1][first..first + subs].fill(half(offset));
    }
    if let Coding::Codebook(book) = layout.coding {
        let multipliers = &mut parts.multipliers[0][first..first + subs];
        unrolled::<16>(
            subs,
            #[inline(always)]
            |sub| multipliers[sub] = book.multiplier(block, sub),
        );
    }
    let Some(items) = &layout.multipliers else { return };
    // The multipliers are put together four at a time, as the bytes of a word.
    let mut words = [0u32; 8];
    unrolled::<6>(
        items.fields.len(),
        #[inline(always)]
        |place| {
            let field = &items.fields[place];
            for index in (0..field.count / 4).map(|index| 4 * index) {
                let byte = |index: usize| block[field.position(index) / 8] >> (field.position(index) % 8);
                let four = if field.span == 1 {
                    u32::from_le_bytes([byte(index), byte(index + 1), byte(index + 2), byte(index + 3)])
                } else {
                    bytemuck::pod_read_unaligned::<u32>(&block[field.position(index) / 8..][..4])
                        >> (field.position(index) % 8)
                };
                words[(field.first + index) / 4] |=
                    (four & (0x0101_0101 * ((1 << field.bits) - 1))) << field.low_bit;
            }
        },
    );
    let bytes: &[u8] = bytemuck::cast_slice(&words);
    parts.multipliers[0][first..first + subs].copy_from_slice(&bytes[..subs]);
    if layout.minimum.is_some() {
        parts.multipliers[1][first..first + subs].copy_from_slice(&bytes[subs..2 * subs]);
    }
}

/// Works out the factors of the first `count` sub-blocks, and says whether they are finite.
#[inline(always)]
fn multiply_factors<S: Isa>(isa: S, layout: &Layout, count: usize, parts: &mut Unpacked) -> bool {
    let mut largest = Vector::splat(isa, 0i32);
    for part in 0..1 + usize::from(layout.minimum.is_some()) {
        // What an earlier and longer call left behind must not count.
        parts.stored[part][count..count.next_multiple_of(S::BYTES)].fill(0);
        for start in (0..count).step_by(S::BYTES) {
            let stored = Block::<S, u16>::load(isa, bytemuck::cast_slice(&parts.stored[part][start..]));
            let numbers = Vector::<S, u8>::load(isa, &parts.multipliers[part], start);
            let bias = layout.multipliers.map_or(0, |items| items.bias()) as u8;
            let multipliers = Block::from(numbers - bias).cast::<i8>().resize::<i32>();
            let (halves, bytes) = (F16ToF32::apply(stored, Attributes::default()), stored.resize::<i32>());
            let out: &mut [u8] = bytemuck::cast_slice_mut(&mut parts.factors[part][start..start + S::BYTES]);
            for (index, out) in out.chunks_exact_mut(S::BYTES).enumerate() {
                let factor = match (layout.scale, layout.coding) {
                    (Scale::PowerOfTwo, _) => power_of_two(bytes.get(index)),
                    (Scale::E4M3, _) => half_of_e4m3(bytes.get(index)),
                    (Scale::Single, _) => {
                        let low = Block::<S, u16>::load(isa, bytemuck::cast_slice(&parts.stored[1][start..]));
                        ((bytes.get(index) << 16) | low.resize::<i32>().get(index)).cast()
                    }
                    (_, Coding::Codebook(book)) => {
                        halves.get(index) * to_float(multipliers.get(index)) * book.unit
                    }
                    _ if layout.multipliers.is_some() => halves.get(index) * to_float(multipliers.get(index)),
                    _ if part == 1 => negated(halves.get(index)),
                    _ => halves.get(index),
                };
                largest = largest.max(factor.without_sign().signed());
                out.copy_from_slice(factor.bytes());
            }
        }
    }
    largest.lt(f32::INFINITY.to_bits() as i32).all()
}
