//! Operations that make a buffer.

use std::ops::Range;
use std::sync::Arc;

use gpu_executor::{Scalar, bf16, f16};

use crate::driver::{Memory, Place};
use crate::error::invalid;
use crate::op::Chain;
use crate::runtime::{Allocation, Runtime, Work, filling, issue};
use crate::{Buffer, Device, DeviceOp, Layout, Result};

/// A [`Scalar`] that the host can count in.
pub trait Numeric: Scalar {
    /// `count`, rounded if this is a float and wrapped if it is an integer.
    fn from_count(count: u64) -> Self;
}

/// A [`Numeric`] with fractions.
pub trait Real: Numeric {
    /// The nearest to `value`.
    fn from_f64(value: f64) -> Self;
}

macro_rules! numbers {
    ($($integer:ty)*; $($real:ty: $round:expr,)*) => {
        $(impl Numeric for $integer {
            fn from_count(count: u64) -> Self {
                count as Self
            }
        })*
        $(impl Numeric for $real {
            fn from_count(count: u64) -> Self {
                <Self as Real>::from_f64(count as f64)
            }
        }

        impl Real for $real {
            fn from_f64(value: f64) -> Self {
                $round(value)
            }
        })*
    };
}

numbers! {
    u8 i8 u16 i16 u32 i32 u64 i64;
    f16: f16::from_f64,
    bf16: bf16::from_f64,
    f32: |value| value as f32,
    f64: |value| value,
}

