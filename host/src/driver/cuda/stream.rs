//! CUDA streams and graphs.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cudarc::driver::sys::{self, CUresult};
use gpu_executor_abi::Shape;

use super::{Context, Event, Handle, check, describe, map};
use crate::driver::{Command, Launch, RawStream, Recording, own};
use crate::error::invalid;
use crate::{Error, Result};

pub struct Stream {
    pub(super) context: Arc<Context>,
    raw: Handle<sys::CUstream_st>,
    /// Through which it follows other streams. Null if it is another library's.
    event: Handle<sys::CUevent_st>,
    is_capturing: AtomicBool,
}

impl Stream {
    pub(super) fn new(context: Arc<Context>) -> Result<Self> {
        let _entered = context.enter()?;
        let (mut raw, mut event) = (null_mut(), null_mut());
        // SAFETY: the pointers are to locals.
        unsafe {
            call!(cuStreamCreate(&mut raw, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
            call!(cuEventCreate(&mut event, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
        }
        Ok(Self { context, raw: Handle(raw), event: Handle(event), is_capturing: AtomicBool::new(false) })
    }

    /// # Safety
    ///
    /// `raw` must be a stream of this context, or null for the default one, and outlast this.
    pub(super) unsafe fn borrowed(context: Arc<Context>, raw: sys::CUstream) -> Self {
        Self { context, raw: Handle(raw), event: Handle(null_mut()), is_capturing: AtomicBool::new(false) }
    }

    /// Whether a wait for it would join or spoil a capture.
    pub fn is_captured(&self) -> Result<bool> {
        let _entered = self.context.enter()?;
        let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is live, and the pointer is to a local.
        let asked = unsafe { ask!(cuStreamIsCapturing(self.raw.0, &mut status)) };
        // The default stream says so of a capture on any stream that it would wait for.
        Ok(asked == CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
            || status != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    pub(super) fn raw(&self) -> sys::CUstream {
        self.raw.0
    }

    /// # Safety
    ///
    /// As for [`RawStream::enqueue`].
    unsafe fn launch(&self, Launch { image, shape, words, maps, is_cooperative, .. }: Launch) -> Result<()> {
        let Shape { blocks: [x, y, z], threads: [a, b, c] } = shape;
        let function = self.context.function(&image)?;
        let encode = |map: &Option<_>| map.map_or_else(|| Ok(map::blank()), map::encode);
        let maps = maps.iter().filter(|_| function.takes_maps).map(encode).collect::<Result<Vec<_>>>()?;
        // The driver reads as many as the kernel has.
        let mut parameters =
            [words.as_ptr().cast::<c_void>(), (&raw const image.probes).cast(), maps.as_ptr().cast()];
        let has_probes = image.probes.tables != 0 || image.probes.log != 0;
        if !has_probes {
            parameters.swap(1, 2);
        }
        // A kernel with roles waits by itself for the one before, unless probes write from its start.
        let overlaps = !self.context.is_portable && image.threads > 0 && !has_probes;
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
        match unsafe {
            ask!(cuLaunchKernelEx(&config, function.raw.0, parameters.as_mut_ptr().cast(), null_mut()))
        } {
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
        let _entered = self.context.enter()?;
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
        let _entered = self.context.enter()?;
        // SAFETY: it is borrowed, and streams stay with their device. A wait is for the event as it was recorded at the time.
        unsafe {
            call!(cuEventRecord(self.event.0, own::<Self>(other).raw.0))?;
            call!(cuStreamWaitEvent(self.raw.0, self.event.0, 0))
        }
    }

    fn failure(&self) -> Option<Error> {
        let _entered = self.context.enter();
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
        let _entered = self.context.enter()?;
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
        let _entered = self.context.enter()?;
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
        if self.event.0.is_null() {
            return;
        }
        let _entered = self.context.enter();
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
        let _entered = self.context.enter();
        // SAFETY: the handle is ours, and the driver keeps it until its launches have ended.
        unsafe { ask!(cuGraphExecDestroy(self.raw.0)) };
    }
}
