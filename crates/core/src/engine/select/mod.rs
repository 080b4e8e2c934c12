//! ArgMax, ArgMin and TopK over any axis and layout.
//!
//! The elements along the axis, at one point of the other axes, are a *line*. Both operators pick some indices of each
//! line. Their input comes with that axis last, and is not packed.

mod arg;
mod lines;
mod top;

use narrowcast_dispatch::{Backend, Elementwise, Traffic};
use narrowcast_types::{Output, Run, Storage};

pub use self::arg::FindExtremes;
pub use self::top::FindTop;
use crate::DType;

/// Fills `dst` with indices of the type `to`, which can hold them, from unsigned ones of `size` bytes.
fn write_indices<'o>(
    backend: Backend,
    (src, size): (&[u8], usize),
    (dst, to): (Output<'o>, Storage),
    traffic: &Traffic<'o>,
) {
    // Signed indices have the same bits as unsigned ones, and naming only these casts keeps the others out.
    const TYPES: [DType; 4] = [DType::U8, DType::U16, DType::U32, DType::U64];
    const fn from(dtype: DType) -> [Elementwise; 4] {
        let [a, b, c, d] = TYPES;
        [
            Elementwise::cast(dtype, a),
            Elementwise::cast(dtype, b),
            Elementwise::cast(dtype, c),
            Elementwise::cast(dtype, d),
        ]
    }
    static CASTS: [[Elementwise; 4]; 4] = [from(TYPES[0]), from(TYPES[1]), from(TYPES[2]), from(TYPES[3])];
    let [source, target] = [size, to.size()].map(|size| size.ilog2() as usize);
    let [from, to] = [source, target].map(|index| Storage::onnx(TYPES[index]));
    CASTS[source][target].apply(backend, Run { src, from, dst, to, count: src.len() / size }, traffic);
}
