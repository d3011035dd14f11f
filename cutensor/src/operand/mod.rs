//! Tensors and views with their element type erased, and the checks that make them safe to use.

mod operands;
mod raw;
pub(crate) mod safety;
mod slot;

pub(crate) use operands::Operands;
pub(crate) use raw::{RawTensor, RawView, check_reshape};
pub(crate) use slot::{Slot, SlotMut};
