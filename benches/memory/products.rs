//! One row of activations times matrices that together exceed every cache, as a decoding step has them.

use std::hint::black_box;

use narrowcast::{Backend, Context, LinearOptions, Prepared};

use crate::timing::{Contender, finalists, median_speeds};
use crate::weights::{FORMATS, Weights, values};
use crate::{print_row, roofline};

const SHAPES: [[usize; 2]; 4] = [[4096, 4096], [14336, 4096], [4096, 14336], [1536, 576]];

/// Prints the share of the roofline for each shape, on each backend. Each format takes its fastest activations.
pub fn report(backends: &[Backend], is_wanted: impl Fn(&str) -> bool, (bytes, rounds): (usize, usize)) {
    let formats: Vec<_> =
        FORMATS.into_iter().filter(|format| is_wanted(&format!("linear/{format}"))).collect();
    // A small matrix is enough to show that they run.
    let shapes = if rounds == 1 { &SHAPES[3..] } else { &SHAPES };
    for &backend in backends.iter().filter(|_| !formats.is_empty()) {
        println!("linear on {backend}, for the shapes {shapes:?}");
        let mut all = vec![];
        for format in &formats {
            let (rooflines, shares): (Vec<_>, Vec<_>) =
                shapes.iter().map(|&shape| race(&backend.into(), format, shape, (bytes, rounds))).unzip();
            print_row(
                format,
                &format!("{:.1}", rooflines[0] / 1e9),
                shares.iter().map(|share| format!("{share:.2}")),
            );
            all.extend(shares);
        }
        let mean = all.iter().product::<f64>().powf(1.0 / all.len() as f64);
        print_row("linear, geometric mean", "", [format!("{mean:.2}")].into_iter());
    }
}

/// The roofline's speed on the prepared bytes, and the share of that at which the source's bytes are multiplied.
fn race(
    context: &Context,
    format: &str,
    [rows, columns]: [usize; 2],
    (bytes, rounds): (usize, usize),
) -> (f64, f64) {
    let block =
        format.parse().ok().and_then(narrowcast::Scheme::gguf_format).map_or(1, |gguf| gguf.block_len());
    let source = Weights::new(format, [rows, columns.next_multiple_of(block)]);
    let matrices = &vec![source.prepare(); bytes.div_ceil(source.nbytes())];
    let (x, total) = (&values(matrices[0].shape()[1]), matrices.len() * source.nbytes());
    let options = LinearOptions::new().activations(matrices[0].fastest_activations());
    let mut contenders: Vec<Contender<'_>> = vec![Box::new(move |_| {
        matrices.iter().for_each(|w| _ = black_box(context.linear(&x[..].into(), w, None, options).unwrap()));
        total
    })];
    let loops = roofline::loops(1, 0).into_iter().map(|read| -> Contender<'_> {
        Box::new(move |_| {
            matrices
                .iter()
                .map(Prepared::as_bytes)
                .map(|bytes| read(bytes, bytemuck::cast_slice_mut::<u64, _>(&mut [])))
                .sum()
        })
    });
    contenders.extend(finalists(loops.collect(), &mut []));
    let speeds = median_speeds(&contenders, &mut [], rounds);
    let roofline = speeds[1..].iter().copied().fold(0.0, f64::max);
    (roofline, speeds[0] / roofline)
}
