//! The searches for the scale of some values `x`, each of whose errors counts for its weight `w`.
//!
//! Each fills `codes` with numbers, which for a signed format may be negative. A lane whose values are all negligible
//! computes nonsense beside the others, and is put right at the end.

use narrowcast_simd::compile::specialised;
use narrowcast_simd::isa::Isa;
use narrowcast_simd::vector::{Mask, Vector};
use narrowcast_types::gguf::{NON_LINEAR, Searched, Steps};

use crate::arithmetic::{
    Floats, Ints, extreme, is_tame, largest, nearest, nearest_within, negated, over, range, rounded_within,
    to_float,
};
use crate::non_linear;

/// Some values, and as many weights.
#[derive(Clone, Copy)]
pub struct Weighed<'a, S: Isa> {
    pub x: &'a [Floats<S>],
    pub w: &'a [Floats<S>],
}

impl<S: Isa> Weighed<'_, S> {
    #[inline(always)]
    fn pairs(self) -> impl Iterator<Item = (Floats<S>, Floats<S>)> {
        self.x.iter().copied().zip(self.w.iter().copied())
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Floats<S> {
        Vector::splat(self.x[0].isa, value)
    }
}

/// The sums `w * x * code` and `w * code * code`. Their ratio is the scale that fits those codes best.
#[derive(Clone, Copy)]
struct Moments<S: Isa> {
    mixed: Floats<S>,
    square: Floats<S>,
}

impl<S: Isa> Moments<S> {
    /// Of the codes within `bounds` that `factor` gives.
    #[inline(always)]
    fn of_even(values: Weighed<'_, S>, factor: Floats<S>, bounds: [i32; 2], is_tame: bool) -> Self {
        let [mut mixed, mut square] = [values.splat(0.0); 2];
        for (x, w) in values.pairs() {
            let code = rounded_within(factor * x, bounds, is_tame);
            (mixed, square) = (mixed + w * x * code, square + w * code * code);
        }
        Self { mixed, square }
    }

    /// Of the uneven values that it gives.
    #[inline(always)]
    fn of_uneven(values: Weighed<'_, S>, factor: Floats<S>) -> Self {
        let [mut mixed, mut square] = [values.splat(0.0); 2];
        for (x, w) in values.pairs() {
            let value = non_linear::value(non_linear::code(factor * x));
            (mixed, square) = (mixed + w * value * x, square + w * value * value);
        }
        Self { mixed, square }
    }

    #[inline(always)]
    fn scale(self) -> Floats<S> {
        self.square.gt(0.0).keep(self.mixed / self.square)
    }
}

/// `value` where `mask` is true. Elsewhere it is above nothing.
#[inline(always)]
fn only_if<S: Isa>(mask: Mask<S, u32>, value: Floats<S>) -> Floats<S> {
    mask.select(value, f32::NEG_INFINITY)
}

/// Of `first` and each of the `reaches` over the extreme, the factor whose codes leave the least error; and their scale.
#[inline(always)]
fn best_fit<S: Isa>(
    [first, extreme]: [Floats<S>; 2],
    reaches: impl Iterator<Item = f32>,
    moments: impl Fn(Floats<S>) -> Moments<S>,
) -> [Floats<S>; 2] {
    let start = moments(first);
    let (mut factor, mut scale, mut explained) = (first, start.scale(), start.scale() * start.mixed);
    for reach in reaches {
        let other = over(reach, extreme);
        let Moments { mixed, square } = moments(other);
        let is_better = only_if(square.gt(0.0), mixed * mixed).gt(explained * square);
        (factor, scale) = (is_better.select(other, factor), is_better.select(mixed / square, scale));
        explained = is_better.select(scale * mixed, explained);
    }
    [factor, extreme.without_sign().lt(Searched::NEGLIGIBLE).select(0.0, scale)]
}

#[inline(always)]
pub fn symmetric<S: Isa>(
    values: Weighed<'_, S>,
    bounds @ [lowest, _]: [i32; 2],
    codes: &mut [Ints<S>],
) -> Floats<S> {
    let extreme = extreme(values.x);
    let reaches = (-9..10).filter(|&step| step != 0).map(|step| lowest as f32 - 0.1 * step as f32);
    let (first, mut all) = (over(lowest as f32, extreme), values.splat(0.0));
    // Unlike the extreme, this sum does not pass over a NaN.
    for x in values.x {
        all = all + x.without_sign();
    }
    let [factor, scale] = specialised(
        is_tame(first * all),
        #[inline(always)]
        |is_tame| {
            best_fit(
                [first, extreme],
                reaches.clone(),
                #[inline(always)]
                |factor| Moments::of_even(values, factor, bounds, is_tame),
            )
        },
    );
    let is_negligible = extreme.without_sign().lt(Searched::NEGLIGIBLE);
    for (code, &x) in codes.iter_mut().zip(values.x) {
        *code = is_negligible.select(lowest, nearest_within(factor * x, bounds));
    }
    scale
}

