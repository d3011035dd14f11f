//! From a call to a run, for every element type at once.
//!
//! A builder collects a [`Call`], which either runs at once or becomes a [`RawPlan`].

mod call;
mod plan;
pub(crate) mod transfer;

pub(crate) use call::{Call, ONE, ZERO};
pub(crate) use plan::RawPlan;
