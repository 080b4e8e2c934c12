//! Each family of kernels from memory, under each policy for reading it, as a share of the roofline.
//!
//! All contenders run by turns on the same buffers, of 512 MiB together, and their medians are compared. An argument
//! picks the cases whose `policy/family/case` or `linear/format` contains it.
//!
//! The last column is the same kernel on a part that stays in the cache. Where that is near 1 or below, the kernel is
//! limited by its instructions, and no way of reading memory can help it.

#[path = "../kernels/buffer.rs"]
mod buffer;
mod case;
mod cases;
mod products;
#[path = "../kernels/roofline.rs"]
mod roofline;
mod timing;
#[path = "../kernels/weights.rs"]
mod weights;

use std::hint::black_box;

use narrowcast::{Backend, Context, Policy};

use self::buffer::Buffer;
use self::case::{Case, len};
use self::timing::{Contender, FINALISTS, finalists, median_speeds};

const BYTES: usize = 512 << 20;
/// The bytes of the part in the cache. They are too few for any policy to apply.
const CACHED: usize = 1 << 20;
/// Rows come in multiples of this, so that the tiles of every scheme are whole.
const TILE: usize = 128;
const ROUNDS: usize = 15;
/// A share above this shows that noise has picked the wrong loops for the roofline. The case then runs again.
const IMPLAUSIBLE: f64 = 1.2;
const REPEATS: usize = 2;

fn main() {
    let (flags, filters): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // `--test` only shows that each case runs.
    let (bytes, rounds) =
        if flags.iter().any(|flag| flag == "--test") { (4 << 20, 1) } else { (BYTES, ROUNDS) };
    let is_wanted = |name: &str| filters.is_empty() || filters.iter().any(|filter| name.contains(filter));
    let best = Backend::best();
    let backends: Vec<_> =
        [best].into_iter().chain("avx2".parse().ok().filter(|&avx2| avx2 != best)).collect();
    let cases: Vec<_> =
        cases::all().filter(|case| is_wanted(&format!("policy/{}/{}", case.family, case.name))).collect();
    if !cases.is_empty() {
        report(&backends, &cases, (bytes, rounds));
    }
    products::report(&backends, is_wanted, (bytes, rounds));
}

fn report(backends: &[Backend], cases: &[Case], (bytes, rounds): (usize, usize)) {
    let contexts: Vec<_> = backends
        .iter()
        .flat_map(|&backend| Policy::ALL.map(|policy| Context::from(backend).with_policy(policy)))
        .collect();
    println!("This CPU gets the policy {:?}. Each column is a share of the roofline.", Policy::of_this_cpu());
    print_row("", "roofline", backends.iter().map(|backend| format!("{backend:>21}")));
    let policies = backends.iter().flat_map(|_| Policy::ALL).map(|policy| format!("{policy:?}"));
    print_row("", "GB/s", policies.chain(["cached".into()]));

    // They are reused, since touching so many new pages takes longer than the timing.
    let room = |side: usize| cases.iter().map(|case| len(&case.tensors_of(bytes, TILE)[side])).max().unwrap();
    let buffers = &mut [Buffer::new(room(0)), Buffer::new(room(1))];
    for family in cases.chunk_by(|a, b| a.family == b.family) {
        let mut products = vec![1.0; contexts.len() + 1];
        for case in family {
            let (mut roofline, mut speeds) = race(case, &contexts, buffers, (bytes, rounds));
            for _ in 0..REPEATS {
                if speeds[..contexts.len()].iter().any(|speed| speed / roofline > IMPLAUSIBLE) {
                    (roofline, speeds) = race(case, &contexts, buffers, (bytes, rounds));
                }
            }
            let shares = speeds.iter().map(|speed| speed / roofline);
            products.iter_mut().zip(shares.clone()).for_each(|(product, share)| *product *= share);
            print_row(
                &case.name,
                &format!("{:.1}", roofline / 1e9),
                shares.map(|share| format!("{share:.2}")),
            );
        }
        let means = products.iter().map(|product| format!("{:.2}", product.powf(1.0 / family.len() as f64)));
        print_row(&format!("{}, geometric mean", family[0].family), "", means);
        println!();
    }
}

/// The bytes that are moved in a second by the fastest of the roofline's loops, by each context, and by the first
/// context in the cache.
fn race(
    case: &Case,
    contexts: &[Context],
    [src, dst]: &mut [Buffer; 2],
    (bytes, rounds): (usize, usize),
) -> (f64, Vec<f64>) {
    let tensors = &case.tensors_of(bytes, TILE);
    case.fill(&tensors[0], src.get_mut());
    let (src, dst) = (&src.get()[..len(&tensors[0])], &mut dst.get_mut()[..len(&tensors[1])]);
    let (read, written) = (src.len(), dst.len());
    // Each pass of the roofline has loops of its own.
    let passes = &[written, 0][..1 + usize::from(case.reads_twice)];
    let total = passes.len() * read + written;
    let mut contenders: Vec<Contender<'_>> = vec![];
    for &written in passes {
        let loops = roofline::loops(read, written)
            .into_iter()
            .map(|move_bytes| -> Contender<'_> { Box::new(move |dst| move_bytes(black_box(src), dst)) });
        contenders.extend(finalists(loops.collect(), dst));
    }
    for context in contexts {
        contenders.push(Box::new(move |dst| {
            case.run(context, tensors, black_box(src), dst);
            total
        }));
    }
    let part = case.tensors_of(CACHED, 1);
    let mut cached = Buffer::new(len(&part[0]));
    case.fill(&part[0], cached.get_mut());
    contenders.push(Box::new(move |dst| {
        let repeats = bytes / CACHED / 4;
        (0..repeats).for_each(|_| case.run(&contexts[0], &part, black_box(cached.get()), dst));
        repeats * (passes.len() * len(&part[0]) + len(&part[1]))
    }));
    let mut medians = median_speeds(&contenders, dst, rounds).into_iter();
    let seconds = passes
        .iter()
        .map(|written| (read + written) as f64 / medians.by_ref().take(FINALISTS).fold(0.0, f64::max));
    (total as f64 / seconds.sum::<f64>(), medians.collect())
}

fn print_row(name: &str, roofline: &str, cells: impl Iterator<Item = String>) {
    println!("{name:44}{roofline:>9}{}", cells.map(|cell| format!("{cell:>7}")).collect::<String>());
}
