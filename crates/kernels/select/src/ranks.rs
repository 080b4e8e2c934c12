//! TopK's order of a type's codes, as a few straight pieces. It gives the rank of a code, and the codes above a rank.

use narrowcast_types::{DType, Kind, Specials};

use crate::codes::{Codes, code_bits};

/// Neighbouring codes, whose ranks rise by one, fall by one or stay the same.
#[derive(Clone, Copy, Debug)]
struct Piece {
    codes: Codes,
    /// That of the first code.
    rank: u64,
    slope: i64,
}

/// Equal values have equal ranks, and the wanted end has the highest. NaN counts as the largest value.
#[derive(Clone, Copy, Debug)]
pub struct Ranks {
    /// In the order of their codes. A type that needs fewer repeats some.
    pieces: [Piece; 4],
    /// The bits of a lane that count.
    pub code_bits: u64,
}

impl Ranks {
    pub const fn new(dtype: DType, largest: bool) -> Self {
        const fn piece(first: u64, last: u64, rank: u64, slope: i64) -> Piece {
            Piece { codes: Codes { first, last }, rank, slope }
        }
        // Zero has the rank `sign` in every signed type.
        let (all, sign) = (code_bits(dtype), 1 << (dtype.bits() - 1));
        let (positive, mut pieces) = (piece(0, sign - 1, sign, 1), [piece(0, all, 0, 1); 4]);
        match Kind::of(dtype) {
            Kind::Signed => pieces = [positive, positive, positive, piece(sign, all, 0, 1)],
            Kind::Bool => {
                pieces = [piece(0, 0, 0, 0), piece(0, 0, 0, 0), piece(0, 0, 0, 0), piece(1, all, 1, 0)]
            }
            Kind::Float(format) => {
                let (top, nan) = (format.top(), u64::MAX);
                let (positive, negative) = (piece(0, top, sign, 1), piece(sign, sign + top, sign, -1));
                pieces = match format.specials {
                    Specials::AllFinite => [positive, positive, negative, negative],
                    Specials::NegativeZeroIsNan => {
                        [positive, positive, piece(sign, sign, nan, 0), piece(sign + 1, all, sign - 1, -1)]
                    }
                    _ => [
                        positive,
                        piece(top + 1, sign - 1, nan, 0),
                        negative,
                        piece(sign + top + 1, all, nan, 0),
                    ],
                };
            }
            // The NaN of E8M0 is its largest code.
            _ => {}
        }
        let mut index = 0;
        while !largest && index < pieces.len() {
            (pieces[index].rank, pieces[index].slope) = (!pieces[index].rank, -pieces[index].slope);
            index += 1;
        }
        Self { pieces, code_bits: all }
    }

    #[inline]
    pub fn of(&self, code: u64) -> u64 {
        let code = code & self.code_bits;
        let piece = self.pieces[self.pieces[1..].iter().filter(|piece| piece.codes.first <= code).count()];
        piece.rank.wrapping_add((code - piece.codes.first).wrapping_mul(piece.slope as u64))
    }

    /// The codes that rank above `rank`, if there are any. They always join into two ranges, which may be the same.
    pub fn above(&self, rank: u64) -> Option<[Codes; 2]> {
        let parts = self.pieces.iter().filter_map(
            |&Piece { codes: Codes { first, last }, rank: start, slope }| match (slope, start.abs_diff(rank))
            {
                (-1, lead) if start > rank => {
                    Some(Codes { first, last: first + (lead - 1).min(last - first) })
                }
                _ if start > rank => Some(Codes { first, last }),
                (1, lag) if lag < last - first => Some(Codes { first: first + lag + 1, last }),
                _ => None,
            },
        );
        parts.fold(None, |ranges, part| {
            let touches = |range: Codes| part.first.saturating_sub(1) <= range.last;
            Some(match ranges {
                None => [part; 2],
                Some([low, _]) if touches(low) => [Codes { last: part.last, ..low }; 2],
                Some([low, high]) if touches(high) => [low, Codes { last: part.last, ..high }],
                Some([low, _]) => [low, part],
            })
        })
    }
}
