//! What the product is measured against: NVIDIA's libraries, CUDA C++ and PyTorch. They call the driver directly, and free
//! nothing, since the process ends soon.

pub mod blocking;
pub mod cublas;
pub mod layers;
pub mod python;
pub mod request;
pub mod transformer;

use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use anyhow::{Result, ensure};
use cudarc::driver::{result, sys};
use cudarc::nvrtc;

struct Module(sys::CUmodule);

impl Module {
    /// A context must be current.
    fn compile(source: &str) -> Result<Self> {
        ensure!(
            // SAFETY: loading NVIDIA's library runs only its own initializers.
            unsafe { nvrtc::sys::is_culib_present() },
            "the peers are CUDA C++: put libnvrtc on LD_LIBRARY_PATH"
        );
        let options = nvrtc::CompileOptions { arch: Some("compute_90a"), ..Default::default() };
        let ptx = CString::new(nvrtc::compile_ptx_with_opts(source, options)?.to_src())?;
        // SAFETY: it is PTX that ends in a zero.
        Ok(Self(unsafe { result::module::load_data(ptx.as_ptr().cast()) }?))
    }

    fn function(&self, name: &str) -> Result<sys::CUfunction> {
        // SAFETY: modules are never unloaded.
        Ok(unsafe { result::module::get_function(self.0, CString::new(name)?) }?)
    }
}

/// Blocks, threads and bytes of shared memory.
type Size = (u32, u32, u32);

/// If it `overlaps`, the kernel may start before the last has ended.
///
/// # Safety
///
/// The words must be the kernel's parameters.
unsafe fn launch<const N: usize>(
    function: sys::CUfunction,
    ((blocks, threads, shared), overlaps): (Size, bool),
    stream: sys::CUstream,
    mut words: [u64; N],
) -> Result<()> {
    let mut parameters = words.each_mut().map(|word| std::ptr::from_mut(word).cast::<c_void>());
    // SAFETY: the caller's promise, and both structures are plain data.
    unsafe {
        let mut overlap: sys::CUlaunchAttribute = std::mem::zeroed();
        overlap.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        overlap.value.programmaticStreamSerializationAllowed = 1;
        let mut config: sys::CUlaunchConfig = std::mem::zeroed();
        (config.gridDimX, config.gridDimY, config.gridDimZ) = (blocks, 1, 1);
        (config.blockDimX, config.blockDimY, config.blockDimZ) = (threads, 1, 1);
        (config.sharedMemBytes, config.hStream) = (shared, stream);
        (config.attrs, config.numAttrs) = (&raw mut overlap, overlaps.into());
        Ok(sys::cuLaunchKernelEx(&config, function, parameters.as_mut_ptr(), null_mut()).result()?)
    }
}

/// A CUDA graph.
#[derive(Clone, Copy)]
pub struct Graph(usize);

impl Graph {
    /// # Safety
    ///
    /// The stream must be live.
    unsafe fn capture(stream: sys::CUstream, record: impl FnOnce() -> Result<()>) -> Result<Self> {
        let mut graph = null_mut();
        // SAFETY: the caller's promise.
        unsafe {
            result::stream::begin_capture(stream, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
            let (recorded, captured) = (record(), result::stream::end_capture(stream));
            recorded?;
            sys::cuGraphInstantiateWithFlags(&mut graph, captured?, 0).result()?;
        }
        Ok(Self(graph as usize))
    }

    /// # Safety
    ///
    /// The stream must be live, and so must the memory that was recorded.
    pub unsafe fn launch(self, stream: sys::CUstream) -> Result<()> {
        // SAFETY: the caller's promise.
        Ok(unsafe { sys::cuGraphLaunch(self.0 as _, stream) }.result()?)
    }
}
