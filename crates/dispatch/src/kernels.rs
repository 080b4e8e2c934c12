//! What every backend does, and how the reference and the SIMD tables do it.

use narrowcast_scalar as scalar;
use narrowcast_simd::{Attributes, MaxKernels, Pipeline, Table, Traffic};
use narrowcast_types::{CastOptions, DType, IsInfOptions, Matrices, Output, Rows, Sink, Storage};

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
    /// The code of the maximum of `src`.
    fn max_all(&self, dtype: DType, src: &[u8], traffic: &Traffic) -> u64;
    /// The maximum of each row.
    fn max_rows(&self, dtype: DType, rows: Rows<'_>, sink: Sink<'_>, traffic: &Traffic);
    /// The maximum of each column of each matrix.
    fn max_columns(&self, dtype: DType, matrices: Matrices<'_>, sink: Sink<'_>, traffic: &Traffic);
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

    fn max_all(&self, dtype: DType, src: &[u8], _: &Traffic) -> u64 {
        scalar::max_all(dtype, src)
    }

    fn max_rows(&self, dtype: DType, rows: Rows<'_>, sink: Sink<'_>, _: &Traffic) {
        scalar::max_rows(dtype, rows, sink);
    }

    fn max_columns(&self, dtype: DType, matrices: Matrices<'_>, sink: Sink<'_>, _: &Traffic) {
        scalar::max_columns(dtype, matrices, sink);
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

    fn max_all(&self, dtype: DType, src: &[u8], traffic: &Traffic) -> u64 {
        (max_kernels(self, dtype).all)(src, traffic)
    }

    fn max_rows(&self, dtype: DType, rows: Rows<'_>, mut sink: Sink<'_>, traffic: &Traffic) {
        (max_kernels(self, dtype).rows)(&rows, &mut sink, traffic);
    }

    fn max_columns(&self, dtype: DType, matrices: Matrices<'_>, mut sink: Sink<'_>, traffic: &Traffic) {
        (max_kernels(self, dtype).columns)(&matrices, &mut sink, traffic);
    }

    fn copy_rows(&self, matrices: Matrices<'_>, dst: Output<'_>, traffic: &Traffic) {
        self.copy_rows(&matrices, dst, traffic);
    }

    fn deal(&self, src: &[u8], size: usize, outs: &mut [Output<'_>], traffic: &Traffic) {
        self.deal(src, size, outs, traffic);
    }
}

fn max_kernels(table: &Table, dtype: DType) -> &'static MaxKernels {
    table.max(dtype).expect("every numeric type of a byte or more has an order")
}
