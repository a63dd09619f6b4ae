//! The inputs of one run, and its time.

use std::sync::Arc;
use std::time::Duration;
use std::{vec, vec::Vec};

use anyhow::Result;
use fastrand::Rng;
use gpu_host::{Buffer, Device, DeviceOp};

use super::canvas::{CANARY, Canvas};
use super::value::{Array, Value};

/// How often a kernel and its peer take turns, and how long the GPU cools before each.
const ROUNDS: usize = 5;
const REST: Duration = Duration::from_millis(30);

/// Another implementation, which is timed in turns with ours.
pub trait Peer: Send + Sync {
    /// Takes the next of the kernel's inputs.
    fn input(&self, array: Array) -> Result<()>;
    /// Takes the next of the outputs that our first run gave.
    fn output(&self, array: Array) -> Result<()>;
    /// Takes its turn.
    fn time(&self) -> Result<()>;
}

/// One run of a kernel.
pub struct Trial {
    pub(super) device: Device,
    pub(super) rng: Rng,
    /// The rows and columns of its chief matrix.
    pub shape: (usize, usize),
    pub(super) is_timed: bool,
    pub(super) peer: Option<Arc<dyn Peer>>,
    /// Whether its matrices start anywhere, and have any stride.
    is_odd: bool,
    /// Whether its inputs have some NaN and infinities.
    has_specials: bool,
}

impl Trial {
    /// At a shape of at most so many columns, with whatever is hard to get right.
    pub fn random(device: &Device, seed: u64, widest: usize) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (is_odd, has_specials) = (rng.bool(), rng.u32(..3) == 0);
        let columns = match rng.u32(..8) {
            0 => rng.usize(..2),
            1 => widest,
            2 | 3 => rng.usize(..=widest.min(100)),
            _ => rng.usize(..=widest),
        };
        let columns = if is_odd || columns < 2 { columns } else { columns.next_multiple_of(8) };
        let rows = if rng.u32(..6) == 0 {
            rng.usize(..2)
        } else {
            rng.usize(2..=(40_000 / columns.max(1)).clamp(2, 150))
        };
        Self {
            device: device.clone(),
            rng,
            shape: (rows, columns),
            is_timed: false,
            peer: None,
            is_odd,
            has_specials,
        }
    }

    /// On dense matrices of ordinary values.
    pub fn timed(device: &Device, seed: u64, shape: (usize, usize), peer: Option<Arc<dyn Peer>>) -> Self {
        Self {
            device: device.clone(),
            rng: Rng::with_seed(seed),
            shape,
            is_timed: true,
            peer,
            is_odd: false,
            has_specials: false,
        }
    }

    /// Values between -2 and 2.
    pub(super) async fn input<T: Value>(&mut self, shape: (usize, usize)) -> Result<Canvas<T>> {
        let special = if self.has_specials { shape.1.max(1) * 4 } else { 0 };
        let value = |rng: &mut Rng| match special > 0 && rng.usize(..special) == 0 {
            true => [f64::NAN, f64::INFINITY, f64::NEG_INFINITY][rng.usize(..3)],
            false => rng.f64() * 4.0 - 2.0,
        };
        self.input_of(shape, value).await
    }

    pub(super) async fn output<T: Value>(&mut self, shape: (usize, usize)) -> Result<Canvas<T>> {
        self.canvas(shape, |_| CANARY).await
    }

    pub(super) async fn input_of<T: Value>(
        &mut self,
        shape: (usize, usize),
        value: impl Fn(&mut Rng) -> f64,
    ) -> Result<Canvas<T>> {
        let canvas = self.canvas(shape, value).await?;
        self.peer.iter().try_for_each(|peer| peer.input(Array::new(shape, &canvas.values)))?;
        Ok(canvas)
    }

    async fn canvas<T: Value>(
        &mut self,
        shape: (usize, usize),
        value: impl Fn(&mut Rng) -> f64,
    ) -> Result<Canvas<T>> {
        let mut margin = |aligned| match (self.is_timed, self.is_odd) {
            (true, _) => 0,
            (false, true) => self.rng.usize(1..4),
            (false, false) => aligned,
        };
        let (corner, after) = ((margin(1), margin(16)), (margin(1), margin(16)));
        let whole = (corner.0 + shape.0 + after.0, corner.1 + shape.1 + after.1);
        let mut values = vec![T::of(CANARY); whole.0 * whole.1];
        for row in corner.0..corner.0 + shape.0 {
            values[row * whole.1 + corner.1..][..shape.1].fill_with(|| T::of(value(&mut self.rng)));
        }
        Ok(Canvas {
            buffer: self.device.upload(whole, &values).await?,
            values,
            corner,
            shape,
            peer: self.peer.clone(),
        })
    }

    /// A dense vector of values between -2 and 2, and those values.
    pub(super) async fn vector<T: Value>(&mut self, len: usize) -> Result<(Buffer<T>, Vec<f64>)> {
        let values: Vec<_> = (0..len).map(|_| T::of(self.rng.f64() * 4.0 - 2.0)).collect();
        Ok((self.upload(&values).await?, values.into_iter().map(T::get).collect()))
    }

    pub(super) async fn upload<T: Value>(&self, values: &[T]) -> Result<Buffer<T>> {
        self.peer.iter().try_for_each(|peer| peer.input(Array::new((1, values.len()), values)))?;
        Ok(self.device.upload(values.len(), values).await?)
    }

    pub(super) async fn time<T: Send>(&self, operation: DeviceOp<'_, T>) -> Result<Option<Duration>> {
        if !self.is_timed {
            return Ok(None);
        }
        let (mut graph, mut times) = (operation.capture().await?, Vec::new());
        for _ in 0..ROUNDS {
            self.peer.iter().try_for_each(|peer| peer.time())?;
            tokio::time::sleep(REST).await;
            times.push(graph.time().await?);
        }
        times.sort();
        Ok(Some(times[ROUNDS / 2]))
    }
}
