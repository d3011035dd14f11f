//! Untyped pointers, which test builds check at every access, and the sizes of things in memory.

use std::ops::{Add, Range};

/// The bytes in a cache line.
pub(crate) const LINE: usize = 64;

/// The bytes in the smallest page. Hardware prefetchers do not cross page boundaries.
pub(crate) const PAGE: usize = 4096;

/// What an allocator may add to a request.
pub(crate) const ALLOCATION_OVERHEAD: usize = 32;

/// An address. Forming one is always safe; only reading or writing through it is not.
#[derive(Clone, Copy, Debug)]
pub struct Pointer {
    address: *mut u8,
    /// The start and the exclusive end of the operand or buffer that the pointer came from.
    #[cfg(test)]
    bounds: [usize; 2],
}

// SAFETY: an address is only a value. The threads of a run write to disjoint blocks.
unsafe impl Send for Pointer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pointer {}

#[allow(missing_docs, reason = "the names say it")]
impl Pointer {
    pub const NULL: Self = Self {
        address: std::ptr::null_mut(),
        #[cfg(test)]
        bounds: [0; 2],
    };

    /// A pointer that may be used at the byte offsets `reach`.
    #[inline(always)]
    #[cfg_attr(not(test), expect(unused_variables))]
    pub fn new(address: *mut u8, reach: Range<isize>) -> Self {
        Self {
            address,
            #[cfg(test)]
            bounds: [reach.start, reach.end].map(|end| address.addr().wrapping_add_signed(end)),
        }
    }

    #[inline(always)]
    pub fn to<T>(value: *mut T) -> Self {
        Self::new(value.cast(), 0..size_of::<T>() as isize)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.address.addr()
    }

    /// The `index`th of consecutive buffers of `bytes` each, which start at this pointer.
    #[inline(always)]
    pub fn buffer(self, index: usize, bytes: usize) -> Self {
        Self::new((self + index * bytes).span(bytes), 0..bytes as isize)
    }

    /// The raw pointer for an access to `count` values, bounds-checked in test builds. There is no
    /// other way to get one.
    #[inline(always)]
    #[cfg_attr(not(test), expect(unused_variables))]
    pub fn span<T>(self, count: usize) -> *mut T {
        #[cfg(test)]
        crate::tests::check_access(
            self.address(),
            count * size_of::<T>(),
            self.bounds[0],
            self.bounds[1],
        );
        self.address.cast()
    }

    /// # Safety
    ///
    /// It points to a `T`, at any alignment.
    #[inline(always)]
    pub unsafe fn read<T>(self) -> T {
        // SAFETY: the caller guarantees that a `T` is there.
        unsafe { self.span::<T>(1).read_unaligned() }
    }

    /// # Safety
    ///
    /// It points to room for a `T`, at any alignment.
    #[inline(always)]
    pub unsafe fn write<T>(self, value: T) {
        // SAFETY: the caller guarantees room for a `T`.
        unsafe { self.span::<T>(1).write_unaligned(value) }
    }

    /// # Safety
    ///
    /// Both pointers are valid for `bytes`, and the two ranges do not overlap.
    #[inline(always)]
    pub unsafe fn copy_to(self, to: Self, bytes: usize) {
        // SAFETY: the caller guarantees two valid, disjoint ranges.
        unsafe { self.span::<u8>(bytes).copy_to_nonoverlapping(to.span(bytes), bytes) }
    }

    /// Hints that the cache line will be used soon.
    #[inline(always)]
    pub fn prefetch(self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T1>(self.address.cast())
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a prefetch never faults, and changes nothing that a program can read.
        unsafe {
            std::arch::asm!(
                "prfm pldl2keep, [{}]",
                in(reg) self.address,
                options(readonly, nostack, preserves_flags)
            )
        }
    }
}

impl Add<isize> for Pointer {
    type Output = Self;

    #[inline(always)]
    fn add(mut self, bytes: isize) -> Self {
        self.address = self.address.wrapping_offset(bytes);
        self
    }
}

impl Add<usize> for Pointer {
    type Output = Self;

    #[inline(always)]
    fn add(self, bytes: usize) -> Self {
        self + bytes as isize
    }
}

/// Rounds a buffer up to an odd number of cache lines, so that consecutive buffers map to different
/// cache sets.
pub(crate) fn padded(bytes: usize) -> usize {
    if bytes == 0 { 0 } else { (bytes.div_ceil(LINE) | 1) * LINE }
}

/// The memory that a table takes on the heap.
pub(crate) fn held<T>(table: &Vec<T>) -> usize {
    table.capacity() * size_of::<T>() + ALLOCATION_OVERHEAD
}

/// Whether rows that lie `pitch` bytes apart compete for one set of the first cache.
pub(crate) fn is_aliased(pitch: isize) -> bool {
    let within_page = pitch.unsigned_abs() % PAGE;
    within_page.min(PAGE - within_page) < LINE
}
