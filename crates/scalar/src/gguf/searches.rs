//! The searches for the scale of some values `x`, each of whose errors counts for its weight `w`.
//!
//! Each fills `codes` with numbers, which for a signed format may be negative.

use narrowcast_types::gguf::{NON_LINEAR, Searched, Steps};

use super::arithmetic::{extreme, largest, nearest, range, sum};

/// The sums `w * x * code` and `w * code * code`. Their ratio is the scale that fits those codes best.
#[derive(Clone, Copy)]
struct Moments {
    mixed: f32,
    square: f32,
}

impl Moments {
    fn of(x: &[f32], w: &[f32], code: impl Fn(usize) -> f32) -> Self {
        Self {
            mixed: (0..x.len()).fold(0.0, |sum, at| sum + w[at] * x[at] * code(at)),
            square: (0..x.len()).fold(0.0, |sum, at| sum + w[at] * code(at) * code(at)),
        }
    }

    fn scale(self) -> f32 {
        if self.square > 0.0 { self.mixed / self.square } else { 0.0 }
    }
}

/// Of the factors that turn values into codes, the one whose codes leave the least error; and their scale.
fn best_fit(first: f32, others: impl Iterator<Item = f32>, moments: impl Fn(f32) -> Moments) -> (f32, f32) {
    let (mut factor, mut best) = (first, moments(first));
    for other in others {
        let tried = moments(other);
        if tried.square > 0.0 && tried.mixed * tried.mixed > best.scale() * best.mixed * tried.square {
            (factor, best) = (other, tried);
        }
    }
    (factor, best.scale())
}

pub fn symmetric(x: &[f32], w: &[f32], [lowest, highest]: [i32; 2], codes: &mut [i32]) -> f32 {
    let extreme = extreme(x);
    if extreme.abs() < Searched::NEGLIGIBLE {
        codes.fill(lowest);
        return 0.0;
    }
    let code = |factor: f32, at: usize| nearest(factor * x[at]).clamp(lowest, highest);
    let others = (-9..=9).filter(|&step| step != 0).map(|step| (lowest as f32 - 0.1 * step as f32) / extreme);
    let (factor, scale) =
        best_fit(lowest as f32 / extreme, others, |factor| Moments::of(x, w, |at| code(factor, at) as f32));
    codes.iter_mut().enumerate().for_each(|(at, own)| *own = code(factor, at));
    scale
}

/// The place in [`NON_LINEAR`] of the value that is nearest to `x`. Ties and NaN go up.
pub fn non_linear_code(x: f32) -> usize {
    let is_below = |pair: &[i8]| x < (f32::from(pair[0]) + f32::from(pair[1])) / 2.0;
    NON_LINEAR.windows(2).position(is_below).unwrap_or(NON_LINEAR.len() - 1)
}

pub fn non_linear(x: &[f32], w: &[f32]) -> f32 {
    let (extreme, lowest) = (extreme(x), f32::from(NON_LINEAR[0]));
    if extreme.abs() < Searched::NEGLIGIBLE {
        return 0.0;
    }
    let moments = |factor: f32| {
        (0..x.len()).fold(Moments { mixed: 0.0, square: 0.0 }, |sums, at| {
            let value = f32::from(NON_LINEAR[non_linear_code(factor * x[at])]);
            Moments { mixed: sums.mixed + w[at] * value * x[at], square: sums.square + w[at] * value * value }
        })
    };
    best_fit(1.0 / (-extreme / lowest), (-7..=7).map(|step| (lowest + step as f32) / extreme), moments).1
}

pub fn refined(x: &[f32], w: &[f32], [lowest, highest]: [i32; 2], codes: &mut [i32]) -> f32 {
    let extreme = extreme(x);
    if extreme.abs() < Searched::NEGLIGIBLE {
        codes.fill(lowest);
        return 0.0;
    }
    refine(x, w, lowest as f32 / extreme, [lowest, highest], codes)
}

/// For the multipliers from 0 to `highest`. A negative value gets a byte that has wrapped round.
pub fn unsigned(x: &[f32], w: &[f32], highest: i32, codes: &mut [i32]) -> f32 {
    let largest = largest(x);
    if largest < Searched::NEGLIGIBLE {
        codes.fill(0);
        return 0.0;
    }
    let try_step = |step: i32| {
        let factor = (0.1 * step as f32 + highest as f32) / largest;
        let errors = x.iter().zip(w).map(|(&x, &w)| {
            let code = nearest(factor * x);
            let error = x - 1.0 / factor * if step == 0 { code & 0xFF } else { code.min(highest) } as f32;
            w * error * error
        });
        (factor, sum(errors))
    };
    let others = (-4..=4).filter(|&step| step != 0).map(try_step);
    let (factor, _) = others.fold(try_step(0), |best, tried| if tried.1 < best.1 { tried } else { best });
    refine(x, w, factor, [i32::MIN, highest], codes)
}

