//! The index of the first extreme of each row, in one pass over memory and with no branch that depends on a value.

use narrowcast_simd::driver::{Lookahead, Pace, Reader, Traffic, enter};
use narrowcast_simd::isa::{ByTier, Isa, Tier};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::static_by_tier;
use narrowcast_types::{DType, Ranking, Rows};

use crate::keys::{Constants, Floats, Integers, Keys, Numbers};
use crate::scan::Scan;
use crate::short_rows::SHORT;
use crate::{long_rows, short_rows};

type Kernel = fn(Constants, &Rows<'_>, &mut [u64], &Traffic<'_>) -> bool;

/// The search for one extreme of one type.
#[derive(Clone, Copy, Debug)]
pub struct RowSearch {
    kernels: &'static ByTier<Option<Kernel>>,
    constants: Constants,
}

impl RowSearch {
    /// Only the types of logits and scores earn the bytes of this kernel.
    pub const fn new(ranking: Ranking) -> Option<Self> {
        const fn entry<S: Isa, T: Lane, K: Keys<T>>() -> Option<Kernel> {
            if S::IS_BASELINE { None } else { Some(search::<S::Parent, T, K>) }
        }
        let kernels = match ranking.dtype {
            DType::F32 => static_by_tier!(Option<Kernel>, entry::<_, f32, Numbers>()),
            DType::F16 | DType::BF16 => static_by_tier!(Option<Kernel>, entry::<_, i16, Floats>()),
            DType::I8 | DType::U8 => static_by_tier!(Option<Kernel>, entry::<_, i8, Integers<false>>()),
            _ => return None,
        };
        Some(Self { kernels, constants: Constants::of(ranking).expect("these types have keys") })
    }

    /// Fills `found` for rows that lie end to end. It returns false if the tier has no kernel, or if they are f32 and may
    /// hold a NaN.
    #[inline]
    pub fn try_run(&self, tier: Tier, rows: &Rows<'_>, found: &mut [u64], traffic: &Traffic<'_>) -> bool {
        self.kernels.get(tier).is_some_and(|run| run(self.constants, rows, found, traffic))
    }
}

fn search<S: Isa, T: Lane, K: Keys<T>>(
    constants: Constants,
    rows: &Rows<'_>,
    found: &mut [u64],
    traffic: &Traffic<'_>,
) -> bool {
    enter(
        #[inline(always)]
        move |isa: S| {
            let is_short = rows.width <= SHORT * T::BYTES;
            let (lookahead, reader) = match !is_short && long_rows::are_long::<S>(rows) {
                true => (Lookahead::NONE, traffic.guide(Pace::Light, rows.count * rows.width)),
                false => (traffic.lookahead(0, true), Reader::PLAIN),
            };
            let scan = &mut Scan::new(isa, constants, lookahead.follower(rows.address(0)));
            if is_short {
                short_rows::search::<S, T, K>(scan, rows, found);
            } else {
                long_rows::search::<S, T, K>(scan, reader, rows, found);
            }
            scan.is_valid::<T, K>()
        },
    )
}
