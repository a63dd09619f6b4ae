//! The CUDA driver, loaded when it is first needed.

#[macro_use]
mod call;
mod census;
mod context;
mod event;
mod gpu;
mod inspect;
mod map;
mod scratch;
mod stream;

use call::{Entered, Handle, Relaxed, check, describe};
use context::Context;
use event::Event;
pub use gpu::{Cuda, start};
pub use stream::Stream;

use std::any::Any;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::{self, CUresult};
use gpu_executor::abi::Image;
use gpu_executor_abi::TensorMap;

use super::{Driver, MAP_BYTES, Place, RawStream, Speeds, Stamp, own};
use crate::report::Inspect;
use crate::{Error, Result};

impl Driver for Cuda {
    fn processors(&self) -> u32 {
        self.census.room
    }

    fn processor_numbers(&self) -> u32 {
        self.census.numbers
    }

    fn has_tma(&self) -> bool {
        !self.is_portable()
    }

    fn is_portable(&self) -> bool {
        self.context.is_portable
    }

    fn shared_bytes(&self) -> u32 {
        self.shared_bytes
    }

    fn speeds(&self) -> Speeds {
        self.speeds
    }

    fn occupancy(&self, image: &Image) -> Result<u32> {
        Ok(self.context.function(image)?.occupancy)
    }

    fn stamp(&self) -> Result<Stamp> {
        Ok(Arc::new(Event::new(self.context.clone())?))
    }

    fn between(&self, start: &Stamp, end: &Stamp) -> Result<Duration> {
        own::<Event>(&**start).until(own(&**end))
    }

    fn stream(&self) -> Result<Box<dyn RawStream>> {
        Ok(Box::new(Stream::new(self.context.clone())?))
    }

    fn allocate(&self, bytes: usize, place: Place) -> Result<u64> {
        let _entered = self.context.enter()?;
        if place == Place::Device {
            let address = self.allocate_on(&self.chores, bytes)?;
            return self.finish_chores().map(|()| address);
        }
        let mut host = null_mut();
        // SAFETY: the pointer is to a local.
        match unsafe { ask!(cuMemHostAlloc(&mut host, bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP)) } {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                Err(Error::OutOfMemory { memory: "host", needed: bytes as u64, free: None })
            }
            result => check("an allocation", result).map(|()| host as u64),
        }
    }

    unsafe fn free(&self, address: u64, _: usize, place: Place) {
        // SAFETY: the caller's promise. If a call fails, the context is lost and its memory with it.
        let _ = self.context.enter().and_then(|_entered| unsafe {
            match place {
                Place::Device => call!(cuMemFreeAsync(address, self.chores.raw())),
                Place::Mapped => call!(cuMemFreeHost(address as *mut c_void)),
            }
        });
    }

    unsafe fn zero(&self, address: u64, bytes: usize) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the caller's promise, and this waits for it.
        unsafe { call!(cuMemsetD8Async(address, 0, bytes, self.chores.raw())) }?;
        self.finish_chores()
    }

    fn free_bytes(&self) -> Result<u64> {
        use sys::CUmemPool_attribute::{
            CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
        };
        let _entered = self.context.enter()?;
        self.finish_chores()?;
        let (mut free, mut total, mut reserved, mut used) = (0, 0, 0u64, 0u64);
        // SAFETY: the pointers are to locals of the right sizes, and the pool is never destroyed.
        unsafe {
            call!(cuMemGetInfo_v2(&mut free, &mut total))?;
            call!(cuMemPoolGetAttribute(
                self.pool.0,
                CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
                (&raw mut reserved).cast()
            ))?;
            call!(cuMemPoolGetAttribute(
                self.pool.0,
                CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
                (&raw mut used).cast()
            ))?;
        }
        Ok(free as u64 + reserved.saturating_sub(used))
    }

    /// It waits for our frees alone: a wait for the whole context is illegal beside any capture.
    fn release_unused(&self) -> Result<()> {
        let _entered = self.context.enter()?;
        self.finish_chores()?;
        // SAFETY: the pool is never destroyed.
        unsafe { call!(cuMemPoolTrimTo(self.pool.0, 0)) }
    }

    unsafe fn write_map(&self, to: u64, map: TensorMap) -> Result<()> {
        let _entered = self.context.enter()?;
        let encoded = map::encode(map)?;
        // SAFETY: the caller owns `to`, and this waits for the copy.
        unsafe {
            call!(cuMemcpyHtoDAsync_v2(to, (&raw const encoded).cast(), MAP_BYTES, self.chores.raw()))
        }?;
        self.finish_chores()
    }

    fn load(&self, image: &Image) -> Result<()> {
        self.context.function(image).map(drop)
    }

    fn enter(&self) -> Result<Box<dyn Any>> {
        Ok(Box::new((self.context.enter()?, Relaxed::new())))
    }

    fn trap(&self) {
        // If that fails, the context is lost already.
        let _ = self.context.enter().and_then(|_entered| self.census.launch(true));
    }

    fn tables(&self) -> Result<u64> {
        self.make_tables()
    }

    fn inspect(&self) -> &dyn Inspect {
        self
    }
}
