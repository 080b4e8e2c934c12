//! The formats that search: each sub-block finds a scale, those become multipliers, and then come the final codes.

use narrowcast_types::gguf::{Importance, Items, Layout, Search, Searched, Sharing, Spread, Weights};

use super::arithmetic::{extreme, floats, inverse, largest, nearest, sqrt, sum};
use super::bits::{write, write_halves};
use super::{LONGEST, factors, searches};

/// The most sub-blocks in a block.
const SUBS: usize = 16;

pub fn quantize(
    layout: &Layout,
    recipe: Searched,
    x: &[f32],
    importance: Option<Importance<'_>>,
    block: &mut [u8],
) {
    let (w, codes) = (weights(layout, recipe.weights, x, importance), &mut [0; LONGEST][..layout.len]);
    let (subs, range) = (layout.subs(), layout.codes.range());
    let (mut scales, mut minima, mut totals) = ([0.0; SUBS], [0.0; SUBS], [0.0; SUBS]);
    for (sub, codes) in codes.chunks_mut(layout.sub_len).enumerate() {
        let [x, w] = [x, &w].map(|all| &all[sub * layout.sub_len..][..layout.sub_len]);
        totals[sub] = sum(w.iter().copied());
        (scales[sub], minima[sub]) = match recipe.search {
            Search::Symmetric => (searches::symmetric(x, w, range, codes), 0.0),
            Search::NonLinear => (searches::non_linear(x, w), 0.0),
            Search::Refined => (searches::refined(x, w, range, codes), 0.0),
            Search::Affine(steps) => searches::affine(x, w, range[1], steps, codes),
        };
    }

    let (scales, totals) = (&mut scales[..subs], &totals[..subs]);
    if recipe.sharing == (Sharing::Extreme { drops_negligible: true })
        && extreme(scales).abs() < Searched::NEGLIGIBLE
    {
        return;
    }
    if let Some(items) = &layout.multipliers {
        let (of_scale, of_minimum) = (&mut [0; SUBS][..subs], &mut [0; SUBS][..subs]);
        let scale = share(recipe.sharing, items, scales, totals, of_scale);
        // These formats subtract their minimum.
        let minima = &minima.map(|minimum| -minimum)[..subs];
        let minimum =
            layout.minimum.map_or(0.0, |_| share(recipe.sharing, items, minima, totals, of_minimum));
        write_halves(block, layout, scale, minimum);
        write(block, items, of_scale.iter().chain(&*of_minimum).map(|multiplier| multiplier + items.bias()));
        scales.iter_mut().zip(of_scale).for_each(|(own, multiplier)| *own = scale * *multiplier as f32);
    } else {
        write_halves(block, layout, scales[0], minima[0]);
    }

    for (sub, (codes, x)) in codes.chunks_mut(layout.sub_len).zip(x.chunks(layout.sub_len)).enumerate() {
        let (stored, subtracted) = factors(layout, block, sub);
        for (code, &x) in codes.iter_mut().zip(x) {
            if let Search::NonLinear = recipe.search {
                *code = searches::non_linear_code(inverse(scales[sub]) * x) as i32;
            } else if layout.multipliers.is_some() && stored != 0.0 {
                *code = nearest((x + subtracted) / stored).clamp(range[0], range[1]);
            }
        }
    }
    write(block, &layout.codes, codes.iter().map(|code| code + layout.codes.bias()));
}

fn weights(layout: &Layout, kind: Weights, x: &[f32], importance: Option<Importance<'_>>) -> [f32; LONGEST] {
    let squares = |x: &[f32]| sum(x.iter().map(|x| x * x));
    let (mut w, (columns, row)) =
        ([0.0; LONGEST], importance.map_or((&[][..], 0), |importance| importance.at(0)));
    w.iter_mut().zip(floats(columns)).for_each(|(w, importance)| *w = importance);
    let spread = match (kind, importance) {
        (Weights::ImportanceAndSpread(Spread::Row), Some(importance)) => importance.row_spreads[row],
        (Weights::ImportanceAndSpread(Spread::Block(times)), _) => times * squares(x) / x.len() as f32,
        _ => 0.0,
    };
    for (w, x) in w.chunks_mut(layout.sub_len).zip(x.chunks(layout.sub_len)) {
        let rms = sqrt(squares(x) / x.len() as f32);
        for (w, x) in w.iter_mut().zip(x) {
            *w = match kind {
                Weights::Square => x * x,
                Weights::Magnitude => x.abs(),
                Weights::MagnitudeAndRms => rms + x.abs(),
                Weights::Importance => *w,
                Weights::ImportanceAndSpread(_) => *w * sqrt(spread + x * x),
            };
        }
    }
    w
}

/// Fills `multipliers` for `values`, and returns what they multiply. `totals` says how much each value matters.
fn share(sharing: Sharing, items: &Items, values: &[f32], totals: &[f32], multipliers: &mut [i32]) -> f32 {
    let ([lowest, highest], extreme) = (items.range(), extreme(values));
    let mut fill = |factor: f32, bound: &dyn Fn(i32) -> i32| {
        multipliers.iter_mut().zip(values).for_each(|(own, value)| *own = bound(nearest(factor * value)));
    };
    let shared = match sharing {
        Sharing::Largest { .. } => {
            let largest = largest(values);
            fill(if largest > 0.0 { highest as f32 / largest } else { 0.0 }, &|multiplier| multiplier & 0xFF);
            largest / highest as f32
        }
        Sharing::FittedUnsigned { .. } => searches::unsigned(values, totals, highest, multipliers),
        Sharing::FittedSigned => searches::symmetric(values, totals, [lowest, highest], multipliers),
        Sharing::Extreme { .. } if extreme == 0.0 => {
            fill(0.0, &|_| lowest);
            0.0
        }
        Sharing::Extreme { .. } => {
            fill(lowest as f32 / extreme, &|multiplier| multiplier.clamp(lowest, highest));
            1.0 / (lowest as f32 / extreme)
        }
        Sharing::Unrounded | Sharing::None => {
            fill(inverse(extreme / lowest as f32), &|multiplier| multiplier.clamp(lowest, highest));
            extreme / lowest as f32
        }
    };
    if let Sharing::Largest { clamps: true } | Sharing::FittedUnsigned { clamps: true } = sharing {
        multipliers.iter_mut().for_each(|multiplier| *multiplier = highest.min(*multiplier));
    }
    shared
}
