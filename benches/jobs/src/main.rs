//! Times whole jobs in candle and ndarray, alone and with narrowcast. `run` prepares the models and builds this.

mod class_map;
mod loading;
mod sampling;

use std::hint::black_box;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};

/// One way to do a job.
type Way<'a, T> = (&'a str, &'a dyn Fn() -> Result<T>);

/// Has the ways take `turns`, and prints the median time of each. The last is narrowcast's. It returns their results.
fn race<T>(job: &str, turns: usize, ways: &[Way<'_, T>]) -> Result<Vec<T>> {
    let mut times = vec![Vec::new(); ways.len()];
    for _ in 0..turns {
        for ((_, way), times) in ways.iter().zip(&mut times) {
            let start = Instant::now();
            black_box(way()?);
            times.push(start.elapsed());
        }
    }
    let medians = Vec::from_iter(times.iter_mut().map(|times| *times.select_nth_unstable(turns / 2).1));
    println!("{job}");
    for ((name, _), median) in ways.iter().zip(&medians) {
        println!("  {name:44} {median:>9.2?} {:6.1} times", median.div_duration_f64(medians[ways.len() - 1]));
    }
    ways.iter().map(|(_, way)| way()).collect()
}

fn main() -> Result<()> {
    let models = PathBuf::from(std::env::args().nth(1).context("give the folder of the models")?);
    println!("threads: {}", candle_core::utils::barrier_pool().n_workers() + 1);
    loading::quantize_at_load(&models.join("plain"))?;
    ["nvfp4", "fp8-row"].iter().try_for_each(|scheme| loading::generate(&models, scheme))?;
    class_map::run()?;
    sampling::run()
}
