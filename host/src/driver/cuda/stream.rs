//! CUDA streams and graphs.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cudarc::driver::sys::{self, CUresult};
use gpu_executor_abi::Shape;

use super::{Context, Event, Handle, check, describe};
use crate::driver::{Command, Launch, RawStream, Recording, own};
use crate::error::invalid;
use crate::{Error, Result};

pub struct Stream {
    context: Arc<Context>,
    raw: Handle<sys::CUstream_st>,
    /// Through which it follows other streams.
    event: Handle<sys::CUevent_st>,
    is_capturing: AtomicBool,
}

impl Stream {
    pub(super) fn new(context: Arc<Context>) -> Result<Self> {
        context.enter()?;
        let (mut raw, mut event) = (null_mut(), null_mut());
        // SAFETY: the pointers are to locals.
        unsafe {
            call!(cuStreamCreate(&mut raw, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
            call!(cuEventCreate(&mut event, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
        }
        Ok(Self { context, raw: Handle(raw), event: Handle(event), is_capturing: AtomicBool::new(false) })
    }

    pub(super) fn raw(&self) -> sys::CUstream {
        self.raw.0
    }

    /// Has later commands wait for all that `other` has been given. Calls must not overlap.
    ///
    /// # Safety
    ///
    /// `other` must be a live stream of this context, or null for the default one.
    pub unsafe fn follow_raw(&self, other: sys::CUstream) -> Result<()> {
        self.context.enter()?;
        // SAFETY: the caller's promise. A wait is for the event as it was recorded at the time.
        unsafe {
            call!(cuEventRecord(self.event.0, other))?;
            call!(cuStreamWaitEvent(self.raw.0, self.event.0, 0))
        }
    }

    /// [`follow_raw`](Self::follow_raw) for another library's stream, unless that would join or spoil its capture.
    ///
    /// # Safety
    ///
    /// As for that.
    pub unsafe fn follow_foreign(&self, other: sys::CUstream) -> Result<()> {
        self.context.enter()?;
        let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the caller's promise, and the pointer is to a local.
        unsafe {
            // The default stream says so of a capture on any stream that it would wait for.
            if ask!(cuStreamIsCapturing(other, &mut status)) == CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
                || status != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE
            {
                return invalid(
                    "this memory's stream is being captured, so its work cannot be waited for: do this before or after",
                );
            }
            self.follow_raw(other)
        }
    }

    /// # Safety
    ///
    /// As for [`RawStream::enqueue`].
    unsafe fn launch(&self, Launch { image, shape, words, is_cooperative, .. }: Launch) -> Result<()> {
        let Shape { blocks: [x, y, z], threads: [a, b, c] } = shape;
        let function = self.context.function(&image)?;
        // The driver reads the second only for a kernel whose probes are live.
        let mut parameters =
            [words.as_ptr().cast_mut().cast(), (&raw const image.probes).cast_mut().cast::<c_void>()];
        // A kernel with roles waits by itself for the one before, unless probes write from its start.
        let overlaps = !self.context.is_portable
            && image.threads > 0
            && image.probes.tables == 0
            && image.probes.log == 0;
        // SAFETY: an attribute is plain numbers.
        let mut attribute: sys::CUlaunchAttribute = unsafe { std::mem::zeroed() };
        // The driver lets no cooperative launch overlap.
        if is_cooperative {
            attribute.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
            attribute.value.cooperative = 1;
        } else {
            attribute.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
            attribute.value.programmaticStreamSerializationAllowed = 1;
        }
        let config = sys::CUlaunchConfig {
            gridDimX: x,
            gridDimY: y,
            gridDimZ: z,
            blockDimX: a,
            blockDimY: b,
            blockDimZ: c,
            sharedMemBytes: image.shared_bytes,
            hStream: self.raw.0,
            attrs: &raw mut attribute,
            numAttrs: (is_cooperative || overlaps).into(),
        };
        // SAFETY: the caller's promise. The driver copies the parameters before it returns.
        match unsafe { ask!(cuLaunchKernelEx(&config, function, parameters.as_mut_ptr(), null_mut())) } {
            CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE => invalid(format!(
                "blocks that wait for each other must all run at once, and the driver has no room for {} of `{}`",
                x * y * z,
                image.name
            )),
            launched => check("cuLaunchKernelEx", launched),
        }
    }
}

impl RawStream for Stream {
    unsafe fn enqueue(&self, command: Command) -> Result<()> {
        self.context.enter()?;
        let stream = self.raw.0;
        // SAFETY: the caller's promise.
        unsafe {
            match command {
                Command::Fill { address, count, size, bits: 0 } => {
                    call!(cuMemsetD8Async(address, 0, count * size, stream))
                }
                Command::Fill { address, count, size, bits } => match size {
                    1 => call!(cuMemsetD8Async(address, bits as u8, count, stream)),
                    2 => call!(cuMemsetD16Async(address, bits as u16, count, stream)),
                    4 => call!(cuMemsetD32Async(address, bits as u32, count, stream)),
                    _ => {
                        call!(cuMemsetD32Async(address, bits as u32, count * 2, stream))?;
                        call!(cuMemsetD2D32Async(address + 4, 8, (bits >> 32) as u32, 1, count, stream))
                    }
                },
                Command::Copy { to, from, bytes } => call!(cuMemcpyAsync(to, from, bytes, stream)),
                Command::Launch(launch) => self.launch(launch),
                Command::Replay(recording) => call!(cuGraphLaunch(own::<Graph>(&*recording).raw.0, stream)),
                Command::Stamp(stamp) => call!(cuEventRecord(own::<Event>(&*stamp).raw.0, stream)),
                Command::Signal { address, value } => {
                    call!(cuStreamWriteValue64_v2(stream, address, value, 0))
                }
            }
        }
    }

    fn follow(&self, other: &dyn RawStream) -> Result<()> {
        // SAFETY: it is borrowed, and streams stay with their device.
        unsafe { self.follow_raw(own::<Self>(other).raw.0) }
    }

    fn failure(&self) -> Option<Error> {
        let _ = self.context.enter();
        // SAFETY: the stream is live.
        match unsafe { ask!(cuStreamQuery(self.context.witness.0)) } {
            // The last comes while the process exits.
            CUresult::CUDA_SUCCESS | CUresult::CUDA_ERROR_NOT_READY | CUresult::CUDA_ERROR_DEINITIALIZED => {
                None
            }
            fault => Some(Error::Fault(describe(fault))),
        }
    }

    fn begin_capture(&self) -> Result<()> {
        self.context.enter()?;
        self.is_capturing.store(true, Ordering::Relaxed);
        // SAFETY: the stream is live. This mode lets a task move between threads, and allocate meanwhile.
        unsafe {
            call!(cuStreamBeginCapture_v2(
                self.raw.0,
                sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED
            ))
        }
    }

    fn end_capture(&self) -> Result<Recording> {
        self.context.enter()?;
        self.is_capturing.store(false, Ordering::Relaxed);
        let (mut graph, mut ready) = (null_mut(), null_mut());
        // SAFETY: the pointers are to locals, and an instance does not need its graph.
        unsafe {
            call!(cuStreamEndCapture(self.raw.0, &mut graph))?;
            let made = call!(cuGraphInstantiateWithFlags(&mut ready, graph, 0));
            ask!(cuGraphDestroy(graph));
            made?;
        }
        Ok(Arc::new(Graph { context: self.context.clone(), raw: Handle(ready) }))
    }

    fn handle(&self) -> Option<usize> {
        Some(self.raw.0 as usize)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _ = self.context.enter();
        let mut unfinished = null_mut();
        // SAFETY: the handles are ours, and the driver keeps them until their work has ended.
        unsafe {
            if *self.is_capturing.get_mut()
                && ask!(cuStreamEndCapture(self.raw.0, &mut unfinished)) == CUresult::CUDA_SUCCESS
            {
                ask!(cuGraphDestroy(unfinished));
            }
            ask!(cuEventDestroy_v2(self.event.0));
            ask!(cuStreamDestroy_v2(self.raw.0));
        }
    }
}

struct Graph {
    context: Arc<Context>,
    raw: Handle<sys::CUgraphExec_st>,
}

impl Drop for Graph {
    fn drop(&mut self) {
        let _ = self.context.enter();
        // SAFETY: the handle is ours, and the driver keeps it until its launches have ended.
        unsafe { ask!(cuGraphExecDestroy(self.raw.0)) };
    }
}
