//! Stream capture, and the replay of graphs.

use std::sync::Arc;

use super::stream::{any_stream, working_stream};
use super::{Out, call};
use crate::fault::Status;
use crate::runtime::{Capture, Graph, Handle, Registry};

static GRAPHS: Registry<Graph> = Registry::new("graph");
static EXECUTABLES: Registry<Graph> = Registry::new("executable graph");

#[unsafe(no_mangle)]
extern "C" fn cuStreamBeginCapture_v2(stream: Handle, mode: u32) -> Status {
    call(|| Ok(Capture::begin(&working_stream(stream)?, mode)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuThreadExchangeStreamCaptureMode(mode: Option<&mut u32>) -> Status {
    call(|| {
        Capture::exchange_thread_mode(mode.ok_or(Status::InvalidValue)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamEndCapture(stream: Handle, graph: Out<'_, Handle>) -> Status {
    call(|| {
        let handle = Capture::end(&any_stream(stream)?).map(|graph| GRAPHS.add(Arc::new(graph)));
        graph.set(*handle.as_ref().unwrap_or(&0))?;
        Ok(handle.map(drop)?)
    })
}

/// The status is 0 for no capture, 1 for an active one and 2 for a spoiled one.
#[unsafe(no_mangle)]
extern "C" fn cuStreamIsCapturing(stream: Handle, status: Out<'_, u32>) -> Status {
    call(|| {
        let capture = any_stream(stream)?.capture();
        status.set(capture.map_or(0, |capture| 1 + u32::from(capture.is_spoiled())))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphInstantiateWithFlags(
    out: Out<'_, Handle>,
    graph: Handle,
    _flags: u64,
) -> Status {
    call(|| out.set(EXECUTABLES.add(GRAPHS.get(graph)?)))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphUpload(executable: Handle, stream: Handle) -> Status {
    call(|| {
        EXECUTABLES.get(executable)?;
        working_stream(stream).map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphLaunch(executable: Handle, stream: Handle) -> Status {
    call(|| {
        let (graph, stream) = (EXECUTABLES.get(executable)?, working_stream(stream)?);
        stream.forbid_capture("launching a graph")?;
        Ok(graph.0.iter().try_for_each(|work| stream.submit(work.clone()))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecDestroy(executable: Handle) -> Status {
    call(|| Ok(EXECUTABLES.remove(executable).map(drop)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphDestroy(graph: Handle) -> Status {
    call(|| Ok(GRAPHS.remove(graph).map(drop)?))
}
