//! How the driver is called.

use std::ffi::CStr;

use cudarc::driver::sys::{self, CUresult};

use crate::{Error, Result};

/// Calls the driver, and gives its result. The caller says why the arguments are sound.
macro_rules! ask {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let _relaxed = crate::driver::cuda::call::Relaxed::new();
        sys::$function($($argument),*)
    }};
}

/// The same where anything but success is an error.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        check(stringify!($function), ask!($function($($argument),*)))
    };
}

/// While this lives, a capture that another library makes in global mode takes no offence at this thread's calls. Otherwise
/// a query, a wait or an allocation, on any thread, would fail and spoil that capture.
pub struct Relaxed(sys::CUstreamCaptureMode);

impl Relaxed {
    pub fn new() -> Self {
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

/// While this lives a context is current on this thread. Then the one before is again, since for the CUDA runtime that says
/// which GPU its user has picked.
pub struct Entered(sys::CUcontext);

impl Entered {
    /// # Safety
    ///
    /// `context` must never be released.
    pub unsafe fn new(context: sys::CUcontext) -> Result<Self> {
        let mut before = std::ptr::null_mut();
        // SAFETY: the caller's promise, and the pointer is to a local.
        unsafe {
            check("cuCtxGetCurrent", sys::cuCtxGetCurrent(&mut before))?;
            if before == context {
                return Ok(Self(std::ptr::null_mut()));
            }
            check("cuCtxSetCurrent", sys::cuCtxSetCurrent(context)).map(|()| Self(before))
        }
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: it was current on this thread.
            unsafe { sys::cuCtxSetCurrent(self.0) };
        }
    }
}

pub fn check(call: &'static str, result: CUresult) -> Result<()> {
    if result == CUresult::CUDA_SUCCESS {
        Ok(())
    } else {
        Err(Error::Driver { call, reason: describe(result) })
    }
}

pub fn describe(result: CUresult) -> String {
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
pub struct Handle<T>(pub *mut T);

// SAFETY: the driver's handles may be used from any thread.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}
