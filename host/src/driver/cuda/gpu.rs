//! Opening a GPU.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};

use super::census::Census;
use super::{Context, Entered, Handle, Stream, check};
use crate::driver::Speeds;
use crate::{Error, Result};

/// The first driver that takes PTX 8.4.
const OLDEST_DRIVER: i32 = 12040;
/// `cudarc` has no way to ask for these where another crate has it link them.
const LIBRARIES: [&str; 3] = ["libcuda.so", "libcuda.so.1", "nvcuda.dll"];

/// Starts the driver, and gives how many GPUs it has and its version.
pub fn start() -> Result<(u32, String)> {
    // SAFETY: loading NVIDIA's library runs only its own initializers.
    if LIBRARIES.iter().all(|&name| unsafe { libloading::Library::new(name) }.is_err()) {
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

/// A GPU. It is opened once, and lasts as long as the process.
pub struct Cuda {
    pub name: String,
    pub version: String,
    pub ordinal: u32,
    pub(super) census: Census,
    pub(super) shared_bytes: u32,
    pub(super) speeds: Speeds,
    pub(super) context: Arc<Context>,
    /// Our own, so that it can keep freed memory without changing what other libraries' pool does.
    pub(super) pool: Handle<sys::CUmemPoolHandle_st>,
    /// For allocations, frees and tensor maps. It never waits for a kernel, so it can be waited for.
    pub(super) chores: Stream,
    pub(super) instruments: Mutex<Instruments>,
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
            let _entered = Entered::new(context)?;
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
            let hertz = |name| attribute(name).map(|kilohertz| f64::from(kilohertz) * 1e3);
            let bus_bytes = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)? / 8;
            let speeds = Speeds {
                clock: hertz(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?,
                // The bus moves data on both edges of its clock.
                bandwidth: 2.0
                    * f64::from(bus_bytes)
                    * hertz(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?,
                cache_bytes: attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize,
            };
            Ok(Self {
                name,
                version,
                ordinal,
                census,
                shared_bytes: shared_bytes.min(shared_limit),
                speeds,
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

    /// # Safety
    ///
    /// `handle` must be a stream of this GPU's primary context, or zero for the default one, and outlast the result.
    pub unsafe fn borrow_stream(&self, handle: usize) -> Stream {
        // SAFETY: the caller's promise.
        unsafe { Stream::borrowed(self.context.clone(), handle as sys::CUstream) }
    }

    /// Checks that an address is memory of this GPU.
    pub fn check_address(&self, address: u64) -> Result<()> {
        let _entered = self.context.enter()?;
        let (attribute, mut ordinal) = (sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, -1);
        // SAFETY: the pointer is to a local of the attribute's type, and the address is only looked up.
        unsafe { ask!(cuPointerGetAttribute((&raw mut ordinal).cast(), attribute, address)) };
        match ordinal {
            _ if ordinal == self.ordinal as i32 => Ok(()),
            ..0 => Err(Error::Invalid(format!("{address:#x} is not an address in a GPU's memory"))),
            _ => Err(Error::Invalid(format!("a buffer of GPU {ordinal} was passed to GPU {}", self.ordinal))),
        }
    }

    pub(super) fn finish_chores(&self) -> Result<()> {
        // SAFETY: the stream is live.
        unsafe { call!(cuStreamSynchronize(self.chores.raw())) }
    }
}

/// What is made when it is first needed, and kept.
#[derive(Default)]
pub struct Instruments {
    pub tables: Option<u64>,
    /// The kernel that reads the clock, and its word.
    pub clock: Option<(Handle<sys::CUfunc_st>, u64)>,
}
