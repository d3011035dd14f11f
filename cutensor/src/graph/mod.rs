//! Computations of several steps, with their element types erased.
//!
//! A [`Hypergraph`] gets an [`Order`] and a [`Slicing`], which compile to a [`Dataflow`]. A job has
//! workers lower that to a program for its operands and run it, and keeps its numbers in [`range`].
//! Einsum takes the same road, with a [quick](Quick) order and one slice.

mod blocks;
mod cascade;
mod chain;
mod dataflow;
mod direct;
mod distributed;
mod hypergraph;
mod instructions;
mod interrupt;
mod job;
mod lowering;
mod order;
mod pass;
mod plan;
mod planning;
mod progress;
mod pullback;
mod range;
#[cfg(feature = "mpi")]
mod ranks;
mod run;
mod slicer;
mod slicing;
mod team;
mod worker;

pub use interrupt::Interrupt;
pub use order::Objective;
pub use plan::Step;
pub use progress::Progress;

pub(crate) use chain::{Chain, RawTerm, Source};
pub(crate) use dataflow::{Dataflow, Recipe, Steps};
pub(crate) use direct::Epilogue;
pub(crate) use hypergraph::Hypergraph;
pub(crate) use lowering::Manner;
pub(crate) use order::{Budget, Order};
pub(crate) use plan::{Quick, RawNetworkPlan};
pub(crate) use planning::{RawNetwork, describe, precision_on};
pub(crate) use pullback::{NetworkPullback, SavedIntermediates};
pub(crate) use range::{Range, RawScaled};
pub(crate) use run::RawRun;
pub(crate) use slicing::Slicing;