#[inline(always)]
pub fn non_linear<S: Isa>(values: Weighed<'_, S>) -> Floats<S> {
    let (extreme, lowest) = (extreme(values.x), f32::from(NON_LINEAR[0]));
    best_fit(
        [over(1.0, negated(extreme) / lowest), extreme],
        (-7..8).map(|step| lowest + step as f32),
        #[inline(always)]
        |factor| Moments::of_uneven(values, factor),
    )[1]
}

#[inline(always)]
pub fn refined<S: Isa>(
    values: Weighed<'_, S>,
    bounds @ [lowest, _]: [i32; 2],
    codes: &mut [Ints<S>],
) -> Floats<S> {
    let extreme = extreme(values.x);
    let scale = refine(values, over(lowest as f32, extreme), bounds, codes);
    unless_negligible(extreme.without_sign(), scale, codes, lowest)
}

/// For the multipliers from 0 to `highest`. A negative value gets a byte that has wrapped round.
#[inline(always)]
pub fn unsigned<S: Isa>(values: Weighed<'_, S>, highest: i32, codes: &mut [Ints<S>]) -> Floats<S> {
    let largest = largest(values.x);
    let [mut factor, mut least] = [largest; 2];
    for step in [0, -4, -3, -2, -1, 1, 2, 3, 4] {
        let (other, mut total) = (over(0.1 * step as f32 + highest as f32, largest), values.splat(0.0));
        for (x, w) in values.pairs() {
            let code = nearest(other * x);
            let error =
                x - over(1.0, other) * to_float(if step == 0 { code & 0xFF } else { code.min(highest) });
            total = total + w * error * error;
        }
        let is_better = total.lt(least);
        (factor, least) = if step == 0 {
            (other, total)
        } else {
            (is_better.select(other, factor), is_better.select(total, least))
        };
    }
    let scale = refine(values, factor, [i32::MIN, highest], codes);
    unless_negligible(largest, scale, codes, 0)
}

#[inline(always)]
fn unless_negligible<S: Isa>(
    magnitude: Floats<S>,
    scale: Floats<S>,
    codes: &mut [Ints<S>],
    lowest: i32,
) -> Floats<S> {
    let is_negligible = magnitude.lt(Searched::NEGLIGIBLE);
    for code in codes {
        *code = is_negligible.select(lowest, *code);
    }
    is_negligible.select(0.0, scale)
}

/// Starts from the codes that `factor` gives, and moves each in turn to where the others say that it belongs.
/// With no lowest code, they are kept as unsigned bytes.
#[inline(always)]
fn refine<S: Isa>(
    values: Weighed<'_, S>,
    factor: Floats<S>,
    bounds: [i32; 2],
    codes: &mut [Ints<S>],
) -> Floats<S> {
    let is_unsigned = bounds[0] == i32::MIN;
    let (kept, mut all) =
        (if is_unsigned { 0xFF } else { -1 }, Moments::of_even(values, factor, bounds, false));
    for (code, &x) in codes.iter_mut().zip(values.x) {
        *code = nearest_within(factor * x, bounds) & kept;
    }
    for _ in 0..Searched::SWEEPS {
        let mut moves = Vector::splat(factor.isa, 0i32);
        for (code, (x, w)) in codes.iter_mut().zip(values.pairs()) {
            let old = to_float(*code);
            let others = Moments { mixed: all.mixed - w * x * old, square: all.square - w * old * old };
            let proposed = nearest_within(x * others.square / others.mixed, bounds);
            let new = to_float(proposed);
            let moved = Moments { mixed: others.mixed + w * x * new, square: others.square + w * new * new };
            let gain = only_if(others.mixed.gt(0.0), moved.mixed * moved.mixed * all.square);
            let gain = only_if(if is_unsigned { others.square } else { moved.square }.gt(0.0), gain);
            let is_better =
                new.eq(old).select(f32::NEG_INFINITY, gain).gt(all.mixed * all.mixed * moved.square);
            // Few codes move. With this branch, the division for the next one need not wait for this one's.
            if !is_better.keep(1).eq(0).all() {
                (*code, moves) = (is_better.select(proposed & kept, *code), moves.increment_where(is_better));
                all = Moments {
                    mixed: is_better.select(moved.mixed, all.mixed),
                    square: is_better.select(moved.square, all.square),
                };
            }
        }
        if moves.eq(0).all() {
            break;
        }
    }
    all.scale()
}

