//! The CUDA driver, loaded when it is first needed.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use gpu_executor::abi::{BOX_ROWS, BOX_WIDTH, Image, TensorMap, instrument, lower};

use super::{Driver, Inspect, MAP_BYTES, Place, RawStream, Variant, variant};
use crate::sync::lock;
use crate::{Error, Result};

/// The first driver that takes PTX 8.4.
const OLDEST_DRIVER: i32 = 12040;
/// Room for what the driver's compiler says of a module that it rejects.
const LOG_BYTES: usize = 16 << 10;

/// Calls the driver, and gives its result. The caller says why the arguments are sound.
macro_rules! ask {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let _relaxed = crate::driver::cuda::Relaxed::new();
        sys::$function($($argument),*)
    }};
}

/// The same where anything but success is an error.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        check(stringify!($function), ask!($function($($argument),*)))
    };
}

mod census;
mod inspect;
mod stream;

use census::Census;
pub use stream::Stream;

/// While this lives, a capture that another library makes in global mode takes no offence at this thread's calls. Otherwise
/// a query, a wait or an allocation, on any thread, would fail and spoil that capture.
struct Relaxed(sys::CUstreamCaptureMode);

impl Relaxed {
    fn new() -> Self {
        let mut relaxed = Self(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED);
        relaxed.swap();
        relaxed
    }

    fn swap(&mut self) {
        // SAFETY: the pointer is to a mode. If the call fails it changes nothing, and so will its twin.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut self.0) };
    }
}

impl Drop for Relaxed {
    fn drop(&mut self) {
        self.swap();
    }
}

fn check(call: &'static str, result: CUresult) -> Result<()> {
    if result == CUresult::CUDA_SUCCESS {
        Ok(())
    } else {
        Err(Error::Driver { call, reason: describe(result) })
    }
}

fn describe(result: CUresult) -> String {
    let mut text = std::ptr::null();
    // SAFETY: on success the driver points `text` at a static string.
    unsafe {
        match sys::cuGetErrorString(result, &mut text) {
            CUresult::CUDA_SUCCESS => format!("{} ({result:?})", CStr::from_ptr(text).to_string_lossy()),
            _ => format!("{result:?}"),
        }
    }
}

/// A handle of the driver's.
#[derive(Clone, Copy)]
struct Handle<T>(*mut T);

// SAFETY: the driver's handles may be used from any thread.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

/// Starts the driver, and gives how many GPUs it has and its version.
pub fn start() -> Result<(u32, String)> {
    // SAFETY: loading NVIDIA's library runs only its own initializers.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::Unavailable("no NVIDIA driver is installed (libcuda was not found)".into()));
    }
    let (mut version, mut count) = (0, 0);
    // SAFETY: the pointers are to locals.
    unsafe {
        check("cuDriverGetVersion", sys::cuDriverGetVersion(&mut version)).map_err(unavailable)?;
        let release = format!("{}.{}", version / 1000, version % 1000 / 10);
        if version < OLDEST_DRIVER {
            return Err(Error::Unavailable(format!(
                "the NVIDIA driver supports CUDA {release}, and 12.4 is needed"
            )));
        }
        match sys::cuInit(0) {
            CUresult::CUDA_ERROR_NO_DEVICE => {}
            started => check("cuInit", started)
                .and_then(|()| call!(cuDeviceGetCount(&mut count)))
                .map_err(unavailable)?,
        }
        if count == 0 {
            let reason = "the NVIDIA driver finds no GPU (if there is one, see CUDA_VISIBLE_DEVICES)";
            return Err(Error::Unavailable(reason.into()));
        }
        Ok((count as u32, release))
    }
}

fn unavailable(error: Error) -> Error {
    match error {
        Error::Driver { .. } => Error::Unavailable(error.to_string()),
        other => other,
    }
}

