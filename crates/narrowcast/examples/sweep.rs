//! Casts all 2^32 f32 inputs to every float type of 16 bits or fewer, in every mode, and compares every
//! SIMD backend with the scalar reference.
//!
//! ```sh
//! cargo run --release --example sweep
//! ```

use std::process::ExitCode;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Instant;

use narrowcast::{Backend, CastOptions, Context, DType, Result, RoundMode, TensorView, TensorViewMut};

const CHUNK: u32 = 1 << 16;

fn main() -> Result<ExitCode> {
    let backends: Vec<_> = Backend::available().filter(|&backend| backend != Backend::SCALAR).collect();
    println!("comparing {backends:?} with scalar");
    let mut total = 0;
    for to in DType::all().filter(|dtype| dtype.is_float() && dtype.bits() <= 16) {
        let rounding: &[_] = match to {
            DType::F8E8M0 => &[RoundMode::Up, RoundMode::Down, RoundMode::Nearest],
            _ => &[RoundMode::Up],
        };
        for (&round_mode, saturate) in rounding.iter().flat_map(|mode| [(mode, true), (mode, false)]) {
            let (start, options) =
                (Instant::now(), CastOptions::new().saturate(saturate).round_mode(round_mode));
            let next_chunk = AtomicU32::new(0);
            let (inputs, differences) = thread::scope(|scope| {
                let workers: Vec<_> = (0..thread::available_parallelism().map_or(1, usize::from))
                    .map(|_| scope.spawn(|| sweep(&backends, to, options, &next_chunk)))
                    .collect();
                workers
                    .into_iter()
                    .map(|worker| worker.join().expect("a worker panicked"))
                    .try_fold((0, 0), |sum, counts| {
                        counts.map(|(inputs, differences)| (sum.0 + inputs, sum.1 + differences))
                    })
            })?;
            let took = start.elapsed().as_secs();
            println!(
                "{to:<16} saturate {saturate:<5} {round_mode:?}: {inputs} inputs, {differences} differences, {took} s"
            );
            total += differences;
        }
    }
    println!("{total} differences in all");
    Ok(if total == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Takes chunks until none is left. Returns how many inputs it saw, and how many output bytes differed.
fn sweep(
    backends: &[Backend],
    to: DType,
    options: CastOptions,
    next_chunk: &AtomicU32,
) -> Result<(u64, u64)> {
    let (mut inputs, mut differences) = (0, 0);
    while let Some(first) = next_chunk.fetch_add(1, Ordering::Relaxed).checked_mul(CHUNK) {
        let values: Vec<f32> = (0..CHUNK).map(|index| f32::from_bits(first + index)).collect();
        let x = TensorView::from(&values[..]);
        let expected = reference(&values, to, options);
        let mut actual = vec![0; expected.len()];
        for &backend in backends {
            let mut out = TensorViewMut::from_unpacked_bytes(to, &mut actual, x.shape())?;
            Context::from(backend).cast_into(&x, options, &mut out)?;
            if actual != expected {
                if differences == 0 {
                    // Checked mode says where.
                    let report = Context::from(backend).with_checked(true).cast(&x, to, options).err();
                    report.inspect(|report| println!("counting from input {first:08X}: {report}"));
                }
                differences += actual.iter().zip(&expected).filter(|(a, b)| a != b).count() as u64;
            }
        }
        inputs += u64::from(CHUNK);
    }
    Ok((inputs, differences))
}

/// The scalar backend's own conversion, called in line. Its general loop would take most of the time.
fn reference(values: &[f32], to: DType, options: CastOptions) -> Vec<u8> {
    let codes =
        values.iter().map(|x| narrowcast_scalar::cast_code(x.to_bits().into(), DType::F32, to, options));
    match to.bits() {
        16 => bytemuck::cast_slice(&codes.map(|code| code as u16).collect::<Vec<_>>()).to_vec(),
        _ => codes.map(|code| code as u8).collect(),
    }
}
