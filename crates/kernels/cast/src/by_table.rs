//! Casts to a byte from a byte or less, where that would take two kernels.
//!
//! Those two cast each possible code once, and a long run is then looked up in their results. So one loop for each width
//! of the source serves all such pairs and all options.

use narrowcast_simd::block::Block;
use narrowcast_simd::codecs::Attributes;
use narrowcast_simd::codecs::width::Bits;
use narrowcast_simd::driver::{IndexedRun, Route, Shortcut, Traffic, enter};
use narrowcast_simd::isa::{ByTier, Isa, MAX_BYTES, Tier, span};
use narrowcast_simd::vector::Vector;
use narrowcast_simd::{byte_table, static_by_tier};
use narrowcast_types::{DType, Output, Run, Storage};

/// From this many elements, a run repays making its table.
const LONG_RUN: usize = 2048;
const CODES: [u8; 256] = byte_table!(256, |code| code as u8);

/// The result of each code, in the halves that a lookup takes.
type Table = [[u8; 128]; 2];
type TableLoop = for<'o> fn(Run<'_, 'o>, &Table, &Traffic<'o>);

/// The shortcuts for a pair of types that takes two kernels, if it has any.
pub const fn shortcuts(from: DType, to: DType) -> Option<&'static ByTier<Option<Shortcut>>> {
    match (from.bits(), to.bits()) {
        (4, 8) => Some(static_by_tier!(Option<Shortcut>, nibbles::<_>())),
        (6, 8) => Some(static_by_tier!(Option<Shortcut>, sixes::<_>())),
        (8, 8) => Some(static_by_tier!(Option<Shortcut>, bytes::<_>())),
        _ => None,
    }
}

const fn nibbles<S: Isa>() -> Option<Shortcut> {
    if S::FAST_SHUFFLES { Some(shortcut::<S::Parent, 4>) } else { None }
}

const fn sixes<S: Isa>() -> Option<Shortcut> {
    if S::FAST_SHUFFLES { Some(shortcut::<S, 6>) } else { None }
}

/// Shuffles that reach only 16 entries would be no faster than the two kernels.
const fn bytes<S: Isa>() -> Option<Shortcut> {
    if span::<S, u8>() == MAX_BYTES { Some(shortcut::<S, 8>) } else { None }
}

fn shortcut<'o, S: Isa, const BITS: u32>(
    route: &Route,
    tier: Tier,
    run: Run<'_, 'o>,
    attributes: Attributes,
    traffic: &Traffic<'o>,
) {
    cast(look_up::<S, BITS>, (route, tier), run, attributes, traffic);
}

#[inline(never)]
fn cast<'o>(
    look_up: TableLoop,
    (route, tier): (&Route, Tier),
    run: Run<'_, 'o>,
    attributes: Attributes,
    traffic: &Traffic<'o>,
) {
    if traffic.weigh(run.count) < LONG_RUN {
        return route.run_kernels(tier, run, attributes, traffic);
    }
    let (from, mut table) = (Storage::unpacked(run.from.dtype()), [[0; 128]; 2]);
    let count = 1 << from.dtype().bits();
    let (src, dst) = (&CODES[..count], Output::new(&mut table.as_flattened_mut()[..count]));
    route.run_kernels(tier, Run { src, from, dst, to: run.to, count }, attributes, &Traffic::cached());
    look_up(run, &table, traffic);
}

fn look_up<'o, S: Isa, const BITS: u32>(run: Run<'_, 'o>, table: &Table, traffic: &Traffic<'o>) {
    enter(
        #[inline(always)]
        move |isa: S| {
            // As a copy, it is known not to change under the stores, and stays in registers.
            let table = *table;
            IndexedRun::<S, Bits<u8, BITS>, Bits<u8, 8>>::new(isa, run, traffic).map(
                #[inline(always)]
                |codes, _| Block::from(entries::<S, BITS>(&table, codes.get(0))),
            );
        },
    );
}

#[inline(always)]
fn entries<S: Isa, const BITS: u32>([low, high]: &Table, codes: Vector<S, u8>) -> Vector<S, u8> {
    match BITS {
        4 => codes.lookup(&low.as_chunks().0[0]),
        6 => codes.lookup_long(low, 64),
        _ => codes.signed().lt(0).select(codes.lookup_long(high, 128), codes.lookup_long(low, 128)),
    }
}
