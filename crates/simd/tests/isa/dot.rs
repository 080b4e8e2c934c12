//! Dot products of bytes, by each instruction that makes them.

use narrowcast_simd::by_dot;
use narrowcast_simd::isa::{Dot, Isa, Tier};

use crate::lanes::*;

#[test]
fn every_way_gives_the_plain_sums() {
    fn check<D: Dot>() {
        let Some(dot) = D::detect() else { return println!("this CPU lacks {}", D::NAME) };
        let isa = dot.isa();
        let products = |a: i32, b: i32, bias: u8| -> [i32; 4] {
            let factor = |byte: u8| i32::from(byte as i8) + i32::from(bias);
            std::array::from_fn(|at| {
                factor(a.to_le_bytes()[at]) * i32::from((b.to_le_bytes()[at] as i8).max(-127))
            })
        };
        let above_lowest = |b| isa.max::<i8>(b, isa.splat(-127i8));

        let signed = |[sums, a, b]: [_; 3]| dot.vectorize(|| dot.dot_signed(sums, a, above_lowest(b)));
        lanewise(isa, any, signed, |[sum, a, b]: [i32; 3]| {
            products(a, b, D::BIAS).into_iter().fold(sum, i32::wrapping_add)
        });
        let sums = signed([isa.splat(0u8), isa.splat(-128i8), isa.splat(-127i8)]);
        assert_lanes::<D::Isa, i32>(&[sums], vec![4 * (128 - i32::from(D::BIAS)) * 127; D::Isa::BYTES / 4]);

        // Two of the largest products are the most that running sums are sure to hold.
        let twice = |[a, b]: [_; 2]| {
            let once = |sums| dot.dot(sums, isa.and(a, isa.splat(63u8)), above_lowest(b));
            dot.vectorize(|| dot.total(once(once(isa.splat(0u8)))))
        };
        lanewise(isa, any, twice, |[a, b]: [i32; 2]| 2 * products(a & 0x3F3F_3F3F, b, 0).iter().sum::<i32>());
    }
    by_dot!(check::<_>());
}

#[test]
fn each_tier_has_a_way_that_needs_no_more() {
    fn name<D: Dot>() -> &'static str {
        D::NAME
    }
    for tier in Tier::available() {
        let first = *by_dot!(name::<_>()).available(tier).next().unwrap();
        assert!(tier.name().starts_with(first), "{} got {first}", tier.name());
    }
}
