//! Copies of rows, and of interleaved channels.

use narrowcast_types::{Error, Matrices, Rows, Spacing};

use super::{Trial, WIDTHS};
use crate::Traffic;

const OPERATOR: &str = "SplitToSequence";

pub fn check(trial @ &Trial { src, from, .. }: &Trial<'_>) -> Result<(), Error> {
    if from.is_packed() {
        return Ok(());
    }
    let size = from.size();
    #[cfg(feature = "split")]
    for channels in 2..=4 {
        let len = super::COUNT / channels * size;
        trial.compare(OPERATOR, (from, channels * len / size), &|backend, mut dst| {
            let mut outs =
                [0, 1, 2, 3].map(|channel| dst.take_front(if channel < channels { len } else { 0 }));
            backend.deinterleave(&src[..channels * len], size, &mut outs[..channels], &Traffic::cached());
        })?;
        trial.compare("Concat", (from, channels * len / size), &|backend, dst| {
            let parts = [0, 1, 2, 3].map(|channel| &src[channel % channels * len..][..len]);
            backend.interleave(&parts[..channels], size, dst, &Traffic::cached());
        })?;
    }
    for columns in WIDTHS {
        let rows = Rows::dense(src, columns * size);
        let backwards = Spacing { count: columns, width: size, stride: -(size as isize) };
        for part in [
            Matrices::new(src, 0, Spacing { width: size, ..*rows }, columns, size as isize),
            Rows::new(src, (columns - 1) * size, backwards).into(),
            rows.columns(size..2 * size).into(),
            rows.columns(size..columns * size).into(),
        ] {
            let count = part.count() * part.rows().count * part.rows().width / size;
            trial.compare(OPERATOR, (from, count), &|backend, dst| {
                backend.copy_rows(&part, dst, &Traffic::cached())
            })?;
        }
    }
    Ok(())
}
