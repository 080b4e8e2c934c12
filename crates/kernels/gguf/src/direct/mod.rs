//! The common formats whose scale is a formula.
//!
//! Their scales come from maxima, which need no order, so the values are seldom transposed. A *turn* takes as many
//! sub-blocks as a register has lanes, and works out a scale in each lane. For the codes, each 16 bytes of a register
//! then take the same four values of another sub-block.

mod e2m1;
mod integers;

use narrowcast_simd::compile::unrolled;
use narrowcast_simd::driver::{Reader, enter};
use narrowcast_simd::folds::fold_each;
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::transposed::{MAX_LANES, lanes};
use narrowcast_simd::vector::Vector;
use narrowcast_types::Output;
use narrowcast_types::gguf::{Direct, Layout, Recipe};

use crate::arithmetic::{Floats, Ints, ends};
use crate::{DirectKernel, Format};

/// The most elements in a sub-block.
const LONGEST: usize = 32;

/// What turns the values of each lane's sub-block into codes. A formula uses as many as it needs.
type Operands<S> = [Floats<S>; 3];

/// The values of a turn, and the room for its blocks.
struct Turn<'a> {
    layout: &'a Layout,
    direct: Direct,
    values: &'a [u8],
    out: Output<'a>,
}

/// Returns the bits of the largest magnitude. If that is too large for the format, the blocks are rubbish.
pub fn quantize<S: Isa, F: Format>(src: &[u8], mut dst: Output<'_>, reader: Reader) -> u32 {
    if dst.len() < blocks_in_turn::<S>(F::LAYOUT) * F::LAYOUT.bytes {
        return with_padding(quantize::<S, F>, (F::LAYOUT, blocks_in_turn::<S>(F::LAYOUT)), src, dst);
    }
    enter(
        #[inline(always)]
        move |isa: S| {
            let (count, width) = (blocks_in_turn::<S>(F::LAYOUT), size_of::<f32>() * F::LAYOUT.len);
            let last = src.len() / width - count;
            // The last turn takes some blocks again, so that every turn is whole and needs no checks.
            let mut firsts =
                reader.order(last.div_ceil(count) + 1, count * width).map(|turn| (turn * count).min(last));
            let (mut largest, mut waiting) = (Vector::splat(isa, 0), None);
            // The scales are found a turn ahead, or the CPU would idle during their long chain.
            loop {
                let mut next = None;
                if let Some(first) = firsts.next() {
                    let (operands, amax) = Turn::at::<S, F>(first, src, &mut dst).write_scales(isa, reader);
                    (largest, next) = (largest.max(amax), Some((first, operands)));
                }
                if let Some((first, operands)) = waiting {
                    let newest = src.as_ptr().wrapping_add(next.map_or(first, |next| next.0) * width);
                    Turn::at::<S, F>(first, src, &mut dst).write_codes(operands, reader, newest);
                }
                if next.is_none() {
                    return largest.fold_lanes(Vector::max).first() as u32;
                }
                waiting = next;
            }
        },
    )
}

#[inline(always)]
fn blocks_in_turn<S: Isa>(layout: &Layout) -> usize {
    lanes::<S>() / layout.subs()
}

/// Has `kernel` take fewer blocks than the `count` in its turn.
#[inline(never)]
fn with_padding(
    kernel: DirectKernel,
    (layout, count): (&Layout, usize),
    src: &[u8],
    mut dst: Output<'_>,
) -> u32 {
    // No format takes two bytes for an element.
    let values = &mut [0; MAX_LANES * LONGEST * size_of::<f32>()][..count * layout.len * size_of::<f32>()];
    let blocks = &mut [0; MAX_LANES * LONGEST * 2][..count * layout.bytes];
    values[..src.len()].copy_from_slice(src);
    let largest = kernel(values, Output::new(blocks), Reader::PLAIN);
    dst.write(0, &blocks[..dst.len()]);
    largest
}

impl<'a> Turn<'a> {
    /// From the block `first` on.
    #[inline(always)]
    fn at<S: Isa, F: Format>(first: usize, src: &'a [u8], dst: &'a mut Output<'_>) -> Self {
        let Recipe::Direct(direct) = (const { Recipe::of(F::FORMAT, false) }) else {
            panic!("it is searched")
        };
        let (layout, count, width) =
            (F::LAYOUT, blocks_in_turn::<S>(F::LAYOUT), size_of::<f32>() * F::LAYOUT.len);
        let out = dst.slice(first * layout.bytes..dst.len()).take_front(count * layout.bytes);
        Self { layout, direct, values: &src[first * width..][..count * width], out }
    }

    /// Bytes in the values of a sub-block.
    #[inline(always)]
    fn width(&self) -> usize {
        size_of::<f32>() * self.layout.sub_len
    }

