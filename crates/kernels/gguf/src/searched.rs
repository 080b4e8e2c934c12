//! The formats that search: each sub-block finds a scale, those become multipliers, and then come the final codes.

use narrowcast_simd::driver::enter;
use narrowcast_simd::isa::Isa;
use narrowcast_simd::transposed::{self, MAX_LANES, lanes};
use narrowcast_simd::vector::Vector;
use narrowcast_types::Output;
use narrowcast_types::gguf::{Importance, Layout, Search, Searched, Sharing, Spread, Weights};

use crate::arithmetic::{Floats, Ints, extreme, inverse, nearest_within, negated, to_float};
use crate::non_linear;
use crate::searches::{self, Weighed};
use crate::sharing::share;
use crate::words::Words;

/// The most elements in a block, the most in a sub-block, and the most sub-blocks.
const LEN: usize = 256;
const SUB_LEN: usize = 32;
const SUBS: usize = 16;
/// Q6_K takes 53 words.
type Block<S> = Words<S, 56>;

/// A block in each lane, and what is known of it so far.
struct Batch<'a, S: Isa> {
    layout: &'a Layout,
    recipe: Searched,
    x: [Floats<S>; LEN],
    codes: [Ints<S>; LEN],
    /// The scale of each sub-block, and its minimum.
    fits: [[Floats<S>; SUBS]; 2],
    /// The sum of each one's weights.
    totals: [Floats<S>; SUBS],
}

pub fn quantize<S: Isa>(
    layout: &Layout,
    recipe: Searched,
    src: &[u8],
    importance: Option<Importance<'_>>,
    mut dst: Output<'_>,
) {
    enter(
        #[inline(always)]
        move |isa: S| {
            let (zero, width) = (Vector::splat(isa, 0.0), layout.len * size_of::<f32>());
            let mut batch = Batch {
                layout,
                recipe,
                x: [zero; _],
                codes: [zero.signed(); _],
                fits: [[zero; _]; _],
                totals: [zero; _],
            };
            for (index, blocks) in src.chunks(lanes::<S>() * width).enumerate() {
                let (count, mut columns, mut row_spreads) =
                    (blocks.len() / width, [&[][..]; MAX_LANES], [0f32; MAX_LANES]);
                if let Some(importance) = importance {
                    for lane in 0..lanes::<S>() {
                        let (own, row) =
                            importance.at((index * lanes::<S>() + lane.min(count - 1)) * layout.len);
                        (columns[lane], row_spreads[lane]) =
                            (own, importance.row_spreads.get(row).copied().unwrap_or(0.0));
                    }
                }
                transposed::load(
                    isa,
                    &transposed::rows_of::<S>(blocks, width),
                    0,
                    &mut batch.x[..layout.len],
                );
                batch.search(&columns, Vector::load(isa, bytemuck::cast_slice(&row_spreads), 0));
                let mut words = Block::zeroed(isa);
                batch.encode(&mut words);
                words.store(layout.bytes, dst.take_front(count * layout.bytes));
            }
        },
    );
}

#[inline(always)]
fn sum_of_squares<S: Isa>(x: &[Floats<S>]) -> Floats<S> {
    let mut sum = Vector::splat(x[0].isa, 0.0);
    for &x in x {
        sum = sum + x * x;
    }
    sum
}

