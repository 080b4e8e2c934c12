//! Stochastic rounding of runs, a tile at a time: the random bits first, and then the kernel that takes f32.

use narrowcast_kernels_stochastic::{fill_random, rounding_to};
use narrowcast_scalar as scalar;
use narrowcast_simd::isa::{MAX_BYTES, Tier};
use narrowcast_types::{DType, Error, Kind, Output, PerType, RandomBits, Run, Storage, per_type};

use crate::self_test::{COUNT, Trial};
use crate::{Backend, Elementwise, Traffic};

/// Elements that are rounded at a time.
const TILE: usize = 1024;
const WIDE: Storage = Storage::onnx(DType::F32);

#[repr(align(64))]
struct Tile<const BYTES: usize>([u8; BYTES]);

impl<const BYTES: usize> Tile<BYTES> {
    fn zeroed() -> Self {
        Self([0; BYTES])
    }
}

/// Room for the random bits of a tile. It may start at the second of a pair, and whole registers are written.
type RandomTile = Tile<{ 2 * TILE + 4 * MAX_BYTES }>;

/// The casts to f32 that are exact. Naming only those keeps the others out of the program.
static WIDEN: PerType<Option<Elementwise>> = per_type!(|from| match from.is_numeric() && from.bits() <= 16 {
    true => Some(Elementwise::cast(from, DType::F32)),
    false => None,
});

impl Backend {
    /// Rounds a run to a signed float of at most 16 bits. Quotients of f32 may also go to a signed integer.
    ///
    /// f32 does not hold enough of an f64 or a wide integer, so the reference rounds those on every backend.
    pub fn round_stochastically<'o>(
        self,
        mut run: Run<'_, 'o>,
        saturate: bool,
        mut bits: RandomBits,
        traffic: &Traffic<'o>,
    ) {
        let (widen, to) = (WIDEN.get(run.from.dtype()), run.to.dtype());
        let Some(tier) = self.tier.filter(|_| widen.is_some() || run.from == WIDE) else {
            return scalar::round_stochastically(run, saturate, bits);
        };
        let (kernel, (rounded, narrow)) = (rounding_to(tier, to), narrowing(run.to));
        let (mut random, mut values, mut codes) = (Tile([0; _]), None, None);
        bits = bits.skip(self.has_fault("stochastic rounding").into());
        while run.count > 0 {
            let Run { mut src, from, dst, to: storage, count } = run.take_front(TILE.min(run.count));
            let (random, cached) = (draw(tier, bits, count, &mut random), &traffic.with_cached_output());
            bits = bits.skip(count as u64);
            if let Some(widen) = widen {
                let tile = &mut values.get_or_insert_with(Tile::<{ 4 * TILE }>::zeroed).0[..4 * count];
                widen.apply(self, Run { src, from, dst: Output::new(tile), to: WIDE, count }, cached);
                src = tile;
            }
            let Some(narrow) = narrow else {
                kernel(Run { src, from: WIDE, dst, to: rounded, count }, (to, saturate), random, traffic);
                continue;
            };
            let tile = &mut codes.get_or_insert_with(Tile::<{ 2 * TILE }>::zeroed).0[..rounded.bytes(count)];
            let into_tile = Run { src, from: WIDE, dst: Output::new(tile), to: rounded, count };
            kernel(into_tile, (to, saturate), random, &traffic.with_cached_output());
            narrow.apply(self, Run { src: tile, from: rounded, dst, to: storage, count }, &Traffic::cached());
        }
    }

    /// Divides the values of block quantization by their scales, and rounds the quotients stochastically.
    #[cfg(feature = "quantize")]
    pub fn quantize_stochastically<'o>(
        self,
        mut run: Run<'_, 'o>,
        factors: narrowcast_types::Factors<'_>,
        bits: RandomBits,
        traffic: &Traffic<'o>,
    ) {
        let mut quotients = Tile([0; 4 * TILE]);
        for start in (0..run.count).step_by(TILE) {
            let Run { src, from, dst, to, count } = run.take_front(TILE.min(run.count));
            let (tile, encoding) = (&mut quotients.0[..4 * count], narrowcast_types::Encoding::BLOCKS);
            let divide = Run { src, from, dst: Output::new(tile), to: WIDE, count };
            self.quantize_anything(
                divide,
                factors.of(start..start + count),
                encoding,
                &traffic.with_cached_output(),
            );
            self.round_stochastically(
                Run { src: tile, from: WIDE, dst, to, count },
                true,
                bits.skip(start as u64),
                traffic,
            );
        }
    }
}

/// How the kernel for `to` stores its codes, and the cast from there if that is not how `to` does.
fn narrowing(to: Storage) -> (Storage, Option<Elementwise>) {
    const WORDS: Storage = Storage::onnx(DType::I16);
    match to.dtype() {
        DType::I8 => (WORDS, Some(const { Elementwise::cast(DType::I16, DType::I8) })),
        DType::I4 => (WORDS, Some(const { Elementwise::cast(DType::I16, DType::I4) })),
        DType::I2 => (WORDS, Some(const { Elementwise::cast(DType::I16, DType::I2) })),
        dtype => (Storage::unpacked(dtype), to.is_packed().then(|| Elementwise::normalize(dtype))),
    }
}

/// The bits of `count` elements, and then some that nothing depends on.
fn draw(tier: Tier, bits: RandomBits, count: usize, Tile(tile): &mut RandomTile) -> &[u8] {
    // The tile starts with a whole pair. The keys change at each multiple of 2^32, where pairs count from 0 again.
    let skipped = (bits.offset % 2) as usize;
    let (mut next, mut done) = (bits.skip((skipped as u64).wrapping_neg()), 0);
    while done < skipped + count {
        let len = ((skipped + count - done) as u64).min((1 << 32) - next.offset % (1 << 32)) as usize;
        let out = &mut tile[2 * done..][..(2 * len).next_multiple_of(MAX_BYTES)];
        fill_random(tier, scalar::random_keys(next), next.offset as u32 / 2, out);
        (next, done) = (next.skip(len as u64), done + len);
    }
    &tile[2 * skipped..]
}

/// The samples are the values, if they are f32 or bf16. The first is what the kernels take, and the second is widened.
pub fn self_test(trial @ &Trial { src, from, .. }: &Trial<'_>) -> Result<(), Error> {
    if !matches!(from.dtype(), DType::F32 | DType::BF16) {
        return Ok(());
    }
    // An odd offset, just before the keys change.
    let bits = RandomBits::new(7).skip((1 << 32) - 101);
    for to in DType::all().filter(|to| to.bits() <= 16 && *to != from.dtype()) {
        // Integer codes come only from quotients, which are never NaN. The last samples are the special ones.
        let count = match Kind::of(to) {
            Kind::Float(_) => COUNT,
            Kind::Signed => COUNT - 40,
            _ => continue,
        };
        for (to, saturate) in [(Storage::onnx(to), true), (Storage::unpacked(to), false)] {
            trial.compare("Cast", (to, count), &|backend, dst| {
                let run = Run { src: &src[..from.bytes(count)], from, dst, to, count };
                backend.round_stochastically(run, saturate, bits, &Traffic::cached());
            })?;
        }
    }
    Ok(())
}
