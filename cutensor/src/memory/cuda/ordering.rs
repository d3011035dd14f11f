//! Making one stream wait for another.

use cudarc::driver::sys::{CUevent_flags, CUevent_wait_flags};
use cudarc::driver::{DriverError, result};

use crate::memory::{Owner, StreamHandle};

const WAIT: CUevent_wait_flags = CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;

/// Makes later work on `waiter` wait for what is now queued on `other`.
///
/// # Safety
///
/// Both streams are alive, in the current context.
pub(super) unsafe fn wait_for(
    waiter: StreamHandle,
    other: StreamHandle,
) -> Result<(), DriverError> {
    if waiter == other {
        return Ok(());
    }
    let event = result::event::create(CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
    // SAFETY: the event is new, and may be destroyed as soon as the wait is queued.
    unsafe {
        let waited = result::event::record(event, other.cast())
            .and_then(|()| result::stream::wait_event(waiter.cast(), event, WAIT));
        waited.and(result::event::destroy(event))
    }
}

/// Makes the owner's stream and its event wait for what is now queued on `borrower`.
///
/// # Safety
///
/// The streams and the event are alive, in the current context.
pub(super) unsafe fn hand_back(borrower: StreamHandle, owner: Owner) -> Result<(), DriverError> {
    let Owner { stream, event } = owner;
    // SAFETY: the caller vouches for all three.
    unsafe {
        wait_for(stream, borrower)?;
        event.map_or(Ok(()), |event| {
            // Recording replaces what the event stood for, so that is waited for first.
            result::stream::wait_event(stream.cast(), event.host(), WAIT)?;
            result::event::record(event.host(), stream.cast())
        })
    }
}
