//! Joins the planes of a block into codes of a byte.

use narrowcast_simd::compile::unrolled;
use narrowcast_simd::driver::{Reader, enter};
use narrowcast_simd::isa::{Isa, Tier};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::static_by_tier;
use narrowcast_simd::vector::Vector;
use narrowcast_types::product::{BLOCK, Codes, LINE, PANEL, SPAN};

use crate::lanes::{Aligned, registers};

/// Lines in a block of bytes.
pub const LINES: usize = BLOCK / 4;

/// A span as codes of a byte.
pub type ByteTile = Aligned<[u8; SPAN * PANEL]>;

/// Codes of so many bits as a type.
pub trait Planes {
    const BITS: usize;
    /// Whether each code is replaced by its entry in a table of 16 bytes.
    const LOOKS_UP: bool = false;

    /// The register at `offset` in a line of bytes.
    #[inline(always)]
    fn bytes<S: Isa>(isa: S, block: &[u8], (line, offset): (usize, usize), table: S::Reg) -> Vector<S, u8> {
        let mut codes = Vector::splat(isa, 0u8);
        unrolled::<4>(
            4,
            #[inline(always)]
            |plane| {
                let width = 8 >> plane;
                if Self::BITS & width != 0 {
                    let (start, at) = (Codes::plane_start(Self::BITS, width), line / width * width);
                    let pairs = Vector::<S, u16>::load(isa, block, (start + line % width) * LINE + offset);
                    // Bytes shift in pairs. The mask drops what crosses over, along with the other lines.
                    let moved =
                        if at < start { pairs << (start - at) as u32 } else { pairs >> (at - start) as u32 };
                    codes = codes | (moved.cast() & ((0xFFu8 >> (8 - width)) << start));
                }
            },
        );
        if Self::LOOKS_UP { codes.lookup_in(table) } else { codes }
    }
}

/// Codes as they are.
pub struct Bits<const BITS: usize>;

impl<const BITS: usize> Planes for Bits<BITS> {
    const BITS: usize = BITS;
}

/// Codes of four bits, looked up.
pub struct Lookup;

impl Planes for Lookup {
    const BITS: usize = 4;
    const LOOKS_UP: bool = true;
}

/// Turns spans into bytes.
#[derive(Clone, Copy)]
pub struct Unpacker {
    /// There is none for codes of whole bytes.
    kernel: Option<Kernel>,
    table: [u8; 16],
}

type Kernel = fn(&[u8], &[u8; 16], &mut ByteTile);

impl Unpacker {
    /// It looks codes of four bits up in `table`, if there is one.
    pub fn new(tier: Tier, bits: usize, table: Option<[u8; 16]>) -> Self {
        const fn entry<S: Isa, P: Planes>() -> Kernel {
            unpack::<S::Parent, P>
        }
        let kernels = match bits {
            2 => Some(static_by_tier!(Kernel, entry::<_, Bits<2>>())),
            3 => Some(static_by_tier!(Kernel, entry::<_, Bits<3>>())),
            4 if table.is_some() => Some(static_by_tier!(Kernel, entry::<_, Lookup>())),
            4 => Some(static_by_tier!(Kernel, entry::<_, Bits<4>>())),
            5 => Some(static_by_tier!(Kernel, entry::<_, Bits<5>>())),
            6 => Some(static_by_tier!(Kernel, entry::<_, Bits<6>>())),
            _ => None,
        };
        Self { kernel: kernels.map(|kernels| *kernels.get(tier)), table: table.unwrap_or_default() }
    }

    /// The codes of `blocks` in whole bytes, and how to prefetch while reading those.
    #[inline(always)]
    pub fn run<'a>(&self, blocks: &'a [u8], tile: &'a mut Option<ByteTile>) -> (&'a [u8], Reader) {
        let Some(kernel) = self.kernel else { return (blocks, Reader::NEXT_PAGE) };
        let tile = tile.get_or_insert_with(Aligned::zeroed);
        kernel(blocks, &self.table, tile);
        (&tile.0, Reader::PLAIN)
    }
}

fn unpack<S: Isa, P: Planes>(blocks: &[u8], table: &[u8; 16], tile: &mut ByteTile) {
    enter(
        #[inline(always)]
        move |isa: S| {
            let table = isa.splat_16(table);
            for (block, out) in blocks.chunks_exact(P::BITS * LINE).zip(tile.0.chunks_exact_mut(LINES * LINE))
            {
                Reader::NEXT_PAGE.fetch(block.as_ptr(), block.len());
                for offset in (0..registers::<S>()).map(|register| register * S::BYTES) {
                    // All loads come before the first store, which could otherwise make the compiler repeat them.
                    let lines = u64::array(
                        #[inline(always)]
                        |line| P::bytes(isa, block, (line, offset), table),
                    );
                    for (line, bytes) in lines.iter().enumerate() {
                        out[line * LINE + offset..][..S::BYTES].copy_from_slice(bytes.bytes());
                    }
                }
            }
        },
    );
}