/// A GPU's primary context, which is never released, and the kernels loaded into it.
struct Context {
    raw: Handle<sys::CUctx_st>,
    is_portable: bool,
    /// Has no work, and is never handed out. Any stream tells of a fault, but a query would spoil a capture on it.
    witness: Handle<sys::CUstream_st>,
    functions: Mutex<BTreeMap<Variant, Handle<sys::CUfunc_st>>>,
}

impl Context {
    /// A call can come from any thread, and the driver keeps its current context by thread.
    fn enter(&self) -> Result<()> {
        // SAFETY: the context is never released.
        unsafe { call!(cuCtxSetCurrent(self.raw.0)) }
    }

    fn function(&self, image: &Image) -> Result<sys::CUfunction> {
        let ptx = image.ptx.map_err(|reason| Error::Unavailable(reason.into()))?;
        if let Some(function) = lock(&self.functions).get(&variant(image)) {
            return Ok(function.0);
        }
        let ptx = instrument(&ptx.text(), image);
        let function = self.compile(&if self.is_portable { lower(&ptx) } else { ptx }, image.name)?;
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: modules are never unloaded.
        unsafe { call!(cuFuncSetAttribute(function.0, limit, image.shared_bytes as i32)) }?;
        lock(&self.functions).insert(variant(image), function);
        Ok(function.0)
    }

