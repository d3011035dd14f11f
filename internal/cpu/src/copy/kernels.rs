//! The loops of each copy pattern. They move bits, in vectors of 32-bit lanes.

use std::slice::from_raw_parts;

use super::{Edge, FROM, MAX_WIDTH, Pattern, TO, Transfer, VECTORS_PER_STEP};
use crate::lookahead::Lookahead;
use crate::memory::{LINE, PAGE, Pointer};
use crate::simd::{Vector, finish_streaming};

/// How many repeats of a zipped copy its prefetches run ahead.
const ZIPS_AHEAD: usize = 2;

pub(super) type CopyKernel = unsafe fn(&Transfer, Pointer, Pointer, &mut Lookahead<'_>);

/// The copy kernel for elements of `unit` bytes. Runs carry their own lengths, so they work with
/// any of these kernels.
pub(super) fn for_unit<V: Vector>(unit: usize) -> CopyKernel {
    match unit {
        2 => copy::<V, u16>,
        4 => copy::<V, u32>,
        8 => copy::<V, u64>,
        _ => copy::<V, [u64; 2]>,
    }
}

unsafe fn copy<V: Vector, T: Copy>(
    transfer: &Transfer,
    from: Pointer,
    to: Pointer,
    lookahead: &mut Lookahead<'_>,
) {
    let starts = transfer.repeats.iter().map(move |step| (from + step[FROM], to + step[TO]));
    // SAFETY: the caller guarantees the instruction set, and that every offset in the tables is
    // valid.
    unsafe {
        V::enable(
            #[inline(always)]
            move || match &transfer.pattern {
                Pattern::Runs(runs) => {
                    for (from, to) in starts {
                        for run in runs {
                            lookahead.step();
                            copy_run::<V>(from + run.start[FROM], to + run.start[TO], run.bytes);
                        }
                    }
                }
                Pattern::Streams(runs) => {
                    for (from, to) in starts {
                        for run in runs {
                            stream_run::<V>(
                                from + run.start[FROM],
                                to + run.start[TO],
                                run.bytes,
                                lookahead,
                            );
                        }
                    }
                    finish_streaming();
                }
                Pattern::Squares { edges: [sources, targets], order } => {
                    for (from, to) in starts {
                        for pair in order {
                            lookahead.step();
                            let (source, target) = (&sources[pair[FROM]], &targets[pair[TO]]);
                            let (counts, whole) =
                                ([source.count, target.count], V::BYTES / size_of::<T>());
                            // Constant counts let the compiler drop the masks for whole squares.
                            if counts == [whole; 2] {
                                transpose::<V, T>((from, source), (to, target), [whole; 2]);
                            } else {
                                transpose::<V, T>((from, source), (to, target), counts);
                            }
                        }
                    }
                }
                &Pattern::Fill(count) => {
                    for (from, to) in starts {
                        lookahead.step();
                        let value = from.read::<T>();
                        for index in 0..count {
                            (to + index * size_of::<T>()).write(value);
                        }
                    }
                }
                Pattern::Vectors(steps) => {
                    for (from, to) in starts {
                        for steps in steps.chunks(VECTORS_PER_STEP) {
                            lookahead.step();
                            for step in steps {
                                V::load(from + step[FROM]).store(to + step[TO]);
                            }
                        }
                    }
                }
                Pattern::Zipped(runs, partner) if const { size_of::<T>() == 2 } => {
                    // No hardware prefetcher follows rows that each lie in a page of their own.
                    let ahead = if partner.unsigned_abs() < PAGE { usize::MAX } else { ZIPS_AHEAD };
                    let mut coming = starts.clone().skip(ahead);
                    for (from, to) in starts {
                        lookahead.step();
                        if let Some((from, _)) = coming.next() {
                            for start in runs.iter().map(|run| from + run.start[FROM]) {
                                start.prefetch();
                                (start + *partner).prefetch();
                            }
                        }
                        for run in runs {
                            zip_run(
                                from + run.start[FROM],
                                *partner,
                                to + run.start[TO],
                                run.bytes,
                            );
                        }
                    }
                }
                Pattern::Zipped(..) => unreachable!("its unit has 16 bits"),
                Pattern::Singles(steps) => {
                    for (from, to) in starts {
                        lookahead.step();
                        for step in steps {
                            let value = (from + step[FROM]).read::<T>();
                            (to + step[TO]).write(value);
                        }
                    }
                }
            },
        )
    }
}

#[inline(always)]
unsafe fn copy_run<V: Vector>(from: Pointer, to: Pointer, bytes: usize) {
    // SAFETY: no piece is longer than the run, which has at least one element of 2 bytes.
    unsafe {
        match bytes {
            _ if bytes >= V::BYTES => {
                let mut at = 0;
                // The last vector overlaps the one before. A plain loop over whole vectors would be
                // compiled to a call of `memcpy`.
                while at < bytes {
                    let start = at.min(bytes - V::BYTES);
                    V::load(from + start).store(to + start);
                    at += V::BYTES;
                }
            }
            32.. => copy_ends::<[u128; 2]>(from, to, bytes),
            16.. => copy_ends::<u128>(from, to, bytes),
            8.. => copy_ends::<u64>(from, to, bytes),
            4.. => copy_ends::<u32>(from, to, bytes),
            _ => copy_ends::<u16>(from, to, bytes),
        }
    }
}

/// Pairs the `bytes` at `from` with those at `partner` from there, 16 bits at a time.
#[inline(always)]
unsafe fn zip_run(from: Pointer, partner: isize, to: Pointer, bytes: usize) {
    #[inline(always)]
    unsafe fn zip<const N: usize>(from: Pointer, partner: isize, to: Pointer) {
        // SAFETY: the caller guarantees `N` elements of each run, and room for their pairs.
        unsafe {
            // Slices, as arrays of this size would be loaded as integers and taken apart by shifts.
            let [firsts, seconds] =
                [from, from + partner].map(|run| from_raw_parts(run.span::<u16>(N), N));
            let mut pairs = [0; N];
            for index in 0..N {
                pairs[index] = u32::from(firsts[index]) | u32::from(seconds[index]) << 16;
            }
            to.write(pairs);
        }
    }
    // SAFETY: each arm covers the run exactly. The first two are the widths of the packed panels.
    unsafe {
        match bytes {
            32 => zip::<16>(from, partner, to),
            16 => zip::<8>(from, partner, to),
            _ => (0..bytes).step_by(2).for_each(|at| zip::<1>(from + at, partner, to + 2 * at)),
        }
    }
}

/// Copies a run with non-temporal stores for its whole cache lines, and ordinary stores for its two
/// ends.
#[inline(always)]
unsafe fn stream_run<V: Vector>(
    from: Pointer,
    to: Pointer,
    bytes: usize,
    lookahead: &mut Lookahead<'_>,
) {
    let head = (to.address().wrapping_neg() % LINE).min(bytes);
    let tail = (bytes - head) % LINE;
    // SAFETY: the three parts make up the run, and each is whole elements or halves of complex ones.
    unsafe {
        if head > 0 {
            copy_run::<V>(from, to, head);
        }
        for line in (head..bytes - tail).step_by(LINE) {
            lookahead.step();
            for at in (0..LINE).step_by(V::BYTES) {
                V::load(from + line + at).stream(to + line + at);
            }
        }
        if tail > 0 {
            copy_run::<V>(from + (bytes - tail), to + (bytes - tail), tail);
        }
    }
}

/// Copies a run of one to two `T`s in size as two `T`s, the first and the last, which may overlap.
#[inline(always)]
unsafe fn copy_ends<T>(from: Pointer, to: Pointer, bytes: usize) {
    for at in [0, bytes - size_of::<T>()] {
        // SAFETY: the first and the last `T` both lie in the run.
        unsafe { (to + at).write((from + at).read::<T>()) }
    }
}

/// Copies the square with the edges `source` and `target`, which have `counts` elements.
#[inline(always)]
unsafe fn transpose<V: Vector, T>(
    (from, source): (Pointer, &Edge),
    (to, target): (Pointer, &Edge),
    counts: [usize; 2],
) {
    let lanes = size_of::<T>().div_ceil(4);
    let width = V::LANES / lanes;
    let (from, to) = (from + source.start, to + target.start);
    // SAFETY: loads and stores are cut to their edges. Surplus rows repeat the last, and end up in
    // lanes that are not stored.
    unsafe {
        let zero = V::splat(0.0);
        let mut rows = [zero; MAX_WIDTH];
        for (row, &offset) in rows[..width].iter_mut().zip(&target.across) {
            *row = V::load_first(from + offset, counts[FROM] * lanes, zero);
        }
        swap_corners::<V, 1>(&mut rows, lanes);
        swap_corners::<V, 2>(&mut rows, lanes);
        swap_corners::<V, 4>(&mut rows, lanes);
        swap_corners::<V, 8>(&mut rows, lanes);
        for (index, row) in rows[..width].iter().enumerate() {
            if index < counts[FROM] {
                row.store_first(to + source.across[index], counts[TO] * lanes);
            }
        }
    }
}

/// In every square of `2 * SIDE` elements a side, swaps the two quarters off the diagonal.
#[inline(always)]
unsafe fn swap_corners<V: Vector, const SIDE: usize>(rows: &mut [V; MAX_WIDTH], lanes: usize) {
    let distance = SIDE * lanes;
    if distance >= V::LANES {
        return;
    }
    for pair in 0..V::LANES / lanes / 2 {
        let index = pair / SIDE * 2 * SIDE + pair % SIDE;
        let (upper, lower) = (rows[index], rows[index + SIDE]);
        // SAFETY: the caller guarantees the instruction set.
        unsafe {
            rows[index] = upper.blend(lower.exchange(distance), distance);
            rows[index + SIDE] = upper.exchange(distance).blend(lower, distance);
        }
    }
}
