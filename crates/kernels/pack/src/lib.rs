//! The kernels of Pack and Unpack. Each takes the width of a code in a register, so one serves all eight.
//!
//! | module | job |
//! |---|---|
//! | `rows` | packs along the last axis |
//! | `digits` | joins the codes of a group into a byte, which `rows` then packs as it would a code |
//! | `columns` | packs along any other axis |
//! | `ends` | reads and writes what fills no whole register |
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` or `narrowcast-core` instead.

#![no_std]
#![forbid(unsafe_code)]

mod columns;
mod digits;
mod ends;
mod rows;

use narrowcast_simd::driver::Traffic;
use narrowcast_simd::isa::{ByTier, Isa};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::static_by_tier;
use narrowcast_types::{Output, Packing, Slab};

/// Fills the output from whole slabs, which are not empty. It returns whether the input is in range.
pub type Kernel = for<'o> fn(&Packing, Slab, &[u8], Output<'o>, &Traffic<'o>) -> bool;

/// The kernels that pack, if there are any for such a slab.
pub fn pack(packing: &Packing, slab: Slab) -> Option<&'static ByTier<Kernel>> {
    const fn rows<S: Isa>() -> Kernel {
        rows::pack::<S::Parent>
    }
    const fn columns<S: Isa, T: Lane>() -> Kernel {
        columns::pack::<S::Parent, T>
    }
    let all = [
        static_by_tier!(Kernel, rows::<_>()),
        static_by_tier!(Kernel, columns::<_, u8>()),
        static_by_tier!(Kernel, columns::<_, u32>()),
    ];
    choose(packing, slab, all)
}

/// Likewise those that unpack.
pub fn unpack(packing: &Packing, slab: Slab) -> Option<&'static ByTier<Kernel>> {
    const fn rows<S: Isa>() -> Kernel {
        rows::unpack::<S::Parent>
    }
    const fn columns<S: Isa, T: Lane>() -> Kernel {
        columns::unpack::<S::Parent, T>
    }
    let all = [
        static_by_tier!(Kernel, rows::<_>()),
        static_by_tier!(Kernel, columns::<_, u8>()),
        static_by_tier!(Kernel, columns::<_, u32>()),
    ];
    choose(packing, slab, all)
}

fn choose<K>(packing: &Packing, slab: Slab, [rows, byte_columns, word_columns]: [K; 3]) -> Option<K> {
    match (slab.inner, packing.word) {
        (1, _) => (packing.width <= 8).then_some(rows),
        (_, 1) => packing.is_plain().then_some(byte_columns),
        _ => packing.is_plain().then_some(word_columns),
    }
}
