//! How Pack lays codes into words.

use alloc::format;

use crate::{DType, Error, PackOptions};

/// Each *group* of codes becomes one number, whose digits they are. Those numbers form a stream of bits along the axis.
#[derive(Clone, Copy, Debug)]
pub struct Packing {
    /// What every code is below.
    pub radix: u64,
    /// The codes in a group.
    pub group: usize,
    /// What the number of every group is below.
    pub limit: u64,
    /// The bits that it takes.
    pub width: usize,
    /// The bytes of a word: 1 or 4.
    pub word: usize,
}

/// A contiguous tensor, as slabs that lie end to end. In each, `codes` rows of `inner` codes are packed downwards.
#[derive(Clone, Copy, Debug)]
pub struct Slab {
    /// The codes along the axis.
    pub codes: usize,
    /// The elements of all later axes.
    pub inner: usize,
}

impl Packing {
    /// Checks the options, for words of the type `words`.
    pub fn new(options: PackOptions, words: DType) -> Result<Self, Error> {
        let invalid = |name, value: i64, expected| {
            Err(Error::InvalidSetting { name, value: format!("{value}"), expected })
        };
        let (radix, group) = match (options.bits, options.radix, options.group_size) {
            (Some(bits @ 1..=8), None, None) => (1 << bits, 1),
            (Some(bits), None, None) => return invalid("bits", bits, "1 to 8"),
            (None, Some(radix @ 2..=256), Some(group)) => (radix, group),
            (None, Some(radix), Some(_)) => return invalid("radix", radix, "2 to 256"),
            given => {
                let (name, value) = ("(bits, radix, group_size)", format!("{given:?}"));
                return Err(Error::InvalidSetting {
                    name,
                    value,
                    expected: "either bits, or both radix and group_size",
                });
            }
        };
        let Some(limit @ 2..) = u32::try_from(group).ok().and_then(|group| radix.checked_pow(group)) else {
            return invalid("group_size", group, "1 or more, with radix to that power below 2^63");
        };
        if !matches!(words, DType::U8 | DType::U32) {
            return Err(Error::UnsupportedDType {
                operation: "a packed word",
                dtype: words,
                expected: "uint8 or uint32",
            });
        }
        let (radix, group, limit) = (radix as u64, group as usize, limit as u64);
        Ok(Self { radix, group, limit, width: (limit - 1).ilog2() as usize + 1, word: words.bits() / 8 })
    }

    /// Whether each code is some bits of the stream, and any bits are a code.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.group == 1 && self.radix.is_power_of_two()
    }

    /// The words that so many codes take.
    #[inline]
    pub fn words(&self, codes: usize) -> usize {
        let words = (codes.div_ceil(self.group) as u128 * self.width as u128).div_ceil(8 * self.word as u128);
        words.try_into().unwrap_or(usize::MAX)
    }

    /// Whether so many codes leave no padding.
    #[inline]
    pub fn fills_words(&self, codes: usize) -> bool {
        codes.is_multiple_of(self.group)
            && (codes / self.group % 32 * self.width).is_multiple_of(8 * self.word)
    }

    /// The bytes of a slab as codes, and as words.
    #[inline]
    pub fn bytes(&self, slab: Slab) -> [usize; 2] {
        [slab.codes * slab.inner, self.words(slab.codes) * slab.inner * self.word]
    }
}
