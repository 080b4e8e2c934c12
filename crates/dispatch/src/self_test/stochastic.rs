//! Stochastic rounding.

use narrowcast_types::{DType, Error, Kind, RandomBits, Run, Storage};

use super::{COUNT, Trial};
use crate::Traffic;

/// The samples are the values, if they are f32 or bf16. The first is what the kernels take, and the second is widened.
pub fn check(trial @ &Trial { src, from, .. }: &Trial<'_>) -> Result<(), Error> {
    if !matches!(from.dtype(), DType::F32 | DType::BF16) {
        return Ok(());
    }
    // An odd offset, just before the keys change.
    let bits = RandomBits::new(7).skip((1 << 32) - 101);
    for to in DType::all().filter(|to| to.bits() <= 16 && *to != from.dtype()) {
        // Integer codes come only from quotients, which are never NaN. The last samples are the special ones.
        let count = match Kind::of(to) {
            Kind::Float(_) => COUNT,
            Kind::Signed => COUNT - 40,
            _ => continue,
        };
        for (to, saturate) in [(Storage::onnx(to), true), (Storage::unpacked(to), false)] {
            trial.compare("Cast", (to, count), &|backend, dst| {
                let run = Run { src: &src[..from.bytes(count)], from, dst, to, count };
                backend.round_stochastically(run, saturate, bits, &Traffic::cached());
            })?;
        }
    }
    Ok(())
}
