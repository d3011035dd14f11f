//! Pointers that may be the host's or a GPU's.

use super::ALIGNMENT;

/// A pointer into the memory of the host or of a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Address(*mut u8);

// SAFETY: an address is only a value. Whoever reads or writes through it upholds the borrow rules.
unsafe impl Send for Address {}
// SAFETY: as for `Send`.
unsafe impl Sync for Address {}

impl Address {
    pub const NULL: Self = Self(std::ptr::null_mut());

    pub fn from_host<T>(pointer: *const T) -> Self {
        Self(pointer.cast_mut().cast())
    }

    pub fn host<T>(self) -> *mut T {
        self.0.cast()
    }

    pub fn from_device(pointer: u64) -> Self {
        Self(std::ptr::without_provenance_mut(pointer as usize))
    }

    pub fn device(self) -> u64 {
        self.0.addr() as u64
    }

    pub fn offset(self, bytes: isize) -> Self {
        Self(self.0.wrapping_offset(bytes))
    }

    /// The greatest power of two, up to [`ALIGNMENT`], that divides the address.
    pub fn alignment(self) -> usize {
        1 << (self.0.addr() | ALIGNMENT).trailing_zeros()
    }
}
