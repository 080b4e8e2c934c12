//! Which order ranks each type, and with which constants. It follows from the type's description.

use narrowcast_simd::isa::{ByTier, FloatMaximum, Isa};
use narrowcast_simd::static_by_tier;
use narrowcast_types::{DType, Extremum, Kind, Ranking, Specials};

use crate::order::{
    Constants, Flipped, FloatLanes, Masked, Order, Piece, SignMagnitude, TwoPieces, Unmasked,
};
use crate::rows::streams;
use crate::run::max_all;
use crate::{ColumnLoop, Reduction, RowLoop, RowReduction, RunLoop, RunReduction, StreamLoop, loops};

/// The tables of loops for an order. An instruction set that ranks f32 as integers takes the second order, if there is one.
macro_rules! compiled {
    ($order:ty) => {
        compiled!($order, $order)
    };
    ($order:ty, $as_integers:ty) => {
        (
            static_by_tier!(RunLoop, run_loop::<_, $order, $as_integers>()),
            static_by_tier!(RowLoop, row_loop::<_, $order, $as_integers>()),
            static_by_tier!(ColumnLoop, column_loop::<_, $order, $as_integers>()),
        )
    };
}

const fn chosen<S: Isa, O: Order, AsIntegers: Order>() -> (RunLoop, RowLoop, ColumnLoop) {
    match S::FLOAT_MAXIMUM {
        FloatMaximum::F32AsIntegers => loops::<S, AsIntegers>(),
        _ => loops::<S, O>(),
    }
}

const fn run_loop<S: Isa, O: Order, AsIntegers: Order>() -> RunLoop {
    chosen::<S, O, AsIntegers>().0
}

const fn row_loop<S: Isa, O: Order, AsIntegers: Order>() -> RowLoop {
    chosen::<S, O, AsIntegers>().1
}

const fn column_loop<S: Isa, O: Order, AsIntegers: Order>() -> ColumnLoop {
    chosen::<S, O, AsIntegers>().2
}

impl Reduction {
    const fn new(
        (run, rows, columns): (
            &'static ByTier<RunLoop>,
            &'static ByTier<RowLoop>,
            &'static ByTier<ColumnLoop>,
        ),
        constants: Constants,
    ) -> Self {
        Self {
            of_rows: RowReduction {
                of_run: RunReduction { loops: run, constants },
                loops: rows,
                by_streams: None,
            },
            loops: columns,
        }
    }

    /// The kernels for `ranking`, unless its operator does not take its type.
    pub const fn of(Ranking { extremum, dtype }: Ranking) -> Option<Self> {
        if !extremum.takes(dtype) {
            return None;
        }
        if dtype.is_sub_byte() {
            return Some(sub_byte(dtype, extremum));
        }
        let (bits, sign) = (dtype.bits(), 1 << (dtype.bits() - 1));
        // Complementing an integer reverses its order. Flipping its top bit makes an unsigned one rank as signed.
        let reverse = if matches!(extremum, Extremum::Min) { u64::MAX } else { 0 };
        let unsigned = Constants { flip: sign ^ reverse, ..Constants::NONE };
        let mut reduction = match (Kind::of(dtype), extremum) {
            (Kind::Signed, _) => masked(bits, Constants { flip: reverse, ..Constants::NONE }),
            // Any byte above 0 stands for the result 1, as any NaN does for the plain one.
            (Kind::Bool, _) => masked(bits, Constants { top: 0, nan: 1, ..unsigned }),
            // 0x7E - code puts the low codes on top, and wraps the NaN, 0xFF, round to above them.
            (Kind::PowerOfTwo, Extremum::Min) => two_pieces([Piece { xor: 0xFF, add: 0x7F }; 2]),
            (Kind::Float(format), _) if matches!(format.specials, Specials::NegativeZeroIsNan) => {
                fnuz(extremum)
            }
            (Kind::Float(format), _) => {
                let nans = Constants { top: format.top(), nan: format.nan(), ..Constants::NONE };
                match extremum {
                    Extremum::MaxAbs => masked(bits, Constants { keep: sign - 1, ..nans }),
                    _ => float(bits, Constants { flip: sign & reverse, ..nans }),
                }
            }
            // The NaN of E8M0 is its largest code.
            _ => masked(bits, unsigned),
        };
        if matches!(extremum, Extremum::Max) {
            reduction.of_rows.by_streams = by_streams(dtype);
            if let Some(loops) = unflipped_run(dtype) {
                reduction.of_rows.of_run.loops = loops;
            }
        }
        Some(reduction)
    }
}

