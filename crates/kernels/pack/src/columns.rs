//! Along any other axis. Neighbouring columns go side by side in lanes of the words' type `T`, and all shift alike.
//!
//! A load may reach into the next row. Those lanes are not stored.

use narrowcast_simd::block::Block;
use narrowcast_simd::compile::{specialised, unrolled};
use narrowcast_simd::driver::{Appender, Traffic, enter};
use narrowcast_simd::isa::{Isa, MAX_BYTES, prefetch_lines};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{Output, Packing, Slab};

use crate::ends::{Tile, are_below, at_least, emit, for_rows};

/// Columns at a time. They share the setting up of each shift.
const STEP: usize = 2 * MAX_BYTES;

pub fn pack<'o, S: Isa, T: Lane>(
    packing: &Packing,
    slab: Slab,
    src: &[u8],
    mut dst: Output<'o>,
    traffic: &Traffic<'o>,
) -> bool {
    let (Slab { codes, inner }, width, bits) = (slab, packing.width, T::BITS as usize);
    let (is_far, cached) = (traffic.is_far(), &traffic.with_cached_output());
    let traffic = for_rows(inner * T::BYTES, traffic, cached);
    enter(
        #[inline(always)]
        move |isa: S| {
            let (Tile(words), spare, mut highest) =
                (&mut Tile([0; 4 * STEP]), &mut [0; STEP], Vector::splat(isa, 0u8));
            for (start, bit) in (0..src.len())
                .step_by(codes * inner)
                .flat_map(|start| (0..codes * width).step_by(bits).map(move |bit| (start, bit)))
            {
                let rows = bit / width..codes.min((bit + bits).div_ceil(width));
                for column in (0..inner).step_by(STEP) {
                    words[..T::BYTES * STEP].fill(0);
                    for row in rows.clone() {
                        let own = at_least(&src[start + row * inner + column..], STEP, spare);
                        if is_far {
                            // The next word's rows. No hardware follows so many streams.
                            prefetch_lines(own.as_ptr().wrapping_add(rows.len() * inner), STEP);
                        }
                        let [up, down] = [(row * width).saturating_sub(bit), bit.saturating_sub(row * width)];
                        for (own, words) in
                            own.chunks_exact(S::BYTES).zip(words.chunks_exact_mut(T::BYTES * S::BYTES))
                        {
                            let own = Vector::load(isa, own, 0);
                            highest = highest.max(own);
                            let wide =
                                Block::from(if down > 0 { own >> down as u32 } else { own }).resize::<T>();
                            for (index, words) in words.chunks_exact_mut(S::BYTES).enumerate() {
                                let joined =
                                    Vector::<S, T>::load(isa, words, 0) | (wide.get(index) << up as u32);
                                words.copy_from_slice(joined.bytes());
                            }
                        }
                    }
                    emit(isa, words, T::BYTES * STEP.min(inner - column), &mut dst, traffic);
                }
            }
            are_below(highest, packing.radix)
        },
    )
}

pub fn unpack<'o, S: Isa, T: Lane>(
    packing: &Packing,
    slab: Slab,
    src: &[u8],
    mut dst: Output<'o>,
    traffic: &Traffic<'o>,
) -> bool {
    let (Slab { codes, inner }, [_, slab_bytes]) = (slab, packing.bytes(slab));
    let (width, bits, row_bytes) = (packing.width, T::BITS as usize, inner * T::BYTES);
    let (is_far, cached) = (traffic.is_far(), &traffic.with_cached_output());
    let (traffic, mask) = (for_rows(inner, traffic, cached), T::from_bits(packing.radix - 1));
    enter(
        #[inline(always)]
        move |isa: S| {
            let (Tile(last), [for_low, for_high]) = (&mut Tile([0; STEP]), &mut [[0; 4 * STEP]; 2]);
            for (start, bit) in (0..src.len())
                .step_by(slab_bytes)
                .flat_map(|start| (0..codes).map(move |row| (start, row * width)))
            {
                let (first, shift) = (start + bit / bits * row_bytes, bit % bits);
                let mut out = Appender::new(isa, dst.take_front(inner), traffic);
                // Only a code that starts near the end of a word goes on in the next.
                specialised(
                    shift + width > bits,
                    #[inline(always)]
                    |goes_on| {
                        for column in (0..inner).step_by(STEP) {
                            let (offset, len) = (first + column * T::BYTES, STEP * T::BYTES);
                            let low = at_least(&src[offset..], len, for_low);
                            let high = goes_on.then(
                                #[inline(always)]
                                || at_least(&src[offset + row_bytes..], len, for_high),
                            );
                            if is_far {
                                // The rows of codes that share these words each fetch a part of the next.
                                let ahead = low.as_ptr().wrapping_add(row_bytes.max(2048));
                                prefetch_lines(ahead.wrapping_add(shift * len / bits), width * len / bits);
                            }
                            let Tile(codes) = &mut Tile([0; STEP]);
                            cut::<S, T>(isa, (low, high), shift as u32, mask, codes);
                            if column + STEP <= inner {
                                out.extend(bytemuck::cast_slice(codes));
                            } else {
                                *last = *codes;
                            }
                        }
                    },
                );
                emit(isa, last, inner % STEP, &mut out.into_rest(), traffic);
            }
            true
        },
    )
}

/// The codes that start at bit `shift` of the words `low`.
#[inline(always)]
fn cut<S: Isa, T: Lane>(
    isa: S,
    (low, high): (&[u8], Option<&[u8]>),
    shift: u32,
    mask: T,
    codes: &mut [u8; STEP],
) {
    unrolled::<8>(
        STEP / S::BYTES,
        #[inline(always)]
        |index| {
            let words = Block::<S, T>::from_fn(
                #[inline(always)]
                |part| {
                    let at = (index * T::BYTES + part) * S::BYTES;
                    let own = Vector::<S, T>::load(isa, low, at) >> shift;
                    match high {
                        Some(high) => {
                            (own | (Vector::<S, T>::load(isa, high, at) << (T::BITS - shift))) & mask
                        }
                        None => own & mask,
                    }
                },
            );
            codes[index * S::BYTES..][..S::BYTES]
                .copy_from_slice(words.resize_in_range::<u8>().get(0).bytes());
        },
    );
}
