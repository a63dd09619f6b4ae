//! A kernel of one thread, through which the driver and the GPU say what room there is, and which can trap.
//!
//! It is loaded when the GPU is opened, since a load would wait for the very kernel that a trap is to end.

use std::ptr::null_mut;

use cudarc::driver::sys;

use super::{Context, Handle, check};
use crate::{Error, Result};

const KERNEL: &str = "
.version 8.4
.target sm_80
.address_size 64
.visible .entry census(.param .u64 word, .param .u32 traps) {
    .reg .b64 %word;
    .reg .b32 %value;
    .reg .pred %traps;
    ld.param.u32 %value, [traps];
    setp.ne.u32 %traps, %value, 0;
    @%traps trap;
    ld.param.u64 %word, [word];
    mov.u32 %value, %nsmid;
    st.global.u32 [%word], %value;
    ret;
}";

pub struct Census {
    /// How many blocks that each fill an SM can run at once, singly or in clusters of two.
    pub room: u32,
    /// `%nsmid`.
    pub numbers: u32,
    function: Handle<sys::CUfunc_st>,
    /// Of the highest priority, so that its kernel takes the first room that comes free.
    stream: Handle<sys::CUstream_st>,
    word: Handle<u32>,
}

impl Census {
    /// The context must be current. The GPU says that it has so many `processors`, and a block at most `shared_bytes`.
    pub(super) fn take(
        context: &Context,
        processors: u32,
        shared_bytes: u32,
        has_clusters: bool,
    ) -> Result<Self> {
        let function = context.compile(KERNEL, "census")?;
        let (mut stream, mut word, mut on_each, mut pairs) = (null_mut(), null_mut(), 0, i32::MAX);
        // SAFETY: the pointers are to locals. The stream and the word are never freed, and the kernel has ended when that is read.
        unsafe {
            let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            call!(cuFuncSetAttribute(function.0, limit, shared_bytes as i32))?;
            call!(cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut on_each,
                function.0,
                1,
                shared_bytes as usize
            ))?;
            if has_clusters {
                // Clusters are placed within a GPC, so an SM can be left over in each.
                let mut pair: sys::CUlaunchAttribute = std::mem::zeroed();
                pair.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
                (pair.value.clusterDim.x, pair.value.clusterDim.y, pair.value.clusterDim.z) = (2, 1, 1);
                let config = sys::CUlaunchConfig {
                    gridDimX: 2,
                    sharedMemBytes: shared_bytes,
                    attrs: &raw mut pair,
                    numAttrs: 1,
                    ..one_thread(null_mut())
                };
                call!(cuOccupancyMaxActiveClusters(&mut pairs, function.0, &config))?;
            }
            let room = (on_each.min(1) as u32 * processors).min(pairs as u32 * 2);
            if room == 0 {
                return Err(Error::Unavailable("the driver finds no room on it for a block".into()));
            }
            let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
            call!(cuStreamCreateWithPriority(&mut stream, flags, i32::MIN))?;
            call!(cuMemHostAlloc(&mut word, 4, sys::CU_MEMHOSTALLOC_DEVICEMAP))?;
            let census =
                Self { room, numbers: 0, function, stream: Handle(stream), word: Handle(word.cast()) };
            census.launch(false)?;
            call!(cuStreamSynchronize(stream))?;
            Ok(Self { numbers: census.word.0.read_volatile(), ..census })
        }
    }

    /// The context must be current.
    pub(super) fn launch(&self, traps: bool) -> Result<()> {
        let (mut word, mut traps) = (self.word.0, u32::from(traps));
        let mut parameters = [(&raw mut word).cast(), (&raw mut traps).cast()];
        // SAFETY: these are the kernel's parameters, and it writes nothing but that word.
        unsafe {
            call!(cuLaunchKernelEx(
                &one_thread(self.stream.0),
                self.function.0,
                parameters.as_mut_ptr(),
                null_mut()
            ))
        }
    }
}

pub(super) fn one_thread(stream: sys::CUstream) -> sys::CUlaunchConfig {
    sys::CUlaunchConfig {
        gridDimX: 1,
        gridDimY: 1,
        gridDimZ: 1,
        blockDimX: 1,
        blockDimY: 1,
        blockDimZ: 1,
        sharedMemBytes: 0,
        hStream: stream,
        attrs: null_mut(),
        numAttrs: 0,
    }
}
