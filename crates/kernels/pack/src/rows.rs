//! Along the last axis. Each 16 bytes of a register hold 16 codes, and so `2 * width` whole bytes of the stream.

use narrowcast_simd::compile::{specialised, unrolled};
use narrowcast_simd::driver::{Appender, Traffic, enter};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{Output, Packing, Slab};

use crate::digits::{self, Digits};
use crate::ends::{Tile, are_below, at_least, emit, for_rows};

/// Numbers between two checks of a length.
const STEP: usize = 256;
/// Numbers that are packed before any is written out. Their stores overlap, and must be done before they are loaded.
const BATCH: usize = 8 * STEP;
/// A load or a store of 16 bytes reaches at most so far past its own.
const SLACK: usize = 16;

/// Room for the stores of a batch. They are not aligned, and the few that crossed a page would halve the speed.
#[repr(align(4096))]
struct Page([u8; BATCH + SLACK]);

pub fn pack<'o, S: Isa>(
    packing: &Packing,
    slab: Slab,
    src: &[u8],
    mut dst: Output<'o>,
    traffic: &Traffic<'o>,
) -> bool {
    let (&Packing { group, width, .. }, [_, row_bytes]) = (packing, packing.bytes(slab));
    let (lookahead, cached) = (traffic.lookahead(0, true), &traffic.with_cached_output());
    let traffic = for_rows(row_bytes, traffic, cached);
    // Four codes of an even width are whole bytes, so they need not be joined with the next four.
    let by_fours = width % 2 == 0 && width < 8;
    let (lane, kept) = if by_fours { (4, width / 2) } else { (8, width) };
    let gaps_closed = core::array::from_fn(|to| (to / kept * lane + to % kept) as u8 & 15);
    enter(
        #[inline(always)]
        move |isa: S| {
            assert!((1..=8).contains(&width));
            let (Page(tile), numbers, spare) = (&mut Page([0; _]), &mut [0; BATCH], &mut [0; STEP]);
            let (gaps_closed, mut highest) =
                (Vector::new(isa, isa.splat_16(&gaps_closed)), Vector::splat(isa, 0u8));
            for row in src.chunks_exact(slab.codes) {
                let out = &mut dst.take_front(row_bytes);
                for mut codes in row.chunks(BATCH * group) {
                    let mut of_batch = highest;
                    if group > 1 {
                        let mut follower = lookahead.follower(codes.as_ptr());
                        for part in codes.chunks(S::BYTES) {
                            follower.reach(part.as_ptr());
                            highest = highest.max(Vector::load(isa, at_least(part, S::BYTES, spare), 0));
                        }
                        digits::join(packing, codes, numbers);
                        codes = &numbers[..codes.len().div_ceil(group)];
                    }
                    for (index, step) in codes.chunks(STEP).enumerate() {
                        lookahead.fetch(step.as_ptr(), STEP);
                        let (step, bytes) = (
                            at_least(step, STEP, spare),
                            &mut tile[index * STEP / 8 * width..][..STEP + SLACK],
                        );
                        of_batch = of_batch.max(match width {
                            1 => pack_single_bits(isa, step, bytes),
                            _ => specialised(
                                by_fours,
                                #[inline(always)]
                                |by_fours| pack_step(step, (width, by_fours), gaps_closed, bytes),
                            ),
                        });
                    }
                    highest = if group > 1 { highest } else { of_batch };
                    // The zeros that pad a last step also pad its last word.
                    emit(isa, tile, out.len().min(BATCH / 8 * width), out, traffic);
                }
            }
            are_below(highest, packing.radix)
        },
    )
}

/// Like the next function, it returns the largest code of each lane.
#[inline(always)]
fn pack_single_bits<S: Isa>(isa: S, step: &[u8], bytes: &mut [u8]) -> Vector<S, u8> {
    let mut highest = Vector::splat(isa, 0u8);
    for (codes, bytes) in step.chunks_exact(S::BYTES).zip(bytes.chunks_exact_mut(S::BYTES / 8)) {
        let codes = Vector::load(isa, codes, 0);
        highest = highest.max(codes);
        bytes.copy_from_slice(&codes.eq(1).to_bits().to_le_bytes()[..S::BYTES / 8]);
    }
    highest
}

#[inline(always)]
fn pack_step<S: Isa>(
    step: &[u8],
    (width, by_fours): (usize, bool),
    gaps_closed: Vector<S, u8>,
    bytes: &mut [u8],
) -> Vector<S, u8> {
    let (isa, mut highest) = (gaps_closed.isa, Vector::splat(gaps_closed.isa, 0u8));
    for first in (0..STEP).step_by(S::BYTES) {
        let (codes, bits) = (Vector::load(isa, step, first), width as u32);
        highest = highest.max(codes);
        let joined = match by_fours {
            true => isa.join_fields::<u32>(isa.join_fields::<u16>(codes.reg, bits), 2 * bits),
            false => eights(codes, bits).reg,
        };
        for (piece, stream) in gaps_closed.lookup_in(joined).bytes().chunks_exact(16).enumerate() {
            bytes[(first / 8 + 2 * piece) * width..][..16].copy_from_slice(stream);
        }
    }
    highest
}

