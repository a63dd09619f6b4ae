//! A GPU's context, and the kernels that are loaded into it.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::Mutex;

use cudarc::driver::sys::{self, CUresult};
use gpu_executor::abi::Image;
use gpu_executor_ptx::{instrument, lower, pass_maps};

use super::{Entered, Handle, check, describe};
use crate::driver::{Variant, variant};
use crate::sync::lock;
use crate::{Error, Result};

/// Room for what the driver's compiler says of a module that it rejects.
const LOG_BYTES: usize = 16 << 10;

/// A GPU's primary context, which is never released, and the kernels loaded into it.
pub struct Context {
    pub raw: Handle<sys::CUctx_st>,
    pub is_portable: bool,
    /// Has no work, and is never handed out. Any stream tells of a fault, but a query would spoil a capture on it.
    pub witness: Handle<sys::CUstream_st>,
    pub functions: Mutex<BTreeMap<Variant, Function>>,
}

#[derive(Clone, Copy)]
pub struct Function {
    pub raw: Handle<sys::CUfunc_st>,
    /// Whether its last parameter is its tensor maps.
    pub takes_maps: bool,
    /// How many of its blocks an SM runs at once, if it has roles.
    pub occupancy: u32,
}

impl Context {
    /// A call can come from any thread, and the driver keeps its current context by thread.
    pub fn enter(&self) -> Result<Entered> {
        // SAFETY: the context is never released.
        unsafe { Entered::new(self.raw.0) }
    }

    pub fn function(&self, image: &Image) -> Result<Function> {
        let ptx = image.ptx.map_err(|reason| Error::Unavailable(reason.into()))?;
        if let Some(&function) = lock(&self.functions).get(&variant(image)) {
            return Ok(function);
        }
        let passes = instrument(&ptx.text(), &image.probes).and_then(|ptx| match image.maps {
            _ if self.is_portable => Ok((false, lower(&ptx)?)),
            0 => Ok((false, ptx)),
            count => Ok(pass_maps(&ptx, count)?.map_or((false, ptx), |ptx| (true, ptx))),
        });
        let (takes_maps, ptx) = passes.map_err(|error| {
            Error::Invalid(format!("the kernel `{}` cannot run on this GPU: {error}", image.name))
        })?;
        let (_entered, raw, mut blocks) = (self.enter()?, self.compile(&ptx, image.name)?, 0);
        let (threads, shared) = (image.threads.max(1) as i32, image.shared_bytes);
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the pointer is to a local, and modules are never unloaded.
        unsafe {
            call!(cuFuncSetAttribute(raw.0, limit, shared as i32))?;
            call!(cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut blocks, raw.0, threads, shared as usize))?;
        }
        let function = Function { raw, takes_maps, occupancy: blocks as u32 };
        lock(&self.functions).insert(variant(image), function);
        Ok(function)
    }

    pub fn compile(&self, ptx: &str, name: &str) -> Result<Handle<sys::CUfunc_st>> {
        let _entered = self.enter()?;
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
