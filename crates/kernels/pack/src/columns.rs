//! Along any other axis. Neighbouring columns go side by side in lanes of the words' type `T`, and all shift alike.
//!
//! A load may reach into the next row. Those lanes are not stored.

use narrowcast_simd::block::Block;
use narrowcast_simd::driver::{Traffic, enter};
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
            let (Tile(tile), [for_low, for_high]) = (&mut Tile([0; STEP]), &mut [[0; 4 * STEP]; 2]);
            for (start, bit) in (0..src.len())
                .step_by(slab_bytes)
                .flat_map(|start| (0..codes).map(move |row| (start, row * width)))
            {
                let (first, shift) = (start + bit / bits * row_bytes, bit % bits);
                for column in (0..inner).step_by(STEP) {
                    let (offset, len) = (first + column * T::BYTES, STEP * T::BYTES);
                    let low = at_least(&src[offset..], len, for_low);
                    if is_far && shift < width {
                        prefetch_lines(low.as_ptr().wrapping_add(row_bytes.max(2048)), len);
                    }
                    // Only a code that starts near the end of a word goes on in the next.
                    let high = if shift + width > bits {
                        Some(at_least(&src[offset + row_bytes..], len, for_high))
                    } else {
                        None
                    };
                    for (index, out) in tile.chunks_exact_mut(S::BYTES).enumerate() {
                        let words = Block::<S, T>::from_fn(
                            #[inline(always)]
                            |part| {
                                let at = (index * T::BYTES + part) * S::BYTES;
                                let own = Vector::<S, T>::load(isa, low, at) >> shift as u32;
                                match high {
                                    Some(high) => {
                                        (own | (Vector::<S, T>::load(isa, high, at) << (bits - shift) as u32))
                                            & mask
                                    }
                                    None => own & mask,
                                }
                            },
                        );
                        out.copy_from_slice(words.resize_in_range::<u8>().get(0).bytes());
                    }
                    emit(isa, tile, STEP.min(inner - column), &mut dst, traffic);
                }
            }
            true
        },
    )
}
