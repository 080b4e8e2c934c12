//! Widens the scales of a span to f32.

use narrowcast_simd::driver::enter;
use narrowcast_simd::isa::{Isa, Tier};
use narrowcast_simd::static_by_tier;
use narrowcast_simd::vector::Vector;
use narrowcast_types::product::{Format, LEAST_GROUP, LINE, Minima, PANEL, SPAN, Scales};
use narrowcast_types::{DType, TensorScale};

use crate::lanes::{
    Aligned, AsHalves, Lanes, MOST_REGISTERS, each_register, from_bfloats, from_halves, store,
};

/// The most groups in a span.
pub const GROUPS: usize = SPAN / LEAST_GROUP;

/// A value for each group of a span, and each row.
pub type Groups = [Lanes; GROUPS];

/// The scales and the minima of a span.
#[derive(Clone, Copy)]
pub struct Factors<'a> {
    pub scales: &'a Groups,
    pub minima: &'a Groups,
    /// A column's group is its index shifted by this.
    shift: u32,
}

impl Factors<'_> {
    /// How many [`Groups`] those of a format take.
    pub fn room(format: &Format) -> usize {
        if format.scales.have_minima() { 2 } else { 1 }
    }

    /// The group of a column of the span.
    #[inline(always)]
    pub fn group_of(&self, column: usize) -> usize {
        (column >> self.shift) % GROUPS
    }
}

/// Fills [`Factors`] from the headers of one format.
#[derive(Clone, Copy)]
pub struct Widener {
    kernel: Kernel,
    scales: Scales,
    /// Each scale is multiplied by the sum of these two.
    factor: [f32; 2],
    shift: u32,
}

type Kernel = fn(&Widener, &[u8], usize, &mut [Groups]);

impl Widener {
    /// It multiplies all scales by `unit`, a power of two.
    pub fn new(tier: Tier, format: &Format, unit: f32) -> Self {
        const fn entry<S: Isa>() -> Kernel {
            widen::<S::Parent>
        }
        // E4M3 goes through an f16 of 1/256 of its value.
        let unit = if format.scales == Scales::E4M3 { 256.0 * unit } else { unit };
        let [high, low] = match format.tensor_scale {
            TensorScale::Times(factor) => [factor, 0.0],
            TensorScale::Over(divisor) => reciprocal(divisor),
        };
        let kernel = *static_by_tier!(Kernel, entry::<_>()).get(tier);
        Self {
            kernel,
            scales: format.scales,
            factor: [high * unit, low * unit],
            shift: format.group.trailing_zeros(),
        }
    }

    /// The factors of so many groups, in their [room](Factors::room).
    #[inline(always)]
    pub fn run<'a>(&self, header: &[u8], groups: usize, room: &'a mut [Groups]) -> Factors<'a> {
        static ZEROS: Aligned<Groups> = Aligned([[0.0; _]; _]);
        if self.scales != Scales::None {
            (self.kernel)(self, header, groups, room);
        }
        Factors { scales: &room[0], minima: room.get(1).unwrap_or(&ZEROS.0), shift: self.shift }
    }
}

/// `1 / divisor` as the sum of two numbers. For an `x` with four significant bits, `x * high + x * low` in one fused
/// step has the bits of the true quotient. A test tries every significand of both.
fn reciprocal(divisor: f32) -> [f32; 2] {
    let high = 1.0 / divisor;
    [high, (1.0 / f64::from(divisor) - f64::from(high)) as f32]
}

/// A line's worth of registers. Those past [`registers`](crate::lanes::registers) are not used.
type Line<S> = [Vector<S, f32>; MOST_REGISTERS];

fn widen<S: Isa>(widener: &Widener, header: &[u8], groups: usize, room: &mut [Groups]) {
    let &Widener { scales: kind, factor: [high, low], .. } = widener;
    let (scales, minima) = room.as_flattened_mut().split_at_mut(GROUPS);
    enter(
        #[inline(always)]
        move |isa: S| {
            // The loop over the groups is inside each arm, so that the kind is looked at once.
            macro_rules! each_group {
                (|$own:ident, $group:pat_param| $scales:expr) => {
                    for (group, scales) in scales.iter_mut().take(groups).enumerate() {
                        let $group = group;
                        let $own = &header[kind.bytes(group)..];
                        put($scales, scales);
                    }
                };
            }
            match kind {
                Scales::None => {}
                Scales::Shared => each_group!(|own, _| {
                    [Vector::splat(isa, bytemuck::pod_read_unaligned::<f32>(&own[..4]) * high); _]
                }),
                Scales::Wide(DType::F32) => each_group!(|own, _| times(singles(isa, own), high)),
                Scales::Wide(DType::F16) => each_group!(|own, _| times(halves(isa, own), high)),
                Scales::Wide(_) => each_group!(|own, _| times(bfloats(isa, own), high)),
                Scales::PowersOfTwo => each_group!(|own, _| times(powers_of_two(isa, own), high)),
                Scales::E4M3 if low == 0.0 => each_group!(|own, _| times(e4m3(isa, own), high)),
                Scales::E4M3 => each_group!(|own, _| {
                    let values = e4m3(isa, own);
                    from_fn(
                        isa,
                        #[inline(always)]
                        |index| values[index].mul_add(high, values[index] * low),
                    )
                }),
                Scales::WithMinima => each_group!(|own, group| {
                    put(halves(isa, &own[LINE / 2..]), &mut minima[group]);
                    halves(isa, own)
                }),
                Scales::Multiplied(kind) => {
                    let (scale, minimum) =
                        (times(halves(isa, header), high), times(halves(isa, &header[LINE / 2..]), -1.0));
                    match kind {
                        Minima::None => each_group!(|own, _| multiplied(scale, own, 0, -1)),
                        Minima::Bytes => each_group!(|own, group| {
                            put(multiplied(minimum, &own[PANEL..], 0, -1), &mut minima[group]);
                            multiplied(scale, own, 0, -1)
                        }),
                        Minima::Nibbles => each_group!(|own, group| {
                            put(multiplied(minimum, own, 4, 15), &mut minima[group]);
                            multiplied(scale, own, 0, 15)
                        }),
                    }
                }
            }
        },
    );
}

