//! Events that note the GPU's time.

use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys;

use super::{Context, Handle, check};
use crate::Result;

pub struct Event {
    context: Arc<Context>,
    pub raw: Handle<sys::CUevent_st>,
}

impl Event {
    pub fn new(context: Arc<Context>) -> Result<Self> {
        let _entered = context.enter()?;
        let mut raw = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuEventCreate(&mut raw, sys::CUevent_flags::CU_EVENT_DEFAULT as u32)) }?;
        Ok(Self { context, raw: Handle(raw) })
    }

    pub fn until(&self, later: &Self) -> Result<Duration> {
        let _entered = self.context.enter()?;
        let mut milliseconds = 0.0;
        // SAFETY: both are live, and the pointer is to a local.
        unsafe {
            call!(cuEventSynchronize(later.raw.0))?;
            call!(cuEventElapsedTime(&mut milliseconds, self.raw.0, later.raw.0))?;
        }
        Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let _entered = self.context.enter();
        // SAFETY: the handle is ours, and the driver keeps it until a stream has passed it.
        unsafe { ask!(cuEventDestroy_v2(self.raw.0)) };
    }
}
