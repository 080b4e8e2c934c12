//! Dot products of bytes, by each instruction that makes them.

use narrowcast_simd::by_dot;
use narrowcast_simd::isa::{Dot, Isa, Tier};

use crate::lanes::*;

#[test]
fn every_way_gives_the_plain_sums() {
    fn check<D: Dot>() {
        let Some(dot) = D::detect() else { return println!("this CPU lacks {}", D::NAME) };
        let isa = dot.isa();
        let method = |[sums, a, b]: [_; 3]| dot.vectorize(|| dot.dot(sums, isa.and(a, isa.splat(127u8)), b));
        let plain = |[sum, a, b]: [i32; 3]| {
            let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
            pairs.fold(sum, |sum, (a, b)| sum.wrapping_add(i32::from(a & 127) * i32::from(b as i8)))
        };
        lanewise(isa, any, method, plain);
        // The sums of the largest magnitude.
        let sums = method([isa.splat(0u8), isa.splat(127u8), isa.splat(-128i8)]);
        assert_lanes::<D::Isa, i32>(&[sums], vec![4 * 127 * -128; D::Isa::BYTES / 4]);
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