impl<S: Isa> Batch<'_, S> {
    /// Finds the fit of each sub-block, and its codes under that. `columns` holds each lane's importance, if any.
    #[inline(always)]
    fn search(&mut self, columns: &[&[u8]; MAX_LANES], row_spread: Floats<S>) {
        let (&Layout { len, sub_len, .. }, Searched { weights, search, .. }) = (self.layout, self.recipe);
        let (bounds, zero) = (self.layout.codes.range(), Vector::splat(row_spread.isa, 0.0));
        let spread = match weights {
            Weights::ImportanceAndSpread(Spread::Block(times)) => {
                sum_of_squares(&self.x[..len]) * times / len as f32
            }
            _ => row_spread,
        };
        let (w, tried) = (&mut [zero; SUB_LEN][..sub_len], &mut [zero; SUB_LEN][..sub_len]);
        for (sub, (x, codes)) in self.x[..len].chunks(sub_len).zip(self.codes.chunks_mut(sub_len)).enumerate()
        {
            let mut rms = zero;
            match weights {
                Weights::MagnitudeAndRms => rms = (sum_of_squares(x) / sub_len as f32).sqrt(),
                Weights::Square | Weights::Magnitude => {}
                _ => transposed::load(zero.isa, columns, sub * sub_len, w),
            }
            let mut total = zero;
            for (w, &x) in w.iter_mut().zip(x) {
                *w = match weights {
                    Weights::Square => x * x,
                    Weights::Magnitude | Weights::MagnitudeAndRms => rms + x.without_sign(),
                    Weights::Importance => *w,
                    Weights::ImportanceAndSpread(_) => *w * (spread + x * x).sqrt(),
                };
                total = total + *w;
            }
            let values = Weighed { x, w };
            let [scale, minimum] = match search {
                Search::Symmetric => [searches::symmetric(values, bounds, codes), zero],
                Search::NonLinear => [searches::non_linear(values), zero],
                Search::Refined => [searches::refined(values, bounds, codes), zero],
                Search::Affine(steps) => searches::affine(values, bounds[1], steps, (codes, tried)),
            };
            (self.fits[0][sub], self.fits[1][sub], self.totals[sub]) = (scale, minimum, total);
        }
    }

    /// Writes the scale, the minimum and their multipliers, and then the codes under those.
    #[inline(always)]
    fn encode(&mut self, words: &mut Block<S>) {
        let (layout, Searched { search, sharing, .. }, subs) = (self.layout, self.recipe, self.layout.subs());
        let (zero, mut shared) = (Vector::splat(self.x[0].isa, 0.0), [self.fits[0][0], self.fits[1][0]]);
        if let Some(items) = &layout.multipliers {
            // These formats subtract their minimum.
            for minimum in &mut self.fits[1][..subs] {
                *minimum = negated(*minimum);
            }
            for (part, values) in self.fits.iter().enumerate().take(1 + usize::from(layout.minimum.is_some()))
            {
                let multipliers = &mut [zero.signed(); SUBS][..subs];
                shared[part] = share(
                    sharing,
                    items,
                    Weighed { x: &values[..subs], w: &self.totals[..subs] },
                    multipliers,
                );
                for (sub, &multiplier) in multipliers.iter().enumerate() {
                    words.write(items, part * subs + sub, (multiplier + items.bias()) & 0xFF);
                }
            }
        }
        let stored = words.write_halves(layout, shared[0], shared[1]);

        let (bounds, bias) = (layout.codes.range(), layout.codes.bias());
        for (sub, (x, codes)) in
            self.x[..layout.len].chunks(layout.sub_len).zip(self.codes.chunks_mut(layout.sub_len)).enumerate()
        {
            let (mut scale, mut subtracted) =
                (if matches!(search, Search::NonLinear) { shared[0] } else { stored[0] }, zero);
            if let Some(items) = &layout.multipliers {
                scale = scale * to_float(words.read(items, sub));
                if layout.minimum.is_some() {
                    subtracted = stored[1] * to_float(words.read(items, subs + sub));
                }
            }
            let (pairs, factor) = (codes.iter_mut().zip(x), inverse(scale));
            if let Search::NonLinear = search {
                for (code, &x) in pairs {
                    *code = non_linear::code(factor * x);
                }
            } else if sharing != Sharing::None {
                for (code, &x) in pairs {
                    *code = scale.eq(0.0).select(*code, nearest_within((x + subtracted) / scale, bounds));
                }
            }
        }
        words.write_all(&layout.codes, &self.codes, bias);
        if sharing == (Sharing::Extreme { drops_negligible: true }) {
            words.keep(extreme(&self.fits[0][..subs]).without_sign().lt(Searched::NEGLIGIBLE).select(0, -1));
        }
    }
}
