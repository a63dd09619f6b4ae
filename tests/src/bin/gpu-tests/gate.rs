//! A flag that kernels wait for, so that a test decides when they end.

use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Waker};
use std::time::Duration;

use anyhow::{Result, ensure};
use gpu_host::{Buffer, Device, DeviceOp, Layout};
use gpu_test_kernels::ops::{gated_copy, scale_add};

/// It opens when it is dropped, so a test that fails leaves no kernel behind.
pub struct Gate {
    device: Device,
    word: &'static AtomicU32,
}

impl Gate {
    /// Also launches the kernels of these tests once: a first launch waits for those at a gate.
    pub async fn new(device: &Device) -> Result<Self> {
        let none = || device.zeros::<u32>(0);
        device.launch(gated_copy(), 1, (device.ones::<u32>(1), none(), none())).await?;
        device.launch(scale_add(), gpu_host::LaunchConfig::for_num_elems(0), (0, none(), none())).await?;
        let buffer = Box::leak(Box::new(device.zeros::<u32>(Layout::new(1, 1).mapped()).await?));
        // SAFETY: it is host memory that is never freed, and only ever accessed atomically.
        let word = unsafe { AtomicU32::from_ptr(buffer.address() as *mut u32) };
        Ok(Self { device: device.clone(), word })
    }

    /// The flag, as a buffer that nothing else is known to use.
    pub fn flag(&self) -> DeviceOp<'static, Buffer<u32>> {
        // SAFETY: as above.
        unsafe { self.device.borrow_raw(self.word.as_ptr() as u64, 1) }
    }

    /// Copies once the gate is open.
    pub fn copy<'a>(&self, from: &'a Buffer<u32>, to: &'a mut Buffer<u32>) -> DeviceOp<'a, ()> {
        self.device.launch(gated_copy(), 1, (self.flag(), from, to)).map(drop)
    }

    pub fn set(&self, open: bool) {
        self.word.store(open.into(), Ordering::Release);
    }

    /// Checks that `future` does not end while the gate is shut, and gives what it ends with once that is open.
    pub async fn holds<F: IntoFuture>(&self, future: F) -> Result<F::Output> {
        let mut future = std::pin::pin!(future.into_future());
        let early = tokio::time::timeout(Duration::from_millis(20), &mut future).await;
        ensure!(early.is_err(), "it did not wait for the gate");
        self.set(true);
        Ok(future.await)
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.set(true);
    }
}

/// Polls a future that is not to be ready yet.
pub fn poll_once<F: IntoFuture>(future: F) -> Result<std::pin::Pin<Box<F::IntoFuture>>> {
    let mut future = Box::pin(future.into_future());
    ensure!(
        future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending(),
        "it was ready at once"
    );
    Ok(future)
}
