//! A stream of the driver's, and the memory whose life it orders.

use std::sync::Arc;

use cudarc::driver::result::{self, stream::StreamKind};
use cudarc::driver::sys::{CUresult, CUstream, CUstreamCaptureStatus};
use cudarc::driver::{CudaContext, CudaStream, DriverError};

use super::Checked;
use crate::memory::{Address, Buffer, StreamHandle};
use crate::{Error, Result};

/// A new stream in the primary context of GPU `ordinal`.
pub(crate) fn open_stream(ordinal: usize) -> Result<Arc<CudaStream>> {
    let context = CudaContext::new(ordinal).checked("opening the GPU")?;
    // While it tracks events, cudarc waits for the whole context before a first stream, which
    // would spoil every capture in progress there.
    // SAFETY: tracking concerns the buffers made through `context`, and it has none so far.
    let stream = unsafe {
        context.disable_event_tracking();
        let stream = context.new_stream();
        context.enable_event_tracking();
        stream
    };
    stream.checked("creating a stream")
}

/// `action` says what was to be done with `stream`.
pub(crate) fn refuse_per_thread_stream(stream: &CudaStream, action: &str) -> Result<()> {
    if stream.cu_stream() != stream.context().per_thread_stream().cu_stream() {
        return Ok(());
    }
    let detail = format!(
        "cannot {action} the per-thread stream: it is another stream on each thread, and devices \
         and views can move between threads"
    );
    Err(Error::Unsupported { detail })
}

impl StreamHandle {
    pub fn of(stream: CUstream) -> Self {
        Self(Address::from_host(stream))
    }
}

#[derive(Debug)]
pub(crate) struct RawStream {
    pub handle: StreamHandle,
    pub context: Arc<CudaContext>,
    /// `None` for a private stream.
    pub shared: Option<Arc<CudaStream>>,
}

impl RawStream {
    pub fn adopt(stream: Arc<CudaStream>) -> Arc<Self> {
        let (handle, context) = (StreamHandle::of(stream.cu_stream()), stream.context().clone());
        Arc::new(Self { handle, context, shared: Some(stream) })
    }

    /// A stream that nobody else has. It bypasses cudarc's `new_stream`, which may wait for the
    /// whole context, and so spoil the captures of other threads.
    pub fn private(context: &Arc<CudaContext>) -> Result<Arc<Self>> {
        let stream = context
            .bind_to_thread()
            .and_then(|()| result::stream::create(StreamKind::NonBlocking))
            .checked("creating a stream")?;
        Ok(Arc::new(Self {
            handle: StreamHandle::of(stream),
            context: context.clone(),
            shared: None,
        }))
    }

    pub fn raw(&self) -> CUstream {
        self.handle.cast()
    }

    pub fn bind(&self) -> Result<()> {
        self.context.bind_to_thread().checked("selecting the GPU")
    }

    pub fn synchronize(&self) -> Result<(), DriverError> {
        self.context.bind_to_thread()?;
        // SAFETY: the stream is alive.
        unsafe { result::stream::synchronize(self.raw()) }
    }

    pub fn is_capturing(&self) -> Result<bool> {
        let Some(stream) = &self.shared else { return Ok(false) };
        let status = stream.capture_status().checked("asking whether the stream is capturing")?;
        Ok(status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    /// Allocates `bytes` with any contents, to be freed after all the work queued here by then.
    ///
    /// This bypasses cudarc's `CudaSlice`, whose two events cost time at every use.
    pub fn allocate(self: &Arc<Self>, bytes: usize) -> Result<Buffer> {
        self.bind()?;
        // The driver refuses a size of 0.
        let size = bytes.max(1);
        // SAFETY: the context is current and the stream is alive. Only `Allocation` frees the memory.
        let allocated = unsafe {
            if self.context.has_async_alloc() {
                result::malloc_async(self.raw(), size)
            } else {
                result::malloc_sync(size)
            }
        };
        if allocated.is_err_and(|error| error.0 == CUresult::CUDA_ERROR_OUT_OF_MEMORY) {
            let device = format!("cuda:{}", self.context.ordinal());
            return Err(Error::OutOfMemory { bytes, device });
        }
        let pointer = allocated.checked("allocating GPU memory")?;
        let allocation = Allocation { pointer, stream: self.clone() };
        Ok(Buffer::new(Address::from_device(pointer), bytes, allocation))
    }

    /// # Safety
    ///
    /// The context is current, and `buffer` outlives the work and is not used by another meanwhile.
    pub unsafe fn clear(&self, buffer: &Buffer) -> Result<()> {
        if buffer.bytes() == 0 {
            return Ok(());
        }
        // SAFETY: the range is the buffer, for which the caller vouches.
        unsafe { result::memset_d8_async(buffer.address().device(), 0, buffer.bytes(), self.raw()) }
            .checked("clearing GPU memory")
    }

    /// # Safety
    ///
    /// As for [`Stream::copy`](crate::memory::Stream::copy).
    pub unsafe fn copy(&self, source: Address, target: Address, bytes: usize) -> Result<()> {
        self.bind()?;
        // SAFETY: the caller's promise is the same.
        unsafe { result::memcpy_dtod_async(target.device(), source.device(), bytes, self.raw()) }
            .checked("copying on the GPU")
    }
}

impl Drop for RawStream {
    fn drop(&mut self) {
        if self.shared.is_none() {
            self.context.record_err(self.context.bind_to_thread());
            // SAFETY: the stream is ours, and is not used again.
            self.context.record_err(unsafe { result::stream::destroy(self.raw()) });
        }
    }
}

struct Allocation {
    pointer: u64,
    stream: Arc<RawStream>,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // A failure here is kept by the context, and reported by the next call.
        let RawStream { context, .. } = &*self.stream;
        context.record_err(context.bind_to_thread());
        if context.has_async_alloc() {
            // SAFETY: every use is queued on this stream, or this stream has been made to wait for it.
            context.record_err(unsafe { result::free_async(self.pointer, self.stream.raw()) });
        } else {
            context.record_err(self.stream.synchronize());
            // SAFETY: as above, and the stream is now idle.
            context.record_err(unsafe { result::free_sync(self.pointer) });
        }
    }
}
