//! Statistics and differences.

use alloc::vec::Vec;

use narrowcast_types::{DType, Difference, Error, Stats};

use super::{COUNT, Trial};
use crate::Traffic;
use crate::verify::{Call, fields_against_scalar};

pub fn check(&Trial { backend, src, from }: &Trial<'_>) -> Result<(), Error> {
    let call = |operator| Call { operator, input: from.dtype() };
    for count in [5, 128, COUNT].into_iter().filter(|_| from.dtype().is_float()) {
        fields_against_scalar(backend, call("Stats"), Stats::to_words, &|backend| {
            Ok(backend.stats(&src[..from.bytes(count)], from, count, &Traffic::cached()))
        })?;
    }
    if matches!(from.dtype(), DType::F32 | DType::F64) {
        // The top byte makes each value lie near 1. Samples that are not finite would never reach the kernel.
        let mut finite = Vec::from(src);
        finite.chunks_exact_mut(from.size()).for_each(|value| value[from.size() - 1] = 0x3F);
        let (count, len) = (COUNT / 2, from.bytes(COUNT / 2));
        fields_against_scalar(backend, call("Difference"), Difference::to_words, &|backend| {
            Ok(backend.difference([&finite[..len], &finite[len..2 * len]], from, count))
        })?;
    }
    Ok(())
}
