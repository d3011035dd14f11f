//! Keeping `fork` apart from the calls of other threads, whose locks a child could never take.
//!
//! All the counts change under the GIL.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;

static FORKS: AtomicUsize = AtomicUsize::new(0);
static CALLS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// A signal handler may fork, or call again, from between the steps of a call.
    static OWN_CALLS: Cell<usize> = const { Cell::new(0) };
}

/// A call that may be without the GIL.
pub struct Call<'py> {
    _attached: Python<'py>,
}

impl<'py> Call<'py> {
    /// Lets a waiting fork go first, which busy threads would otherwise hold off for ever.
    pub fn begin(py: Python<'py>) -> Self {
        wait_while(py, || FORKS.load(Relaxed) > 0 && OWN_CALLS.get() == 0);
        CALLS.fetch_add(1, Relaxed);
        OWN_CALLS.set(OWN_CALLS.get() + 1);
        Self { _attached: py }
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        CALLS.fetch_sub(1, Relaxed);
        OWN_CALLS.set(OWN_CALLS.get() - 1);
    }
}

#[pyfunction]
pub fn before_fork(py: Python<'_>) {
    FORKS.fetch_add(1, Relaxed);
    wait_while(py, || CALLS.load(Relaxed) > OWN_CALLS.get());
}

#[pyfunction]
pub fn after_fork_in_parent() {
    // The package may have been imported while this fork was under way.
    FORKS.store(FORKS.load(Relaxed).saturating_sub(1), Relaxed);
}

#[pyfunction]
pub fn after_fork_in_child() {
    FORKS.store(0, Relaxed);
}

/// It polls, since a condition variable's own lock could be inherited in the same way.
fn wait_while(py: Python<'_>, condition: impl Fn() -> bool) {
    while condition() {
        py.detach(|| thread::sleep(Duration::from_millis(1)));
    }
}
