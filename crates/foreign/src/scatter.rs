//! Copies a contiguous tensor into a strided one.

/// Copies the elements at `source`, of `size` bytes each, to the tensor whose first element is at `target`.
///
/// # Safety
/// `shape` holds no 0, and has a stride for each axis. The source is readable, and the target's elements are
/// writable and apart from it.
pub unsafe fn scatter(source: *const u8, target: *mut u8, shape: &[usize], strides: &[isize], size: usize) {
    // The innermost axes that have no gaps are copied as one run of bytes.
    let (mut rank, mut run) = (shape.len(), size);
    while rank > 0 && (shape[rank - 1] == 1 || strides[rank - 1] == (run / size) as isize) {
        rank -= 1;
        run *= shape[rank];
    }
    // SAFETY: as the caller promises; the runs are the same elements.
    unsafe { scatter_runs(source, target, &shape[..rank], &strides[..rank], size, run) };
}

/// Returns the address after the last run that it read.
///
/// # Safety
/// As for `scatter`, with `run` bytes at each position.
unsafe fn scatter_runs(
    mut source: *const u8,
    target: *mut u8,
    shape: &[usize],
    strides: &[isize],
    size: usize,
    run: usize,
) -> *const u8 {
    let (len, stride) = (shape.first().copied().unwrap_or(1), strides.first().copied().unwrap_or(0));
    // SAFETY: each index is on its axis, so each address is that of an element, and the source has a run for each.
    unsafe {
        let targets = (0..len).map(|index| target.offset(index as isize * stride * size as isize));
        if shape.len() > 1 {
            for target in targets {
                source = scatter_runs(source, target, &shape[1..], &strides[1..], size, run);
            }
            return source;
        }
        // A copy of a constant length is one move, and any other is a call.
        match run {
            1 => copy_runs(source, targets, 1),
            2 => copy_runs(source, targets, 2),
            4 => copy_runs(source, targets, 4),
            8 => copy_runs(source, targets, 8),
            _ => copy_runs(source, targets, run),
        }
    }
}

/// # Safety
/// Each target has room for `run` bytes, and `source` holds that many for each, apart from them.
#[inline(always)]
unsafe fn copy_runs(source: *const u8, targets: impl Iterator<Item = *mut u8>, run: usize) -> *const u8 {
    // SAFETY: as the caller promises.
    targets.fold(source, |source, target| unsafe {
        target.copy_from_nonoverlapping(source, run);
        source.add(run)
    })
}
