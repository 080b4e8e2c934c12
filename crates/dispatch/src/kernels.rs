//! What every backend does, and how the reference and the SIMD tables do it.

use narrowcast_scalar as scalar;
use narrowcast_simd::{Attributes, MaxKernels, Pipeline, Table, Traffic};
use narrowcast_types::{
    CastOptions, DType, Encoding, Factors, IsInfOptions, Matrices, Output, Ranking, Rows, Scheme, Sink,
    Stats, Storage,
};

use crate::router::{is_copy, route};

/// The two ends of an elementwise operator. Each holds exactly `count` elements.
#[derive(Debug)]
pub struct Run<'a> {
    /// The input.
    pub src: &'a [u8],
    /// How the input is stored.
    pub from: Storage,
    /// The output.
    pub dst: Output<'a>,
    /// How the output is stored.
    pub to: Storage,
    /// The number of elements.
    pub count: usize,
}

/// Operators on runs, rows and columns. Each fills all of its output.
///
/// The caller has checked types and lengths; a kernel may panic on what it should not have been given.
/// Reductions take nothing empty and no negative stride.
pub trait Kernels: Sync {
    /// Between any two numeric types, packed or not.
    fn cast(&self, run: Run<'_>, options: CastOptions, traffic: &Traffic);
    /// From any float type to bools or a bit mask.
    fn is_inf(&self, run: Run<'_>, options: IsInfOptions, traffic: &Traffic);
    /// From any float type to bools or a bit mask.
    fn is_nan(&self, run: Run<'_>, traffic: &Traffic);
    /// Of `count` elements of any float type, packed or not.
    fn stats(&self, src: &[u8], from: Storage, count: usize, traffic: &Traffic) -> Stats;
    /// The code that ranks highest in `src`.
    fn max_all(&self, ranking: Ranking, src: &[u8], traffic: &Traffic) -> u64;
    /// What ranks highest in each row.
    fn max_rows(&self, ranking: Ranking, rows: Rows<'_>, sink: Sink<'_>, traffic: &Traffic);
    /// What ranks highest in each column of each matrix.
    fn max_columns(&self, ranking: Ranking, matrices: Matrices<'_>, sink: Sink<'_>, traffic: &Traffic);
    /// From f32, f16 or bf16 to a signed float of a byte or less, or to an integer of up to 16 bits.
    fn quantize(&self, run: Run<'_>, factors: Factors<'_>, encoding: Encoding, traffic: &Traffic);
    /// The other way, and from i32.
    fn dequantize(&self, run: Run<'_>, factors: Factors<'_>, traffic: &Traffic);
    /// The stored scale for each largest magnitude, of f32, f16 or bf16. `tensor_scale` is 1 where there is none.
    fn block_scales(&self, amaxes: &[u8], dtype: DType, dst: Output<'_>, scheme: Scheme, tensor_scale: f32);
    /// The rows of all the matrices, end to end.
    fn copy_rows(&self, matrices: Matrices<'_>, dst: Output<'_>, traffic: &Traffic);
    /// Gives each output one element of `size` bytes in turn, where [`can_deal`](crate::can_deal) allows.
    fn deal(&self, src: &[u8], size: usize, outs: &mut [Output<'_>], traffic: &Traffic);
}

pub struct Scalar;

impl Kernels for Scalar {
    fn cast(&self, run: Run<'_>, options: CastOptions, _: &Traffic) {
        scalar::cast(run.src, run.from, run.dst, run.to, run.count, options);
    }

    fn is_inf(&self, run: Run<'_>, options: IsInfOptions, _: &Traffic) {
        scalar::is_inf(run.src, run.from, run.dst, run.to, run.count, options);
    }

    fn is_nan(&self, run: Run<'_>, _: &Traffic) {
        scalar::is_nan(run.src, run.from, run.dst, run.to, run.count);
    }

    fn stats(&self, src: &[u8], from: Storage, count: usize, _: &Traffic) -> Stats {
        scalar::stats(src, from, count)
    }

    fn max_all(&self, ranking: Ranking, src: &[u8], _: &Traffic) -> u64 {
        scalar::max_all(ranking, src)
    }

    fn max_rows(&self, ranking: Ranking, rows: Rows<'_>, sink: Sink<'_>, _: &Traffic) {
        scalar::max_rows(ranking, rows, sink);
    }

    fn max_columns(&self, ranking: Ranking, matrices: Matrices<'_>, sink: Sink<'_>, _: &Traffic) {
        scalar::max_columns(ranking, matrices, sink);
    }

    fn quantize(&self, run: Run<'_>, factors: Factors<'_>, encoding: Encoding, _: &Traffic) {
        scalar::quantize(run.src, run.from, run.dst, run.to, run.count, factors, encoding);
    }

    fn dequantize(&self, run: Run<'_>, factors: Factors<'_>, _: &Traffic) {
        scalar::dequantize(run.src, run.from, run.dst, run.to, run.count, factors);
    }

    fn block_scales(&self, amaxes: &[u8], dtype: DType, dst: Output<'_>, scheme: Scheme, tensor_scale: f32) {
        scalar::block_scales(amaxes, dtype, dst, scheme, tensor_scale);
    }

    fn copy_rows(&self, matrices: Matrices<'_>, dst: Output<'_>, _: &Traffic) {
        scalar::copy_rows(matrices, dst);
    }

    fn deal(&self, src: &[u8], size: usize, outs: &mut [Output<'_>], _: &Traffic) {
        scalar::deal(src, size, outs);
    }
}

impl Run<'_> {
    #[inline(always)]
    fn through(self, pipeline: Pipeline, attributes: Attributes, traffic: &Traffic) {
        pipeline.run((self.src, self.from), (self.dst, self.to), self.count, attributes, traffic);
    }
}

impl Kernels for Table {
    #[inline(always)]
    fn cast(&self, run: Run<'_>, options: CastOptions, traffic: &Traffic) {
        let (from, to) = (run.from.dtype(), run.to.dtype());
        let attributes = Attributes { cast: options, ..Attributes::default() };
        match self.cast(from, to) {
            Some(first) => run.through(Pipeline { first, second: None }, attributes, traffic),
            None if is_copy(from, to) => self.copy_rows(&Rows::one(run.src).into(), run.dst, traffic),
            None => run.through(
                route(self, from, to).expect("every numeric pair has a route"),
                attributes,
                traffic,
            ),
        }
    }

    #[inline(always)]
    fn is_inf(&self, mut run: Run<'_>, options: IsInfOptions, traffic: &Traffic) {
        match self.is_inf(run.from.dtype()) {
            Some(first) if options.detect_negative || options.detect_positive => {
                let attributes = Attributes { is_inf: options, ..Attributes::default() };
                run.through(Pipeline { first, second: None }, attributes, traffic);
            }
            _ => run.dst.fill(0),
        }
    }

    fn is_nan(&self, mut run: Run<'_>, traffic: &Traffic) {
        match self.is_nan(run.from.dtype()) {
            Some(first) => run.through(Pipeline { first, second: None }, Attributes::default(), traffic),
            None => run.dst.fill(0),
        }
    }

    fn stats(&self, src: &[u8], from: Storage, count: usize, traffic: &Traffic) -> Stats {
        let found =
            self.survey(from.dtype()).expect("every float type has a survey")(src, from, count, traffic);
        let mut stats = Stats::default();
        [stats.pos_inf_count, stats.neg_inf_count] = found.infinities;
        stats.nan_count = found.non_finite - stats.pos_inf_count - stats.neg_inf_count;
        stats.first_non_finite = found.first;
        if found.non_finite < count {
            [stats.min, stats.max] = found.range.map(|code| Some(scalar::to_f64(code, from.dtype())));
        }
        stats
    }

    fn max_all(&self, ranking: Ranking, src: &[u8], traffic: &Traffic) -> u64 {
        (max_kernels(self, ranking).all)(src, traffic)
    }

    fn max_rows(&self, ranking: Ranking, rows: Rows<'_>, mut sink: Sink<'_>, traffic: &Traffic) {
        (max_kernels(self, ranking).rows)(&rows, &mut sink, traffic);
    }

    fn max_columns(&self, ranking: Ranking, matrices: Matrices<'_>, mut sink: Sink<'_>, traffic: &Traffic) {
        (max_kernels(self, ranking).columns)(&matrices, &mut sink, traffic);
    }

    fn quantize(&self, run: Run<'_>, factors: Factors<'_>, encoding: Encoding, traffic: &Traffic) {
        let kernel = self
            .quantize(run.from.dtype(), run.to.dtype(), &factors, encoding)
            .expect("the types were checked");
        kernel((run.src, run.from), (run.dst, run.to), run.count, &factors, encoding, traffic);
    }

    fn dequantize(&self, run: Run<'_>, factors: Factors<'_>, traffic: &Traffic) {
        let kernel = self.dequantize(run.from.dtype(), run.to.dtype()).expect("the types were checked");
        kernel((run.src, run.from), (run.dst, run.to), run.count, &factors, Encoding::BLOCKS, traffic);
    }

    fn block_scales(
        &self,
        amaxes: &[u8],
        dtype: DType,
        mut dst: Output<'_>,
        scheme: Scheme,
        tensor_scale: f32,
    ) {
        const TILE: usize = 256;
        let [from, wide, to] = [dtype, DType::F32, scheme.scale_dtype].map(Storage::onnx);
        let cast = |run: Run<'_>| Kernels::cast(self, run, CastOptions::new(), &Traffic::of(0));
        let mut tile = [0f32; TILE];
        for src in amaxes.chunks(from.bytes(TILE)) {
            let count = src.len() / from.size();
            let values = &mut tile[..count];
            cast(Run { src, from, dst: Output::new(bytemuck::cast_slice_mut(values)), to: wide, count });
            self.apply_scale_rule(values, scheme, tensor_scale);
            cast(Run {
                src: bytemuck::cast_slice(values),
                from: wide,
                dst: dst.take_front(to.bytes(count)),
                to,
                count,
            });
        }
    }

    fn copy_rows(&self, matrices: Matrices<'_>, dst: Output<'_>, traffic: &Traffic) {
        self.copy_rows(&matrices, dst, traffic);
    }

    fn deal(&self, src: &[u8], size: usize, outs: &mut [Output<'_>], traffic: &Traffic) {
        self.deal(src, size, outs, traffic);
    }
}

fn max_kernels(table: &Table, ranking: Ranking) -> &'static MaxKernels {
    table.max(ranking).expect("every type that an extremum takes has an order")
}
