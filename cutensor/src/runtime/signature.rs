//! Cache keys of any type, as bytes.

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

/// All that a value feeds to a hasher. A derived `Hash` writes each field, discriminant and length,
/// so two values of one type have the same signature only if they are equal.
///
/// Unlike the value, it can be made from borrowed parts, and has no unused room.
#[derive(Default)]
pub(super) struct Signature(SmallVec<[u8; 512]>);

impl Signature {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    #[inline]
    pub fn append(&mut self, value: &impl Hash) {
        value.hash(self);
    }
}

impl Hasher for Signature {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let len = self.0.len();
        if bytes.len() > self.0.capacity() - len {
            self.0.reserve(bytes.len());
        }
        // SAFETY: there is room for `bytes`, which are initialised. Unlike `extend_from_slice`, this
        // inlines to one store for a number.
        unsafe {
            self.0.as_mut_ptr().add(len).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            self.0.set_len(len + bytes.len());
        }
    }

    fn finish(&self) -> u64 {
        unreachable!("a signature is read as bytes")
    }
}
