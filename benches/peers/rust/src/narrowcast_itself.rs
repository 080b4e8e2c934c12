//! narrowcast in the form of its Rust peers. Like them, it makes its views anew in each call.

use ours::{
    ArgOptions, CastOptions, ConcatOptions, Context, DType, IsInfOptions, ReduceOptions, Result, Split,
    SplitOptions, TensorView, TensorViewMut,
};

use crate::peers::Peer;

/// The race's splits and concatenations have no more parts than this.
const MOST_PARTS: usize = 4;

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
        let (x, out) = (
            TensorView::from_bytes(dtype, src, &shape)?,
            &mut TensorViewMut::from_bytes(dtype, dst, &reduced)?,
        );
        context.reduce_max_into(&x, &[axis as i64], ReduceOptions::new(), out)
    })
}

pub fn split(dtype: DType, parts: usize, every: usize) -> Option<Peer> {
    peer(move |context, src, dst| {
        let rows = 8 * src.len() / dtype.bits() / (parts * every);
        let mut rest = dst.chunks_mut(src.len() / parts);
        let mut outs: [_; MOST_PARTS] = std::array::from_fn(|_| match rest.next() {
            Some(part) => TensorViewMut::from_bytes(dtype, part, &[rows, every]).unwrap(),
            None => TensorViewMut::new::<u8>(&mut [], &[0]).unwrap(),
        });
        let x = TensorView::from_bytes(dtype, src, &[rows, parts * every])?;
        context.split_to_sequence_into(
            &x,
            Split::Every(every as i64),
            SplitOptions::new().axis(1),
            &mut outs[..parts],
        )
    })
}

pub fn concat(dtype: DType, parts: usize, every: usize) -> Option<Peer> {
    peer(move |context, src, dst| {
        let rows = 8 * src.len() / dtype.bits() / (parts * every);
        let part = |index: usize| &src[index % parts * (src.len() / parts)..][..src.len() / parts];
        let xs: [_; MOST_PARTS] =
            std::array::from_fn(|index| TensorView::from_bytes(dtype, part(index), &[rows, every]).unwrap());
        let out = &mut TensorViewMut::from_bytes(dtype, dst, &[rows, parts * every])?;
        context.concat_into(&xs[..parts], ConcatOptions::new().axis(1), out)
    })
}

pub fn arg_max(dtype: DType, &shape: &[usize; 3]) -> Option<Peer> {
    peer(move |context, src, dst| {
        let out = &mut TensorViewMut::from_bytes(DType::I64, dst, &[shape[0], 1, shape[2]])?;
        context.arg_max_into(&TensorView::from_bytes(dtype, src, &shape)?, ArgOptions::new().axis(1), out)
    })
}
