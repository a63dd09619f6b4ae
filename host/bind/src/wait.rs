//! Waiting as Python expects: without the GIL, and until Ctrl-C.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::{Duration, Instant};

use pyo3::{PyResult, Python};

/// How often it looks for a signal.
const PATIENCE: Duration = Duration::from_millis(50);

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

thread_local! {
    static WAKER: Waker = Arc::new(Unpark(std::thread::current())).into();
}

/// Runs a future on this thread. If a signal's handler raises an exception first, the future is dropped.
pub fn wait<T: Send>(py: Python, future: impl Future<Output = T> + Send) -> PyResult<T> {
    let (mut future, waker) = (pin!(future), WAKER.with(Waker::clone));
    loop {
        let polled = py.detach(|| {
            let start = Instant::now();
            loop {
                match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                    Poll::Pending if start.elapsed() < PATIENCE => std::thread::park_timeout(PATIENCE),
                    polled => return polled,
                }
            }
        });
        match polled {
            Poll::Ready(value) => return Ok(value),
            Poll::Pending => py.check_signals()?,
        }
    }
}
