//! Loads and stores.

use narrowcast_simd::isa::{Isa, finish_streaming};
use narrowcast_simd::lane::Lane;
use narrowcast_types::Output;

use crate::lanes::*;

on_each_isa! {
    short_loads_and_stores;
    pieces_of_16;
    load_channels<u8, u16, u32, u64>;
    load_among_gaps;
    stream;
}

fn counting() -> Vec<u8> {
    (1..=255).chain([0]).collect()
}

fn short_loads_and_stores<S: Isa>(isa: S) {
    let bytes = counting();
    for len in 0..S::BYTES {
        let expected = [&bytes[..len], &vec![0; S::BYTES - len]].concat();
        assert_lanes::<S, u8>(&[isa.load_short(&bytes[..len])], expected.clone());
        let mut out = vec![0; S::BYTES];
        isa.store_short(register::<S, u8>(counting()), Output::new(&mut out[..len]));
        assert_eq!(out, expected, "{}", S::NAME);
    }
}

fn pieces_of_16<S: Isa>(isa: S) {
    let bytes = counting();
    for stride in [0, 5, 16, 50] {
        let expected = || (0..S::BYTES).map(|at| bytes[at / 16 * stride + at % 16]);
        assert_lanes::<S, u8>(&[isa.load_16s(&bytes, stride)], expected());
        assert_lanes::<S, u8>(&[isa.join_16s(|piece| &bytes[piece * stride..][..16])], expected());
    }
}

fn load_channels<S: Isa, T: Lane>(isa: S) {
    fn of<S: Isa, T: Lane, const N: usize>(isa: S) {
        let bytes = &counting()[..N * S::BYTES];
        let expected = (0..N).flat_map(|channel| bytes.chunks(T::BYTES).skip(channel).step_by(N));
        assert_lanes::<S, u8>(&isa.load_channels::<T, N>(bytes), expected.flatten().copied());
    }
    of::<S, T, 2>(isa);
    of::<S, T, 3>(isa);
    of::<S, T, 4>(isa);
}

#[expect(unsafe_code, reason = "the method is unsafe")]
fn load_among_gaps<S: Isa>(isa: S) {
    let bytes = &counting()[3..][..S::BYTES];
    // SAFETY: the slice holds a register.
    match unsafe { isa.load_among_gaps(bytes.as_ptr()) } {
        Some(loaded) => assert_lanes::<S, u8>(&[loaded], bytes.iter().copied()),
        None => assert_eq!(S::NAME, "baseline"),
    }
}

#[expect(unsafe_code, reason = "the method is unsafe")]
fn stream<S: Isa>(isa: S) {
    #[repr(align(64))]
    struct Lines([u8; 192]);

    for len in [16, 32, 64].into_iter().filter(|&len| len <= S::BYTES) {
        let Lines(lines) = &mut Lines([0; _]);
        // SAFETY: it starts `len` bytes into the lines, and nothing reads them before the fence.
        unsafe { isa.stream(register::<S, u8>(counting()), lines[len..].as_mut_ptr(), len) };
        finish_streaming();
        assert_eq!(
            lines[..3 * len],
            [&vec![0; len], &counting()[..len], &vec![0; len]].concat(),
            "{}",
            S::NAME
        );
    }
}
