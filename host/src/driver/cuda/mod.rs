//! The CUDA driver, loaded when it is first needed.

#[macro_use]
mod call;
mod census;
mod context;
mod event;
mod gpu;
mod inspect;
mod stream;

use call::{Handle, Relaxed, check, describe};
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
use gpu_executor_abi::{BOX_ROWS, BOX_WIDTH, TensorMap};

use super::{Driver, MAP_BYTES, Place, RawStream, Stamp, own};
use crate::report::Inspect;
use crate::{Error, Result};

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

    fn cache_bytes(&self) -> usize {
        self.cache_bytes
    }

    fn occupancy(&self, image: &Image) -> Result<u32> {
        self.context.enter()?;
        let (function, mut blocks) = (self.context.function(image)?, 0);
        let (threads, shared) = (image.threads as i32, image.shared_bytes as usize);
        // SAFETY: the pointer is to a local, and modules are never unloaded.
        unsafe {
            call!(cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut blocks, function, threads, shared))
        }?;
        Ok(blocks as u32)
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
            1 => sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT8,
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
