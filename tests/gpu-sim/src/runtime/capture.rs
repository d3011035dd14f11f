//! Stream capture. A graph is the captured work in the order of its calls.

use std::cell::Cell;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Stream, Work};
use crate::fault::{Fault, Result, Status, fault};

/// `CU_STREAM_CAPTURE_MODE_GLOBAL`, in which every thread starts.
const GLOBAL: u32 = 0;

thread_local! {
    static THREAD_MODE: Cell<u32> = const { Cell::new(GLOBAL) };
}

pub struct Graph(pub Vec<Work>);

pub struct Capture(Mutex<State>);

#[derive(Default)]
struct State {
    work: Vec<Work>,
    /// The first is where the capture began. It is empty once the capture has ended.
    members: Vec<Member>,
    is_spoiled: bool,
    is_global: bool,
}

struct Member {
    stream: Arc<Stream>,
    /// Whether another member waits for all of its work.
    is_joined: bool,
}

impl State {
    fn member(&mut self, stream: &Arc<Stream>) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| Arc::ptr_eq(&member.stream, stream))
    }
}

impl Capture {
    pub fn begin(stream: &Arc<Stream>, mode: u32) -> Result {
        let mut capture = stream.capture.lock();
        if stream.is_legacy {
            fault!(CaptureUnsupported, "the legacy stream cannot be captured");
        }
        if capture.is_some() {
            fault!(IllegalState, "the stream is being captured already");
        }
        let members = vec![Member { stream: Arc::clone(stream), is_joined: true }];
        *capture = Some(Arc::new(Self(Mutex::new(State {
            members,
            is_global: mode == GLOBAL,
            ..State::default()
        }))));
        Ok(())
    }

    pub fn end(stream: &Arc<Stream>) -> Result<Graph> {
        let is_origin =
            |capture: &Arc<Self>| Arc::ptr_eq(&capture.0.lock().members[0].stream, stream);
        let Some(capture) = stream.capture().filter(is_origin) else {
            fault!(IllegalState, "no capture began on this stream");
        };
        let State { work, members, is_spoiled, .. } = std::mem::take(&mut *capture.0.lock());
        members.iter().for_each(|member| *member.stream.capture.lock() = None);
        if is_spoiled {
            fault!(CaptureInvalidated, "an earlier call spoiled the capture");
        }
        if members[1..].iter().any(|member| !member.is_joined) {
            fault!(CaptureUnjoined, "a stream that forked from the capture never joined it again");
        }
        Ok(Graph(work))
    }

    pub fn exchange_thread_mode(mode: &mut u32) {
        *mode = THREAD_MODE.replace(*mode);
    }

    /// Whether it forbids this thread to wait, even for another stream.
    pub fn forbids_waiting(&self) -> bool {
        self.0.lock().is_global && THREAD_MODE.get() == GLOBAL
    }

    pub fn is_spoiled(&self) -> bool {
        self.0.lock().is_spoiled
    }

    /// Spoils the capture because of something that it does not allow.
    pub fn refuse(&self, status: Status, action: &str) -> Result {
        self.0.lock().is_spoiled = true;
        Err(Fault::new(status, format_args!("{action} is not allowed during a capture")))
    }

    pub(super) fn add(&self, stream: &Arc<Stream>, work: Work) -> Result {
        let mut state = self.0.lock();
        if state.is_spoiled {
            fault!(CaptureInvalidated, "an earlier call spoiled the capture");
        }
        state.work.push(work);
        if let Some(member) = state.member(stream) {
            member.is_joined = false;
        }
        Ok(())
    }

    /// Makes `waiter` wait for the captured work of `source`, which draws it into the capture.
    pub(super) fn join(self: &Arc<Self>, source: &Arc<Stream>, waiter: &Arc<Stream>) -> Result {
        if waiter.capture().is_some_and(|other| !Arc::ptr_eq(&other, self)) {
            return self.refuse(Status::CaptureIsolation, "waiting for another capture");
        }
        let mut state = self.0.lock();
        let Some(source) = state.member(source) else {
            fault!(CapturedEvent, "the event was last recorded in a capture that has ended");
        };
        source.is_joined = true;
        if state.member(waiter).is_none() {
            state.members.push(Member { stream: Arc::clone(waiter), is_joined: false });
            *waiter.capture.lock() = Some(Arc::clone(self));
        }
        Ok(())
    }
}
