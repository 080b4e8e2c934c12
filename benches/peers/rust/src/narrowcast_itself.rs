//! narrowcast in the form of its Rust peers. Like them, it makes its views anew in each call.

use ours::{
    ArgOptions, CastOptions, ConcatOptions, Context, DType, IsInfOptions, ReduceOptions, Result, Split,
    SplitOptions, TensorView, TensorViewMut,
};

use crate::peers::Peer;

fn peer(run: impl Fn(&Context, &[u8], &mut [u8]) -> Result<()> + 'static) -> Option<Peer> {
    let context = Context::without_environment();
    Some(Peer { name: "narrowcast", run: Box::new(move |src, dst| run(&context, src, dst).unwrap()) })
}

fn map(
    from: DType,
    to: DType,
    run: fn(&Context, &TensorView<'_>, &mut TensorViewMut<'_>) -> Result<()>,
) -> Option<Peer> {
    peer(move |context, src, dst| {
        let shape = [8 * src.len() / from.bits()];
        run(
            context,
            &TensorView::from_bytes(from, src, &shape)?,
            &mut TensorViewMut::from_bytes(to, dst, &shape)?,
        )
    })
}

pub fn cast(from: DType, to: DType) -> Option<Peer> {
    map(from, to, |context, x, out| context.cast_into(x, CastOptions::new(), out))
}

pub fn is_inf(dtype: DType) -> Option<Peer> {
    map(dtype, DType::Bool, |context, x, out| context.is_inf_into(x, IsInfOptions::new(), out))
}

pub fn reduce_max(dtype: DType, &shape: &[usize; 3], axis: usize) -> Option<Peer> {
    let mut reduced = shape;
    reduced[axis] = 1;
    peer(move |context, src, dst| {
        let x = TensorView::from_bytes(dtype, src, &shape)?;
        let out = &mut TensorViewMut::from_bytes(dtype, dst, &reduced)?;
        context.reduce_max_into(&x, &[axis as i64], ReduceOptions::new(), out)
    })
}

/// Calls `$run` on a list of views of the `$parts`, of which the race has up to four. The list is written out, as in a
/// program that knows its parts.
macro_rules! with_views {
    ($view:ident($dtype:expr, $parts:expr, $shape:expr), $run:expr) => {{
        let mut parts = $parts;
        let mut next = || parts.next();
        match [next(), next(), next(), next()] {
            [Some(a), Some(b), None, _] => with_views!($view, $dtype, [a, b], $shape, $run),
            [Some(a), Some(b), Some(c), None] => with_views!($view, $dtype, [a, b, c], $shape, $run),
            [Some(a), Some(b), Some(c), Some(d)] => with_views!($view, $dtype, [a, b, c, d], $shape, $run),
            _ => unreachable!("there are at least two parts"),
        }
    }};
    ($view:ident, $dtype:expr, [$($part:ident),*], $shape:expr, $run:expr) => {
        $run(&mut [$($view::from_bytes($dtype, $part, $shape)?),*])
    };
}

pub fn split(dtype: DType, parts: usize, every: usize) -> Option<Peer> {
    peer(move |context, src, dst| {
        let rows = 8 * src.len() / dtype.bits() / (parts * every);
        let x = TensorView::from_bytes(dtype, src, &[rows, parts * every])?;
        let split = |outs: &mut [TensorViewMut<'_>]| {
            context.split_to_sequence_into(&x, Split::Every(every as i64), SplitOptions::new().axis(1), outs)
        };
        with_views!(TensorViewMut(dtype, dst.chunks_mut(src.len() / parts), &[rows, every]), split)
    })
}

pub fn concat(dtype: DType, parts: usize, every: usize) -> Option<Peer> {
    peer(move |context, src, dst| {
        let rows = 8 * src.len() / dtype.bits() / (parts * every);
        let out = &mut TensorViewMut::from_bytes(dtype, dst, &[rows, parts * every])?;
        let mut concat =
            |xs: &mut [TensorView<'_>]| context.concat_into(xs, ConcatOptions::new().axis(1), out);
        with_views!(TensorView(dtype, src.chunks(src.len() / parts), &[rows, every]), concat)
    })
}

pub fn arg_max(dtype: DType, &shape: &[usize; 3]) -> Option<Peer> {
    peer(move |context, src, dst| {
        let out = &mut TensorViewMut::from_bytes(DType::I64, dst, &[shape[0], 1, shape[2]])?;
        context.arg_max_into(&TensorView::from_bytes(dtype, src, &shape)?, ArgOptions::new().axis(1), out)
    })
}