/// The maximum of one run does so little for each register that masking or flipping would cost it up to a fifth of
/// its speed in the cache. So for these types, that one small loop is also compiled without them.
const fn unflipped_run(dtype: DType) -> Option<&'static ByTier<RunLoop>> {
    const fn run<S: Isa, O: Order>() -> RunLoop {
        max_all::<S::Parent, O>
    }
    Some(match dtype {
        DType::Bool | DType::U8 => static_by_tier!(RunLoop, run::<_, Unmasked<u8>>()),
        DType::I8 => static_by_tier!(RunLoop, run::<_, Unmasked<i8>>()),
        DType::I16 => static_by_tier!(RunLoop, run::<_, Unmasked<i16>>()),
        DType::I32 => static_by_tier!(RunLoop, run::<_, Unmasked<i32>>()),
        DType::I64 => static_by_tier!(RunLoop, run::<_, Unmasked<i64>>()),
        DType::F64 => static_by_tier!(RunLoop, run::<_, FloatLanes<f64>>()),
        _ => return None,
    })
}

/// Only the maxima of the types that models compute in earn the bytes of this loop.
const fn by_streams(dtype: DType) -> Option<&'static ByTier<Option<StreamLoop>>> {
    const fn entry<S: Isa, O: Order>() -> Option<StreamLoop> {
        if S::IS_BASELINE { None } else { Some(streams::max_rows::<S::Parent, O>) }
    }
    Some(match dtype {
        DType::F32 => static_by_tier!(Option<StreamLoop>, entry::<_, SignMagnitude<i32>>()),
        DType::F16 | DType::BF16 => static_by_tier!(Option<StreamLoop>, entry::<_, SignMagnitude<i16>>()),
        DType::I8 => static_by_tier!(Option<StreamLoop>, entry::<_, Unmasked<i8>>()),
        _ => return None,
    })
}

const fn masked(bits: usize, constants: Constants) -> Reduction {
    let tables = match bits {
        8 => compiled!(Masked<i8>),
        16 => compiled!(Masked<i16>),
        32 => compiled!(Masked<i32>),
        _ => compiled!(Masked<i64>),
    };
    Reduction::new(tables, constants)
}

/// Flipping costs an instruction for each register. The maxima of f32, f16 and bf16 are the commonest
/// reductions by far, so they have loops without it.
const fn float(bits: usize, constants: Constants) -> Reduction {
    let tables = match (bits, constants.flip) {
        (8, _) => compiled!(Flipped<SignMagnitude<i8>>),
        (16, 0) => compiled!(SignMagnitude<i16>),
        (16, _) => compiled!(Flipped<SignMagnitude<i16>>),
        (32, 0) => compiled!(FloatLanes<f32>, SignMagnitude<i32>),
        (32, _) => compiled!(Flipped<FloatLanes<f32>>, Flipped<SignMagnitude<i32>>),
        _ => compiled!(Flipped<FloatLanes<f64>>),
    };
    Reduction::new(tables, constants)
}

/// The low piece holds zero, the positive codes and the NaN, 0x80, which gets the highest key.
const fn fnuz(extremum: Extremum) -> Reduction {
    two_pieces(match extremum {
        // The low piece steps down to -1..=127. The negative codes are reversed into -128..=-2.
        Extremum::Max => [Piece { xor: 0, add: 0xFF }, Piece { xor: 0x7F, add: 0 }],
        // Zero and the positive codes are reversed into -128..=-1. The negative ones go to 0..=126.
        Extremum::Min => [Piece { xor: 0xFF, add: 0 }, Piece { xor: 0, add: 0x7F }],
        // The low piece moves to -128..=0, where the negative codes lie already, each with its positive twin.
        Extremum::MaxAbs => [Piece { xor: 0x80, add: 0 }, Piece { xor: 0, add: 0 }],
    })
}

/// Codes in the low bits of a byte each, whose other bits do not count. The floats among them have no NaN.
const fn sub_byte(dtype: DType, extremum: Extremum) -> Reduction {
    let (sign, keep) = (1u8 << (dtype.bits() - 1), u8::MAX >> (8 - dtype.bits()));
    let (reverse, low_bits) = (
        if matches!(extremum, Extremum::Min) { keep } else { 0 },
        Constants { keep: keep as u64, ..Constants::NONE },
    );
    // The keys of floats count up from that of 0x80, which is the lowest.
    let pieces = match (Kind::of(dtype), extremum) {
        (Kind::Signed, _) => return masked(8, Constants { flip: (sign ^ reverse) as u64, ..low_bits }),
        (Kind::Unsigned, _) => return masked(8, Constants { flip: reverse as u64, ..low_bits }),
        (_, Extremum::MaxAbs) => return masked(8, Constants { keep: sign as u64 - 1, ..low_bits }),
        (_, Extremum::Max) => [Piece { xor: 0, add: 0x80 + sign }, Piece { xor: keep, add: 0x80 }],
        (_, Extremum::Min) => [Piece { xor: keep, add: 0x80 - sign }, Piece { xor: 0, add: 0x80 }],
    };
    in_pieces(Constants { top: sign as u64 - 1, pieces, ..low_bits })
}

const fn two_pieces(pieces: [Piece; 2]) -> Reduction {
    in_pieces(Constants { top: 0x80, pieces, ..Constants::NONE })
}

const fn in_pieces(constants: Constants) -> Reduction {
    Reduction::new(compiled!(TwoPieces), constants)
}