impl Device {
    /// A buffer that holds `values`, row after row. They can be borrowed, owned or in an `Arc`.
    pub fn upload<'a, T: Scalar>(
        &self,
        layout: impl Into<Layout>,
        values: impl AsRef<[T]> + Send + 'a,
    ) -> DeviceOp<'a, Buffer<T>> {
        let (runtime, layout) = (self.runtime.clone(), layout.into());
        DeviceOp::new(async move |chain| {
            let values = values.as_ref();
            layout.check_len(values.len())?;
            let mut buffer = Buffer::allocate(&runtime, layout)?;
            buffer.write_slice(&chain, values).await.map(|()| buffer)
        })
    }

    /// The same for values that come in `pieces` of any length. One piece is held at a time, and up to 16 MiB are on their way.
    pub fn upload_pieces<'a, T: Scalar, P: AsRef<[T]> + Send>(
        &self,
        layout: impl Into<Layout>,
        mut pieces: impl Iterator<Item = P> + Send + 'a,
    ) -> DeviceOp<'a, Buffer<T>> {
        let (runtime, layout) = (self.runtime.clone(), layout.into());
        DeviceOp::new(async move |chain| {
            let mut buffer = Buffer::allocate(&runtime, layout)?;
            // With the number of values before it.
            let (mut piece, mut before) = (pieces.next(), 0);
            let put = |to: &Memory, at: usize, run: Range<usize>| {
                let mut next = run.start;
                while let Some(values) = piece.as_ref().map(P::as_ref).filter(|_| next < run.end) {
                    let end = (before + values.len()).min(run.end);
                    // SAFETY: `write_runs` gives memory that nobody else uses.
                    unsafe { to.write(at + next - run.start, &values[next - before..end - before]) };
                    next = end;
                    if end == before + values.len() {
                        drop(piece.take());
                        (piece, before) = (pieces.next(), end);
                    }
                }
            };
            buffer.write_runs(&chain, buffer.len(), put).await?;
            // One value too many will do, since there may be no end of them.
            let surplus =
                piece.into_iter().chain(pieces).map(|piece| piece.as_ref().len()).find(|&len| len > 0);
            match surplus {
                Some(_) => invalid(format!(
                    "the pieces have more values than a matrix of {} x {}",
                    buffer.rows(),
                    buffer.columns()
                )),
                None => layout.check_len(before).map(|()| buffer),
            }
        })
    }

    /// A buffer that holds anything, for a kernel to write.
    ///
    /// The driver may fill memory by a kernel of its own, which must wait if a resident one has taken most registers.
    /// This and [`upload`](Self::upload) need none.
    pub fn unfilled<T: Scalar>(&self, layout: impl Into<Layout>) -> DeviceOp<'static, Buffer<T>> {
        let (runtime, layout) = (self.runtime.clone(), layout.into());
        DeviceOp::new(async move |chain: Chain| {
            Buffer::allocate_for(&runtime, chain.foreign(&runtime)?, layout)
        })
    }

    /// The same for the later steps of this operation. Its memory is that of a workspace which has been dropped, if one is large enough and
    /// no other stream is using it. So operations that follow each other need neither more memory nor the driver.
    ///
    /// The device keeps up to 1 GiB for that, until [`release_unused_memory`](Self::release_unused_memory).
    pub fn workspace<T: Scalar>(&self, layout: impl Into<Layout>) -> DeviceOp<'static, Buffer<T>> {
        let (runtime, layout) = (self.runtime.clone(), layout.into());
        DeviceOp::new(async move |chain: Chain| {
            if chain.is_capturing() || layout.place == Place::Mapped {
                return Buffer::allocate_for(&runtime, chain.foreign(&runtime)?, layout);
            }
            let (bytes, stream) = (layout.bytes::<T>()?, chain.stream(&runtime)?.state);
            let (allocation, lease) =
                runtime.workspaces.lease(bytes, &stream, || runtime.allocate(bytes, Place::Device))?;
            Ok(Buffer { _lease: Some(lease), ..Buffer::over(&runtime, allocation, layout) })
        })
    }

    /// A buffer of zeros.
    pub fn zeros<T: Scalar>(&self, layout: impl Into<Layout>) -> DeviceOp<'static, Buffer<T>> {
        self.full(layout, T::zeroed())
    }

    /// A buffer of ones.
    pub fn ones<T: Numeric>(&self, layout: impl Into<Layout>) -> DeviceOp<'static, Buffer<T>> {
        self.full(layout, T::from_count(1))
    }

    /// A buffer with `value` everywhere.
    pub fn full<T: Scalar>(&self, layout: impl Into<Layout>, value: T) -> DeviceOp<'static, Buffer<T>> {
        let (runtime, layout) = (self.runtime.clone(), layout.into());
        DeviceOp::new(async move |chain: Chain| {
            let mut buffer = Buffer::allocate_for(&runtime, chain.foreign(&runtime)?, layout)?;
            match buffer.allocation.memory.place() {
                Place::Device => fill(&chain, &runtime, &buffer.allocation, value).await?,
                Place::Mapped => buffer.generate(&chain, || value).await?,
            }
            Ok(buffer)
        })
    }

    /// A buffer of 0, 1, 2 and so on, row after row.
    pub fn arange<T: Numeric>(&self, layout: impl Into<Layout>) -> DeviceOp<'static, Buffer<T>> {
        let mut counts = 0..;
        self.generated(layout.into(), move || T::from_count(counts.next().unwrap_or_default()))
    }

    /// A buffer of draws from the standard normal distribution. The host makes them, so a `seed` gives the same
    /// on every device.
    pub fn randn<T: Real>(&self, layout: impl Into<Layout>, seed: u64) -> DeviceOp<'static, Buffer<T>> {
        let (mut random, mut spare) = (fastrand::Rng::with_seed(seed), None);
        self.generated(layout.into(), move || {
            // Box and Muller's method, which gives two at a time.
            T::from_f64(spare.take().unwrap_or_else(|| {
                let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
                let (sine, cosine) = (std::f64::consts::TAU * random.f64()).sin_cos();
                spare = Some(radius * sine);
                radius * cosine
            }))
        })
    }

    fn generated<T: Scalar>(
        &self,
        layout: Layout,
        next: impl FnMut() -> T + Send + 'static,
    ) -> DeviceOp<'static, Buffer<T>> {
        let runtime = self.runtime.clone();
        DeviceOp::new(async move |chain| {
            let mut buffer = Buffer::allocate(&runtime, layout)?;
            buffer.generate(&chain, next).await.map(|()| buffer)
        })
    }
}

impl<T: Scalar> Buffer<T> {
    async fn generate(&mut self, chain: &Chain, mut next: impl FnMut() -> T) -> Result<()> {
        let put = |to: &Memory, at: usize, run: Range<usize>| {
            // SAFETY: `write_runs` gives memory that nobody else uses.
            (at..at + run.len()).for_each(|at| unsafe { to.write(at, &[next()]) });
        };
        self.write_runs(chain, self.len(), put).await
    }
}

/// Sets all of an allocation, padding included.
async fn fill<T: Scalar>(
    chain: &Chain,
    runtime: &Arc<Runtime>,
    allocation: &Arc<Allocation>,
    value: T,
) -> Result<()> {
    let Some(command) = filling(allocation, value) else { return Ok(()) };
    // SAFETY: the elements are inside the allocation.
    let fill = unsafe { issue(command) };
    chain
        .enqueue(
            runtime,
            Work { accesses: &[allocation.access(true)], is_fill: true, ..Work::default() },
            fill,
        )
        .await
        .map(drop)
}