    /// It also returns the bits of each sub-block's largest magnitude.
    #[inline(always)]
    fn write_scales<S: Isa>(mut self, isa: S, reader: Reader) -> (Operands<S>, Ints<S>) {
        let (values, width, is_signed) =
            (self.values, self.width(), matches!(self.direct, Direct::Extreme | Direct::Range));
        let [positive, negative] = fold_each(
            #[inline(always)]
            |sub| {
                // This prefetches for half a turn, and `write_codes` for the next half, so memory never idles. It starts
                // from the middle, since all of a turn is read at once.
                if sub % 2 == 0 {
                    reader.fetch(values[values.len() / 2 + sub * width / 2..].as_ptr(), width);
                }
                ends(
                    isa,
                    width / S::BYTES,
                    #[inline(always)]
                    |index| {
                        let x = Floats::load(isa, values, sub * width + index * S::BYTES);
                        if is_signed { x } else { x.without_sign() }
                    },
                )
            },
            // The negative ends all have their sign bit, and so rank alike as signed numbers.
            Vector::max,
        );
        let amax = if is_signed { positive.max(negative.without_sign()) } else { positive };
        let operands = match self.direct {
            Direct::PowerOfTwo => e2m1::write_powers_of_two(&mut self, amax.cast()),
            Direct::E4M3 => e2m1::write_e4m3s(&mut self, amax.cast()),
            _ => integers::write_scales(&mut self, [positive, negative]),
        };
        (operands, amax)
    }

    /// It prefetches for the `newest` turn whose scales have been found, since prefetches out of order would lose the stream.
    #[inline(always)]
    fn write_codes<S: Isa>(mut self, operands: Operands<S>, reader: Reader, newest: *const u8) {
        let (values, width, direct, layout) = (self.values, self.width(), self.direct, self.layout);
        // Every fourth sub-block has its lane at the same place within 16 bytes. A step takes 32 codes for each 16 bytes.
        let steps = 4 * layout.sub_len / 32;
        unrolled::<4>(
            steps,
            #[inline(always)]
            |step| {
                let part = values.len() / 2 / steps;
                reader.fetch(newest.wrapping_add(values.len() + step * part), part);
                let codes = u16::array(
                    #[inline(always)]
                    |half| {
                        let (isa, start) = (operands[0].isa, size_of::<f32>() * (32 * step + 16 * half));
                        let x = u32::array(
                            #[inline(always)]
                            |index| Floats::new(isa, isa.load_16s(&values[start + 16 * index..], 4 * width)),
                        );
                        let [a, b, c] = operands;
                        let operands =
                            [spread(a, start / width), spread(b, start / width), spread(c, start / width)];
                        match direct {
                            Direct::PowerOfTwo | Direct::E4M3 => e2m1::codes(direct, x, operands),
                            _ => integers::codes((layout, direct), x, operands),
                        }
                    },
                );
                self.store(step, codes);
            },
        );
    }

    /// Writes the codes of a step: 16 from `front` and then 16 from `back`, for each 16 bytes of those.
    #[inline(always)]
    fn store<S: Isa>(&mut self, step: usize, [front, back]: [Vector<S, u8>; 2]) {
        let Layout { len, bytes, codes, .. } = *self.layout;
        let offset = |field: usize, code: usize| {
            (32 * step / len) * bytes + codes.fields[field].position(32 * step % len + code) / 8
        };
        match (codes.bits, codes.fields[0].span) {
            (8, _) => {
                self.write_pieces::<S>(offset(0, 0), front.bytes());
                self.write_pieces::<S>(offset(0, 16), back.bytes());
            }
            (5, _) => {
                self.write_pieces::<S>(offset(0, 0), ((front & 15) | (back << 4)).bytes());
                for (code, codes) in [(0, front), (16, back)] {
                    let fifth_bits = codes.signed().gt(15).to_bits().to_le_bytes();
                    self.write_pieces::<S>(offset(1, code), &fifth_bits[..S::BYTES / 8]);
                }
            }
            (_, span) => {
                // A byte holds two codes that lie a span apart. None reaches into the byte above, so they shift in pairs.
                let [low, high] = if span == 8 {
                    front.isa.unzip_mixed(front.reg, back.reg, 8)
                } else {
                    [front.reg, back.reg]
                };
                let pairs = Vector::<S, u16>::new(front.isa, low) | (Vector::new(front.isa, high) << 4);
                self.write_pieces::<S>(offset(0, 0), pairs.bytes());
            }
        }
    }

    /// Writes an equal piece of `bytes` at `offset` into every fourth sub-block's block.
    #[inline(always)]
    fn write_pieces<S: Isa>(&mut self, offset: usize, bytes: &[u8]) {
        for (piece, bytes) in bytes.chunks_exact(bytes.len() / (S::BYTES / 16)).enumerate() {
            self.out.write(piece * 4 / self.layout.subs() * self.layout.bytes + offset, bytes);
        }
    }
}

/// Each 16 bytes get their lanes of all four registers, saturated.
#[inline(always)]
fn as_bytes<S: Isa>([a, b, c, d]: [Ints<S>; 4]) -> Vector<S, i8> {
    a.narrow_mixed::<i16>(b).narrow_mixed(c.narrow_mixed(d))
}

/// Fills each 16 bytes with their lane at `place`.
#[inline(always)]
fn spread<S: Isa>(x: Floats<S>, place: usize) -> Floats<S> {
    let pairs = x.isa.zip_mixed(x.reg, x.reg, 4)[place / 2];
    Vector::new(x.isa, x.isa.zip_mixed(pairs, pairs, 8)[place % 2])
}
