//! Buffers that end, or start, at a page that cannot be touched.

use memmap2::MmapMut;
use narrowcast::Context;
use region::Protection;

use crate::support::*;

const FILLER: u8 = 0xC3;

struct Guarded {
    map: MmapMut,
    page: usize,
}

/// Where a buffer lies: this far from the guard page after it, or right after the one before it.
#[derive(Clone, Copy, Debug)]
enum Place {
    End(usize),
    Start,
}

const PLACES: [Place; 4] = [Place::End(0), Place::End(1), Place::End(24), Place::Start];

impl Guarded {
    #[expect(unsafe_code, reason = "guard pages")]
    fn new() -> Self {
        let page = region::page::size();
        let map = MmapMut::map_anon(2 * page + (256usize << 10).next_multiple_of(page)).unwrap();
        for offset in [0, map.len() - page] {
            // SAFETY: the pages belong to `map`, and `place` never hands them out.
            unsafe { region::protect(map.as_ptr().add(offset), page, Protection::NONE).unwrap() };
        }
        Self { map, page }
    }

    /// `len` bytes at `place`, with up to 64 on each side of them.
    fn with_margins(&mut self, len: usize, place: Place) -> [&mut [u8]; 3] {
        let usable = self.page..self.map.len() - self.page;
        let all = &mut self.map[usable];
        let start = match place {
            Place::End(gap) => all.len() - gap - len,
            Place::Start => 0,
        };
        let (before, rest) = all.split_at_mut(start);
        let (buffer, after) = rest.split_at_mut(len);
        let margin = after.len().min(64);
        [&mut before[start.saturating_sub(64)..], buffer, &mut after[..margin]]
    }
}

pub struct Bench {
    input: Guarded,
    output: Guarded,
}

impl Bench {
    pub fn new() -> Self {
        Self { input: Guarded::new(), output: Guarded::new() }
    }

    /// Runs `operator` on every backend at every place, and compares its output with the reference's.
    pub fn check(
        &mut self,
        src: &[u8],
        out_len: usize,
        operator: impl Fn(&Context, &[u8], &mut [u8]),
        what: impl Fn() -> String,
    ) {
        let mut expected = vec![!FILLER; out_len];
        operator(&scalar(), src, &mut expected);
        for place in PLACES {
            let [_, input, _] = self.input.with_margins(src.len(), place);
            input.copy_from_slice(src);
            // Prefetching and streaming depend on where the output starts, which two of the places cover.
            let large =
                simd_contexts().map(as_if_large).filter(|_| matches!(place, Place::End(0) | Place::Start));
            for context in simd_contexts().chain(large) {
                let mut parts = self.output.with_margins(out_len, place);
                parts.iter_mut().for_each(|part| part.fill(FILLER));
                let [before, output, after] = parts;
                operator(&context, input, output);
                assert_same(output, &expected, |_| format!("{context:?} at {place:?}: {}", what()));
                assert!(
                    before.iter().chain(&*after).all(|&byte| byte == FILLER),
                    "{context:?} overran: {}",
                    what()
                );
            }
        }
    }
}
