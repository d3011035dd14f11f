//! The host's memory.

use std::ops::RangeInclusive;

use bytemuck::Pod;

use super::{Address, Buffer, Stream, Workspace, host_workspace};
use crate::{Error, Result};

pub(super) const CACHE_LINE: usize = 64;

/// The stream of the CPU.
#[derive(Debug)]
pub(crate) struct Host;

impl Host {
    /// What messages call it.
    pub const NAME: &str = "cpu";
}

impl Buffer {
    pub fn from_vec<T: Pod + Send + Sync>(mut elements: Vec<T>) -> Self {
        Self::new(Address::from_host(elements.as_mut_ptr()), size_of_val(&*elements), elements)
    }
}

impl Stream for Host {
    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        self.allocate_zeroed(bytes)
    }

    /// The zeros start on a cache line. That comes from padding: asked for an alignment, the
    /// allocator would write the zeros itself in place of mapping untouched pages.
    fn allocate_zeroed(&self, bytes: usize) -> Result<Buffer> {
        let mut padded =
            zeroed_vec::<u8>(bytes.saturating_add(CACHE_LINE)).map_err(|_| out_of_memory(bytes))?;
        let start = padded.as_mut_ptr();
        prefer_huge_pages(start, bytes);
        let address = Address::from_host(start.wrapping_add(start.align_offset(CACHE_LINE)));
        Ok(Buffer::new(address, bytes, padded))
    }

    fn upload(&self, data: &[u8]) -> Result<Buffer> {
        let buffer = self.allocate(data.len())?;
        // SAFETY: the new buffer is as long as `data`, and apart from it.
        unsafe { self.copy(Address::from_host(data.as_ptr()), buffer.address(), data.len()) }?;
        Ok(buffer)
    }

    unsafe fn download(&self, source: Address, target: &mut [u8]) -> Result<()> {
        // SAFETY: the caller vouches for `source`, which the exclusive `target` cannot overlap.
        unsafe { self.copy(source, Address::from_host(target.as_mut_ptr()), target.len()) }
    }

    unsafe fn copy(&self, source: Address, target: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { target.host::<u8>().copy_from_nonoverlapping(source.host(), bytes) };
        Ok(())
    }

    fn free_memory(&self) -> Result<usize> {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        // What a control group calls free leaves out its page cache, which would give way.
        let group =
            system.cgroup_limits().map(|group| group.total_memory.saturating_sub(group.rss));
        let free = system.available_memory().min(group.unwrap_or(u64::MAX));
        Ok(free.try_into().unwrap_or(usize::MAX))
    }

    fn with_workspace(
        &self,
        bytes: RangeInclusive<usize>,
        work: &mut dyn FnMut(Workspace),
    ) -> Result<()> {
        host_workspace::lend(*bytes.end(), work)
            .or_else(|_| host_workspace::lend(*bytes.start(), work))
    }

    fn fork(&self) -> Result<Box<dyn Stream>> {
        Ok(Box::new(Self))
    }
}

pub(crate) fn zeroed_vec<T: Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len)
        .map_err(|()| out_of_memory(len.saturating_mul(size_of::<T>())))
}

pub(super) fn out_of_memory(bytes: usize) -> Error {
    Error::OutOfMemory { bytes, device: Host::NAME.to_owned() }
}

/// The first touch of small pages can take longer than the contraction that writes them.
#[cfg(target_os = "linux")]
pub(super) fn prefer_huge_pages(start: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = start.align_offset(HUGE_PAGE);
    let whole = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if whole > 0 {
        // SAFETY: this advice changes no contents and no access rights. A refusal does no harm.
        unsafe { libc::madvise(start.wrapping_add(skipped).cast(), whole, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn prefer_huge_pages(_: *mut u8, _: usize) {}