/// Joins neighbours three times over, which leaves each eight codes at the start of their 64 bits.
#[inline(always)]
fn eights<S: Isa>(codes: Vector<S, u8>, width: u32) -> Vector<S, u64> {
    if width == 8 {
        return codes.cast();
    }
    // The upper code counts 256 times, and is to count 2^width times.
    let (isa, pairs) = (codes.isa, codes.cast::<u16>());
    let pairs = pairs - (pairs >> 8).wrapping_mul(256 - (1 << width));
    let fours = Vector::<S, u64>::new(isa, isa.join_fields::<u32>(pairs.reg, 2 * width));
    (fours & 0xFFFF_FFFF) | ((fours >> 32) << (4 * width))
}

pub fn unpack<'o, S: Isa>(
    packing: &Packing,
    slab: Slab,
    src: &[u8],
    mut dst: Output<'o>,
    traffic: &Traffic<'o>,
) -> bool {
    let (&Packing { group, width, limit, .. }, [_, row_bytes]) = (packing, packing.bytes(slab));
    let (reader, cached) = (traffic.reader(), &traffic.with_cached_output());
    let (traffic, digits) =
        (for_rows(slab.codes, traffic, cached), (group > 1).then(|| Digits::new(packing)));
    let (even, odd, is_checked) = (Picks::new(width, 0), Picks::new(width, 1), !limit.is_power_of_two());
    enter(
        #[inline(always)]
        move |isa: S| {
            // From this form of the same number, the compiler can tell that no load needs a check.
            let width = (width - 1) % 8 + 1;
            let picker = Picker {
                picks: [even.load(isa), odd.load(isa)],
                mask: Vector::splat(isa, u8::MAX >> (8 - width)),
                width,
            };
            let (Tile(numbers), Tile(codes)) = (&mut Tile([0; STEP]), &mut Tile([0; 8 * STEP]));
            let (spare, mut highest) = (&mut [0; STEP + SLACK], 0);
            for start in (0..src.len()).step_by(row_bytes) {
                let (mut out, mut offset) = (Appender::new(isa, dst.take_front(slab.codes), traffic), start);
                // Plain codes go straight from their registers, until the row or the input is about to end.
                for _ in 0..if packing.is_plain() { slab.codes / STEP } else { 0 } {
                    let Some(bytes) = src.get(offset..offset + STEP + SLACK) else { break };
                    reader.fetch(bytes.as_ptr(), STEP / 8 * width);
                    offset += STEP / 8 * width;
                    let Tile(step) = &mut Tile([0; STEP]);
                    picker.fill(bytes, step);
                    out.extend(bytemuck::cast_slice(step));
                }
                let out = &mut out.into_rest();
                while !out.is_empty() {
                    // What is read past the row's end gives numbers that are not used.
                    let (bytes, len) =
                        (at_least(&src[offset..], STEP + SLACK, spare), out.len().min(STEP * group));
                    reader.fetch(bytes.as_ptr(), STEP / 8 * width);
                    offset += STEP / 8 * width;
                    picker.fill(bytes, numbers);
                    if is_checked {
                        highest = numbers[..len.div_ceil(group)]
                            .iter()
                            .fold(highest, |highest, &number| highest.max(number));
                    }
                    digits.iter().for_each(|digits| digits.split(group, numbers, codes));
                    emit(isa, if group > 1 { codes } else { numbers }, len, out, traffic);
                }
            }
            u64::from(highest) < limit
        },
    )
}

struct Picker<S: Isa> {
    /// The [`Picks`] of the even codes and of the odd.
    picks: [(Vector<S, u8>, Vector<S, u16>); 2],
    mask: Vector<S, u8>,
    width: usize,
}

impl<S: Isa> Picker<S> {
    /// With the numbers at the start of `bytes`.
    #[inline(always)]
    fn fill(&self, bytes: &[u8], numbers: &mut [u8; STEP]) {
        let Self { picks: [even, odd], mask, width } = *self;
        unrolled::<16>(
            STEP / S::BYTES,
            #[inline(always)]
            |index| {
                let stream = mask.isa.load_16s(&bytes[index * S::BYTES / 8 * width..], 2 * width);
                let pairs = (even.0.lookup_in(stream).cast::<u16>().wrapping_mul(even.1) >> 8)
                    | (odd.0.lookup_in(stream).cast::<u16>().wrapping_mul(odd.1) & 0xFF00);
                numbers[index * S::BYTES..][..S::BYTES].copy_from_slice((pairs.cast::<u8>() & mask).bytes());
            },
        );
    }
}

/// Brings each of the even or of the odd codes to the upper byte of a 16-bit lane, with other bits above it.
struct Picks {
    /// The two bytes that hold it. A code that starts with a byte takes that as its upper one.
    bytes: [u8; 16],
    /// A multiplication shifts each lane by a count of its own.
    factors: [u8; 16],
}

impl Picks {
    fn new(width: usize, parity: usize) -> Self {
        let start = |lane: usize| (2 * lane + parity) * width;
        let factors: [u16; 8] = core::array::from_fn(|lane| 1 << (start(lane).wrapping_neg() % 8));
        let bytes = core::array::from_fn(|to| (start(to / 2).div_ceil(8) + to % 2).saturating_sub(1) as u8);
        Self { bytes, factors: bytemuck::cast(factors) }
    }

    #[inline(always)]
    fn load<S: Isa>(&self, isa: S) -> (Vector<S, u8>, Vector<S, u16>) {
        (Vector::new(isa, isa.splat_16(&self.bytes)), Vector::new(isa, isa.splat_16(&self.factors)))
    }
}
