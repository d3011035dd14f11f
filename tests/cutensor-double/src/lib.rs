//! A stand-in for each version of cuTENSOR, since the real library cannot plan without a GPU.
//!
//! The C++ in `cpp/` computes with plain loops on the simulated GPU's memory. `cpp/api` is compiled
//! against each version's real header, so the compiler checks the ABI, and `cpp/model` holds the
//! rules and the arithmetic that all versions share. A call that the documentation forbids, or that
//! the version is known to get wrong, faults the simulated GPU.

pub mod cudnn;
pub mod cusolver;
mod double;
mod ledger;
mod release;

pub use double::{DOUBLES, Double, build_cublas, build_rules_test};
pub use ledger::Ledger;
pub use release::{RELEASES, Release, run};

fn dotted([major, minor, patch]: [usize; 3]) -> String {
    format!("{major}.{minor}.{patch}")
}