#[inline(always)]
fn from_fn<S: Isa>(isa: S, register: impl Fn(usize) -> Vector<S, f32>) -> Line<S> {
    let mut line = [Vector::splat(isa, 0.0); _];
    each_register::<S>(
        #[inline(always)]
        |index| line[index] = register(index),
    );
    line
}

#[inline(always)]
fn put<S: Isa>(line: Line<S>, lanes: &mut Lanes) {
    each_register::<S>(
        #[inline(always)]
        |index| store(line[index], lanes, index),
    );
}

#[inline(always)]
fn times<S: Isa>(line: Line<S>, factor: f32) -> Line<S> {
    from_fn(
        line[0].isa,
        #[inline(always)]
        |index| line[index] * factor,
    )
}

#[inline(always)]
fn singles<S: Isa>(isa: S, bytes: &[u8]) -> Line<S> {
    let bytes = &bytes[..LINE];
    from_fn(
        isa,
        #[inline(always)]
        |index| Vector::load(isa, bytes, index * S::BYTES),
    )
}

#[inline(always)]
fn halves<S: Isa>(isa: S, bytes: &[u8]) -> Line<S> {
    let bytes = &bytes[..2 * PANEL];
    from_fn(
        isa,
        #[inline(always)]
        |index| from_halves(Vector::load(isa, bytes, index / 2 * S::BYTES))[index % 2],
    )
}

#[inline(always)]
fn bfloats<S: Isa>(isa: S, bytes: &[u8]) -> Line<S> {
    let bytes = &bytes[..2 * PANEL];
    from_fn(
        isa,
        #[inline(always)]
        |index| from_bfloats(Vector::load(isa, bytes, index / 2 * S::BYTES))[index % 2],
    )
}

/// The register of a group's bytes that register `index` of its line comes from.
#[inline(always)]
fn bytes_for<S: Isa>(isa: S, bytes: &[u8], index: usize) -> S::Reg {
    Vector::<S, u8>::load_partial(isa, &bytes[..PANEL][index / 4 * S::BYTES..]).reg
}

#[inline(always)]
fn powers_of_two<S: Isa>(isa: S, bytes: &[u8]) -> Line<S> {
    from_fn(
        isa,
        #[inline(always)]
        |index| {
            let code = Vector::<S, i32>::new(
                isa,
                isa.widen_bytes::<u8, u32>(bytes_for(isa, bytes, index), index % 4),
            );
            // The first is right from code 2 on. Codes 0 and 1 are subnormal, and there the second is right and larger.
            ((code - 1) << 23).max((code + 1) << 21).cast()
        },
    )
}

#[inline(always)]
fn e4m3<S: Isa>(isa: S, bytes: &[u8]) -> Line<S> {
    from_fn(
        isa,
        #[inline(always)]
        |index| {
            let extended = Vector::new(isa, isa.widen::<i8>(bytes_for(isa, bytes, index))[index / 2 % 2]);
            from_halves(AsHalves::new(4).apply(extended))[index % 2]
        },
    )
}

/// `line` times the multipliers in `bytes`, which are shifted and masked first.
#[inline(always)]
fn multiplied<S: Isa>(line: Line<S>, bytes: &[u8], shift: u32, mask: i32) -> Line<S> {
    let isa = line[0].isa;
    from_fn(
        isa,
        #[inline(always)]
        |index| {
            let byte = Vector::<S, i32>::new(
                isa,
                isa.widen_bytes::<i8, u32>(bytes_for(isa, bytes, index), index % 4),
            );
            line[index] * Vector::new(isa, isa.i32_to_f32(((byte >> shift) & mask).reg))
        },
    )
}

#[test]
fn the_reciprocal_in_two_parts_gives_every_true_quotient() {
    extern crate std;
    for divisor in (1u32 << 23..1 << 24).map(|significand| significand as f32) {
        let [high, low] = reciprocal(divisor);
        for x in [1f32, 3.0, 5.0, 7.0, 9.0, 11.0, 13.0, 15.0] {
            assert_eq!(x.mul_add(high, x * low), x / divisor);
        }
    }
}
