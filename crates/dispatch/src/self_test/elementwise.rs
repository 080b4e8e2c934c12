//! Casts and tests.

use narrowcast_types::{Error, Run, Storage};

use super::{COUNT, Trial};
use crate::{Elementwise, Traffic, Volume};

pub fn check(trial: &Trial<'_>) -> Result<(), Error> {
    let from = trial.from.dtype();
    check_one(trial, Elementwise::normalize(from), trial.from, 0)?;
    #[cfg(feature = "cast")]
    {
        use narrowcast_types::{CastOptions, DType, RoundMode};

        let default = CastOptions::new();
        for to in DType::all().filter(|dtype| dtype.is_numeric()) {
            // Claiming a huge size brings in the streaming stores.
            for (storage, options, bytes) in [
                (Storage::onnx(to), default, 0),
                (Storage::unpacked(to), default.saturate(false).round_mode(RoundMode::Nearest), usize::MAX),
                (Storage::onnx(to), default.round_mode(RoundMode::Down), usize::MAX),
            ] {
                check_one(trial, Elementwise::cast(from, to).with_options(options), storage, bytes)?;
            }
        }
    }
    #[cfg(feature = "predicates")]
    if from.is_float() {
        use narrowcast_types::{DType, IsInfOptions};

        let both = IsInfOptions::new();
        for to in [Storage::onnx(DType::Bool), Storage::BIT_MASK] {
            for options in [both, both.detect_negative(false), both.detect_positive(false)] {
                check_one(trial, Elementwise::is_inf(from, options), to, 0)?;
            }
            check_one(trial, Elementwise::is_nan(from), to, 0)?;
        }
    }
    Ok(())
}

fn check_one(trial: &Trial<'_>, operator: Elementwise, to: Storage, bytes: usize) -> Result<(), Error> {
    trial.compare(operator.name(), (to, COUNT), &|backend, dst| {
        let run = Run { src: trial.src, from: trial.from, dst, to, count: COUNT };
        Traffic::scope(Volume { bytes, multiplier: 1 }, |traffic| operator.apply(backend, run, traffic));
    })
}
