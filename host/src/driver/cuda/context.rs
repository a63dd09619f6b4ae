//! A GPU's context, and the kernels that are loaded into it.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::Mutex;

use cudarc::driver::sys::{self, CUresult};
use gpu_executor::abi::Image;
use gpu_executor_ptx::{instrument, lower};

use super::{Handle, check, describe};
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
    pub functions: Mutex<BTreeMap<Variant, Handle<sys::CUfunc_st>>>,
}

impl Context {
    /// A call can come from any thread, and the driver keeps its current context by thread.
    pub fn enter(&self) -> Result<()> {
        // SAFETY: the context is never released.
        unsafe { call!(cuCtxSetCurrent(self.raw.0)) }
    }

    pub fn function(&self, image: &Image) -> Result<sys::CUfunction> {
        let ptx = image.ptx.map_err(|reason| Error::Unavailable(reason.into()))?;
        if let Some(function) = lock(&self.functions).get(&variant(image)) {
            return Ok(function.0);
        }
        let ptx = instrument(&ptx.text(), &image.probes)
            .and_then(|ptx| if self.is_portable { lower(&ptx) } else { Ok(ptx) });
        let ptx = ptx.map_err(|error| {
            Error::Invalid(format!("the kernel `{}` cannot run on this GPU: {error}", image.name))
        })?;
        let function = self.compile(&ptx, image.name)?;
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: modules are never unloaded.
        unsafe { call!(cuFuncSetAttribute(function.0, limit, image.shared_bytes as i32)) }?;
        lock(&self.functions).insert(variant(image), function);
        Ok(function.0)
    }

    pub fn compile(&self, ptx: &str, name: &str) -> Result<Handle<sys::CUfunc_st>> {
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
