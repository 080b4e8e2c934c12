//! The peers of `cargo bench` as a library for the race, which builds it for the default target and for its own CPU.

#![expect(unsafe_code, reason = "ctypes calls it")]

extern crate narrowcast_types as narrowcast;

#[expect(dead_code, reason = "the race has its own names for the peers")]
#[path = "../../../kernels/peers.rs"]
mod peers;

mod dequantize;
#[cfg(feature = "ours")]
mod narrowcast_itself;

use std::slice;

use narrowcast::DType;

#[cfg(feature = "ours")]
use self::narrowcast_itself as contender;
#[cfg(not(feature = "ours"))]
use self::peers as contender;
use self::peers::Peer;

/// The peer for Cast (0), IsInf (1), ReduceMax (2), a split (3), Concat (4) or ArgMax (5), on types with ONNX's
/// numbers; null if none has it. The reductions take the middle one of three `lengths`. A split or a concatenation has
/// as many parts as the second, as long as the third.
#[unsafe(no_mangle)]
extern "C" fn find_peer(operator: u32, from: i32, to: i32, lengths: &[usize; 3]) -> Option<Box<Peer>> {
    let (from, to) = (DType::from_onnx(from).ok()?, DType::from_onnx(to).ok()?);
    let peer = match operator {
        0 => contender::cast(from, to),
        1 => contender::is_inf(from),
        2 => contender::reduce_max(from, lengths, 1),
        3 => contender::split(from, lengths[1], lengths[2]),
        4 => contender::concat(from, lengths[1], lengths[2]),
        _ => contender::arg_max(from, lengths),
    };
    peer.map(Box::new)
}

/// The arguments of a call, in one struct because ctypes takes a quarter of a microsecond for each.
#[repr(C)]
struct Call<'a> {
    peer: &'a Peer,
    src: *const u8,
    src_len: usize,
    dst: *mut u8,
    dst_len: usize,
}

/// # Safety
/// The two buffers are initialised, and lie apart.
#[unsafe(no_mangle)]
unsafe extern "C" fn run_peer(&Call { peer, src, src_len, dst, dst_len }: &Call<'_>) {
    // SAFETY: as the caller promises.
    unsafe { (peer.run)(slice::from_raw_parts(src, src_len), slice::from_raw_parts_mut(dst, dst_len)) }
}
