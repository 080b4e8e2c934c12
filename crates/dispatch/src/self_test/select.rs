//! ArgMax, ArgMin and TopK.

use narrowcast_types::{DType, Error, Extremum, Rows, Storage};

use super::{COUNT, Trial, WIDTHS};
use crate::{ArgSearch, TopKSearch, Traffic};

const INDICES: Storage = Storage::onnx(DType::U64);

pub fn check(trial @ &Trial { src, from, .. }: &Trial<'_>) -> Result<(), Error> {
    let (size, traffic) = (from.size(), &Traffic::cached());
    for (operator, extremum, last) in [("ArgMax", Extremum::Max, false), ("ArgMin", Extremum::Min, true)] {
        let search = ArgSearch::new(extremum.of(from.dtype()), last);
        for columns in WIDTHS {
            let rows = Rows::dense(src, columns * size);
            trial.compare(operator, (INDICES, rows.count), &|backend, mut dst| {
                let found = &mut [0; COUNT][..rows.count];
                search.rows(backend, &src[..rows.count * rows.width], found, traffic);
                dst.write(0, bytemuck::cast_slice(found));
            })?;
            if rows.width >= ArgSearch::COLUMN_WIDTHS[0] {
                trial.compare(operator, (from, columns), &|backend, dst| {
                    search.columns(backend, rows, dst.into_zeroed(), traffic);
                })?;
            }
        }
    }
    for (k, largest) in [(1, true), (20, true), (20, false)] {
        trial.compare("TopK", (INDICES, k), &|backend, mut dst| {
            let found = &mut [0; COUNT][..k];
            TopKSearch::new(from.dtype(), largest).run(backend, src, &mut [0; COUNT], found, traffic);
            dst.write(0, bytemuck::cast_slice(found));
        })?;
    }
    Ok(())
}