    fn compile(&self, ptx: &str, name: &str) -> Result<Handle<sys::CUfunc_st>> {
        self.enter()?;
        let text = |text: &str| CString::new(text).map_err(|error| Error::Invalid(error.to_string()));
        let (source, name) = (text(ptx)?, text(name)?);
        let (mut module, mut function) = (null_mut(), null_mut());
        let mut log = vec![0u8; LOG_BYTES];
        let mut options = [
            sys::CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            sys::CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let mut values = [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut(LOG_BYTES - 1)];
        // SAFETY: both strings end in a zero, the log is as long as it is said to be, and the other pointers are to locals.
        unsafe {
            let loaded = ask!(cuModuleLoadDataEx(
                &mut module,
                source.as_ptr().cast(),
                2,
                options.as_mut_ptr(),
                values.as_mut_ptr()
            ));
            if loaded != CUresult::CUDA_SUCCESS {
                let log = CStr::from_ptr(log.as_ptr().cast()).to_string_lossy();
                let reason =
                    format!("{} for the kernel `{}`\n{log}", describe(loaded), name.to_string_lossy());
                return Err(Error::Driver { call: "cuModuleLoadDataEx", reason: reason.trim_end().into() });
            }
            call!(cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
        }
        Ok(Handle(function))
    }
}

/// A GPU. It is opened once, and lasts as long as the process.
pub struct Cuda {
    pub name: String,
    pub version: String,
    pub ordinal: u32,
    census: Census,
    shared_bytes: u32,
    context: Arc<Context>,
    /// Our own, so that it can keep freed memory without changing what other libraries' pool does.
    pool: Handle<sys::CUmemPoolHandle_st>,
    /// For allocations, frees and tensor maps. It never waits for a kernel, so it can be waited for.
    chores: Stream,
    instruments: Mutex<inspect::Instruments>,
}

impl Cuda {
    /// With `portable`, a Hopper too runs the instructions of sm_80.
    pub fn open(ordinal: u32, portable: bool, shared_limit: u32) -> Result<Self> {
        let (count, version) = start()?;
        if ordinal >= count {
            return Err(Error::Unavailable(format!(
                "there is no GPU {ordinal}: the last is GPU {}",
                count - 1
            )));
        }
        Self::retain(ordinal, version, portable, shared_limit).map_err(unavailable)
    }

    fn retain(ordinal: u32, version: String, portable: bool, shared_limit: u32) -> Result<Self> {
        let (mut device, mut name, mut context, mut pool) = (0, [0u8; 256], null_mut(), null_mut());
        // SAFETY: every pointer is to a local of the type and size that the driver expects.
        unsafe {
            call!(cuDeviceGet(&mut device, ordinal as i32))?;
            call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
            let name = CStr::from_ptr(name.as_ptr().cast()).to_string_lossy().into_owned();
            let attribute = |attribute| {
                let mut value = 0;
                call!(cuDeviceGetAttribute(&mut value, attribute, device)).map(|()| value)
            };
            let major = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
            let minor = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            if major < 8 {
                return Err(Error::Unavailable(format!(
                    "the {name} has compute capability {major}.{minor}, and the kernels need 8.0 (Ampere) or later"
                )));
            }
            if attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
                return Err(Error::Unavailable(format!(
                    "the {name} has no memory pools, without which a free would wait for every kernel. A virtual GPU has \
                     them only with unified memory enabled"
                )));
            }
            let processors = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32;
            let shared_bytes =
                attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as u32;
            let is_portable = portable || (major, minor) != (9, 0);
            call!(cuDevicePrimaryCtxRetain(&mut context, device))?;
            call!(cuCtxSetCurrent(context))?;
            let mut witness = null_mut();
            call!(cuStreamCreate(&mut witness, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
            let (raw, witness) = (Handle(context), Handle(witness));
            let context = Arc::new(Context { raw, is_portable, witness, functions: Mutex::default() });
            let chores = Stream::new(context.clone())?;
            let census = Census::take(&context, processors, shared_bytes, major >= 9)?;

            let kind = sys::CUmemPoolProps {
                allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
                location: sys::CUmemLocation {
                    type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                    id: device,
                },
                ..std::mem::zeroed()
            };
            call!(cuMemPoolCreate(&mut pool, &kind))?;
            let (keep, mut all) = (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
            call!(cuMemPoolSetAttribute(pool, keep, (&raw mut all).cast()))?;
            Ok(Self {
                name,
                version,
                ordinal,
                census,
                shared_bytes: shared_bytes.min(shared_limit),
                context,
                pool: Handle(pool),
                chores,
                instruments: Mutex::default(),
            })
        }
    }

    pub fn context(&self) -> sys::CUcontext {
        self.context.raw.0
    }

    /// Checks that an address is memory of this GPU.
    pub fn check_address(&self, address: u64) -> Result<()> {
        self.context.enter()?;
        let (attribute, mut ordinal) = (sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, -1);
        // SAFETY: the pointer is to a local of the attribute's type, and the address is only looked up.
        unsafe { ask!(cuPointerGetAttribute((&raw mut ordinal).cast(), attribute, address)) };
        match ordinal {
            _ if ordinal == self.ordinal as i32 => Ok(()),
            ..0 => Err(Error::Invalid(format!("{address:#x} is not an address in a GPU's memory"))),
            _ => Err(Error::Invalid(format!("a buffer of GPU {ordinal} was passed to GPU {}", self.ordinal))),
        }
    }

    fn finish_chores(&self) -> Result<()> {
        // SAFETY: the stream is live.
        unsafe { call!(cuStreamSynchronize(self.chores.raw())) }
    }
}

impl Driver for Cuda {
    fn processors(&self) -> u32 {
        self.census.room
    }

    fn processor_numbers(&self) -> u32 {
        self.census.numbers
    }

    fn is_portable(&self) -> bool {
        self.context.is_portable
    }

    fn shared_bytes(&self) -> u32 {
        self.shared_bytes
    }

    fn stream(&self) -> Result<Box<dyn RawStream>> {
        Ok(Box::new(Stream::new(self.context.clone())?))
    }

    fn allocate(&self, bytes: usize, place: Place) -> Result<u64> {
        self.context.enter()?;
        let (mut address, mut host) = (0, null_mut());
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe {
            let result = match place {
                Place::Device => {
                    ask!(cuMemAllocFromPoolAsync(&mut address, bytes, self.pool.0, self.chores.raw()))
                }
                Place::Mapped => ask!(cuMemHostAlloc(&mut host, bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP)),
            };
            match (result, place) {
                (CUresult::CUDA_SUCCESS, Place::Device) => self.finish_chores().map(|()| address),
                (CUresult::CUDA_SUCCESS, Place::Mapped) => Ok(host as u64),
                (CUresult::CUDA_ERROR_OUT_OF_MEMORY, Place::Device) => {
                    let free = call!(cuMemGetInfo_v2(&mut free, &mut total)).ok().map(|()| free as u64);
                    Err(Error::OutOfMemory { memory: "GPU", needed: bytes as u64, free })
                }
                (CUresult::CUDA_ERROR_OUT_OF_MEMORY, Place::Mapped) => {
                    Err(Error::OutOfMemory { memory: "host", needed: bytes as u64, free: None })
                }
                _ => Err(Error::Driver { call: "an allocation", reason: describe(result) }),
            }
        }
    }

    unsafe fn free(&self, address: u64, _: usize, place: Place) {
        // SAFETY: the caller's promise. If a call fails, the context is lost and its memory with it.
        let _ = self.context.enter().and_then(|()| unsafe {
            match place {
                Place::Device => call!(cuMemFreeAsync(address, self.chores.raw())),
                Place::Mapped => call!(cuMemFreeHost(address as *mut c_void)),
            }
        });
    }

    unsafe fn zero(&self, address: u64, bytes: usize) -> Result<()> {
        self.context.enter()?;
        // SAFETY: the caller's promise, and this waits for it.
        unsafe { call!(cuMemsetD8Async(address, 0, bytes, self.chores.raw())) }?;
        self.finish_chores()
    }

    /// It waits for our frees alone: a wait for the whole context is illegal beside any capture.
    fn release_unused(&self) -> Result<()> {
        self.context.enter()?;
        self.finish_chores()?;
        // SAFETY: the pool is never destroyed.
        unsafe { call!(cuMemPoolTrimTo(self.pool.0, 0)) }
    }

    unsafe fn write_map(&self, to: u64, map: TensorMap) -> Result<()> {
        self.context.enter()?;
        let kind = match map.element_bytes {
            2 => sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT16,
            _ => sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT32,
        };
        let [outer, inner] = map.planes.unwrap_or_default();
        let size = [map.columns, map.rows, inner.0, outer.0].map(u64::from);
        let (strides, box_size) =
            ([map.stride_bytes, inner.1, outer.1], [BOX_WIDTH / map.element_bytes, BOX_ROWS, 1, 1]);
        let mut encoded = std::mem::MaybeUninit::<sys::CUtensorMap>::zeroed();
        // SAFETY: the arrays have the lengths that four dimensions need, and the caller owns `to`.
        unsafe {
            call!(cuTensorMapEncodeTiled(
                encoded.as_mut_ptr(),
                kind,
                if map.planes.is_some() { 4 } else { 2 },
                map.address as *mut c_void,
                size.as_ptr(),
                strides.as_ptr(),
                box_size.as_ptr(),
                [1; 4].as_ptr(),
                sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
                sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
                sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
                sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            ))?;
            call!(cuMemcpyHtoDAsync_v2(to, encoded.as_ptr().cast(), MAP_BYTES, self.chores.raw()))?;
        }
        self.finish_chores()
    }

    fn load(&self, image: &Image) -> Result<()> {
        self.context.function(image).map(drop)
    }

    fn enter(&self) -> Result<Box<dyn Any>> {
        self.context.enter()?;
        Ok(Box::new(Relaxed::new()))
    }

    fn trap(&self) {
        // If that fails, the context is lost already.
        let _ = self.context.enter().and_then(|()| self.census.launch(true));
    }

    fn tables(&self) -> Result<u64> {
        self.make_tables()
    }

    fn inspect(&self) -> &dyn Inspect {
        self
    }
}
