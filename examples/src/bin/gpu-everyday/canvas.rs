//! Random matrices inside larger buffers, whose other elements show a stray write.

use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::{Element, F8E4M3, bf16, f16};
use gpu_host::{Buffer, Device, DeviceOp, Window};

/// What lies around a matrix, and in an output before it is written.
const CANARY: f64 = 96.0;
/// Of a matrix with over a million elements, only so many rows are checked.
const SAMPLED_ROWS: usize = 5;

/// An element, as the reference sees it.
pub trait Value: Element {
    /// How far a result may lie from the reference: as a part of that, and at least.
    const ERROR: (f64, f64);

    fn of(value: f64) -> Self;
    fn get(self) -> f64;
}

macro_rules! values {
    ($($type:ty, $error:expr, $of:expr, $get:expr;)*) => {$(
        impl Value for $type {
            const ERROR: (f64, f64) = $error;

            fn of(value: f64) -> Self {
                $of(value)
            }

            fn get(self) -> f64 {
                $get(self)
            }
        }
    )*};
}

values! {
    bf16, (0.004, 1e-37), |value| bf16::from_f32(value as f32), bf16::to_f64;
    f16, (0.000_5, 6e-8), f16::from_f64, f16::to_f64;
    f32, (4e-6, 1e-37), |value| value as f32, f64::from;
    F8E4M3, (0.062_6, 0.001), F8E4M3::from_f64, |value: F8E4M3| value.to_f64();
    u8, (0.0, 0.0), |value| value as u8, f64::from;
    u32, (0.0, 0.0), |value| value as u32, f64::from;
}

/// One run of a kernel.
pub struct Trial {
    pub device: Device,
    pub rng: Rng,
    pub shape: (usize, usize),
    pub is_timed: bool,
    /// Whether its matrices start anywhere, and have any stride.
    is_odd: bool,
    /// Whether its inputs have some NaN and infinities.
    has_specials: bool,
}

impl Trial {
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
        Self { device: device.clone(), rng, shape: (rows, columns), is_timed: false, is_odd, has_specials }
    }

    pub fn timed(device: &Device, seed: u64, shape: (usize, usize)) -> Self {
        Self {
            device: device.clone(),
            rng: Rng::with_seed(seed),
            shape,
            is_timed: true,
            is_odd: false,
            has_specials: false,
        }
    }

    /// Values between -2 and 2.
    pub async fn input<T: Value>(&mut self, shape: (usize, usize)) -> Result<Canvas<T>> {
        let special = if self.has_specials { shape.1.max(1) * 4 } else { 0 };
        let value = |rng: &mut Rng| match special > 0 && rng.usize(..special) == 0 {
            true => [f64::NAN, f64::INFINITY, f64::NEG_INFINITY][rng.usize(..3)],
            false => rng.f64() * 4.0 - 2.0,
        };
        self.canvas(shape, value).await
    }

    pub async fn output<T: Value>(&mut self, shape: (usize, usize)) -> Result<Canvas<T>> {
        self.canvas(shape, |_| CANARY).await
    }

    pub async fn canvas<T: Value>(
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
        Ok(Canvas { buffer: self.device.upload(whole, &values).await?, values, corner, shape })
    }

    /// A dense vector of values between -2 and 2, and those values.
    pub async fn vector<T: Value>(&mut self, len: usize) -> Result<(Buffer<T>, Vec<f64>)> {
        let values: Vec<_> = (0..len).map(|_| T::of(self.rng.f64() * 4.0 - 2.0)).collect();
        Ok((self.device.upload(len, &values).await?, values.into_iter().map(T::get).collect()))
    }

    pub async fn time<T: Send>(&self, operation: DeviceOp<'_, T>) -> Result<Option<Duration>> {
        Ok(if self.is_timed { Some(operation.time().await?) } else { None })
    }
}

pub struct Canvas<T> {
    buffer: Buffer<T>,
    /// What that held at first.
    values: Vec<T>,
    corner: (usize, usize),
    shape: (usize, usize),
}

impl<T: Value> Canvas<T> {
    pub fn read(&self) -> gpu_host::Result<Window<&Buffer<T>>> {
        let ((top, left), (rows, columns)) = (self.corner, self.shape);
        self.buffer.window(top..top + rows, left..left + columns)
    }

    pub fn write(&mut self) -> gpu_host::Result<Window<&mut Buffer<T>>> {
        let ((top, left), (rows, columns)) = (self.corner, self.shape);
        self.buffer.window_mut(top..top + rows, left..left + columns)
    }

    /// What a row held at first.
    pub fn row(&self, row: usize) -> Vec<f64> {
        (0..self.shape.1).map(|column| self.at(row, column)).collect()
    }

    pub fn at(&self, row: usize, column: usize) -> f64 {
        self.values[self.first(row) + column].get()
    }

    /// Compares each row with what `expected` gives for it. `slack` is the error that sums on the way to it may have.
    pub async fn check(&self, slack: f64, expected: impl Fn(usize) -> Vec<f64>) -> Result<()> {
        let (mut found, (rows, columns)) = (self.buffer.to_host_vec().await?, self.shape);
        for row in
            (0..rows).rev().step_by(if rows * columns > 1 << 20 { (rows / SAMPLED_ROWS) | 1 } else { 1 })
        {
            let expected = expected(row);
            ensure!(expected.len() == columns, "the reference has {} columns", expected.len());
            for (column, (found, expected)) in found[self.first(row)..].iter().zip(expected).enumerate() {
                let (found, allowed) = (found.get(), expected.abs() * T::ERROR.0 + T::ERROR.1 + slack);
                let is_near = expected.is_finite() && (found - expected).abs() <= allowed;
                let is_same = found == expected || (found.is_nan() && expected.is_nan());
                ensure!(
                    is_near || is_same,
                    "row {row}, column {column} is {found}, and should be {expected}"
                );
            }
        }
        if found.len() > rows * columns {
            (0..rows).for_each(|row| found[self.first(row)..][..columns].fill(T::of(CANARY)));
            ensure!(found.iter().all(|value| value.get() == CANARY), "it has written outside its output");
        }
        Ok(())
    }

    fn first(&self, row: usize) -> usize {
        (self.corner.0 + row) * self.buffer.columns() + self.corner.1
    }
}

/// Applies `f` to each value of `a` and its counterpart in `b`.
pub fn zip(a: &[f64], b: &[f64], f: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect()
}

/// NaN if any is.
pub fn greatest(values: impl IntoIterator<Item = f64>) -> f64 {
    values
        .into_iter()
        .fold(f64::NEG_INFINITY, |all, value| if all.is_nan() || all > value { all } else { value })
}
