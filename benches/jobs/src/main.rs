//! Times whole jobs in candle and ndarray, alone and with narrowcast. `run` prepares the models and builds this.

mod class_map;
mod generation;
mod loading;
mod products;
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
    let threads = candle_core::utils::barrier_pool().n_workers() + 1;
    let jobs: [Way<'_, ()>; _] = [
        ("generation", &|| generation::run(&models, threads)),
        ("products", &products::run),
        ("loading", &|| loading::quantize_at_load(&models.join("plain"))),
        ("class-map", &class_map::run),
        ("sampling", &sampling::run),
    ];
    println!("threads: {threads}");
    // A second argument picks one of them.
    let wanted = std::env::args().nth(2);
    jobs.iter().filter(|job| wanted.as_ref().is_none_or(|name| name == job.0)).try_for_each(|job| job.1())
}
