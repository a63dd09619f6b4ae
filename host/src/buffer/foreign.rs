//! Other libraries' device memory as buffers, with no copy.

use std::any::Any;
use std::sync::Arc;

use cudarc::driver::{CudaSlice, DevicePtrMut};
use gpu_executor::Scalar;

use crate::error::invalid;
use crate::op::Chain;
use crate::runtime::{Allocation, Work};
use crate::{Buffer, Device, DeviceOp, Layout, Result};

impl Device {
    /// Takes over a `cudarc` slice, as one row, after the work that `cudarc` has queued on it.
    /// [`Buffer::hand_back`] returns it.
    pub fn adopt_cudarc<T: Scalar>(&self, mut slice: CudaSlice<T>) -> DeviceOp<'static, Buffer<T>> {
        let device = self.clone();
        DeviceOp::new(async move |chain| {
            let stream = slice.stream().clone();
            if device.cuda().is_none_or(|cuda| cuda.context() != stream.context().cu_ctx()) {
                return invalid(format!("this slice is not in the primary context of {device}"));
            }
            // This also has the slice's stream wait for its uses on others.
            let address =
                device.runtime.heap.driver.enter().map(|_entered| slice.device_ptr_mut(&stream).0)?;
            let stream = stream.cu_stream() as usize;
            // SAFETY: the slice owns that memory, and its stream.
            unsafe { device.adopt(&chain, address, slice.len().into(), slice, stream) }.await
        })
    }

    /// Takes over a `cust` buffer, as one row, after the work on the default stream. [`Buffer::hand_back`]
    /// returns it.
    #[cfg(feature = "cust")]
    pub fn adopt_cust<T: Scalar + cust::memory::DeviceCopy>(
        &self,
        buffer: cust::memory::DeviceBuffer<T>,
    ) -> DeviceOp<'static, Buffer<T>> {
        let (device, address) = (self.clone(), buffer.as_device_ptr().as_raw());
        DeviceOp::new(async move |chain| {
            if device.is_simulated() {
                return invalid("the simulator cannot use a GPU's memory");
            }
            // SAFETY: the buffer owns that memory.
            unsafe { device.adopt(&chain, address, buffer.len().into(), buffer, 0) }.await
        })
    }

    /// Uses memory at a device address as a buffer, after the work on the default stream. On the simulator
    /// the address is the host's.
    ///
    /// # Safety
    ///
    /// The memory must be as large as `layout` says. Until [`hand_back::<()>`](Buffer::hand_back) has ended
    /// it must stay allocated, and nothing else may use it, except through [`with_context`](Self::with_context).
    /// Dropping the buffer or a future does not end that: the device may still be at work.
    pub unsafe fn borrow_raw<T: Scalar>(
        &self,
        address: u64,
        layout: impl Into<Layout>,
    ) -> DeviceOp<'static, Buffer<T>> {
        let (device, layout) = (self.clone(), layout.into());
        // SAFETY: the caller's promise.
        DeviceOp::new(async move |chain| unsafe { device.adopt(&chain, address, layout, (), 0) }.await)
    }

    /// A buffer over another library's memory, whose rows start `stride` elements apart. It waits for nothing, and is for
    /// [`issue`](Self::issue). On the simulator the address is the host's.
    ///
    /// `owner` is dropped, on any thread, once the buffer and this device's own operations on it are gone. That must not block.
    ///
    /// # Safety
    ///
    /// The memory must be this device's. While any work uses the buffer, the memory must last, and its elements have no other
    /// use that conflicts. Unless its rows follow one another, it must only be passed to kernels.
    pub unsafe fn view<T: Scalar>(
        &self,
        address: u64,
        (rows, columns): (usize, usize),
        stride: usize,
        owner: impl Any + Send,
    ) -> Result<Buffer<T>> {
        let layout = Layout::new(rows, columns);
        let stride = if layout.bytes::<T>()? == 0 || rows == 1 { columns } else { stride };
        if !(columns..=u32::MAX as usize).contains(&stride) {
            return invalid(format!("rows of {columns} elements cannot start {stride} apart"));
        }
        let bytes =
            rows.checked_sub(1).map_or(0, |last| (last * stride + columns).saturating_mul(size_of::<T>()));
        // SAFETY: the caller's promise.
        let memory =
            unsafe { self.runtime.heap.view(first_element::<T>(address, bytes)?, bytes, Box::new(owner)) };
        let mut buffer = Buffer::over(&self.runtime, Allocation::new(memory), layout);
        buffer.stride = stride;
        Ok(buffer)
    }

    /// # Safety
    ///
    /// The memory must last as long as `owner`, and so must `stream`, unless it is zero.
    async unsafe fn adopt<T: Scalar>(
        &self,
        chain: &Chain,
        address: u64,
        layout: Layout,
        owner: impl Any + Send,
        stream: usize,
    ) -> Result<Buffer<T>> {
        let (runtime, bytes) = (&self.runtime, layout.bytes::<T>()?);
        if chain.is_capturing() {
            return invalid("a graph cannot take over a buffer: do that before it is captured");
        }
        let address = first_element::<T>(address, bytes)?;
        self.cuda().filter(|_| bytes > 0).map_or(Ok(()), |cuda| cuda.check_address(address))?;
        // SAFETY: the caller's promise.
        let (allocation, follow) = unsafe {
            (Allocation::new(runtime.heap.adopt(address, bytes, Box::new(owner))), self.follow(stream))
        };
        follow.run(chain.clone()).await?;
        chain
            .enqueue(
                runtime,
                Work { accesses: &[allocation.access(true)], ..Work::default() },
                |_: &_| Ok(()),
            )
            .await?;
        Ok(Buffer::over(runtime, allocation, layout))
    }
}

fn first_element<T>(address: u64, bytes: usize) -> Result<u64> {
    match address {
        // A kernel may make a slice of it, which must not start at zero even if it is empty.
        _ if bytes == 0 => Ok(128),
        1.. if address.is_multiple_of(size_of::<T>() as u64) => Ok(address),
        _ => invalid(format!("{address:#x} is not the address of an element of {} bytes", size_of::<T>())),
    }
}

impl<T: Scalar> Buffer<T> {
    /// Waits until the device has finished with another library's buffer, and gives that back as the `O` that
    /// it came as. This buffer is then empty. If it fails or is cancelled, nothing changes.
    pub async fn hand_back<O: 'static>(&mut self) -> Result<O> {
        let runtime = self.runtime.clone();
        if !self.allocation.memory.is_owned_by::<O>() {
            return invalid(format!("this buffer was not made of a `{}`", std::any::type_name::<O>()));
        }
        loop {
            let access = self.allocation.access(true);
            access.on_host(&runtime, |_| ()).await?;
            // A stay that is just beginning may have taken it for a request that has since been cancelled.
            let _order = runtime.order();
            if access.conflicts().is_empty() {
                break;
            }
        }
        let empty = Self::allocate(&runtime, Layout::new(0, 0))?;
        runtime.retire();
        match Arc::get_mut(&mut self.allocation).and_then(|alone| alone.memory.take_owner()) {
            Some(owner) => {
                *self = empty;
                Ok(owner)
            }
            None => invalid("a graph still uses this buffer: drop that first"),
        }
    }
}
