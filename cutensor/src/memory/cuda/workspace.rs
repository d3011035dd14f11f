//! The scratch memory that all the kernels of one stream share.

use std::sync::Arc;

use super::RawStream;
use crate::memory::{Buffer, Workspace};
use crate::{Error, Result};

#[derive(Debug, Default)]
pub(super) struct GrowingWorkspace {
    buffer: Option<Buffer>,
    /// Whether a graph that the caller captured from the stream has the address of `buffer`.
    is_captured: bool,
    /// Outgrown buffers that such graphs may still use. Nothing tells us when they are gone.
    retired: Vec<Buffer>,
}

impl GrowingWorkspace {
    /// At least `bytes`, for work on `stream`.
    pub fn reserve(&mut self, stream: &Arc<RawStream>, bytes: usize) -> Result<Workspace> {
        if bytes == 0 {
            return Ok(Workspace::NONE);
        }
        let is_capturing = stream.is_capturing()?;
        if let Some(buffer) = self.buffer.as_ref().filter(|buffer| buffer.bytes() >= bytes) {
            self.is_captured |= is_capturing;
            return Ok(Workspace::of(buffer));
        }
        // Memory allocated now would belong to the graph, and exist only while that runs.
        if is_capturing {
            let detail = "the workspace cannot grow while its stream is being captured; make the \
                          plan first, or use `Device::capture`";
            return Err(Error::Unsupported { detail: detail.to_owned() });
        }
        // Freed first, so that the two never add up.
        let must_stay = std::mem::take(&mut self.is_captured);
        self.retired.extend(self.buffer.take().filter(|_| must_stay));
        Ok(Workspace::of(self.buffer.insert(stream.allocate(bytes)?)))
    }
}