/// Starts from the codes that `factor` gives, and moves each in turn to where the others say that it belongs.
/// With no lowest code, they are kept as unsigned bytes.
fn refine(x: &[f32], w: &[f32], factor: f32, [lowest, highest]: [i32; 2], codes: &mut [i32]) -> f32 {
    let is_unsigned = lowest == i32::MIN;
    let (code_of, kept) =
        (|steps| nearest(steps).clamp(lowest, highest), |code| if is_unsigned { code & 0xFF } else { code });
    let mut all = Moments::of(x, w, |at| code_of(factor * x[at]) as f32);
    codes.iter_mut().zip(x).for_each(|(code, &x)| *code = kept(code_of(factor * x)));
    for at in (0..Searched::SWEEPS).flat_map(|_| 0..x.len()) {
        let terms = |code: i32| (w[at] * x[at] * code as f32, w[at] * code as f32 * code as f32);
        let others =
            Moments { mixed: all.mixed - terms(codes[at]).0, square: all.square - terms(codes[at]).1 };
        let code = code_of(x[at] * others.square / others.mixed);
        let moved = Moments { mixed: others.mixed + terms(code).0, square: others.square + terms(code).1 };
        let is_sound = others.mixed > 0.0 && if is_unsigned { others.square } else { moved.square } > 0.0;
        if is_sound
            && code != codes[at]
            && moved.mixed * moved.mixed * all.square > all.mixed * all.mixed * moved.square
        {
            (codes[at], all) = (kept(code), moved);
        }
    }
    all.scale()
}

/// The scale and the minimum, which is never above zero.
pub fn affine(x: &[f32], w: &[f32], highest: i32, steps: Steps, codes: &mut [i32]) -> (f32, f32) {
    let [low, high] = range(x);
    let mut minimum = if low > 0.0 { 0.0 } else { low };
    if high == minimum {
        codes.fill(0);
        return (0.0, minimum);
    }
    let places = || 0..x.len();
    let encode = |factor: f32, origin: f32, saturates: bool, codes: &mut [i32]| {
        let bounded = |steps: f32| if saturates { steps.clamp(0.0, highest as f32) } else { steps };
        places().for_each(|at| codes[at] = nearest(bounded(factor * (x[at] - origin))).clamp(0, highest));
    };
    let error_of = |scale: f32, minimum: f32, codes: &[i32]| {
        let errors = places().map(|at| scale * codes[at] as f32 + minimum - x[at]);
        sum(errors
            .zip(w)
            .map(|(error, w)| w * if steps.squares_errors { error * error } else { error.abs() }))
    };
    let (all_w, all_x) = (sum(w.iter().copied()), sum(places().map(|at| w[at] * x[at])));
    let factor = highest as f32 / (high - minimum);
    encode(factor, minimum, false, codes);
    let (mut scale, mut least) = (1.0 / factor, error_of(1.0 / factor, minimum, codes));

    let tried = &mut [0; 32][..x.len()];
    for step in 0..steps.count {
        // Each attempt starts from the best minimum so far.
        encode(
            (steps.first + steps.stride * f32::from(step) + highest as f32) / (high - minimum),
            minimum,
            steps.saturates,
            tried,
        );
        let total = |times: &dyn Fn(usize) -> f32| {
            places().fold(0.0, |sum, at| sum + w[at] * tried[at] as f32 * times(at))
        };
        let (plain, square, mixed) = (total(&|_| 1.0), total(&|at| tried[at] as f32), total(&|at| x[at]));
        // This is the weighted least-squares line through the codes and the values.
        let determinant = all_w * square - plain * plain;
        let fit = match (square * all_x - plain * mixed) / determinant {
            intercept if intercept > 0.0 => (mixed / square, 0.0),
            intercept => ((all_w * mixed - all_x * plain) / determinant, intercept),
        };
        let error = error_of(fit.0, fit.1, tried);
        if determinant > 0.0 && error < least {
            ((scale, minimum), least) = (fit, error);
            codes.copy_from_slice(tried);
        }
    }
    (scale, minimum)
}
