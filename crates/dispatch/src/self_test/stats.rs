//! Statistics.

use narrowcast_types::Error;

use super::{COUNT, Trial};
use crate::Traffic;
use crate::verify::stats_against_scalar;

pub fn check(&Trial { backend, src, from }: &Trial<'_>) -> Result<(), Error> {
    for count in [5, 128, COUNT].into_iter().filter(|_| from.dtype().is_float()) {
        stats_against_scalar(backend, from.dtype(), &|backend| {
            Ok(backend.stats(&src[..from.bytes(count)], from, count, &Traffic::cached()))
        })?;
    }
    Ok(())
}
