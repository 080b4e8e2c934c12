//! The ends of inputs and of outputs.

use narrowcast_simd::driver::{Appender, Traffic};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::vector::Vector;
use narrowcast_types::Output;

/// Bytes that can be seen as registers.
#[repr(align(64))]
pub struct Tile<const LEN: usize>(pub [u8; LEN]);

/// The first `len` of `bytes`, padded with zeros in `spare` if they are too few.
#[inline(always)]
pub fn at_least<'a>(bytes: &'a [u8], len: usize, spare: &'a mut [u8]) -> &'a [u8] {
    #[inline(never)]
    fn pad(bytes: &[u8], spare: &mut [u8]) {
        spare.fill(0);
        spare[..bytes.len()].copy_from_slice(bytes);
    }
    if bytes.len() < len {
        pad(bytes, &mut spare[..len]);
        return &spare[..len];
    }
    &bytes[..len]
}

/// Moves the first `len` bytes of a tile to the front of `dst`, and moves that past them.
#[inline(always)]
pub fn emit<'o, S: Isa>(isa: S, tile: &[u8], len: usize, dst: &mut Output<'o>, traffic: &Traffic<'o>) {
    let (whole, rest) = tile[..len].split_at(len - len % S::BYTES);
    let mut out = Appender::new(isa, dst.take_front(len), traffic);
    for reg in bytemuck::cast_slice(whole) {
        out.extend(&[*reg]);
    }
    if !rest.is_empty() {
        out.into_rest().write(0, rest);
    }
}

/// How to write rows of so many bytes. Each ends in a line half written, and streaming around many of those costs more
/// than it saves.
#[inline(always)]
pub fn for_rows<'a, 'o>(bytes: usize, traffic: &'a Traffic<'o>, cached: &'a Traffic<'o>) -> &'a Traffic<'o> {
    if bytes >= 1024 || bytes.is_multiple_of(64) { traffic } else { cached }
}

/// Whether every lane is below `limit`, which is from 2 to 256.
#[inline(always)]
pub fn are_below<S: Isa>(codes: Vector<S, u8>, limit: u64) -> bool {
    codes.saturating_sub((limit - 1) as u8).eq(0).all()
}
