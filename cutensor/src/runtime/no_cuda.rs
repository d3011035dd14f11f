//! Stands in for `cuda` when that feature is off.

use super::Device;
use crate::{Error, Result};

pub(super) fn gpu_count() -> usize {
    0
}

pub(super) fn open(ordinal: usize) -> Result<Device> {
    let detail =
        format!("cannot open cuda:{ordinal}: cutensor was built without its `cuda` feature");
    Err(Error::Unavailable { detail })
}
