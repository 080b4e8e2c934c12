//! Copying rows, by which every family reads and writes strided tensors.

use narrowcast_kernels_copy::{COPY_ROWS, SCATTER_ROWS};
use narrowcast_types::{Error, Matrices, Output, OutputRows, Rows, Spacing};

use crate::self_test::{Trial, WIDTHS};
use crate::{Backend, Traffic};

impl Backend {
    /// Copies the rows of all the matrices end to end, and so fills `dst`.
    #[inline]
    pub fn copy_rows<'o>(self, matrices: &Matrices<'_>, mut dst: Output<'o>, traffic: &Traffic<'o>) {
        match self.tier {
            _ if self.has_fault("copy") => dst.fill(0),
            Some(tier) => COPY_ROWS.get(tier)(matrices, dst, traffic),
            None => narrowcast_scalar::copy_rows(*matrices, dst),
        }
    }

    /// Copies each row to the same row of `dst`. They are as many and as wide, and not empty.
    #[inline]
    pub fn scatter_rows(self, rows: Rows<'_>, dst: OutputRows<'_>, traffic: &Traffic<'_>) {
        match self.tier {
            Some(tier) => SCATTER_ROWS.get(tier)(&rows.into(), dst, traffic.reader()),
            None => narrowcast_scalar::scatter_rows(rows, dst),
        }
    }
}

pub fn self_test(trial @ &Trial { src, from, .. }: &Trial<'_>) -> Result<(), Error> {
    if from.is_packed() {
        return Ok(());
    }
    let size = from.size();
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
            trial.compare("SplitToSequence", (from, count), &|backend, dst| {
                backend.copy_rows(&part, dst, &Traffic::cached())
            })?;
        }
    }
    Ok(())
}
