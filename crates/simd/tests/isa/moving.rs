//! Moving lanes.

use narrowcast_simd::isa::{Isa, span};
use narrowcast_simd::lane::{AtLeast32, AtMost16, AtMost32, Byte, Lane};

use crate::lanes::*;

on_each_isa! {
    widen<u8, i8, u16, i16, u32, i32>;
    widen_bytes<u8, i8>;
    narrow<u8, i8, u16, i16>;
    unzip_and_zip;
    four_ways;
    fold_pieces;
    lookups;
    shuffle<u8, u16, u32, u64>;
    pack_nibbles;
}

fn bytes<S: Isa>(registers: &[S::Reg]) -> Vec<u8> {
    lanes_of::<S, u8>(registers)
}

/// Every `step`-th piece of `registers`, from the piece `first` on.
fn pieces<S: Isa>(registers: &[S::Reg], piece: usize, first: usize, step: usize) -> Vec<u8> {
    bytes::<S>(registers).chunks(piece).skip(first).step_by(step).flatten().copied().collect()
}

fn widen<S: Isa, T: AtMost32>(isa: S) {
    for [a] in samples::<S, T, 1>(any) {
        assert_lanes::<S, T::Wide>(&isa.widen::<T>(a), lanes_of::<S, T>(&[a]).into_iter().map(int).map(wrap));
    }
}

fn widen_bytes<S: Isa, T: Byte>(isa: S) {
    fn to<S: Isa, T: Byte, U: AtLeast32>(isa: S, a: S::Reg) {
        let wide: Vec<_> = (0..U::BYTES).map(|index| isa.widen_bytes::<T, U>(a, index)).collect();
        assert_lanes::<S, U>(&wide, lanes_of::<S, T>(&[a]).into_iter().map(int).map(wrap));
    }
    for [a] in samples::<S, T, 1>(any) {
        to::<S, T, i32>(isa, a);
        to::<S, T, i64>(isa, a);
    }
}

fn narrow<S: Isa, U: AtMost16>(isa: S) {
    let clamp = |lane| int::<<U::Wide as Lane>::Signed>(lane).clamp(int(U::MIN), int(U::MAX));
    let must_fit = U::BYTES == 2 && !U::SIGNED;
    for [a, b] in samples::<S, _, 2>(|lane| if must_fit { wrap(clamp(lane)) } else { lane }) {
        let expected = lanes_of::<S, _>(&[a, b]).into_iter().map(clamp).map(wrap);
        assert_lanes::<S, U>(&[isa.unmix(isa.narrow_mixed::<U>(a, b), 2)], expected);
    }
}

fn unzip_and_zip<S: Isa>(isa: S) {
    for both @ [a, b] in samples::<S, u8, 2>(any) {
        let evens_then_odds = |piece| [0, 1].map(|first| pieces::<S>(&both, piece, first, 2)).concat();
        for piece in [1, 2, 4, 8] {
            let mixed = isa.unzip_mixed(a, b, piece);
            let [evens, odds] = mixed.map(|half| isa.unmix(half, 2));
            assert_lanes::<S, u8>(&[evens, odds], evens_then_odds(piece));
            assert_lanes::<S, u8>(&isa.zip_mixed(mixed[0], mixed[1], piece), bytes::<S>(&both));
            assert_lanes::<S, u8>(&isa.unmix_zipped(isa.zip_mixed(evens, odds, piece)), bytes::<S>(&both));
            assert_lanes::<S, u8>(
                &isa.zip_mixed(isa.mix(evens, 2), isa.mix(odds, 2), piece),
                bytes::<S>(&both),
            );
        }
        let sources = if S::NARROWEST_PERMUTED_LANE <= 2 { 1 } else { 2 };
        assert_lanes::<S, u8>(
            &isa.halves_of_32s(a, b).map(|half| isa.unmix(half, sources)),
            evens_then_odds(2),
        );
    }
}

fn four_ways<S: Isa>(isa: S) {
    for all @ [a, b, c, d] in samples::<S, u8, 4>(any) {
        let mixed = isa.unzip_mixed(isa.unzip_mixed(a, b, 2)[0], isa.unzip_mixed(c, d, 2)[0], 1)[0];
        assert_lanes::<S, u8>(&[isa.unmix(mixed, 4)], pieces::<S>(&all, 1, 0, 4));
        assert_lanes::<S, u8>(&[isa.mix(isa.unmix(mixed, 4), 4)], bytes::<S>(&[mixed]));
    }
}

fn fold_pieces<S: Isa>(isa: S) {
    for both in samples::<S, u8, 2>(any) {
        for piece in (0..S::BYTES.ilog2()).map(|power| 1 << power) {
            let [evens, odds] = [0, 1].map(|first| pieces::<S>(&both, piece, first, 2));
            let folded = isa.fold_pieces(both, piece, |[even, odd]| isa.add::<u8>(even, odd));
            assert_lanes::<S, u8>(
                &[folded],
                evens.iter().zip(odds).map(|(even, odd)| even.wrapping_add(odd)),
            );
        }
    }
}

fn lookups<S: Isa>(isa: S) {
    let table: [u8; 128] = std::array::from_fn(|index| (index * 37 + 11) as u8);
    let short = table.first_chunk().unwrap();
    assert_lanes::<S, u8>(&[isa.splat_16(short)], short.repeat(S::BYTES / 16));
    for [a, indices] in samples::<S, u8, 2>(any) {
        let (values, places) = (bytes::<S>(&[a]), bytes::<S>(&[indices]));
        let within =
            places.iter().enumerate().map(|(at, &place)| values[at / 16 * 16 + usize::from(place) % 16]);
        assert_lanes::<S, u8>(&[isa.shuffle_within_16(a, isa.and(indices, isa.splat(15u8)))], within);
        let zeros = isa.shuffle_within_16(a, isa.or(indices, isa.splat(0x80u8)));
        assert_lanes::<S, u8>(&[zeros], vec![0; S::BYTES]);
        if let Some(found) = isa.lookup_128(&table, indices) {
            assert_lanes::<S, u8>(&[found], places.iter().map(|&place| table[usize::from(place) % 128]));
        }
    }
}

fn shuffle<S: Isa, T: Lane>(isa: S) {
    let span = span::<S, T>();
    for [a, random] in samples::<S, u8, 2>(any) {
        let (values, random) = (bytes::<S>(&[a]), bytes::<S>(&[random]));
        let place = |at: usize| (usize::from(random[at / T::BYTES]) * T::BYTES + at % T::BYTES) % span;
        let indices = register::<S, u8>((0..).map(|at| place(at) as u8));
        let expected = (0..S::BYTES).map(|at| values[at / span * span + place(at)]);
        assert_lanes::<S, u8>(&[isa.shuffle::<T>(a, indices)], expected);
    }
}

fn pack_nibbles<S: Isa>(isa: S) {
    for [a] in samples::<S, u8, 1>(any) {
        let expected: Vec<_> = bytes::<S>(&[a]).chunks(2).map(|pair| pair[0] & 15 | pair[1] << 4).collect();
        for sources in [1, 2, 4] {
            let packed =
                bytes::<S>(&[isa.pack_nibbles(if sources > 1 { isa.mix(a, sources) } else { a }, sources)]);
            assert_eq!(packed[..S::BYTES / 2], expected, "{} from {sources}", S::NAME);
        }
    }
}
