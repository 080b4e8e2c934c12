//! Times contenders by turns, so that a noisy machine disturbs them all alike.

use std::time::Instant;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

/// It writes to the buffer, and returns how many bytes it has moved.
pub type Contender<'a> = Box<dyn Fn(&mut [u8]) -> usize + 'a>;

/// How many of the roofline's loops run beside the kernels.
pub const FINALISTS: usize = 2;
/// The rounds that choose them.
const HEATS: usize = 3;

/// The fastest of many noisy medians is higher than any of them deserves. So the fastest loops are chosen first, and
/// then timed afresh.
pub fn finalists<'a>(
    loops: Vec<Contender<'a>>,
    dst: &mut [u8],
) -> impl Iterator<Item = Contender<'a>> + use<'a> {
    let mut ranked: Vec<_> = median_speeds(&loops, dst, HEATS).into_iter().zip(loops).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.into_iter().take(FINALISTS).map(|(_, contender)| contender)
}

/// The speeds are in bytes a second.
pub fn median_speeds(contenders: &[Contender<'_>], dst: &mut [u8], rounds: usize) -> Vec<f64> {
    let mut speeds = vec![vec![]; contenders.len()];
    let (mut order, mut rng) = (Vec::from_iter(0..contenders.len()), Xoshiro256PlusPlus::seed_from_u64(7));
    for _ in 0..rounds {
        // Each inherits the caches of the one before, so none may always follow the same.
        order.shuffle(&mut rng);
        for &index in &order {
            let start = Instant::now();
            speeds[index].push(contenders[index](dst) as f64 / start.elapsed().as_secs_f64());
        }
    }
    speeds.iter_mut().map(|speeds| *speeds.select_nth_unstable_by(rounds / 2, f64::total_cmp).1).collect()
}