/// The scale and the minimum, which is never above zero. `tried` is room for the codes of one attempt.
#[inline(always)]
pub fn affine<S: Isa>(
    values: Weighed<'_, S>,
    highest: i32,
    steps: Steps,
    (codes, tried): (&mut [Ints<S>], &mut [Floats<S>]),
) -> [Floats<S>; 2] {
    let ([low, high], bounds) = (range(values.x), [0, highest]);
    let low = low.gt(0.0).select(0.0, low);
    // The best codes so far count from `origin`, which was the best minimum when they were tried.
    let (mut factor, mut origin) = (over(highest as f32, high - low), low);
    // Starting from -0 leaves the first term as it is, even if that is a zero.
    let [mut all_w, mut all_x] = [values.splat(-0.0); 2];
    for (code, (x, w)) in tried.iter_mut().zip(values.pairs()) {
        (all_w, all_x, *code) = (all_w + w, all_x + w * x, rounded_within(factor * (x - low), bounds, false));
    }
    let (mut scale, mut minimum) = (over(1.0, factor), low);
    let mut least = error(values, tried, [scale, minimum], steps.squares_errors);
    // An infinite first factor has given codes of 0, and must give them again at the end.
    factor = factor.eq(f32::INFINITY).select(0.0, factor);

    for step in 0..steps.count {
        let other = over(steps.first + steps.stride * f32::from(step) + highest as f32, high - minimum);
        let [mut plain, mut square, mut mixed] = [values.splat(0.0); 3];
        let farthest = (high - minimum).without_sign() + (low - minimum).without_sign();
        specialised(
            is_tame(other * farthest),
            #[inline(always)]
            |is_tame| {
                for (code, (x, w)) in tried.iter_mut().zip(values.pairs()) {
                    let place = saturated(other * (x - minimum), highest, steps.saturates && !is_tame);
                    *code = rounded_within(place, bounds, is_tame);
                    (plain, square, mixed) =
                        (plain + w * *code, square + w * *code * *code, mixed + w * *code * x);
                }
            },
        );
        // This is the weighted least-squares line through the codes and the values.
        let determinant = all_w * square - plain * plain;
        let intercept = (square * all_x - plain * mixed) / determinant;
        let slope = intercept.gt(0.0).select(mixed / square, (all_w * mixed - all_x * plain) / determinant);
        let intercept = intercept.gt(0.0).select(0.0, intercept);
        let error = error(values, tried, [slope, intercept], steps.squares_errors);
        let is_better = only_if(determinant.gt(0.0), least).gt(error);
        (factor, origin) = (is_better.select(other, factor), is_better.select(minimum, origin));
        (scale, minimum) = (is_better.select(slope, scale), is_better.select(intercept, minimum));
        least = is_better.select(error, least);
    }
    let is_flat = high.eq(low);
    for (code, &x) in codes.iter_mut().zip(values.x) {
        *code = is_flat
            .select(0, nearest_within(saturated(factor * (x - origin), highest, steps.saturates), bounds));
    }
    [is_flat.select(0.0, scale), is_flat.select(low, minimum)]
}

/// From 0 to `highest` if that is wanted, with 0 for NaN.
#[inline(always)]
fn saturated<S: Isa>(x: Floats<S>, highest: i32, is_wanted: bool) -> Floats<S> {
    if is_wanted { x.gt(0.0).select(x.min(highest as f32), 0.0) } else { x }
}

#[inline(always)]
fn error<S: Isa>(
    values: Weighed<'_, S>,
    codes: &[Floats<S>],
    [scale, minimum]: [Floats<S>; 2],
    squares: bool,
) -> Floats<S> {
    let mut total = values.splat(0.0);
    specialised(
        squares,
        #[inline(always)]
        |squares| {
            for (&code, (x, w)) in codes.iter().zip(values.pairs()) {
                let error = scale * code + minimum - x;
                total = total + w * if squares { error * error } else { error.without_sign() };
            }
        },
    );
    total
}
